package explain

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/demo"
	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	sendSegment = "414300000000000000000000000100000000" + "68656c6c6f2c20736572766572"
	send        = "001f" + sendSegment + "000000" + "e570994b"
	request     = "4d504120494420526571204672616d65" + "50020004" + "8020c020"
	// terminateHeader starts a Terminate, before its control word.
	terminateHeader = "414700000000000000020000000100000000"
)

func TestWhatBytesAreTakenFor(t *testing.T) {
	for _, c := range []struct{ hex, ids, words string }{
		{send, "fpdu", "CRC: 0x4b9970e5 (good)"},
		{request + send + send + "abcd", "frame fpdu fpdu unknown", "IRD 32"},
		{request[:44], "frame", "cut short"},
		{strings.Replace(request, "50020004", "50020401", 1), "frame rfc5044/7.1.1/private-data-length", "1025"},
		{send[:60], "fpdu", "it has 40 bytes"},
		{send[:72] + "00000000", "fpdu", "(not in use)"},
		{send[:72] + "12345678", "fpdu rfc5044/4.4/crc", "(wrong)"},
		{sendSegment, "segment", `"hello, server"`},
		{"0003" + sendSegment, "chunk", "DDP-SSN: 3"},
		{"414f" + sendSegment[4:], "segment rfc5040/7.2/opcode", "opcode is 15"},
		{terminateHeader + "1205c000001f" + sendSegment[:36], "segment 1/2/5", "At fault"},
		{terminateHeader + "21020300001f" + sendSegment[:36], "segment 1/2/2", "in its layout"},
		{"12 02 c0 00", "terminate-body 1/2/2", "Likely causes"},
		// RFC 5044 4.4, figure 5: the first FPDU of a stream with markers.
		{"00000000002a414300000000000000000000000100000000" + strings.Repeat("00", 24) + "52239983", "fpdu", "pointer: 0"},
	} {
		found, _ := Text(c.hex)
		var out strings.Builder
		if _ = Print(&out, found, false); ids(c.hex) != c.ids || !strings.Contains(out.String(), c.words) {
			t.Errorf("%s is taken for %q, want %q with %q:\n%s", c.hex, ids(c.hex), c.ids, c.words, &out)
		}
	}
}

func spells(t rapid.TB, pasted string, want ...[]byte) {
	t.Helper()
	if got, err := parseHex(tidy(pasted)); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got %x and %v, want %x, from\n%s", got, err, want, pasted)
	}
}

func TestBytesAsWiresharkCopiesThem(t *testing.T) {
	b, _ := hex.DecodeString("001f414361626364")
	for _, pasted := range []string{
		"001f414361626364", "001F4143\r\n61626364", "001f4\n14361626364", "00:1f:41:43:61:62:63:64", "001f 41 43 61626364", `"\x00\x1f\x41\x43" \` + "\n" + `"\x61\x62\x63\x64"`,
		"{0x0, 0x1f, 0x41, 0x43, 0x61, 0x62, 0x63, 0x64}",
		"/* Frame (8 bytes) */\nstatic const unsigned char pkt1[8] = {\n0x00, 0x1f, 0x41, 0x43, /* ..A} */\n0x61, 0x62, 0x63, 0x64 /* abcd */\n};",
		"0000   00 1f 41 43 61 62 63 64", "0030   00 1f 41 43 61 62 63 64    ··ACabcd", "> 0000   00 1f 41 43   ..AC\n> 0004   61 62 63 64   abcd",
		"Here it is:\n```\n00000000: 001f 4143 6162 6364  ..ACabcd\n```\nThanks", "00000000: 001f 4143 6162 6364 ..ACabcd",
		"00000000: 001f 4143 6162 6364  ..an edit", "00000000: \x1b[1;37m00\x1b[0m1f 4143 6162 6364",
	} {
		spells(t, pasted, b)
	}
	spells(t, "00000000  41 42   AB\n    00000000  43 44   CD\n00000002  45   E\n    00000002  46   F\n", []byte("ABE"), []byte("CDF"))
	spells(t, "00000000: 3030 3030 3030 3030 3030 3030 3030 3030 0000000000000000 00000010: 3132 12", []byte("000000000000000012"))
}

func run(t *testing.T, input []byte, command string) string {
	t.Helper()
	words, debian := strings.Fields(command), map[string]string{"hexdump": "bsdextrautils", "od": "coreutils"}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, words[0], cmp.Or(debian[words[0]], words[0])), words[1:]...)
	cmd.Stdin = bytes.NewReader(input)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return string(out)
}

func TestDumpsOfTheRealTools(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, command := range []string{
		"xxd", "xxd -g1", "xxd -u -g4", "xxd -c8", "xxd -a", "xxd -p", "xxd -i", "hexdump -C", "hexdump", "od -Ax -tx1z", "od -tx1", "od -x", "od -An -v -tx1",
	} {
		// The alphabets make the text column look like bytes, like gaps, and like repeats.
		for _, alphabet := range []string{"", "0123456789abcdef", "ab  .|", "\x00"} {
			for _, size := range []int{8, 9, 16, 71} {
				b := make([]byte, size)
				for i := range b {
					if b[i] = byte(random.Uint32()); alphabet != "" && (alphabet != "\x00" || i >= 16 && i < 64) {
						b[i] = alphabet[random.IntN(len(alphabet))]
					}
				}
				spells(t, run(t, b, command), b)
			}
		}
	}
	spells(t, run(t, []byte("MPA ID Req Frame"), "xxd -e"), []byte("MPA ID Req Frame"))
}

func captureOf(t *testing.T, name string) []byte {
	t.Helper()
	device, err := verbs.Open(verbs.DeviceOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	scene := demo.Scenes[slices.IndexFunc(demo.Scenes, func(s *demo.Scene) bool { return s.Name == name })]
	story, err := scene.Play(t.Context(), device, device, cm.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return story.Capture
}

func TestPacketsAsTheRealToolsPrintThem(t *testing.T) {
	t.Parallel()
	for scene, want := range map[string]string{
		"no-receive": "frame frame fpdu fpdu fpdu 1/2/2", "segments": "frame frame fpdu fpdu fpdu fpdu fpdu", "out-of-order": "control control chunk chunk",
	} {
		file := captureOf(t, scene)
		for _, command := range []string{"tcpdump -nr - -x", "tcpdump -nvr - -XX", "tshark -nr - -Px --hexdump frames"} {
			if got := strings.ReplaceAll(ids(run(t, file, command)), "packet ", ""); !strings.HasPrefix(got, want) || strings.Contains(got, "unknown") || strings.Contains(got, "crc") {
				t.Errorf("%s of %s is taken for %q, want %q", command, scene, got, want)
			}
		}
	}
}

func TestEachLinkHeader(t *testing.T) {
	packet := fmt.Sprintf("4500%04x00004000400600007f0000017f000002", 40+len(send)/2) + "c0001c06000000010000000150180100" + "00000000" + send
	for _, link := range []string{
		"", "0000000000000000000000000800", "020000000001020000000002810000050800", "00000304000600000000000000000800",
		"0800000000000001030400060000000000000000", "02000000",
	} {
		if got := ids(link + packet); got != "packet fpdu" {
			t.Errorf("behind %s, the packet is taken for %q", link, got)
		}
	}
}

func TestAnyBytesSurviveGosDump(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SliceOfN(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte("01 a|."))), 1, 100).Draw(t, "bytes")
		spells(t, hex.Dump(b), b)
	})
}
