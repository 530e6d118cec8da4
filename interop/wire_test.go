package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// sent is what our end was asked to send, for the host to compare with what tshark sees.
type sent struct {
	Port  int
	Lines []string
}

// overhead is IPv4, TCP with timestamps, and an FPDU's length and CRC.
const overhead = 20 + 32 + 6

var wireCases = []struct {
	name    string
	mtu     int
	markers bool
	startup string
	connect func(*testing.T) (*ourEnd, end)
}{
	{"to-siw", 1500, false, "MPA rev=2 crc=1 markers=0 data=8020c020", func(t *testing.T) (*ourEnd, end) {
		return connectToSiw(t, cm.Options{})
	}},
	{"from-siw", 1500, false, "MPA rev=2 crc=1 markers=0 data=80088008", func(t *testing.T) (*ourEnd, end) {
		return acceptFromSiw(t, cm.Options{})
	}},
	// tshark follows markers only if each TCP segment has one FPDU, hence the large MTU.
	{"markers", 65536, true, "MPA rev=2 crc=1 markers=1 data=8020c020", func(t *testing.T) (*ourEnd, end) {
		us, other := newOurEnd(t), newOurEnd(t)
		address, next := listenOurs(t, ipv6, cm.Options{Markers: true})
		dialled := us.dial(address, cm.Options{Markers: true})
		other.accept(next(), cm.Answer{})
		noError(t, dialled())
		return us, other
	}},
}

// Wireshark's dissectors are an independent reading of the RFCs.
func TestTshark(t *testing.T) {
	guest := inGuest(t, siwPeer)
	for _, c := range wireCases {
		pcap, notes := c.name+".pcap", shared(c.name+".json")
		if guest {
			t.Run(c.name+",record", func(t *testing.T) {
				setMTU(t, c.mtu)
				capture(t, pcap)
				us, peer := c.connect(t)
				port := us.conn.LocalAddr.(*net.TCPAddr).Port
				noError(t, os.WriteFile(notes, must(json.Marshal(sent{port, converse(t, us, peer)})), 0o644))
			})
			continue
		}
		t.Run(c.name+",decode", func(t *testing.T) {
			var want sent
			noError(t, json.Unmarshal(must(os.ReadFile(notes)), &want))
			frames := dissect(t, shared(pcap), want.Port)
			// An initiator's ready-to-receive message and its nudges are alike, and their number varies.
			got := slices.DeleteFunc(transcribe(t, frames), func(line string) bool { return line == "size=0 opcode=0 stag=1 tagged_offset=0" })
			if want := append([]string{c.startup}, want.Lines...); !slices.Equal(got, want) {
				t.Errorf("tshark sees\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
			if slices.ContainsFunc(frames, func(d dissected) bool { return d.number("iwarp_mpa.ulpdulength") > int64(c.mtu-overhead) }) {
				t.Error("an FPDU does not fit into one TCP segment")
			}
			if slices.ContainsFunc(frames, func(d dissected) bool { return d.has("iwarp_mpa.marker_fpduptr") }) != c.markers {
				t.Errorf("tshark's finding markers should be %t", c.markers)
			}
			if !slices.Contains(transcribe(t, dissect(t, spoil(t, shared(pcap), noise(8, 1)), want.Port)), "bad CRC") {
				t.Error("tshark does not notice a changed bit, so its approval means nothing")
			}
		})
	}
}

// converse has our end send every kind of message, one at a time, and describes them as describe does.
func converse(t *testing.T, us *ourEnd, peer end) (lines []string) {
	const size = 5001
	expect := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	local, remote := us.register(noise(size, 1), fullAccess), peer.register(make([]byte, size), fullAccess)

	perform(peer, work{op: verbs.OpRead, local: remote, remote: local.RemoteBuffer})
	expect("size=%d opcode=2 stag=%d tagged_offset=%d", size, remote.STag, remote.Offset)

	target := peer.register(make([]byte, size+7), fullAccess)
	perform(us, work{op: verbs.OpWrite, local: local, remote: target.At(7)})
	eventually(t, "the Write", func() bool { return bytes.HasSuffix(target.bytes(), local.bytes()) })
	expect("size=%d opcode=0 stag=%d tagged_offset=%d", size, target.STag, target.Offset+7)

	perform(us, work{op: verbs.OpRead, local: local, remote: target.At(3)})
	expect("size=28 opcode=1 qn=1 msn=1 sinkstag=%d sinkto=0 rdmardsz=%d srcstag=%d srcto=%d", local.STag, size, target.STag, target.Offset+3)

	for i := range 4 { // opcodes 3 to 6, with every length of padding
		w, invalidated := work{solicited: i >= 2, local: us.register(noise(2000+i, 2), 0)}, ""
		if i%2 == 1 {
			w.op, w.remote = verbs.OpSendWithInvalidate, peer.register(make([]byte, 1), fullAccess).RemoteBuffer
			invalidated = fmt.Sprintf(" inval_stag=%d", w.remote.STag)
		}
		peer.receive(remote)
		perform(us, w)
		peer.complete()
		expect("size=%d opcode=%d qn=0 msn=%d%s", 2000+i, 3+i, 1+i, invalidated)
	}

	peer.post(work{op: verbs.OpRead, local: remote, remote: us.register(make([]byte, size), 0).RemoteBuffer})
	if err := us.failure(); !errors.Is(err, rule.SourceRights) {
		t.Errorf("our end failed with %q", err)
	}
	expect("size=52 opcode=7 qn=2 msn=1 term_layer=0 term_etype_rdma=1 term_errcode_rdma=2 term_hdrct_m=1 hdrct_d=1 hdrct_r=1")
	return lines
}
