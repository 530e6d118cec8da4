package cm_test

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs/cm"
)

func enhanced(ord int, rtr llp.RTR) mpa.Frame {
	return mpa.Frame{Revision: 2, CRC: true, Terms: &llp.Terms{IRD: 1, ORD: ord, PeerToPeer: rtr != 0, RTR: rtr}}
}

// scriptedInitiator makes e accept a scripted peer's request.
func scriptedInitiator(t *testing.T, e end, options cm.Options, request mpa.Frame) (*peer.MPA, mpa.Frame) {
	listener := listen(t, options)
	link := scripted(t, must(net.Dial("tcp", listener.Addr().String())))
	replied := background(func() (mpa.Frame, error) { return link.Initiate(request) })
	must(next(t, listener).Accept(t.Context(), e.qp, cm.Answer{}))
	return link, must(replied())
}

// RFC 6581 9.2. Chelsio's RNICs fail on a Reply that names several types.
func TestReplyMirrorsPeerToPeerAndNamesOneOfferedType(t *testing.T) {
	for offer := range llp.RTRAny + 1 {
		_, reply := scriptedInitiator(t, testQP(t), cm.Options{}, enhanced(1, offer))
		if got := reply.Terms.RTR; reply.Terms.PeerToPeer != (offer != 0) || (got != 0) != (offer != 0) || got&^offer != 0 || got&(got-1) != 0 {
			t.Errorf("an offer of %v got %+v", offer, reply.Terms)
		}
	}
}

func TestInitiatorSendsTheReadThatTheReplyNames(t *testing.T) {
	p, request, err := scriptedResponder(t, testQP(t), enhanced(1, llp.RTRRead))
	check(t, err)
	if !request.CRC || request.Markers || !request.Terms.PeerToPeer || request.Terms.RTR != llp.RTRWrite|llp.RTRRead {
		t.Errorf("the default request is %+v with %+v", request, request.Terms)
	}
	event := p.Next()
	if read, ok := event.Message.ReadRequest(); !ok || read.Size != 0 {
		t.Fatalf("got %v, want an empty Read", event)
	}
}

// RFC 6581 9.1 and 9.2.
func TestInitiatorTerminatesWhatItCannotAgreeTo(t *testing.T) {
	for want, reply := range map[*rule.Rule]mpa.Frame{
		rule.InsufficientIRD: enhanced(1000, llp.RTRWrite),
		rule.NoMatchingRTR:   enhanced(1, llp.RTRSend),
		rule.ConnectionModel: enhanced(1, 0),
	} {
		p, _, err := scriptedResponder(t, testQP(t), reply)
		wantError(t, err, want)
		if event := p.Next(); event.Outcome != peer.Terminated || event.WireCode() != want.Code {
			t.Errorf("%v: got %v", want, event)
		}
	}
}

func TestReplyMayArriveInPieces(t *testing.T) {
	reply := must((&mpa.Frame{Kind: mpa.Reply, Revision: 1, PrivateData: []byte("abc")}).Append(nil))
	for cut := range reply {
		near, far := net.Pipe()
		client, link := testQP(t), scripted(t, far)
		dialled := background(func() (*cm.Conn, error) {
			return cm.Client(t.Context(), near, client.qp, patient(cm.Options{Revision: 1}))
		})
		must(mpa.ReadFrame(link, mpa.Request))
		check(t, link.WriteCut(reply, cut))
		if conn, err := dialled(); err != nil || string(conn.PrivateData) != "abc" {
			t.Fatalf("a cut at %d gave %v", cut, err)
		}
	}
}

func TestEachTimeoutSaysWhichItIs(t *testing.T) {
	wantTimeout := func(err error, option string) {
		t.Helper()
		wantError(t, err, os.ErrDeadlineExceeded, option)
	}
	client := testQP(t)
	_, err := dial(t, listen(t, cm.Options{}).Addr(), client, cm.Options{ReplyTimeout: time.Millisecond})()
	wantTimeout(err, "ReplyTimeout")
	check(t, client.qp.Connectable())

	near, far := net.Pipe()
	link := scripted(t, far)
	waited := background(func() (*cm.Request, error) {
		return cm.Server(t.Context(), near, cm.Options{RequestTimeout: time.Millisecond})
	})
	wantHangUp(t, link)
	_, err = waited()
	wantTimeout(err, "RequestTimeout")

	server := testQP(t)
	link, _ = scriptedInitiator(t, server, cm.Options{ReadyTimeout: time.Millisecond}, enhanced(1, llp.RTRWrite))
	wantHangUp(t, link)
	wantTimeout(server.qp.Err(), "ReadyTimeout")
}

// RFC 5044 7.1.1 and 7.1.2.
func TestBadRequestGetsAClosedConnectionAndHarmsNoOther(t *testing.T) {
	const key = "MPA ID Req Frame"
	listener := listen(t, cm.Options{})
	for _, wire := range []string{
		"GET / HTTP/1.1\r\n", "MPA ID Rep Frame\x40\x01\x00\x00", key + "\x40\x00\x00\x00", key + "\x40\x03\x00\x00",
		key + "\x40\x01\x02\x01", key + "\x40\x01\x00\x01ab", key + "\x50\x02\x00\x00",
	} {
		link := scripted(t, must(net.Dial("tcp", listener.Addr().String())))
		must(io.WriteString(link, wire))
		wantHangUp(t, link)
	}
	establish(t, listener, testQP(t), cm.Options{})
}

func TestBadReplyGetsAClosedConnection(t *testing.T) {
	for _, revision := range []uint8{0, 3} {
		p, _, err := scriptedResponder(t, testQP(t), mpa.Frame{Revision: revision})
		wantError(t, err, rule.StartupRevision)
		wantHangUp(t, p.Link.(*peer.MPA))
	}
}

func TestPlainServerIsSaidNotToSpeakIWARP(t *testing.T) {
	for name, serve := range map[string]func(conn net.Conn){
		"banner": func(conn net.Conn) {
			_, _ = io.WriteString(conn, "220 \x1b[1mready\r\n")
			_, _ = io.Copy(io.Discard, conn)
		},
		"echo":    func(conn net.Conn) { _, _ = io.Copy(conn, conn) },
		"hang-up": func(net.Conn) {},
	} {
		t.Run(name, func(t *testing.T) {
			listener := plainListener(t)
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					serve(conn)
					_ = conn.Close()
				}
			}()
			_, err := dial(t, listener.Addr(), testQP(t), cm.Options{})()
			wantError(t, err, cm.ErrNotIWARP, "does not speak iWARP", "both ends must")
			if strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("the peer's control characters are in %q", err)
			}
		})
	}
}
