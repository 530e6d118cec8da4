package verbstest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/iwarp/iwarp/sctpadapt/kernelsctp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Transport is what carries a pair's connection. All but Memory use the loopback interface.
type Transport uint8

const (
	// Memory is MPA on a connection that needs no socket.
	Memory Transport = iota
	// TCP is MPA on TCP.
	TCP
	// SCTP is the kernel's SCTP, which many systems lack.
	SCTP
	// SCTPUDP is SCTP in user space.
	SCTPUDP
)

var schemes = [...]string{Memory: "memory", TCP: "tcp", SCTP: "sctp", SCTPUDP: "sctp+udp"}

// Transports lists them all, for a test that runs over each.
func Transports() []Transport { return []Transport{Memory, TCP, SCTP, SCTPUDP} }

// String gives the transport's name as an address has it.
func (tr Transport) String() string {
	if int(tr) < len(schemes) {
		return schemes[tr]
	}
	return fmt.Sprintf("transport %d", uint8(tr))
}

// route is the two ends of a connection before its start-up.
type route struct {
	next func(ctx context.Context) (*cm.Request, error)
	dial func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error)
}

func (tr Transport) open(ctx context.Context, t testing.TB, responder cm.Options, via detour) route {
	t.Helper()
	if tr == Memory {
		client, server := via.pipe()
		return route{
			next: func(ctx context.Context) (*cm.Request, error) { return cm.Server(ctx, server, responder) },
			dial: func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error) {
				return cm.Client(ctx, client, qp, options)
			},
		}
	}
	local := tr.String() + "://127.0.0.1:0"
	listener, err := cm.Listen(ctx, local, responder)
	if errors.Is(err, kernelsctp.ErrUnsupported) {
		t.Skipf("verbstest: %v", err)
	}
	if err != nil {
		t.Fatalf("verbstest: %v", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return route{
		next: listener.Next,
		dial: func(ctx context.Context, qp *verbs.QP, options cm.Options) (*cm.Conn, error) {
			address, err := via.address(ctx, local, listener.Addr().String())
			if err != nil {
				return nil, err
			}
			return cm.Dial(ctx, address, qp, options)
		},
	}
}
