package interop

import (
	"encoding/binary"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// siw has no atomics, so tshark is the only other reader of ours.
func TestTsharkReadsOurAtomics(t *testing.T) {
	path := filepath.Join(t.TempDir(), "atomics.pcapng")
	var clientPort, serverPort int
	var stag int64
	t.Run("record", func(t *testing.T) {
		client, server := verbstest.Pair(t, verbstest.Options{
			Transport: verbstest.TCP, Client: verbstest.EndOptions{Device: verbs.DeviceOptions{PcapFile: path}},
		})
		word := server.Register(binary.NativeEndian.AppendUint64(make([]byte, 8), 0x0102030405060708), verbs.AccessLocalWrite|verbs.AccessRemoteAtomic)
		result := []verbs.SGE{client.Register(make([]byte, 8), verbs.AccessLocalWrite).SGE()}
		operands := verbs.Atomic{Add: 0x11, AddMask: 0x1200, Swap: 0x21, Keep: ^uint64(0x22), Compare: 0x31, Ignore: ^uint64(0x32)}
		for _, op := range []verbs.Opcode{verbs.OpFetchAdd, verbs.OpCmpSwap} {
			client.PostSend(verbs.SendWR{Op: op, Flags: verbs.Signaled, SGL: result, Remote: word.Remote().At(8), Atomic: &operands})
			client.Wait()
		}
		clientPort, serverPort, stag = client.Conn.LocalAddr.(*net.TCPAddr).Port, client.Conn.RemoteAddr.(*net.TCPAddr).Port, int64(word.STag())
	})

	requests, responses := dissect(t, path, clientPort), dissect(t, path, serverPort)
	requests, responses = having(requests, "opcode"), having(responses, "original_remote_data_value")
	if len(requests) != 2 || len(responses) != 2 {
		t.Fatalf("tshark saw %d requests and %d responses, want 2 of each", len(requests), len(responses))
	}
	for i, want := range []map[string]int64{
		{"opcode": 0, "add_data": 0x11, "add_mask": 0x1200, "compare_data": 0, "original_remote_data_value": 0x0102030405060708},
		{"opcode": 2, "swap_data": 0x21, "swap_mask": 0x22, "compare_data": 0x31, "compare_mask": 0x32, "original_remote_data_value": 0x0102030405060719},
	} {
		want["remote_stag"], want["remote_tagged_offset"] = stag, 8
		want["request_identifier"] = responses[i].number(atomicField + "original_request_identifier")
		for name, value := range want {
			if got := max(requests[i].number(atomicField+name), responses[i].number(atomicField+name)); got != value || got < 0 {
				t.Errorf("tshark reads %s of operation %d as %#x, want %#x", name, i, got, value)
			}
		}
	}
}

const atomicField = "iwarp_rdma.atomic."

func having(frames []dissected, name string) (some []dissected) {
	for _, d := range frames {
		if d.has(atomicField + name) {
			some = append(some, d)
		}
	}
	return some
}

func TestSiwsRefusalOfRFC7306IsExplained(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	for _, op := range []verbs.Opcode{verbs.OpImmediate, verbs.OpWriteWithImmediate, verbs.OpFetchAdd, verbs.OpCmpSwap} {
		t.Run(op.String(), func(t *testing.T) {
			us, siw := connectToSiw(t, cm.Options{})
			theirs := siw.register(make([]byte, 8), fullAccess)
			siw.receive(theirs)
			wr := verbs.SendWR{Op: op, Remote: theirs.RemoteBuffer, Atomic: new(verbs.Atomic)}
			if op != verbs.OpImmediate {
				wr.SGL = []verbs.SGE{us.register(make([]byte, 8), fullAccess).mr.SGE()}
			}
			must(us.qp.PostSend(wr))
			err := us.failure()
			if t.Log(err); !strings.Contains(err.Error(), "RFC 7306") {
				t.Error("the error does not name RFC 7306")
			}
		})
	}
}
