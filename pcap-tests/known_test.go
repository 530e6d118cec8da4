package pcaptests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/judge"
)

// outside is a folder of captures that are not ours to ship. Without it, their tests do not run.
var outside = os.Getenv("IWARP_CAPTURES")

func needOutside(t *testing.T) {
	if outside == "" {
		t.Skip("IWARP_CAPTURES names no folder of outside captures")
	}
}

// A fact is what is known of a capture from how it was made, or from reading its bytes: unlike
// the .expected files, it owes nothing to the checker.
type fact struct {
	sends, writes, reads int
	violations           string
	says                 []string
}

const (
	siwTerminate   = "rfc5040/4.8/terminate-layout"
	responderFirst = "rfc5044/7.1.2/initiator-first"
	sharedCounter  = "rfc5040/5.2.2/response-range rfc5041/4.3/msn-sequence "
)

var siwFacts = map[string]fact{
	"rping.pcap":              {12, 3, 3, "", []string{"MPA revision 2, no CRC"}},
	"rping-crc-large.pcap":    {8, 2, 2, "", []string{"2, CRC"}},
	"rping-p2p.pcap":          {8, 3, 2, "", []string{"peer-to-peer with Write"}},
	"rping-ipv6-any.pcap":     {8, 2, 2, "", []string{"[2001:db8::1]"}},
	"rping-loss-reorder.pcap": {12, 3, 3, "", nil},
	"rping-snaplen128.pcap":   {12, 3, 3, "", []string{"CRCs and padding of those FPDUs could not be checked"}},
	"perftest-write-bw.pcap":  {32, 40, 0, "rfc5044/4.1/padding", []string{"padding, frame 15\n", "padding, frame 16\n", "2 connections, 2 violations"}},
	"write-read.pcap":         {1, 1, 1, "rfc5044/4.1/padding", []string{"padding, frame 284\n"}},
	"reject.pcap":             {0, 0, 0, "", []string{"rejected by the responder"}},
	"no-receive.pcap":         {1, 0, 0, siwTerminate, []string{"1/2/2", "caused by the Send in frame 8"}},
	"bad-stag.pcap":           {0, 1, 0, siwTerminate, []string{"1/1/0", "caused by the Write in frame 8"}},
	"read-denied.pcap":        {0, 0, 1, siwTerminate, []string{"0/1/2", "caused by the Read Request in frame 8"}},
}

var publicFacts = map[string]fact{
	"iwarp_connect/C00_M00":               {says: []string{"no CRC, no markers"}},
	"iwarp_connect/C00_M00_reject":        {says: []string{"rejected by the responder"}},
	"iwarp_connect/C00_M11":               {says: []string{"no CRC, markers both ways"}},
	"iwarp_connect/C11_M00":               {says: []string{"1, CRC, no markers"}},
	"iwarp_connect/C11_M11":               {says: []string{"1, CRC, markers both ways"}},
	"iwarp_send_recv/snd_recv":            {2, 0, 0, responderFirst, []string{"2 send\n"}},
	"iwarp_send_recv/snd_recv_crc":        {2, 0, 0, responderFirst, nil},
	"iwarp_send_recv/snd_recv_crc_mrkr":   {2, 0, 0, responderFirst, nil},
	"iwarp_send_recv/snd_recv_mrkr":       {2, 0, 0, responderFirst, nil},
	"iwarp_send_recv/snd_recv_inv":        {2, 0, 0, responderFirst, []string{"1 send-inv"}},
	"iwarp_send_recv/snd_recv_se":         {2, 0, 0, responderFirst, []string{"1 send-se\n"}},
	"iwarp_send_recv/snd_recv_se_inv":     {2, 0, 0, responderFirst, []string{"1 send-se-inv"}},
	"iwarp_rdma/write":                    {3, 1, 0, responderFirst, nil},
	"iwarp_rdma/write_crc":                {3, 1, 0, responderFirst, nil},
	"iwarp_rdma/read":                     {3, 1, 1, sharedCounter + responderFirst, []string{"Read Request with MSN 2"}},
	"iwarp_rdma/read_write_long_run":      {3, 20, 20, sharedCounter + responderFirst, []string{"Read Request with MSN 2"}},
	"iwarp_rdma/read_write_long_run_mrkr": {3, 20, 20, sharedCounter + "rfc5044/4.3/marker-pointer " + responderFirst, nil},
	"smb-direct-windows-chelsio.pcap.gz":  {25, 0, 1, "", []string{"lacks 20 bytes", "capture/gap, frame 11", "SMB Direct: IRD 16, ORD 0"}},
}

func holdToFacts(t *testing.T, folder string, facts map[string]fact) {
	for name, want := range facts {
		file := load(t, filepath.Join(folder, name))
		v, text := check(t, file), report(t, name, file)
		n := counts(v)
		got := fmt.Sprint(n["send"]+n["send-inv"]+n["send-se"]+n["send-se-inv"], n["write"], n["read-request"], found(v, judge.Violation))
		if got != fmt.Sprint(want.sends, want.writes, want.reads, strings.Fields(want.violations)) {
			t.Errorf("%s: want %v, got\n%s", name, want, text)
		}
		for _, words := range want.says {
			if !strings.Contains(text, words) {
				t.Errorf("%s: want %q in\n%s", name, words, text)
			}
		}
	}
}

func TestWhatIsKnownOfSiw(t *testing.T) { holdToFacts(t, "siw", siwFacts) }

// Each of three pings is four Sends, a Read and a Write; one more Write is the ready-to-receive message.
func TestWhatIsKnownOfKernelSCTP(t *testing.T) {
	holdToFacts(t, "own", map[string]fact{"sctp-kernel-loss.pcap.gz": {12, 4, 3, "", []string{"over sctp,", "closed by the initiator\nsctp-kernel"}}})
}

func TestOutsideCaptures(t *testing.T) {
	needOutside(t)
	holdToFacts(t, filepath.Join(outside, "siw"), siwFacts)
	holdToFacts(t, filepath.Join(outside, "public"), publicFacts)
}

func TestOutsideFormatsAreReadToTheEnd(t *testing.T) {
	needOutside(t)
	var names []string
	err := filepath.WalkDir(filepath.Join(outside, "formats"), func(name string, _ fs.DirEntry, err error) error {
		if strings.Contains(filepath.Base(name), "cap") && strings.Contains(filepath.Base(name), ".") {
			names = append(names, name)
		}
		return err
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("no files: %v", err)
	}
	for line := range strings.Lines(run(t, "capinfos", append([]string{"-T", "-r", "-c"}, names...)...)) {
		name, frames, _ := strings.Cut(strings.TrimSpace(line), "\t")
		r, err := capture.NewReader(bytes.NewReader(load(t, name)))
		for err == nil {
			_, err = r.Next()
		}
		if !errors.Is(err, io.EOF) || strconv.Itoa(r.Census().Frames) != frames {
			t.Errorf("%s: want %s frames, and then the end; got %v", name, frames, err)
		}
		if _, err := judge.Check(bytes.NewReader(load(t, name)), judge.Options{}); !errors.Is(err, follow.ErrNoIWARP) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
