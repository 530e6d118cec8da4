package demo_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/iwarp/iwarp/internal/demo"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func run(ctx context.Context, t *testing.T, options cm.Options) ([]demo.Scene, error) {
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
	return demo.Run(ctx, devices[0], devices[1], options)
}

func TestFieldsAreTheBytesOfTheWire(t *testing.T) {
	for name, c := range map[string]struct {
		options cm.Options
		ready   []string
	}{
		"default":       {cm.Options{}, []string{"Write"}},
		"markers":       {cm.Options{Markers: true}, []string{"Write"}},
		"no CRC":        {cm.Options{NoCRC: true}, []string{"Write"}},
		"revision 1":    {cm.Options{Revision: 1, Markers: true}, nil},
		"ready by Read": {cm.Options{RTR: llp.RTRRead}, []string{"Read Request", "Read Response"}},
		"ready by Send": {cm.Options{RTR: llp.RTRSend}, []string{"Send"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenes, err := run(t.Context(), t, c.options)
			if err != nil {
				t.Fatal(err)
			}
			var names []string
			sent := map[demo.Side]int{}
			for _, scene := range scenes {
				for _, event := range scene.Events {
					if p := event.Packet; p != nil {
						if names = append(names, p.Name); !strings.HasPrefix(p.Name, "MPA") {
							checkFPDU(t, p, sent[event.Side], c.options)
							sent[event.Side] += p.Size
						}
					}
				}
			}
			want := slices.Concat([]string{"MPA Request", "MPA Reply"}, c.ready,
				[]string{"Send", "Write", "Read Request", "Read Response", "Write", "Write", "Write"})
			if !slices.Equal(names, want) {
				t.Errorf("the packets are %q, want %q", names, want)
			}
		})
	}
}

// checkFPDU joins the fields again, and checks them without the stack's decoder.
func checkFPDU(t *testing.T, p *demo.Packet, offset int, options cm.Options) {
	t.Helper()
	var wire []byte
	segment := 0
	for _, field := range p.Fields {
		if isMarker := strings.HasPrefix(field.Meaning, "marker"); isMarker != (options.Markers && (offset+len(wire))%512 == 0) {
			t.Errorf("%s: the field at stream offset %d is %q", p.Name, offset+len(wire), field.Meaning)
		}
		if wire = append(wire, field.Bytes...); field.Layer != demo.MPA {
			segment += len(field.Bytes)
		}
	}
	if len(wire) != p.Size {
		t.Fatalf("%s: the fields have %d of its %d bytes", p.Name, len(wire), p.Size)
	}
	length := p.Fields[slices.IndexFunc(p.Fields, func(f demo.Field) bool { return strings.HasPrefix(f.Meaning, "length") })]
	if got := int(binary.BigEndian.Uint16(length.Bytes)); got != segment {
		t.Errorf("%s: the length is %d, but the layers above MPA have %d bytes", p.Name, got, segment)
	}
	body, crc := wire[:len(wire)-4], binary.LittleEndian.Uint32(wire[len(wire)-4:])
	if !options.NoCRC && crc != crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)) {
		t.Errorf("%s: the CRC does not cover the fields: % x", p.Name, wire)
	}
}

func TestPrint(t *testing.T) {
	scenes, err := run(t.Context(), t, cm.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := demo.Print(&out, scenes); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`  client ---> server  Send, 40 bytes
    MPA    001f              length: a DDP segment of 31 bytes follows
    DDP    41                untagged, last segment, version 1
    RDMAP  43                opcode 3, Send; version 1
    RDMAP  00000000          unused by this opcode
    DDP    00000000          queue 0, for Sends
    DDP    00000001          message number 1 on that queue (MSN)
    DDP    00000000          offset 0 in the message
    data   68656c6c6f2c20..  "hello, server"
    MPA    000000            padding to a multiple of 4
`,
		"    DDP    0000000000000100  tagged offset 256",
		"    RDMAP  000000000000010e  source offset 270\n",
		"  client <--- server  Read Response, 32 bytes\n",
		`it has read "your memory"`,
		"segment 3: 184 bytes of data for offset 3816, the last\n",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks\n%s\nin\n%s", want, &out)
		}
	}
}

func TestCancelledRunLeavesNothingOpen(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := run(ctx, t, cm.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestFailureNamesItsScene(t *testing.T) {
	scenes, err := run(t.Context(), t, cm.Options{Depths: &cm.Depths{}})
	if err == nil || !strings.Contains(err.Error(), `"RDMA Read"`) || len(scenes) != 4 {
		t.Errorf("with no Reads allowed, got %d scenes and %v", len(scenes), err)
	}
}
