package cm_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// RFC 5044 4.5. Hardware refuses an FPDU that is larger than the MTU.
func TestFPDUsStayWithinTheMSS(t *testing.T) {
	const mss, options, size = 1460, 40, 300_000
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			check(t, syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, mss))
		})
	}}
	for _, markers := range []bool{false, true} {
		listener, server := listen(t, cm.Options{}), testQP(t)
		link := scripted(t, must(dialer.Dial("tcp", listener.Addr().String())))
		replied := background(func() (mpa.Frame, error) { return link.Initiate(mpa.Frame{Revision: 1, Markers: markers}) })
		must(next(t, listener).Accept(t.Context(), server.qp, cm.Answer{}))
		must(replied())
		source := must(server.qp.PD().RegisterMR(make([]byte, size), 0))
		t.Cleanup(func() { check(t, source.Close()) })
		must(server.qp.PostSend(verbs.SendWR{SGL: []verbs.SGE{source.SGE()}}))
		check(t, link.WriteSegments(peer.Write(1, 0, nil).Bytes()))
		for last := false; !last; {
			start := link.Decoder.Offset
			s, _ := peer.ParseSegment(must(link.ReadSegment()))
			last = s.Last
			if wire := link.Decoder.Offset - start; wire > mss || wire < mss-options && !last {
				t.Fatalf("an FPDU has %d bytes at an MSS of %d", wire, mss)
			}
		}
	}
}
