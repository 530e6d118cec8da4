package mpa_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// piped is a stream on a pipe, on which each write is one read. It needs a synctest bubble.
type piped struct {
	*mpa.Stream
	far      net.Conn
	segments [][]byte
}

func newPiped(t *testing.T, format mpa.Format, initiator bool) *piped {
	near, far := net.Pipe()
	stream := mpa.NewStream(near, mpa.Session{Params: llp.Params{Initiator: initiator}, Send: format, Receive: format}, time.Minute)
	stream.Notify(func() {})
	t.Cleanup(func() { stream.Close(false) })
	return &piped{Stream: stream, far: far}
}

func (p *piped) Segment(seq uint64, segment []byte) error {
	if seq != uint64(len(p.segments)) {
		return errors.New("wrong sequence number")
	}
	p.segments = append(p.segments, slices.Clone(segment))
	return nil
}

// feed makes b arrive in one read.
func (p *piped) feed(b []byte) error {
	if _, err := p.far.Write(b); err != nil {
		return err
	}
	return p.receive()
}

func (p *piped) receive() error {
	synctest.Wait()
	_, err := p.Receive(p)
	return err
}

func slowStream(format mpa.Format, segments ...[]byte) (wire []byte) {
	for _, segment := range segments {
		wire = append(wire, slowFPDU(format, uint64(len(wire)), segment)...)
	}
	return wire
}

func TestStreamCutAtEveryByte(t *testing.T) {
	// With markers, the second FPDU starts at one.
	segments := [][]byte{counting(502), counting(15), counting(14), counting(601)}
	for _, format := range []mpa.Format{{CRC: true}, everything} {
		synctest.Test(t, func(t *testing.T) {
			p := newPiped(t, format, true)
			var want [][]byte
			encoder := mpa.Encoder{Format: format}
			for cut := range 1200 {
				var wire []byte
				for _, segment := range segments {
					wire = encoder.Append(wire, segment)
				}
				want = append(want, segments...)
				at := min(cut, len(wire))
				if err := errors.Join(p.feed(wire[:at]), p.feed(wire[at:])); err != nil || len(p.segments) != len(want) {
					t.Fatalf("a cut at %d gave %d segments of %d, and %v", at, len(p.segments), len(want), err)
				}
			}
			bytewise := newPiped(t, format, true)
			for b := range slices.Chunk(slowStream(format, segments...), 1) {
				if err := bytewise.feed(b); err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(p.segments, want) || !reflect.DeepEqual(bytewise.segments, segments) {
				t.Fatal("the segments changed on their way")
			}
		})
	}
}

// RFC 5044 8.
func TestNothingIsPassedUpAfterAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		format := mpa.Format{CRC: true}
		p, wire := newPiped(t, format, true), slowStream(format, counting(14), counting(14), counting(14))
		wire[25] ^= 1
		if err := p.feed(wire); !errors.Is(err, rule.CRC) {
			t.Fatalf("got %v", err)
		}
		if err := p.feed(wire[:20]); err != nil || len(p.segments) != 1 {
			t.Fatalf("got %v and %d segments, want only the first", err, len(p.segments))
		}
		if !p.Send(counting(14), nil, false) {
			t.Fatal("there is no room for the Terminate")
		}
	})
}

func TestCloseIsGracefulOnlyBetweenFPDUs(t *testing.T) {
	wire := slowStream(everything, counting(14))
	for size := range len(wire) + 1 {
		synctest.Test(t, func(t *testing.T) {
			p := newPiped(t, everything, true)
			if err := errors.Join(p.feed(wire[:size]), p.far.Close()); err != nil {
				t.Fatal(err)
			}
			var want error = rule.ClosedMidway
			if size%len(wire) == 0 {
				want = io.EOF
			}
			if err := p.receive(); !errors.Is(err, want) {
				t.Fatalf("a close after %d bytes gave %v, want %v", size, err, want)
			}
		})
	}
}

// RFC 5044 7.1.2, rule 4.
func TestResponderNeverSendsTheFirstFPDU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPiped(t, everything, false)
		for b := range slices.Chunk(slowStream(everything, counting(14)), 1) {
			if p.Send(counting(14), nil, false) {
				t.Fatal("the responder sends before a whole FPDU has arrived")
			}
			if err := p.feed(b); err != nil {
				t.Fatal(err)
			}
		}
		if !p.Send(counting(14), nil, false) {
			t.Fatal("the responder still does not send")
		}
	})
}

func TestLentAndCopiedPayloadsAreFramedAlike(t *testing.T) {
	for _, format := range formats {
		synctest.Test(t, func(t *testing.T) {
			p := newPiped(t, format, true)
			var segments [][]byte
			for i := range 8 {
				s := counting(1000 + i/2)
				if segments = append(segments, s); !p.Send(s[:14], [][]byte{s[14:20], s[20:]}, i%2 == 0) {
					t.Fatal("the batch is full")
				}
			}
			want := slowStream(format, segments...)
			_, err := p.Flush()
			for _, s := range segments {
				clear(s) // the loans have ended
			}
			got := make([]byte, len(want))
			if _, readErr := io.ReadFull(p.far, got); err != nil || readErr != nil || !bytes.Equal(got, want) {
				t.Fatalf("%+v: wrong bytes, or %v, %v", format, err, readErr)
			}
		})
	}
}
