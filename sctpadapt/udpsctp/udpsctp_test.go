package udpsctp

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/pionconf"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// patience ends a test that hangs. No test that passes waits for it.
	patience = time.Minute

	strangerPort, listenerPort = 1111, 2222
	strangerTag, firstTSN      = 0xabcd, 100
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// linuxInit has the parameters of Linux's INIT: addresses, their types, ECN and extensions.
func linuxInit(tag uint32) []byte {
	body := be.AppendUint32(be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, tag), 1<<20), 10<<16|20), firstTSN)
	body = appendItem(body, 5, []byte{192, 0, 2, 1})
	body = appendItem(body, 12, []byte{0, 5})
	body = appendItem(body, sctpadapt.IndicationParameter, []byte{0, 0, 0, 1})
	return appendChunk(nil, typeInit, 0, appendItem(appendItem(body, 0x8000, nil), 0xc000, nil))
}

func data(tsn uint32, flags uint8, payload []byte) []byte {
	return appendChunk(nil, typeData, flags, append(be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, tsn), 3<<16), 16), payload...))
}

func whole(tsn uint32, payload string) []byte {
	return data(tsn, flagsWhole|flagUnordered, []byte(payload))
}

func packetOf(tag uint32, chunks ...[]byte) []byte {
	return seal(append(header{strangerPort, listenerPort, tag}.append(nil), slices.Concat(chunks...)...))
}

// stranger writes packets to a listener by hand.
type stranger struct {
	t        *testing.T
	listener *endpoint
	socket   net.Conn
	tag      uint32 // the listener's

	association sctpadapt.Association
	chunks      chan sctpadapt.Chunk
	ended       chan error
}

func newStranger(t *testing.T, config Config) *stranger {
	s := &stranger{t: t, listener: must(Listen(t.Context(), "127.0.0.1:0", config)).(*endpoint)}
	t.Cleanup(func() { s.listener.Close() })
	s.moveToNewPort()
	return s
}

func (s *stranger) moveToNewPort() {
	socket := must(net.Dial("udp", s.listener.socket.LocalAddr().String()))
	s.t.Cleanup(func() { socket.Close() })
	s.socket, _ = socket, socket.SetDeadline(time.Now().Add(patience))
}

func (s *stranger) send(tag uint32, chunks ...[]byte) { must(s.socket.Write(packetOf(tag, chunks...))) }

// await skips to a chunk of one kind.
func (s *stranger) await(kind uint8) (header, []byte) {
	for b := make([]byte, 1<<16); ; {
		packet := b[:must(s.socket.Read(b))]
		if h := headerOf(packet); !intact(packet) || h.source != listenerPort || h.destination != strangerPort {
			s.t.Fatalf("packet %x has the wrong checksum or ports", packet)
		}
		for chunk := range items(packet[headerSize:]) {
			if chunk[0] == kind {
				return headerOf(packet), chunk
			}
		}
	}
}

func (s *stranger) associate() (answer initChunk) {
	s.send(0, linuxInit(strangerTag))
	_, answer = s.await(typeInitAck)
	s.tag = answer.tag()
	s.send(s.tag, appendChunk(nil, typeCookieEcho, 0, find(answer.parameters(), paramCookie)))
	s.await(typeCookieAck)
	s.association, s.chunks, s.ended = must(s.listener.Accept()), make(chan sctpadapt.Chunk, 4096), make(chan error, 1)
	s.t.Cleanup(func() { s.association.Abort("") })
	go func() {
		s.ended <- s.association.Receive(func(chunk sctpadapt.Chunk) {
			chunk.Payload = slices.Clone(chunk.Payload)
			s.chunks <- chunk
		})
	}()
	return answer
}

func (s *stranger) expect(payload string) sctpadapt.Chunk {
	s.t.Helper()
	select {
	case chunk := <-s.chunks:
		if string(chunk.Payload) != payload || chunk.Stream != 3 || chunk.PPID != 16 {
			s.t.Fatalf("got %.20q on stream %d with PPID %d, want %.20q", chunk.Payload, chunk.Stream, chunk.PPID, payload)
		}
		return chunk
	case <-time.After(patience):
		s.t.Fatalf("%.20q did not come", payload)
		return sctpadapt.Chunk{}
	}
}

// RFC 3720 B.4 gives the CRC32c of 32 zeros.
func TestChecksum(t *testing.T) {
	if got := seal(make([]byte, 32))[8:12]; !bytes.Equal(got, []byte{0xaa, 0x36, 0x91, 0x8a}) {
		t.Errorf("the checksum is %x", got)
	}
}

func TestHandshakeOffersOnlyTheIndication(t *testing.T) {
	s := newStranger(t, Config{})
	answer := s.associate()
	var kinds []uint16
	for parameter := range items(answer.parameters()) {
		kinds = append(kinds, be.Uint16(parameter))
	}
	if !slices.Equal(kinds, []uint16{paramCookie, sctpadapt.IndicationParameter}) || answer.inStreams() != 10 || answer.outStreams() != 10 {
		t.Errorf("the INIT ACK is %x", answer)
	}
	if info := s.association.Info(); info.Check() != nil || info.InStreams != 10 || info.OutStreams != 10 {
		t.Errorf("the association is %+v", info)
	}
}

func TestOnlyVerifiedPacketsCount(t *testing.T) {
	s := newStranger(t, Config{})
	s.associate()
	abort := appendChunk(nil, typeAbort, 0, nil)
	s.send(s.tag+1, whole(firstTSN, "wrong tag"))
	if h, chunk := s.await(typeAbort); h.tag != s.tag+1 || chunk[1] != flagReflected {
		t.Errorf("a stray packet is answered by %x with tag %#x", chunk, h.tag)
	}
	s.send(strangerTag, whole(firstTSN, "our own tag"))
	s.send(strangerTag, abort)
	s.send(s.tag, appendChunk(nil, typeAbort, flagReflected, nil))
	damaged := packetOf(s.tag, whole(firstTSN, "wrong checksum"))
	damaged[8]++
	must(s.socket.Write(damaged))
	s.send(s.tag, appendChunk(nil, 0x3f, 0, nil), whole(firstTSN, "behind a chunk that stops the packet"))
	s.send(s.tag, appendChunk(nil, 0xc0, 0, be.AppendUint32(nil, firstTSN+5)), whole(firstTSN, "good"), whole(firstTSN, "duplicate"), whole(firstTSN+1, "next"))
	s.expect("good")
	s.expect("next")

	s.send(strangerTag, appendChunk(nil, typeAbort, flagReflected, appendItem(nil, causeUserAbort, []byte("bye\x1b"))))
	if err := <-s.ended; !errors.Is(err, errAborted) || !strings.HasSuffix(err.Error(), `, saying "bye\x1b"`) {
		t.Errorf("the association ended with %v", err)
	}
}

func TestPacketsAndMessagesOfAnySize(t *testing.T) {
	s := newStranger(t, Config{})
	s.associate()
	large := string(bytes.Repeat([]byte("large"), 1800))
	s.send(s.tag, whole(firstTSN, large))
	s.expect(large)

	var bundle [][]byte
	for i := range uint32(450) {
		bundle = append(bundle, whole(firstTSN+1+i, string(rune('0'+i%10))))
	}
	s.send(s.tag, bundle...)
	for i := range bundle {
		s.expect(string(rune('0' + i%10)))
	}

	s.send(s.tag, data(firstTSN+452, flagEnd, []byte("ment")), whole(firstTSN+453, "between"), data(firstTSN+451, flagBegin, []byte("frag")))
	if s.expect("between").Ordered || !s.expect("fragment").Ordered {
		t.Error("the U flags are wrong")
	}
	s.send(s.tag, data(firstTSN+454, flagBegin, []byte(large)), data(firstTSN+454, flagBegin, []byte("duplicate")), data(firstTSN+455, flagEnd, []byte(large)))
	s.expect(large + large)

	half := make([]byte, sctpadapt.MaxMessage/2)
	s.send(s.tag, data(firstTSN+456, flagBegin, half))
	s.send(s.tag, data(firstTSN+457, 0, half), data(firstTSN+458, flagEnd, []byte{1}), whole(firstTSN+459, "after"))
	if chunk := <-s.chunks; !chunk.Oversized || chunk.Stream != 3 {
		t.Errorf("a message that is too large came as %d bytes on stream %d", len(chunk.Payload), chunk.Stream)
	}
	s.expect("after")
}

func TestEndlessMessageCostsOnlyItsStream(t *testing.T) {
	var f fragments
	other := func(tsn uint32, flags uint8) dataChunk {
		chunk := data(tsn, flags, []byte("four"))
		be.PutUint16(chunk[8:], 9)
		return chunk
	}
	f.add(other(1<<32-1, flagBegin))
	for tsn := uint32(1); ; tsn++ {
		message, ok := f.add(data(tsn, 0, make([]byte, 1000)))
		if f.cost > maxFragmentBytes || ok && (!message.Oversized || message.Stream != 3) {
			t.Fatalf("fragments of %d bytes wait, after %+v", f.cost, message)
		}
		if ok {
			break
		}
	}
	if message, _ := f.add(other(0, flagEnd)); string(message.Payload) != "fourfour" || f.cost != 0 || len(f.byTSN) != 0 {
		t.Errorf("the other stream got %+v, and %d bytes stay", message, f.cost)
	}
}

func TestClosingListenerAbortsItsHandshakes(t *testing.T) {
	s := newStranger(t, Config{})
	s.send(0, linuxInit(strangerTag))
	s.await(typeInitAck)
	s.listener.Close()
	if h, _ := s.await(typeAbort); h.tag != strangerTag {
		t.Errorf("the ABORT has the tag %#x", h.tag)
	}
}

func TestHeartbeatsFollowThePeerToItsNewPort(t *testing.T) {
	s := newStranger(t, Config{PeerTimeout: 3 * time.Second})
	s.associate()
	s.moveToNewPort()
	probe := appendItem(nil, paramHeartbeat, []byte("probe"))
	s.send(s.tag, appendChunk(nil, typeHeartbeat, 0, probe))
	if h, chunk := s.await(typeHeartbeatAck); h.tag != strangerTag || !bytes.Equal(chunk[chunkHeaderSize:], probe) {
		t.Errorf("the answer is %x, with tag %#x", chunk, h.tag)
	}
	if _, chunk := s.await(typeHeartbeat); find(chunk[chunkHeaderSize:], paramHeartbeat) == nil {
		t.Errorf("the heartbeat %x lacks its parameter", chunk)
	}
}

func TestHalfOpenAssociationsAreBounded(t *testing.T) {
	s := newStranger(t, Config{PeerTimeout: time.Hour})
	for tag := range uint32(maxHalfOpen + 20) {
		s.send(0, linuxInit(1+tag))
		s.await(typeInitAck)
	}
	if count := len(s.listener.handshakes()); count != maxHalfOpen {
		t.Errorf("%d handshakes are in progress, want %d", count, maxHalfOpen)
	}
	s.associate()
}

// No bytes are in flight here, so only the number of chunks can stop the sender.
func TestChunksBehindAMissingOneAreBounded(t *testing.T) {
	s := newStranger(t, Config{})
	answer := s.associate()
	a, _ := s.association.(*association)
	a.mu.Lock()
	a.sent = maxUnacknowledged
	a.mu.Unlock()
	reserved := make(chan error)
	go func() { reserved <- a.reserve(1) }()
	sack := func(cumulative uint32) []byte {
		return appendChunk(nil, typeSack, 0, be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, cumulative), 1<<20), 0))
	}
	s.send(s.tag, sack(answer.tsn()-1), sack(answer.tsn()+maxUnacknowledged), whole(firstTSN, "nothing new, and too much"))
	s.expect("nothing new, and too much")
	select {
	case err := <-reserved:
		t.Fatalf("a further chunk may go (%v)", err)
	default:
	}
	s.send(s.tag, sack(answer.tsn()))
	if err := <-reserved; err != nil {
		t.Fatal(err)
	}
}

func TestTimeoutOnLoopbackLeavesAWindow(t *testing.T) {
	s := newStranger(t, Config{MTU: DefaultMTU})
	first := s.associate().tsn()
	send := func(size int) {
		if err := s.association.Send(sctpadapt.Chunk{Payload: make([]byte, size)}); err != nil {
			t.Fatal(err)
		}
	}
	send(4)
	for range 3 { // the chunk, perhaps a probe, and a repeat after a timeout
		s.await(typeData)
	}
	const chunks = 4
	for range chunks {
		send(pionconf.MinLoopbackWindow/chunks - 4)
	}
	for tsn := first; tsn != first+chunks; {
		_, chunk := s.await(typeData)
		tsn = be.Uint32(chunk[4:])
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	silent := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = silent.Close() })
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _, _ = silent.ReadFrom(make([]byte, 100))
		cancel()
	}()
	if _, err := Dial(ctx, silent.LocalAddr().String(), Config{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// FuzzInbound wants every packet to become pieces that the library can read, in bounded steps.
func FuzzInbound(f *testing.F) {
	f.Add(linuxInit(1), false, false)
	f.Add(append([]byte{typeInitAck}, linuxInit(1)[1:]...), true, false)
	f.Add(slices.Concat(whole(1, "a"), data(2, 2, []byte("b")), appendChunk(nil, typeSack, 0, make([]byte, 12))), false, true)
	f.Add(appendChunk(nil, typeAbort, 1, appendItem(nil, causeUserAbort, []byte("x"))), true, true)
	f.Fuzz(func(t *testing.T, chunks []byte, client, established bool) {
		packet := packetOf(0, chunks)
		if !intact(packet) {
			return
		}
		h, _, packet := addressee(packet)
		if packet == nil {
			return
		}
		if answer := answerStray(h, packet); len(answer) > len(packet) {
			t.Fatalf("the answer %x is larger than its cause", answer)
		}
		translator := translator{client: client, established: established, info: sctpadapt.Info{OutStreams: 5}}
		var p piece
		for rest := packet[headerSize:]; len(rest) > 0; {
			after, _ := translator.inbound(&p, h.tag, rest)
			if len(after) >= len(rest) || len(p.packet) > libraryMTU || len(p.packet)%4 != 0 {
				t.Fatalf("%x became %x and %x", rest, p.packet, after)
			}
			for ticket := range p.data {
				if p.redeem(uint32(ticket)) == nil {
					t.Fatalf("ticket %d is void", ticket)
				}
			}
			rest = after
		}
	})
}
