package transcript

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/iwarp/iwarp/fault"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/sctpadapt"
)

// Live prints what relays pass on, and the faults that they inject. It is safe for concurrent use.
type Live struct {
	// Quiet leaves out the traffic, which then is not decoded at all.
	Quiet bool

	mu      sync.Mutex
	printer *Printer
	// opened is the number of the connection that the latest input began, or 0.
	opened int
}

// NewLive makes a printer for relays.
func NewLive(out io.Writer, options Options) *Live {
	l := new(Live)
	l.printer = New(out, options, follow.Observer{Open: func(c *follow.Connection) { l.opened = c.Number }})
	return l
}

// relayed is one connection or association.
type relayed struct {
	*Live
	client net.Addr
	// number is that of its latest connection.
	number int
}

// Watch gives the observer for a relay, and what to call when that has ended.
func (l *Live) Watch(client, server net.Addr) (_ fault.Observer, done func()) {
	r := &relayed{Live: l, client: client}
	o := fault.Observer{
		Struck: func(s fault.Strike) { r.remark("fault", s.String()) },
		Unfit:  func(why string) { r.remark("note", why) },
	}
	if l.Quiet {
		return o, func() {}
	}
	var input interface {
		End(from follow.Side, reset bool, at time.Time)
		Close()
	}
	r.do(func() {
		if f := l.printer.follower; client.Network() == capture.TCP.String() {
			stream := f.Stream(addrPort(client), addrPort(server))
			input, o.Bytes = stream, func(from fault.Side, b []byte) { r.do(func() { stream.Feed(side(from), b, time.Now()) }) }
		} else {
			transport := capture.SCTP
			if client.Network() == capture.SCTPInUDP.String() {
				transport = capture.SCTPInUDP
			}
			a := f.Association(transport, addrPort(client), addrPort(server))
			input, o.Chunk = a, func(from fault.Side, c sctpadapt.Chunk) { r.do(func() { a.Feed(side(from), c, time.Now()) }) }
		}
	})
	o.Ended = func(from fault.Side, reset bool) { r.do(func() { input.End(side(from), reset, time.Now()) }) }
	return o, func() {
		if r.do(input.Close); r.number == 0 {
			r.remark("note", "the connection has ended without a sign of iWARP")
		}
	}
}

// Refused tells of a client that was not relayed.
func (l *Live) Refused(client net.Addr, why error) {
	(&relayed{Live: l, client: client}).remark("note", "reset: "+why.Error())
}

func (r *relayed) do(step func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opened = 0
	if step(); r.opened != 0 {
		r.number = r.opened
	}
}

func (r *relayed) remark(kind, summary string) {
	r.do(func() {
		switch p := r.printer; {
		case p.options.JSON:
			p.print(&entry{Type: kind, Connection: r.number, Name: r.client.String(), Summary: summary})
		case r.number == 0:
			fmt.Fprintf(p.out, "%6s * %s for %v: %s\n", "", kind, r.client, summary)
		default:
			fmt.Fprintf(p.out, "%6s * %s on #%d: %s\n", "", kind, r.number, summary)
		}
	})
}

func side(s fault.Side) follow.Side {
	if s == fault.Server {
		return follow.Responder
	}
	return follow.Initiator
}

func addrPort(address net.Addr) netip.AddrPort {
	hostPort, _, _ := strings.Cut(strings.TrimPrefix(address.String(), address.Network()+"://"), "?")
	parsed, _ := netip.ParseAddrPort(hostPort) // it is only printed
	return parsed
}
