package demo_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/demo"
	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func play(ctx context.Context, t *testing.T, scene *demo.Scene, options cm.Options) (*demo.Story, error) {
	t.Helper()
	var devices [2]*verbs.Device
	for i := range devices {
		var err error
		if devices[i], err = verbs.Open(verbs.DeviceOptions{}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := devices[i].Close(); err != nil {
				t.Error(err)
			}
		})
	}
	return scene.Play(ctx, devices[0], devices[1], options)
}

// lessons has what each scene must come to, whatever the options.
var lessons = map[string][]string{
	"tour":       {"MPA Request, ", `Payload: 13 bytes: "hello, server"`, "Tagged offset (TO): 0x100", "<--- server Read Response", `it has read "your memory"`, "segment 3 of 3"},
	"handshake":  {"Reject (R): 1 (rejected)", `rejected the connection, with private data "too new"`, "client: is connected"},
	"send-write": {`finds "straight into your memory" at offset 256`, "Message sequence number (MSN): ", `holds 11 bytes, "look at 256"`},
	"read":       {"Read size: 11", `it has read "your memory"`},
	"segments":   {"segment 1 of 3: 1396 bytes for offset 1000", "Marker: FPDU pointer: ", "Payload: (continued)"},
	"invalidate": {"Opcode: 4 (Send with Invalidate)", "is no longer valid", "(Terminate 1/1/0)"},
	"atomics":    {"Original value: 0x28", "the word was 40", "now has 42", "the word was 42", "now has 7"},
	"no-receive": {"<--- server Terminate", "(RFC 5041 7.1, Terminate 1/2/2)"},
	"bad-stag":   {"At fault: Source STag: ", "(Terminate 0/1/0)"},
	"out-of-order": {
		"484 bytes for offset 3516 client ---> server Write, segment 2 of 4",
		"byte 1500 is missing, byte 3000 is in place, and the last byte is missing", "finds all 4000 bytes",
	},
}

func TestEveryScene(t *testing.T) {
	for _, scene := range demo.Scenes {
		for name, options := range map[string]cm.Options{
			"default": {}, "markers": {Markers: true}, "no CRC": {NoCRC: true}, "revision 1": {Revision: 1},
			"ready by Read": {RTR: llp.RTRRead}, "ready by Send": {RTR: llp.RTRSend},
		} {
			t.Run(scene.Name+"/"+name, func(t *testing.T) {
				story, err := play(t.Context(), t, scene, options)
				var out bytes.Buffer
				if err = errors.Join(err, story.Print(&out, false)); err != nil || lessons[scene.Name] == nil {
					t.Fatalf("%v, after\n%s", err, &out)
				}
				for _, want := range lessons[scene.Name] {
					if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
						t.Errorf("the output lacks %q:\n%s", want, &out)
					}
				}
				checkCapture(t, story)
			})
		}
	}
}

// checkCapture makes sure that what is shown was sent, and obeys the RFCs.
func checkCapture(t *testing.T, story *demo.Story) {
	t.Helper()
	for _, step := range story.Steps {
		for _, event := range step.Events {
			if p := event.Packet; p != nil && !bytes.Contains(story.Capture, p.Bytes) {
				t.Errorf("the capture lacks the %s % x", p.Name, p.Bytes)
			}
		}
	}
	verdict, err := judge.Check(bytes.NewReader(story.Capture), judge.Options{})
	if err != nil {
		t.Fatal(err)
	}
	// One scene writes to an invalidated STag on purpose.
	for _, f := range slices.DeleteFunc(verdict.Findings, func(f *judge.Finding) bool { return f.Rule == "rfc5040/5.3/invalidated-stag" }) {
		if f.Severity != judge.Note {
			t.Errorf("%s: %s", f.Rule, f.Observed)
		}
	}
}

func TestCancelledSceneLeavesNothingOpen(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, scene := range demo.Scenes {
		if _, err := play(ctx, t, scene, cm.Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want the context's error", scene.Name, err)
		}
	}
}

func TestFailureNamesItsStep(t *testing.T) {
	story, err := play(t.Context(), t, demo.Tour, cm.Options{Depths: &cm.Depths{}})
	if err == nil || !strings.Contains(err.Error(), `"RDMA Read"`) || len(story.Steps) != 4 {
		t.Errorf("with no Reads allowed, got %d steps and %v", len(story.Steps), err)
	}
}
