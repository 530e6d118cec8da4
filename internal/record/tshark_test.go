package record_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs/cm"
)

// heuristicsFirst is for real sockets. Wireshark gives some ephemeral ports to other protocols,
// and then needs to be told to look for MPA first, which changes nothing else.
var heuristicsFirst = []string{"-o", "tcp.try_heuristic_first:TRUE"}

func socketPair() (client, server net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
}

func tlsPair() (client, server net.Conn) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	client, server = socketPair()
	return tls.Client(client, &tls.Config{InsecureSkipVerify: true}), tls.Server(server, &tls.Config{Certificates: issuer.TLS.Certificates})
}

func over(pair func() (client, server net.Conn), options cm.Options) func(context.Context, *end, *end) {
	return func(ctx context.Context, client, server *end) {
		clientConn, serverConn := pair()
		join(ctx, server,
			func() (*cm.Conn, error) { return cm.Client(ctx, clientConn, client.QP, patient(options)) },
			func() (*cm.Request, error) { return cm.Server(ctx, serverConn, patient(options)) })
	}
}

func at(address string, options cm.Options) func(context.Context, *end, *end) {
	return func(ctx context.Context, client, server *end) { dial(ctx, address, client, server, options) }
}

// Each connection must show once and whole, whichever of its ends are recorded.
func TestWiresharkDecodesConversations(t *testing.T) {
	t.Parallel()
	routes := map[string]func(context.Context, *end, *end){
		"IPv4":       at("127.0.0.1:0", cm.Options{}),
		"markers":    over(net.Pipe, cm.Options{Markers: true}),
		"revision 1": at("127.0.0.1:0", cm.Options{Revision: 1}),
		"TLS":        over(tlsPair, cm.Options{}),
		"pipe":       over(net.Pipe, cm.Options{}),
	}
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil {
		check(probe.Close())
		routes["IPv6"] = at("[::1]:0", cm.Options{})
	}
	path := tempFile(t)
	var names []string
	for name, connect := range routes {
		for recorded, files := range map[string][2]string{"both": {path, path}, "client": {path, ""}, "server": {"", path}} {
			client, server := newEnd(files[0]), newEnd(files[1])
			connect(t.Context(), client, server)
			size := memorySize
			if name == "markers" {
				size = 3000 // Wireshark 4.0 loses its place behind an FPDU that ends where a marker is due
			}
			converse(t.Context(), client, server, size)
			names = append(names, name+", "+recorded)
		}
	}
	// The ready-to-receive message and a nudge are Writes of no bytes.
	messages := streams(tshark(t, path, "tcp.flags.syn==1 || tcp.flags.fin==1 || tcp.flags.reset==1 || iwarp_mpa.req || iwarp_mpa.rep || "+
		"iwarp_ddp.last_flag==1 && iwarp_mpa.ulpdulength>14", append(fields("tcp.stream", "tcp.flags", "iwarp_rdma.opcode"), heuristicsFirst...)...))
	if len(messages) != len(names) {
		t.Fatalf("%d connections show as %d", len(names), len(messages))
	}
	for i, name := range names {
		wantMatch(t, name, strings.NewReplacer("0x00", "", "0x0", "").Replace(messages[strconv.Itoa(i)]), "02;12;18;18;18 ;18 1;18 2;18 3;11;11;")
	}
	details := strings.Join(tshark(t, path, "tcp.len>0 || _ws.expert.severity>=warning", append(heuristicsFirst,
		"-O", "iwarp_mpa,tcp,ip", "-o", "tcp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE")...), "\n")
	packets := strings.Count("\n"+details, "\nFrame ")
	if good := strings.Count(details, "(Good CRC32)"); good != packets-2*len(names) {
		t.Errorf("%d of %d FPDUs have a good CRC", good, packets-2*len(names))
	}
	for _, complaint := range []string{"incorrect", "Malformed", "Expert Info (Error", "Expert Info (Warning/Sequence"} {
		if _, context, found := strings.Cut(details, complaint); found {
			t.Errorf("Wireshark says %s%.200s", complaint, context)
		}
	}
}

func TestWiresharkNeedsNoOptions(t *testing.T) {
	t.Parallel()
	path := tempFile(t)
	client, server := newEnd(path), newEnd(path)
	over(net.Pipe, cm.Options{})(t.Context(), client, server)
	converse(t.Context(), client, server, memorySize)
	got := tshark(t, path, `iwarp_mpa.req || iwarp_mpa.rep || iwarp_rdma.opcode==3 && frame contains "in plain text"`)
	wantMatch(t, "summary", strings.Join(got, ";"), ".*MPA Request Frame;.*MPA Reply Frame;.*Send.*")
}

func TestWiresharkShowsFailures(t *testing.T) {
	t.Parallel()
	ctx, path := t.Context(), tempFile(t)
	server := newEnd(path)
	listener := must(cm.Listen(ctx, ":0", patient(cm.Options{Device: server.device})))
	defer listener.Close()
	request := must((&mpa.Frame{Revision: 1, CRC: true}).Append(nil))
	// send dials, writes the pieces and reads to the end, while answer runs.
	send := func(answer func(), pieces ...[]byte) {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		defer conn.Close()
		for _, piece := range pieces {
			must(conn.Write(piece))
		}
		answer()
		_, _ = io.Copy(io.Discard, conn) // a reset ends it too
	}
	send(func() {}, []byte("GET / HTTP/1.0\r\n\r\n"))
	send(func() { check(must(listener.Next(ctx)).Reject(ctx, cm.Answer{PrivateData: []byte("no")})) }, request[:3], request[3:])
	send(func() {
		must(must(listener.Next(ctx)).Accept(ctx, server.QP, cm.Answer{}))
		server.QP.Abort()
	}, request)
	server.close()

	// Peers that answer our Request with a bad CRC, with a reset, and with half an FPDU.
	reply := must((&mpa.Frame{Kind: mpa.Reply, Revision: 1, CRC: true}).Append(nil))
	for _, script := range []func(*net.TCPConn){
		func(c *net.TCPConn) {
			must(c.Write(append(reply, append([]byte{0, 14, 0xc1, 0x40}, make([]byte, 16)...)...)))
			must(io.Copy(io.Discard, c))
		},
		func(c *net.TCPConn) { check(c.SetLinger(0)) },
		func(c *net.TCPConn) {
			must(c.Write(append(reply, 0, 99, 1)))
			check(c.CloseWrite())
			must(io.Copy(io.Discard, c))
		},
	} {
		client := newEnd(path)
		ours, theirs := socketPair()
		go func() {
			defer theirs.Close()
			must(mpa.ReadFrame(theirs, mpa.Request))
			script(theirs.(*net.TCPConn))
		}()
		if _, err := cm.Client(ctx, ours, client.QP, patient(cm.Options{Revision: 1})); err == nil {
			<-client.QP.Done()
		}
		client.close()
	}

	got := streams(tshark(t, path, "tcp.flags!=0x10 && tcp.flags.syn==0",
		append(fields("tcp.stream", "tcp.flags", "tcp.len", "iwarp_mpa.rej_flag", "iwarp_rdma.opcode"), heuristicsFirst...)...))
	for i, want := range []string{
		"18 18;11 0;", "18 20 0;18 22 1;11 0;", "18 20 0;18 20 0;14 0;",
		"18 20 0;18 20 0;18 20 0x00;18 28 0x07;11 0;11 0;", "18 20 0;14 0;", "18 20 0;18 20 0;18 3;11 0;18 28 0x07;11 0;",
	} {
		text := strings.NewReplacer("0x0018", "18", "0x0011", "11", "0x0014", "14", "True", "1", "False", "0").Replace(got[strconv.Itoa(i)])
		wantMatch(t, fmt.Sprint("connection ", i), text, want)
	}
}

// A listener that knows no device has only the environment to go by.
func TestVariableRecordsRejections(t *testing.T) {
	ctx, path := t.Context(), tempFile(t)
	client := newEnd("")
	defer client.close()
	t.Setenv(record.Variable, path)
	listener := must(cm.Listen(ctx, ":0", patient(cm.Options{})))
	defer listener.Close()
	go func() { check(must(listener.Next(ctx)).Reject(ctx, cm.Answer{})) }()
	if _, err := cm.Dial(ctx, listener.Addr().String(), client.QP, patient(cm.Options{})); !errors.As(err, new(*cm.RejectedError)) {
		t.Fatal(err)
	}
	if got := tshark(t, path, "iwarp_mpa.rej_flag==1", heuristicsFirst...); len(got) != 1 {
		t.Errorf("the rejections are %q", got)
	}
}

func TestWiresharkDecodesSCTP(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	path := tempFile(t)
	for _, files := range [][2]string{{path, path}, {path, ""}, {"", path}} {
		client, server := newEnd(files[0]), newEnd(files[1])
		dial(ctx, "sctp+udp://127.0.0.1:0", client, server, cm.Options{})
		converse(ctx, client, server, memorySize)
	}
	lines := tshark(t, path, "sctp", append(fields("sctp.checksum.status", "sctp.chunk_type", "sctp.adaptation_layer_indication",
		"sctp.data_payload_proto_id", "sctp.data_u_bit"), "-o", "sctp.checksum:CRC-32C")...)
	// The first chunk of each end is a control message, as is the last. The shutdown may outlast the
	// device, and becomes an ABORT if it is slow.
	const association = "1 0x00000001;2 0x00000001;10;11;(0 17 1;){2}(0 16 1;){6,}(0 17 1;){1,2}(7;8;14;|6;)?"
	wantMatch(t, "chunks", strings.ReplaceAll(streams(lines)["1"], "True", "1"), "("+association+"){3}")
	if got := len(tshark(t, path, `sctp.checksum.status!=1 || _ws.malformed || frame contains "in plain text"`, "-o", "sctp.checksum:CRC-32C")); got != 3 {
		t.Errorf("%d packets are bad or have the Send, want only the 3 that have it", got)
	}
}
