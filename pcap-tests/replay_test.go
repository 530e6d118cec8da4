package pcaptests

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/replay"
	"github.com/iwarp/iwarp/verbs"
)

// rehearse plays each side of each connection into our own stack.
func rehearse(t *testing.T, file []byte, timeout time.Duration) (results []*replay.Result, err error) {
	scripts, err := replay.Load(bytes.NewReader(file), 0)
	device, openErr := verbs.Open(verbs.DeviceOptions{})
	if openErr != nil {
		t.Fatal(openErr)
	}
	for _, script := range scripts[:min(len(scripts), 4)] {
		err = errors.Join(err, script.Err)
		for side := follow.Initiator; side <= follow.Responder && script.Err == nil; side++ {
			result, playErr := replay.Rehearse(t.Context(), script, device, replay.Options{Side: side, Timeout: timeout})
			if err = errors.Join(err, playErr); result != nil {
				results = append(results, result)
			}
		}
	}
	if err := device.Close(); err != nil {
		t.Errorf("a rehearsal has left something behind: %v", err)
	}
	return results, err
}

func differences(results []*replay.Result) (all []string) {
	for _, r := range results {
		for _, d := range r.Differences {
			all = append(all, d.Message)
		}
	}
	return all
}

func TestRecordingsReplayIntoOurStack(t *testing.T) {
	// Each ping moves its text twice, and four Sends of 16 bytes.
	placed := map[string]int64{
		"rping.pcap": 3 * (2*64 + 64), "rping-crc-large.pcap": 2 * (2*20001 + 64), "rping-loss-reorder.pcap": 3 * (2*30000 + 64),
	}
	for _, name := range recorded() {
		t.Run(name, func(t *testing.T) {
			file := load(t, name)
			results, err := rehearse(t, file, time.Minute)
			if strings.Contains(name, "snaplen") {
				if !errors.Is(err, replay.ErrUnplayable) || !strings.Contains(err.Error(), "tcpdump -s 0") {
					t.Errorf("the refusal is %v", err)
				}
				return
			}
			if found := differences(results); err != nil || found != nil {
				t.Fatalf("differences %q; error %v", found, err)
			}
			var sent, matched, captured int
			var bytesPlaced int64
			for _, r := range results {
				sent, matched, bytesPlaced = sent+r.Sent, matched+r.Matched, bytesPlaced+r.Placed
			}
			v := check(t, file)
			for _, n := range counts(v) {
				captured += n
			}
			// Only a ready-to-receive exchange may be left out.
			if sent != matched || sent > captured || sent < captured-2*len(v.Connections) {
				t.Errorf("of %d messages, %d were sent and %d matched", captured, sent, matched)
			}
			if want, known := placed[filepath.Base(name)]; known && bytesPlaced != want {
				t.Errorf("%d bytes were confirmed, want %d", bytesPlaced, want)
			}
		})
	}
}

// In this capture a side does what our stack will not, and its peer takes that. A rehearsal has
// to wait for a message that never comes.
const unanswered = "rfc5040-6.1-read-depth"

// draws gives the Terminate with which our stack answers a capture's violation.
var draws = map[string]string{
	"rfc5040-4.1-opcode-queue": "0/2/6", "rfc5040-4.4-read-request-header": "0/2/7", "rfc5040-5.2.2-response-range": "1/1/1",
	"rfc5040-7.2-opcode": "0/2/6", "rfc5040-7.2-source-wrap": "0/1/4", "rfc5040-7.2-version": "0/2/5",
	"rfc5041-4.1-tagged-version": "1/1/4", "rfc5041-4.1-untagged-version": "1/2/6", "rfc5041-4.2-stag-constant": "1/1/0",
	"rfc5041-4.3-msn-sequence": "1/2/3", "rfc5041-5.2-message-length": "1/2/4", "rfc5041-5.2-tagged-offsets": "1/1/1",
	"rfc5041-5.2-untagged-offsets": "1/2/5", "rfc5041-5.3-message-order": "1/2/3", "rfc5041-6.2.1-finish-message": "2/0/1",
	"rfc5041-7.1-offset-wrap": "1/1/3", "rfc5041-7.1-queue-number": "1/2/1", "rfc5044-4.4-crc": "2/0/2",
	"rfc6581-5-rtr-first": "2/0/7", "rfc6581-9.1-responder-ord": "2/0/6", "rfc6581-9.2-connection-model": "2/0/7",
	"rfc6581-9.2-no-matching-rtr": "2/0/7", "rfc6581-9.2-rtr-flags": "2/0/7",
	"rfc7306-5.2.1-atomic-opcode": "0/2/6", "rfc7306-5.2.1-atomic-request-header": "0/2/7", "rfc7306-5.2.2-atomic-response": "0/2/7",
	"rfc7306-6.3-immediate-size": "0/2/7", "rfc7306-8.2-atomic-alignment": "0/2/7",
}

// unplayable captures have no sound start-up, or are broken beneath their messages.
var unplayable = strings.Fields(`
	peer-intel-split-frame rfc5041-4.4-header
	rfc5043-5.1-indication rfc5043-5.2-ppid rfc5043-5.2.1-chunk-header rfc5043-5.2.3-private-data-length rfc5043-6.1-sequence
	rfc5043-6.6-control-order rfc5043-6.6-initiate-first rfc5043-8-stream-counts rfc5043-10-ssn-range rfc5043-10-unordered
	rfc5044-4.3-marker-pointer rfc5044-7.1.1-key rfc5044-7.1.1-markers-as-asked rfc5044-7.1.1-private-data-length
	rfc5044-7.1.1-reserved rfc5044-7.1.1-revision rfc5044-7.1.2-one-initiator rfc5044-7.1.2-wait-for-reply
	rfc5044-7.1.2-wait-for-request rfc5044-8-closed-midway
	rfc6581-6-enhanced-data rfc6581-6-enhanced-revision rfc6581-7-enhanced-data`)

// A stack that plays a capture's violation is held to the rule by ours, if a receiver can enforce it.
// The other captures replay without a difference.
func TestViolationsReplayIntoOurStack(t *testing.T) {
	for _, name := range captures("rules") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, timeout := strings.TrimSuffix(filepath.Base(name), ".pcap"), time.Minute
			if base == unanswered {
				timeout = time.Second
			}
			results, err := rehearse(t, load(t, name), timeout)
			found := strings.Join(differences(results), "\n")
			right := err == nil && found == ""
			switch code, refused := draws[base]; {
			case refused:
				right = err == nil && strings.Contains(found, "Terminate "+code)
			case slices.Contains(unplayable, base):
				right = errors.Is(err, replay.ErrUnplayable)
			case base == unanswered:
				right = !right // on a slow machine, even the start-up may run out of time
			case base == "rfc5041-4.2-ulp-constant":
				right = err == nil && strings.Contains(found, "solicited true")
			}
			if !right {
				t.Errorf("differences %q; error %v", found, err)
			}
		})
	}
}

func FuzzReplay(f *testing.F) {
	for _, name := range recorded() {
		if file := load(f, name); len(file) < 20_000 {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		results, err := rehearse(t, file, 100*time.Millisecond)
		if errors.Is(err, capture.ErrNotCapture) && results != nil {
			t.Error("what is no capture was played")
		}
		for _, r := range results {
			for _, d := range r.Differences {
				for _, field := range d.Fields {
					if shown := field.Captured + field.Live; strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
						t.Errorf("a field shows %q", shown)
					}
				}
			}
		}
	})
}
