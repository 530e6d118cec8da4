package verbs_test

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/sctpadapt"
	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/sctpadapt/udpsctp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func overKernelSCTP(t testing.TB, responder cm.Options) route {
	probe, err := kernelsctp.Listen(t.Context(), "127.0.0.1:0", kernelsctp.Config{})
	if errors.Is(err, kernelsctp.ErrUnsupported) && os.Getenv("SIWLAB_GUEST") == "" {
		t.Skip("this system has no kernel SCTP; package interop runs this test in a guest that has")
	}
	check(t, err)
	check(t, probe.Close())
	r, address := overListener(t, cm.SCTP, responder, func(*cm.Options) {})
	r.script = func(terms llp.Terms) (peer.Link, error) {
		association, err := kernelsctp.Dial(t.Context(), hostPortOf(address), kernelsctp.Config{})
		return scriptSCTP(association, err, terms)
	}
	return r
}

// links counts the lossy links, so that each has faults of its own.
var links atomic.Uint64

func overUDP(faults *lossy.Faults) func(testing.TB, cm.Options) route {
	return func(t testing.TB, responder cm.Options) route {
		r, address := overListener(t, cm.SCTPUDP, responder, func(*cm.Options) {})
		hostPort := hostPortOf(address)
		if faults != nil {
			own := *faults
			own.Seed += links.Add(1)
			t.Logf("the link's seed is %d", own.Seed)
			link := must(lossy.New(hostPort, own))
			t.Cleanup(link.CloseWithServer) // the devices, closed later, still need it
			hostPort = link.Addr()
		}
		r.dial = func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error) {
			return cm.Dial(ctx, "sctp+udp://"+hostPort, qp, options)
		}
		r.script = func(terms llp.Terms) (peer.Link, error) {
			association, err := udpsctp.Dial(t.Context(), hostPort, udpsctp.Config{})
			return scriptSCTP(association, err, terms)
		}
		return r
	}
}

func hostPortOf(address net.Addr) string { return address.(sctpadapt.Addr).HostPort }

func scriptSCTP(association sctpadapt.Association, err error, terms llp.Terms) (peer.Link, error) {
	if err != nil {
		return nil, err
	}
	link := peer.NewSCTP(association)
	_, err = link.Initiate(sctpadapt.Control{Function: sctpadapt.EnhancedInitiate, Terms: terms})
	return link, err
}
