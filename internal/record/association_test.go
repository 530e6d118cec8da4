package record_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/sctpadapt"
)

// strayPeer is an association whose peer has no indication, and sends one ordered chunk.
type strayPeer struct {
	sctpadapt.Association
	end error
}

func (strayPeer) Info() sctpadapt.Info       { return sctpadapt.Info{InStreams: 9, OutStreams: 9} }
func (strayPeer) Send(sctpadapt.Chunk) error { return nil }
func (strayPeer) Abort(string)               {}

func (p strayPeer) Receive(handle func(sctpadapt.Chunk)) error {
	handle(sctpadapt.Chunk{Stream: 3, PPID: sctpadapt.PPIDControl, Ordered: true, Payload: []byte("odd")})
	return p.end
}

func TestWiresharkShowsOddAssociations(t *testing.T) {
	t.Parallel()
	path := tempFile(t)
	r := must(record.Open(path))
	aborting := r.Association(strayPeer{end: fmt.Errorf("aborted: %w", syscall.EPIPE)}, record.Initiator)
	check(aborting.Send(sctpadapt.Chunk{PPID: 16, Payload: make([]byte, 70_000)}))
	_ = aborting.Receive(func(sctpadapt.Chunk) {}) // gives end
	r.Association(strayPeer{}, record.Initiator).Abort("why")
	check(r.Close())

	lines := tshark(t, path, "sctp.chunk_type<10 && !_ws.malformed", fields("ip.version", "sctp.dstport", "sctp.chunk_type",
		"sctp.adaptation_layer_indication", "sctp.data_sid", "sctp.data_u_bit", "sctp.data_e_bit", "sctp.cause_code")...)
	const handshake = "7174 1 0x00000001;61000 2;"
	wantMatch(t, "chunks", strings.NewReplacer("True", "1", "False", "0").Replace(streams(lines)["4"]),
		handshake+"7174 0 0x0000 1 0;7174 0 0x0000 1 1;61000 0 0x0003 0 1;61000 6;"+handshake+"7174 6 0x000c;")
}
