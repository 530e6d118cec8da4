package conform

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/sctpadapt"
)

// mutant is one fault, which a man in the middle adds to our own stack. "In" is towards the stack.
// The middle runs inside the tester's reads and writes, so nothing depends on timing.
type mutant struct {
	in, out           func(*unit)
	greetIn, greetOut func(m *middle, frame []byte) []byte
	// opened sees a new connection, written each write that ends inside a frame or an FPDU, and
	// closing our FIN, which it swallows.
	opened, written, closing func(*middle)
	// ended replaces the stack's FIN.
	ended error

	chunkIn  func(*relay, *sctpadapt.Chunk)
	chunkOut func(*sctpadapt.Chunk)
	info     func(*sctpadapt.Info)

	wishes        need
	anyIndication bool
	// basic is a fault that spoils every connection.
	basic bool
}

// inFrontOf gives the target with the fault.
func (m mutant) inFrontOf(target *Target) *Target {
	broken, middles := *target, new([]*middle)
	broken.connect = func(ctx context.Context, wishes need, indication *uint32) (peer.Transport, error) {
		if m.anyIndication {
			indication = nil
		}
		t, err := target.connect(ctx, wishes|m.wishes, indication)
		switch {
		case err != nil:
		case t.Conn == nil:
			t.Association = &relay{Association: t.Association, mutant: m, due: map[uint16]uint16{}}
		default:
			c := &middle{Conn: t.Conn, halfCloser: t.Conn.(halfCloser), mutant: m, all: middles}
			if t.Conn, *middles = c, append(*middles, c); m.opened != nil {
				m.opened(c)
			}
		}
		return t, err
	}
	return &broken
}

// unit is a segment on its way. A fault may change its fields, its raw bytes or its FPDU.
type unit struct {
	peer.Segment
	raw, fpdu []byte
	// broken is what is wrong with the FPDU.
	broken error
	// drop loses it, late puts it behind the next, and mend frames it anew.
	drop, late, mend bool
	before           []peer.Segment
	m                *middle
}

// flow is one direction of a connection.
type flow struct {
	greeting, pending, held []byte
	decoder                 mpa.Decoder
}

type middle struct {
	net.Conn
	halfCloser
	mutant
	all             *[]*middle
	inward, outward flow
	ready           []byte
	injected        []peer.Segment
	advert          agent.Advert
	// request is the stack's last Read Request, and msns has the last MSN that it got on each queue.
	request rdmap.ReadRequest
	msns    [4]uint32
}

// pass gives what of b can go on, changed by the hooks.
func (m *middle) pass(f *flow, b []byte, greet func(*middle, []byte) []byte, hook func(*unit)) (passed []byte) {
	if f.pending = append(f.pending, b...); f.greeting == nil {
		if len(f.pending) < mpa.FrameHeaderSize {
			return nil
		}
		size := mpa.FrameHeaderSize + int(binary.BigEndian.Uint16(f.pending[lengthAt:]))
		if len(f.pending) < size {
			return nil
		}
		f.greeting, f.pending = f.pending[:size], f.pending[size:]
		if passed = slices.Clone(f.greeting); greet != nil {
			passed = greet(m, passed)
		}
		m.agree()
	}
	if hook == nil && m.written == nil && m.in == nil {
		passed, f.pending = append(passed, f.pending...), nil
	}
	for f.decoder.Measure(f.pending) > 0 {
		passed = append(passed, m.passFPDU(f, hook)...)
	}
	return passed
}

func (m *middle) agree() {
	if in, out := m.inward.greeting, m.outward.greeting; in != nil && out != nil {
		crc := (in[flagsAt]|out[flagsAt])&crcFlag != 0
		m.inward.decoder.Format = mpa.Format{CRC: crc, Markers: out[flagsAt]&markersFlag != 0}
		m.outward.decoder.Format = mpa.Format{CRC: crc, Markers: in[flagsAt]&markersFlag != 0}
		if at := bytes.Index(out, agent.Hello(0).Bytes()[:4]); at >= 0 {
			m.advert, _ = agent.ParseAdvert(out[at:])
		}
	}
}

const markersFlag, crcFlag = 0x80, 0x40

func (m *middle) passFPDU(f *flow, hook func(*unit)) (passed []byte) {
	encoder := mpa.Encoder{Format: f.decoder.Format, Offset: f.decoder.Offset}
	u := &unit{m: m, fpdu: slices.Clone(f.pending[:f.decoder.Measure(f.pending)])}
	raw, size, err := f.decoder.Next(f.pending)
	u.raw, u.broken, f.pending = slices.Clone(raw), err, f.pending[size:]
	u.Segment, _ = peer.ParseSegment(slices.Clone(raw))
	original := u.Bytes()
	if f == &m.outward && u.Op() == rdmap.OpReadRequest {
		m.request.Parse(u.Payload)
	}
	if hook != nil {
		hook(u)
	}
	if f == &m.inward && !u.Tagged && u.Last && u.Queue < 4 {
		m.msns[u.Queue] = u.MSN
	}
	for _, segment := range u.before {
		passed = encoder.Append(passed, segment.Bytes())
	}
	switch {
	case !bytes.Equal(u.Bytes(), original):
		u.fpdu = encoder.Append(nil, u.Bytes())
	case !bytes.Equal(u.raw, raw) || u.mend:
		u.fpdu = encoder.Append(nil, u.raw)
	}
	switch {
	case u.drop:
	case u.late && f.held == nil:
		f.held = u.fpdu
	default:
		passed, f.held = slices.Concat(passed, u.fpdu, f.held), nil
	}
	return passed
}

func (m *middle) Write(b []byte) (int, error) {
	passed := m.pass(&m.inward, b, m.greetIn, m.in)
	if m.written != nil && len(m.inward.pending) > 0 {
		m.written(m)
	}
	_, err := m.Conn.Write(passed)
	return len(b), err
}

func (m *middle) Read(b []byte) (int, error) {
	for len(m.ready) == 0 {
		if len(m.injected) > 0 {
			m.ready, m.injected = m.encode(&m.outward, m.injected...), nil
			break
		}
		n, err := m.Conn.Read(b)
		if errors.Is(err, io.EOF) && m.ended != nil {
			err = m.ended
		}
		if err != nil {
			return 0, err
		}
		m.ready = m.pass(&m.outward, b[:n], m.greetOut, m.out)
	}
	n := copy(b, m.ready)
	m.ready = m.ready[n:]
	return n, nil
}

func (m *middle) encode(f *flow, segments ...peer.Segment) []byte {
	return (&peer.MPA{Encoder: mpa.Encoder{Format: f.decoder.Format}}).Frame(encode(segments...)...)
}

func (m *middle) CloseWrite() error {
	if m.closing != nil {
		m.closing(m)
		return nil
	}
	return m.halfCloser.CloseWrite()
}

// speak has the stack seem to send a Send.
func (m *middle) speak() { m.injected = append(m.injected, peer.Untagged(rdmap.OpSend, 1, data(4))) }

func (m *middle) crash() { _ = m.Close() }

func (m *middle) crashOthers() {
	for _, other := range *m.all {
		if other != m {
			other.crash()
		}
	}
}

// relay is the middle on SCTP.
type relay struct {
	sctpadapt.Association
	mutant
	// due has the DDP-SSN that follows the last one of each stream.
	due map[uint16]uint16
}

func ssnOf(chunk *sctpadapt.Chunk) uint16 {
	ssn, _, _ := sctpadapt.ParseSegment(chunk.Payload)
	return ssn
}

func (r *relay) Info() sctpadapt.Info {
	info := r.Association.Info()
	if r.info != nil {
		r.info(&info)
	}
	return info
}

// Send loses a chunk whose payload the fault has taken.
func (r *relay) Send(chunk sctpadapt.Chunk) error {
	if r.chunkIn != nil {
		r.chunkIn(r, &chunk)
	}
	if chunk.Payload == nil {
		return nil
	}
	r.due[chunk.Stream] = ssnOf(&chunk) + 1
	return r.Association.Send(chunk)
}

func (r *relay) Receive(handle func(sctpadapt.Chunk)) error {
	return r.Association.Receive(func(chunk sctpadapt.Chunk) {
		if chunk.Payload = slices.Clone(chunk.Payload); r.chunkOut != nil {
			r.chunkOut(&chunk)
		}
		handle(chunk)
	})
}
