package demo

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/iwarp/iwarp/internal/text"
)

const (
	lineWidth = 88
	// hexBytes is how many bytes of a field are shown.
	hexBytes = 8
)

const introduction = `Two software RNICs (RDMA network cards) in this process talk over a TCP socket on
loopback. Below is what their applications do, and the bytes that crossed the socket.
Each field is shown in hexadecimal, beside the layer of iWARP that it belongs to:

  RDMAP  says what to do: Send, Write or Read          RFC 5040
  DDP    says where each piece of data belongs         RFC 5041
  MPA    cuts TCP's byte stream into checked frames    RFC 5044
`

// Print writes the scenes for a reader who is new to iWARP.
func Print(w io.Writer, scenes []Scene) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, introduction)
	for i, scene := range scenes {
		heading := fmt.Sprintf("== %d. %s ", i+1, scene.Title)
		fmt.Fprintf(out, "\n%s%s\n\n", heading, strings.Repeat("=", max(lineWidth-len(heading), 2)))
		printWrapped(out, "", scene.Lesson)
		for j, event := range scene.Events {
			if j == 0 || !sameBlock(scene.Events[j-1], event) {
				fmt.Fprintln(out)
			}
			if event.Packet == nil {
				printWrapped(out, "  "+string(event.Side)+": ", event.Note)
			} else {
				printPacket(out, event.Side, event.Packet)
			}
		}
	}
	return out.Flush()
}

// sameBlock keeps a run of notes together, and a run of summaries.
func sameBlock(a, b Event) bool {
	if a.Packet == nil || b.Packet == nil {
		return a.Packet == b.Packet
	}
	return a.Packet.Summary != "" && b.Packet.Summary != ""
}

func printWrapped(out io.Writer, prefix, prose string) {
	line := prefix
	for word := range strings.FieldsSeq(text.Safe(prose)) {
		if len(line)+len(word) > lineWidth && len(line) > len(prefix) {
			fmt.Fprintln(out, strings.TrimRight(line, " "))
			line = strings.Repeat(" ", len(prefix))
		}
		line += word + " "
	}
	fmt.Fprintln(out, strings.TrimRight(line, " "))
}

func printPacket(out io.Writer, from Side, packet *Packet) {
	arrow := choose(from == Client, "client ---> server", "client <--- server")
	if packet.Summary != "" {
		fmt.Fprintf(out, "  %s  %s, %s\n", arrow, packet.Name, packet.Summary)
		return
	}
	fmt.Fprintf(out, "  %s  %s, %d bytes\n", arrow, packet.Name, packet.Size)
	for _, field := range packet.Fields {
		shown := fmt.Sprintf("%x", []byte(field.Bytes))
		if len(field.Bytes) > hexBytes {
			shown = shown[:2*(hexBytes-1)] + ".."
		}
		fmt.Fprintf(out, "    %-5s  %-*s  %s\n", field.Layer, 2*hexBytes, shown, text.Safe(field.Meaning))
	}
}
