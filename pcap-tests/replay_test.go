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

// In these captures a side does what our stack will not, and its peer takes that. A rehearsal has
// to wait for a message that never comes.
var unanswered = []string{"rfc5040-6.1-read-depth.pcap"}

// A stack that plays a capture's violation is held to the rule by ours, if a receiver can enforce it.
func TestViolationsReplayIntoOurStack(t *testing.T) {
	terminates := map[string]string{
		"rfc5040-4.1-opcode-queue.pcap": "0/2/6", "rfc5040-7.2-version.pcap": "0/2/5", "rfc5041-4.1-tagged-version.pcap": "1/1/4",
		"rfc5041-4.1-untagged-version.pcap": "1/2/6", "rfc5041-4.3-msn-sequence.pcap": "1/2/3",
		"rfc5041-7.1-queue-number.pcap": "1/2/1", "rfc5044-4.4-crc.pcap": "2/0/2",
	}
	ignored := []string{"rfc5040-4.1-reserved.pcap", "rfc5041-4.1-reserved.pcap", "rfc5044-4.1-padding.pcap", "rfc5041-5.3-increasing-offsets.pcap"}
	for _, name := range captures("rules") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, timeout := filepath.Base(name), time.Minute
			if slices.Contains(unanswered, base) {
				timeout = time.Second
			}
			results, err := rehearse(t, load(t, name), timeout)
			found := strings.Join(differences(results), "\n")
			switch code, refused := terminates[base]; {
			case refused && !strings.Contains(found, "Terminate "+code), slices.Contains(unanswered, base) && found == "" && err == nil:
				t.Errorf("the differences are %q", found)
			case slices.Contains(ignored, base) && (found != "" || err != nil):
				t.Errorf("differences %q; error %v", found, err)
			case err != nil && !errors.Is(err, replay.ErrUnplayable) && timeout == time.Minute:
				t.Error(err)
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
