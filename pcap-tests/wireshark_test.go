package pcaptests

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, program, "tshark"), args...).Output()
	if err != nil {
		t.Fatalf("%s %v: %v", program, args, err)
	}
	return string(out)
}

func TestCountsAgreeWithTshark(t *testing.T) {
	// tshark loses its way in cut packets and behind markers, and knows no DDP over SCTP.
	names := slices.DeleteFunc(recorded(), func(name string) bool {
		return strings.Contains(name, "snaplen") || strings.Contains(name, "markers") || strings.Contains(name, "sctp")
	})
	merged := filepath.Join(t.TempDir(), "merged")
	run(t, "mergecap", append([]string{"-a", "-w", merged}, names...)...)
	want := map[string]int{}
	for line := range strings.Lines(run(t, "tshark", "-r", merged, "-o", "tcp.try_heuristic_first:TRUE", "-o", "tcp.reassemble_out_of_order:TRUE",
		"--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct", "--disable-protocol", "nvme-rdma",
		"-Y", "iwarp_ddp", "-T", "fields", "-e", "iwarp_ddp.last_flag", "-e", "iwarp_rdma.opcode")) {
		flags, opcodes, _ := strings.Cut(strings.TrimSpace(line), "\t")
		for i, flag := range strings.Split(flags, ",") {
			op, err := strconv.ParseUint(strings.Split(opcodes, ",")[i], 0, 8)
			if err != nil {
				t.Fatal(err)
			}
			if last, _ := strconv.ParseBool(flag); last {
				want[rdmap.Opcode(op).Kind()]++
			}
		}
	}
	if got := counts(check(t, load(t, merged))); !maps.Equal(got, want) {
		t.Errorf("we count %v, and tshark %v", got, want)
	}
}

func TestVerdictSurvivesEditcapAndMergecap(t *testing.T) {
	for _, name := range []string{"siw/write-read.pcap", "siw/rping-loss-reorder.pcap", "own/sctp.pcapng"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, dir := check(t, load(t, name)), t.TempDir()
			out := filepath.Join(dir, "out")
			same := func(how string) {
				t.Helper()
				if got := check(t, load(t, out)); gist(got) != gist(want) {
					t.Errorf("%s: want %s, got %s", how, gist(want), gist(got))
				}
			}
			variants := [][]string{{"-F", "pcapng"}, {"-F", "nsecpcap"}}
			if strings.HasPrefix(name, "siw") {
				variants = append(variants, []string{"-C", "14", "-L", "-T", "rawip"}, []string{"-C", "14", "-T", "rawip4"})
			}
			for _, args := range variants {
				run(t, "editcap", append(args, name, out)...)
				same(strings.Join(args, " "))
			}
			run(t, "mergecap", "-w", out, name, name)
			same("every frame twice")

			run(t, "editcap", "-c", "20", name, filepath.Join(dir, "part"))
			parts, _ := filepath.Glob(filepath.Join(dir, "part*"))
			run(t, "mergecap", append([]string{"-a", "-w", out}, parts...)...)
			same("split and joined")
			for _, part := range parts[1 : len(parts)-1] {
				for _, id := range found(check(t, load(t, part)), judge.Violation) {
					if !slices.Contains(found(want, judge.Violation), id) {
						t.Errorf("%s alone violates %s", part, id)
					}
				}
			}
		})
	}
}

// withOtherBlocks gives frames as pcapng, with a block that is no packet before each.
func withOtherBlocks(order binary.AppendByteOrder, frames []synth.Frame) (file []byte) {
	block := func(kind uint32, data []byte, words ...uint32) {
		data = append(slices.Clone(data), make([]byte, -len(data)&3)...)
		size := uint32(12 + 4*len(words) + len(data))
		for _, word := range append([]uint32{kind, size}, words...) {
			file = order.AppendUint32(file, word)
		}
		file = order.AppendUint32(append(file, data...), size)
	}
	const section, iface, names, packet, journal, custom, customNoCopy, local = 0x0a0d0d0a, 1, 4, 6, 9, 0xbad, 0x40000bad, 0x80000001
	block(section, append(order.AppendUint16(order.AppendUint16(nil, 1), 0), bytes.Repeat([]byte{0xff}, 8)...), 0x1a2b3c4d)
	block(iface, append(order.AppendUint16(nil, 1), make([]byte, 6)...))
	for i, f := range frames {
		switch kind := []uint32{custom, names, journal, customNoCopy, local}[i%5]; kind {
		case names:
			block(kind, nil, 0)
		case journal:
			block(kind, []byte("__REALTIME_TIMESTAMP=1000000\nMESSAGE=hello\n"))
		default:
			block(kind, hello, 32473)
		}
		block(packet, f.Data, 0, 0, uint32(i), uint32(len(f.Data)), uint32(f.Length))
	}
	return file
}

func TestFramesAreNumberedAsInWireshark(t *testing.T) {
	var c synth.Capture
	generators[rule.ReadDepth.ID].make(&c)
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		file, name := withOtherBlocks(order, c.Frames), filepath.Join(t.TempDir(), "blocks")
		if err := os.WriteFile(name, file, 0o600); err != nil {
			t.Fatal(err)
		}
		want := strings.TrimSpace(run(t, "tshark", "-r", name, "-Y", "iwarp_ddp.msn == 5", "-T", "fields", "-e", "frame.number"))
		for _, input := range []io.Reader{bytes.NewReader(gzipped(file)), iotest.OneByteReader(bytes.NewReader(file))} {
			if v, err := judge.Check(input, judge.Options{}); err != nil || len(v.Findings) != 1 || strconv.Itoa(v.Findings[0].Frame) != want {
				t.Errorf("%v: want frame %s; got %v and\n%s", order, want, err, report(t, name, file))
			}
		}
	}
}
