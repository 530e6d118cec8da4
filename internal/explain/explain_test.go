package explain

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/prose"
	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// ids gives what a text is taken for, or the error.
func ids(pasted string) string {
	found, err := Read(strings.NewReader(pasted))
	if err != nil {
		return "error: " + err.Error()
	}
	var all []string
	for _, e := range found {
		all = append(all, e.ID)
	}
	return strings.Join(all, " ")
}

func TestTextsAsPeopleHaveThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"1/2/2": {
			"1/2/2", " 1 2 2\r\n", "1,2,2", "1.2.2", "1-2-2", "1 / 2 / 2", "`1/2/2`.", "(Terminate 1/2/2)", "01 02 02", "0x1/0x2/0x02", "DDP/2/2",
			"0x1202", "0x1202c000", "layer 1 type 2 code 2", "Layer=DDP, EType=0x2, ECode=0x02", "\ufeff1\u00a02\u00a02", "\xff\xfe1\x00/\x002\x00/\x002\x00",
			"2/1/2", "[ 8123.456789] siw: got TERMINATE. layer 1, type 2, code 2", "Jan  4 11:02:03 host kernel: siw: got TERMINATE. layer 2, type 1, code 2",
			`level=WARN msg=connection peer=127.0.0.1:1 outcome=terminated end="peer terminated the connection: none (Terminate 1/2/2)"`,
			"  ended:      terminated by the responder in frame 8: 1/2/2 (no receive was posted)",
			"0001 .... = Layer: DDP (0x1)\n    .... 0010 = Error Types for DDP layer: Untagged Buffer Error (0x2)\n" +
				"    Error Code for DDP Untagged Buffer: Invalid MSN - no buffer available (0x02)",
			"0010 .... = Layer: LLP (0x2)\n    .... 0001 = Error Types for LLP layer: Unknown (0x1)\n    Error Code: 0x02\n    Header control bits",
		},
		"0/1/255":     {"0/1/ff", "0/1/0xFF", "0/1/255"},
		"0/2/6 2/0/6": {"siw: got TERMINATE. layer 2, type 0, code 6"},
		"0/1/0 1/0/0": {"siw: got TERMINATE. layer 1, type 0, code 0"},
		"1/1/0":       {"siw: got TERMINATE. layer 1, type 1, code 0\nsiw: got TERMINATE. layer 1, type 1, code 0"},
		"0/1/2":       {"0001 .... = Layer: DDP (0x1)\n.... 0000 = Error Types for DDP layer: Local Catastrophic Error (0x0)\nError Code: 0x02"},
		"7/7/7":       {"7/7/7"},
		"IBV_WC_WR_FLUSH_ERR": {
			"IBV_WC_WR_FLUSH_ERR", "ib_wc_wr_flush_err", "WR_FLUSH_ERR", "wr flush", "Work Request Flushed Error", "status 5", "wc.status=0x5",
			"cq completion failed status 5", " Failed status 5: wr_id 0 syndrom 0x0", "nvme nvme0: RECV for CQE 0x00000000a1 failed with status WR flushed (5)",
		},
		"IBV_WC_RETRY_EXC_ERR RDMA_CM_EVENT_MULTICAST_JOIN": {"12", "0xc"},
		"IBV_WC_GENERAL_ERR":                {"21", "general error", "completion with status general error"},
		"RDMA_CM_EVENT_REJECTED":            {"rejected", "event 8", "cma event RDMA_CM_EVENT_REJECTED, error -111", "Unexpected CM event 8"},
		"CRC rfc5044/4.4/crc":               {"crc"},
		"STag":                              {"STag", "stag?"},
		"IBV_EVENT_QP_ACCESS_ERR":           {"IBV_EVENT_QP_ACCESS_ERR", "qp_access_err", "async event 3", "got async event: local access violation work queue error (3)"},
		"IBV_WC_RETRY_EXC_ERR":              {"NET/IB : Got completion from peer 192.0.2.1<123> with error 12, opcode 0, len 0, vendor err 129"},
		"Failed to modify QP":               {"Failed to modify QP 2 to RTR\n Unable to Connect the HCA's through the link"},
		"RLIMIT_MEMLOCK is":                 {"libibverbs: Warning: RLIMIT_MEMLOCK is 32768 bytes."},
		"rdma_resolve_addr: No such device": {"rdma_resolve_addr: No such device"},
		"rfc5044/4.4/crc":                   {"RFC5044/4.4/CRC", "violation rfc5044/4.4/crc, frame 7", "[1.5] siw: crc error. in: 1, own 2, op 3"},
		"rfc5040/6.1/read-depth":            {"read_depth", "siw: [QP 3]: IRQ exceeded or null, size 0"},
		"rfc5044/4.1/padding":               {"RFC 5044 §4.1", "rfc5044, section 4.1"},
		"No IB devices found":               {"No IB devices found"},
		"1/2/2 IBV_WC_REM_ACCESS_ERR":       {"on 1/2/27 all was a success\nsiw: got TERMINATE. layer 1, type 2, code 2\nfatal error: remote access error"},
	} {
		for _, pasted := range texts {
			if got := ids(pasted); got != want {
				t.Errorf("%q is taken for %q, want %q", pasted, got, want)
			}
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for pasted, want := range map[string]string{
		" \n":                            "empty",
		"exit status 1":                  "nothing is known",
		"16/0/0":                         "nothing is known",
		"99":                             "nothing is known",
		"001f414300000":                  "13 hexadecimal digits",
		"00 1f 4 43 00 0 00":             `"4" has an odd number`,
		"0000000 0000 0000\n*\n0000100":  "may be octal",
		"0000  00 1f 41 43 0g\n0005  00": "line 1 is not all bytes",
		"de ad be ef de ad":              "these 6 bytes are no MPA frame",
		"0000  00 1f\n0010  41 43":       "line 2 has the offset 0010",
		"0000  00 1f\n0002  41 4g":       "line 2 is not all bytes",
		"00000000  00\n*\n7fffffff":      "limit of 1 MiB",
		strings.Repeat("x", MaxInput+1):  "limit of 1 MiB",
		strings.Repeat(send, 300):        "more than 200",
		"\xd4\xc3\xb2\xa1\x02\x00\x04\x00" + strings.Repeat("\x00", 16): "iwarpd decode",
	} {
		if got := ids(pasted); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%.40q gives %.100q, want an error with %q", pasted, got, want)
		}
	}
	_, err := Text("IBV_WC_REM_ACESS_ERR")
	if unknown, ok := errors.AsType[*UnknownError](err); !ok || !slices.Equal(unknown.Suggestions, []string{"IBV_WC_REM_ACCESS_ERR"}) {
		t.Errorf("a near miss gives %#v", err)
	}
}

func TestEveryDefinedCodeHasCauses(t *testing.T) {
	for word := range 3 << 12 {
		code := rule.Code{Layer: uint8(word >> 12), Type: uint8(word >> 8 & 15), Number: uint8(word)}
		if code.Defined() && len(terminate(code).Causes) == 0 {
			t.Errorf("%v has none", code)
		}
	}
}

func TestCausesFitTheSegmentAtFault(t *testing.T) {
	causes := func(header ...byte) string {
		return strings.Join(Causes(&rdmap.Terminate{Code: rule.STagValid.Code, DDPHeader: header}), " ")
	}
	if got := causes(); !strings.Contains(got, "If a Read Response drew it") {
		t.Errorf("without a header: %s", got)
	}
	if got := causes(0xc1, rdmap.OpWrite.Control()); !strings.HasPrefix(got, staleSTag) || strings.Contains(got, "Read's") {
		t.Errorf("for a Write: %s", got)
	}
	if got := causes(0xc1, rdmap.OpReadResponse.Control()); !strings.HasPrefix(got, "The Read's own buffer") {
		t.Errorf("for a Read Response: %s", got)
	}
}

func TestOurOwnErrors(t *testing.T) {
	for r := range rule.All() {
		got := strings.Fields(ids("iwarpd ping: " + r.Errorf("peer did wrong").Error()))
		if !slices.Contains(got, r.ID) && (!r.Terminates || !slices.Equal(got, []string{r.Code.String()})) {
			t.Errorf("the error of %s is taken for %q", r.ID, got)
		}
	}
	for _, id := range prose.IDs() {
		if got := ids(id); got != id {
			t.Errorf("%s is taken for %q", id, got)
		}
	}
	for want, err := range map[string]error{
		"1/2/5":                            &rule.Error{Code: rule.MessageTooLong.Code, Detail: "too long"},
		"ReplyTimeout":                     &cm.TimeoutError{Option: "ReplyTimeout", Limit: time.Second, Err: cm.ErrNotIWARP},
		"the peer rejected the connection": &cm.RejectedError{PrivateData: []byte("no")},
		"ReadyTimeout":                     rule.ConnectionLost.Errorf("nothing within the ReadyTimeout of 1s"),
		"no kernel SCTP":                   kernelsctp.ErrUnsupported,
		"queue is full":                    fmt.Errorf("the send %w", verbs.ErrQueueFull),
	} {
		if got := ids(err.Error()); got != want {
			t.Errorf("%q is taken for %q", err, got)
		}
	}
	for status := range verbs.StatusPeerGone + 1 {
		if got := ids(status.String()); !strings.HasPrefix(got, "IBV_WC_") || strings.Contains(got, " ") {
			t.Errorf("the status %q is taken for %q", status, got)
		}
	}
}

func TestNumbersAreThoseOfRDMACore(t *testing.T) {
	const verbsHeader, cmHeader = "/usr/include/infiniband/verbs.h", "/usr/include/rdma/rdma_cma.h"
	for e, source := range map[*enum][2]string{
		&statuses: {verbsHeader, "ibv_wc_status"}, &asyncEvents: {verbsHeader, "ibv_event_type"}, &events: {cmHeader, "rdma_cm_event_type"},
	} {
		path := source[0]
		header, err := os.ReadFile(path)
		if err != nil {
			testenv.Missing(t, "rdma-core's headers are not installed: %v", err)
		}
		body := regexp.MustCompile(`enum ` + source[1] + ` \{([^}]*)`).FindSubmatch(header)[1]
		if theirs, ours := regexp.MustCompile(`\w+`).FindAllString(string(body), len(e.values)), e.names(); !slices.Equal(theirs, ours) {
			t.Errorf("%s has %q, but we have %q", path, theirs, ours)
		}
	}
}

func TestAnyTextGivesWordsThatAreSafeToPrint(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.StringMatching(`[0-9a-f]{1,8}:?`), rapid.SampledFrom([]string{
		" ", "  ", "\n", "*\n", "0000  ", "0000000 ", "1b5b", "\x1b[2J", "4d504120494420526571204672616d65", send, "001f4147", "1/2/2", "status ", "|",
	}))
	rapid.Check(t, func(t *rapid.T) {
		found, err := Text(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), ""))
		var out strings.Builder
		_ = Print(&out, found, true)
		if (err == nil) != (out.Len() > 0) || strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Fatalf("got %q and %v", &out, err)
		}
	})
}

func BenchmarkKernelLog(b *testing.B) {
	var log strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&log, "[%6d.000000] usb 1-1: new high-speed USB device number 2 using xhci_hcd\n", i)
	}
	b.SetBytes(int64(log.Len()))
	for b.Loop() {
		if _, err := Text(log.String() + "siw: got TERMINATE. layer 1, type 2, code 2"); err != nil {
			b.Fatal(err)
		}
	}
}
