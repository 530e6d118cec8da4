package interop

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/testenv"
)

// field is a node of tshark's PDML.
type field struct {
	Name     string  `xml:"name,attr"`
	Show     string  `xml:"show,attr"`
	ShowName string  `xml:"showname,attr"`
	Value    string  `xml:"value,attr"`
	Children []field `xml:",any"`
}

// dissected is a start-up frame or an FPDU, as tshark's fields by name.
type dissected map[string]field

func (d dissected) add(f field) {
	d[f.Name] = f
	for _, child := range f.Children {
		d.add(child)
	}
}

func (d dissected) has(name string) bool { return d[name].Name != "" }

// number is -1 for a missing field.
func (d dissected) number(name string) int64 {
	text := strings.NewReplacer("True", "1", "False", "0").Replace(d[name].Show)
	if strings.Contains(text, ":") { // bytes
		text = "0x" + d[name].Value
	}
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		return -1
	}
	return n
}

// dissect returns what one TCP port sent.
func dissect(t *testing.T, path string, port int) (frames []dissected) {
	t.Helper()
	filter := fmt.Sprintf("iwarp_mpa && tcp.srcport == %d", port)
	// Without these options, other dissectors claim the port or the payloads.
	tshark := exec.Command(testenv.Program(t, "tshark", "tshark"), "-n", "-r", path, "-T", "pdml", "-Y", filter,
		"-o", "tcp.try_heuristic_first:TRUE", "-o", "tcp.reassemble_out_of_order:TRUE",
		"--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct")
	var pdml bytes.Buffer
	tshark.Stdout = &pdml
	startCommand(t, tshark).succeed()
	var document struct {
		Protocols []field `xml:"packet>proto"`
	}
	noError(t, xml.Unmarshal(pdml.Bytes(), &document))
	for _, protocol := range document.Protocols {
		switch protocol.Name {
		case "iwarp_mpa":
			frames = append(frames, dissected{})
			fallthrough
		case "iwarp_ddp_rdmap":
			frames[len(frames)-1].add(protocol)
		case "_ws.malformed":
			t.Errorf("tshark reports %s", protocol.ShowName)
		}
	}
	return frames
}

// transcribe gives one line for each message that tshark saw, and checks what its segments share.
func transcribe(t *testing.T, frames []dissected) (lines []string) {
	t.Helper()
	var first dissected
	var size int64
	for _, d := range frames {
		if !d.has("iwarp_mpa.fpdu") {
			lines = append(lines, fmt.Sprintf("MPA rev=%d crc=%d markers=%d data=%s", d.number("iwarp_mpa.rev"),
				d.number("iwarp_mpa.crc_flag"), d.number("iwarp_mpa.marker_flag"), d["iwarp_mpa.privatedata"].Value))
			continue
		}
		if crc := d["iwarp_mpa.crc_check"].ShowName; !strings.Contains(crc, "Good CRC32") {
			lines = append(lines, "bad CRC")
		}
		if first == nil {
			first, size = d, 0
		}
		offset, headerSize := "iwarp_ddp.mo", int64(18)
		if d.number("iwarp_ddp.tagged_flag") == 1 {
			offset, headerSize = "iwarp_ddp.tagged_offset", 14
		}
		if d.number("iwarp_ddp.dv") != 1 || d.number("iwarp_rdma.version") != 1 || d.number(offset) != first.number(offset)+size {
			t.Errorf("after %q, a segment has a wrong version or offset", lines)
		}
		size += d.number("iwarp_mpa.ulpdulength") - headerSize
		if d.number("iwarp_ddp.last_flag") == 1 {
			lines, first = append(lines, describe(first, size)), nil
		}
	}
	return lines
}

// describe lists a message's size, and those header fields that it has.
func describe(d dissected, size int64) string {
	line := fmt.Sprint("size=", size)
	for name := range strings.FieldsSeq(`iwarp_rdma.opcode iwarp_ddp.stag iwarp_ddp.tagged_offset iwarp_ddp.qn iwarp_ddp.msn
		iwarp_rdma.inval_stag iwarp_rdma.sinkstag iwarp_rdma.sinkto iwarp_rdma.rdmardsz iwarp_rdma.srcstag iwarp_rdma.srcto
		iwarp_rdma.term_layer iwarp_rdma.term_etype_rdma iwarp_rdma.term_errcode_rdma
		iwarp_rdma.term_hdrct_m iwarp_rdma.hdrct_d iwarp_rdma.hdrct_r`) {
		if _, short, _ := strings.Cut(name, "."); d.has(name) {
			line += fmt.Sprintf(" %s=%d", short, d.number(name))
		}
	}
	return line
}

// spoil copies a capture with one bit changed in the given payload.
func spoil(t *testing.T, path string, payload []byte) string {
	t.Helper()
	b := must(os.ReadFile(path))
	at := bytes.Index(b, payload)
	if at < 0 {
		t.Fatalf("%s lacks the payload %x", path, payload)
	}
	b[at] ^= 1
	spoilt := t.TempDir() + "/spoilt.pcap"
	noError(t, os.WriteFile(spoilt, b, 0o600))
	return spoilt
}
