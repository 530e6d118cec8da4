package rdmap_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// Segments come in any order, and receives at any time, before or after their Sends.
func TestLateReceivesAndReorderingChangeNoOutcome(t *testing.T) {
	const rounds, size = 3, 6
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, plain)
		r.Receives().Patient = true
		target := r.register(make([]byte, size), anyAccess&^ddp.RemoteInvalidate)
		var segments []peer.Segment
		content := func(round int) []byte { return counting(size + round)[round:] }
		for round := range rounds {
			segments = slices.Concat(segments, r.peer.Send(content(round)).Split(2), peer.Write(target.STag, 0, content(round)).Split(2))
		}
		events := make([]int, len(segments)+rounds) // the last ones stand for the receives
		for i := range events {
			events[i] = i
		}
		var inboxes [][]byte
		for _, event := range rapid.Permutation(events).Draw(rt, "order") {
			if event < len(segments) {
				r.lower.Arrive(uint64(event), segments[event].Bytes())
			} else {
				inboxes = append(inboxes, r.receive(uint64(len(inboxes)), size))
				r.Resume(false)
			}
			r.Receive()
		}
		if r.Err() != nil || r.Stalled() || len(r.received) != rounds || !bytes.Equal(target.Bytes, content(rounds-1)) {
			rt.Fatalf("got %d Sends, bytes %x and error %v", len(r.received), target.Bytes, r.Err())
		}
		for round, inbox := range inboxes {
			if !bytes.Equal(inbox, content(round)) || r.received[round].ID != uint64(round) {
				rt.Fatalf("receive %d has %x", round, inbox)
			}
		}
	})
}

// RFC 5042 6.2.2: the check on arrival is not enough.
func TestAtomicWhoseSTagIsRevokedBeforeItsTurnChangesNothing(t *testing.T) {
	r := newRig(t, plain)
	target := r.register(make([]byte, 8), ddp.RemoteAtomic|ddp.RemoteInvalidate)
	r.receive(1, 0)
	request := r.peer.Untagged(rdmap.OpAtomicRequest, (&rdmap.AtomicRequest{STag: target.STag, Data: 1}).Append(nil))
	r.arrive(request, r.peer.SendInvalidate(target.STag, nil))
	r.wantTerminate([]byte{0x01, 0, flagsMD, 0}, attached(request))
	if !errors.Is(r.Err(), rule.SourceValid) || !bytes.Equal(target.Bytes, make([]byte, 8)) {
		t.Errorf("got %v and bytes %x", r.Err(), target.Bytes)
	}
}
