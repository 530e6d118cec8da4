package record_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"pgregory.net/rapid"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
)

var (
	clientAddr = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 50000}
	serverAddr = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2), Port: 7174}
)

// payloads reads a whole capture, and gives the payloads that the client sent.
func payloads(capture []byte) (sent [][]byte) {
	reader := must(pcapgo.NewNgReader(bytes.NewReader(capture), pcapgo.DefaultNgReaderOptions))
	for {
		data, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return sent
		}
		check(err)
		tcp := gopacket.NewPacket(data, layers.LayerTypeIPv4, gopacket.Default).TransportLayer().(*layers.TCP)
		if len(tcp.Payload) > 0 && int(tcp.DstPort) == serverAddr.Port {
			sent = append(sent, tcp.Payload)
		}
	}
}

func TestPacketsFollowFramesHoweverTheBytesCome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoder := mpa.Encoder{Format: mpa.Format{Markers: rapid.Bool().Draw(t, "markers")}}
		want := [][]byte{must((&mpa.Frame{Revision: 1, PrivateData: []byte("hello")}).Append(nil))}
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 2000), 0, 8).Draw(t, "sizes") {
			want = append(want, encoder.Append(nil, bytes.Repeat([]byte{byte(size)}, size)))
		}
		var capture bytes.Buffer
		r := record.New(&capture)
		client, server := r.Stream(clientAddr, serverAddr, record.Initiator), r.Stream(serverAddr, clientAddr, record.Responder)
		pass := func(b []byte) {
			for sent, received := 0, 0; received < len(b); {
				n := rapid.IntRange(0, len(b)-sent).Draw(t, "written")
				client.Sending(b[sent:min(sent+n+1, len(b))])
				if sent+n < len(b) { // the last byte did not go, and will be written again
					client.SendFailed(1, os.ErrDeadlineExceeded)
				}
				sent += n
				n = rapid.IntRange(min(1, sent-received), sent-received).Draw(t, "read")
				server.Received(b[received:received+n], nil)
				received += n
			}
		}
		pass(want[0])
		server.Sending(must((&mpa.Frame{Kind: mpa.Reply, Revision: 1, Markers: encoder.Markers}).Append(nil)))
		want = append(want, []byte{1}) // a frame that never ends
		pass(bytes.Join(want[1:], nil))
		check(r.Close())
		if got := payloads(capture.Bytes()); !bytes.Equal(bytes.Join(got, []byte("|")), bytes.Join(want, []byte("|"))) {
			t.Fatalf("the packets have\n%x, want\n%x", got, want)
		}
	})
}

func TestMoreThanAPacketHolds(t *testing.T) {
	var capture bytes.Buffer
	text := bytes.Repeat([]byte("not iWARP"), 20_000)
	record.New(&capture).Stream(clientAddr, serverAddr, record.Initiator).Sending(text)
	if got := payloads(capture.Bytes()); len(got) != 3 || !bytes.Equal(bytes.Join(got, nil), text) {
		t.Errorf("%d packets do not add up to the text", len(got))
	}
}

func TestLateEndIsNotRecordedAgain(t *testing.T) {
	var capture bytes.Buffer
	r := record.New(&capture)
	for range 2 { // on the same ports
		client := r.Stream(clientAddr, serverAddr, record.Initiator)
		client.Sending([]byte("text"))
		client.Close(false)
		server := r.Stream(serverAddr, clientAddr, record.Responder)
		server.Received([]byte("text"), io.EOF)
		server.Close(false)
	}
	if got := payloads(capture.Bytes()); len(got) != 2 {
		t.Errorf("two connections sent %q", got)
	}
}

func TestOffWrapsNothing(t *testing.T) {
	t.Setenv(record.Variable, "")
	conn, _ := net.Pipe()
	if r := must(record.Open("")); r.Conn(conn, record.Initiator) != conn || r.Close() != nil {
		t.Error("a recorder that is off has wrapped a connection")
	}
}

func BenchmarkStream(b *testing.B) {
	for name, size := range map[string]int{"64B": 64, "64KB": mpa.MaxULPDU} {
		b.Run(name, func(b *testing.B) {
			stream := record.New(io.Discard).Stream(clientAddr, serverAddr, record.Initiator)
			stream.Sending(must((&mpa.Frame{Revision: 1}).Append(nil)))
			fpdu := new(mpa.Encoder).Append(nil, make([]byte, size))
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				stream.Sending(fpdu)
			}
		})
	}
}
