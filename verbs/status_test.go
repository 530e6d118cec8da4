package verbs_test

import (
	"testing"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/verbs"
)

// An unanswered Read keeps the request behind it from completing before the Terminate comes.
func TestEachRefusalOfTheNewerOperationsHasItsOwnStatus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		op verbs.Opcode
		// message counts from the request's first.
		message int
		code    string
		want    verbs.Status
	}{
		"atomic without the right":      {verbs.OpFetchAdd, 0, "01 02", verbs.StatusRemoteAccess},
		"misaligned atomic":             {verbs.OpCmpSwap, 0, "02 07", verbs.StatusRemoteInvalidRequest},
		"atomic at a failing peer":      {verbs.OpFetchAdd, 0, "00 00", verbs.StatusRemoteOperation},
		"first half out of bounds":      {verbs.OpWriteWithImmediate, 0, "11 01", verbs.StatusRemoteAccess},
		"second half without a receive": {verbs.OpWriteWithImmediate, 1, "12 02", verbs.StatusReceiverNotReady},
	} {
		eachTransportFor(t, name, func(t *testing.T, tr transport) {
			n := newNode(t)
			s, at := tr.ready(n), verbs.RemoteBuffer{STag: 1}
			n.post(readWR(1, at), atomicWR(2, c.op, at, verbs.Atomic{}, n.blank(8).SGE()), sendWR(3))
			var refused []byte
			for range c.message + 2 {
				refused = s.message().Bytes()
			}
			header := refused[:len(refused)-8]
			if c.op != verbs.OpWriteWithImmediate {
				header = refused[:18]
			}
			s.post(s.Untagged(rdmap.OpTerminate, figure("%s c000 %04x %x", c.code, len(refused), header)))
			n.expect(1, verbs.StatusFlushed)
			n.expect(2, c.want)
			n.expect(3, verbs.StatusFlushed)
			n.expectNothing()
		})
	}
}
