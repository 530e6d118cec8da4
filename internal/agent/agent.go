package agent

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

const (
	// maxConnections bounds the memory that testers can claim.
	maxConnections = 64
	// remembered is how many connections can be recalled.
	remembered = 1024
)

var errRecalled = errors.New("the tester has recalled the connection")

// Agent plays the agent on our own stack. The zero value is ready, for any number of goroutines.
type Agent struct {
	mu      sync.Mutex
	open    int
	ledgers []*ledger
}

// ledger is what outlasts a connection. Its counts are final once ended is closed.
type ledger struct {
	number            uint64
	stop              context.CancelCauseFunc
	ended             chan struct{}
	received, changed int
}

// Serve answers a tester's request, and returns when the connection or ctx has ended. Testers
// break rules on purpose, so the error is often the one that they were after.
func (a *Agent) Serve(ctx context.Context, device *verbs.Device, request *cm.Request, established func(*cm.Conn)) error {
	var hello Hello
	if Claims(request.PrivateData) {
		hello = Hello(request.PrivateData[len(magic)])
	}
	if hello&Reject != 0 {
		return request.Reject(ctx, cm.Answer{PrivateData: hello.Bytes()})
	}
	return a.play(ctx, device, func(c *connection, advert Advert) (bool, error) {
		advert.Hello = HelloDigest(request.PrivateData)
		conn, err := request.Accept(ctx, c.qp, cm.Answer{PrivateData: advert.Bytes(), Depths: advert.depths()})
		if err == nil {
			established(conn)
		}
		return hello&Greet != 0, err
	})
}

// Dial makes one connection to a tester that listens, and is otherwise like Serve.
func (a *Agent) Dial(ctx context.Context, device *verbs.Device, address string, options cm.Options) error {
	return a.play(ctx, device, func(c *connection, advert Advert) (bool, error) {
		options.PrivateData, options.Depths = advert.Bytes(), advert.depths()
		_, err := cm.Dial(ctx, address, c.qp, options)
		return true, err
	})
}

func (a Advert) depths() *cm.Depths { return &cm.Depths{IRD: int(a.Depth), ORD: int(a.Depth)} }

func (a *Agent) play(ctx context.Context, device *verbs.Device, connect func(*connection, Advert) (greet bool, err error)) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c := &connection{agent: a, device: device, ledger: &ledger{stop: stop, ended: make(chan struct{})}}
	if err := a.enter(c.ledger); err != nil {
		return err
	}
	defer a.leave(c.ledger)
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.open(); err != nil {
		return err
	}
	greet, err := connect(c, Advert{STag: c.arena.STag(), Base: base, Connection: c.ledger.number, Depth: maxDepth})
	if err == nil && greet {
		err = c.report(ctx, Message{Op: Greeting})
	}
	for err == nil {
		err = c.answer(ctx)
	}
	if errors.Is(err, verbs.ErrDisconnected) || errors.Is(context.Cause(ctx), errRecalled) {
		return nil
	}
	return err
}

// enter numbers a connection so that no other client can guess it.
func (a *Agent) enter(l *ledger) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open == maxConnections {
		return fmt.Errorf("the agent is at its limit of %d connections", maxConnections)
	}
	var number [8]byte
	_, _ = rand.Read(number[:]) // never fails
	l.number = binary.BigEndian.Uint64(number[:])
	a.open++
	a.ledgers = append(a.ledgers[max(0, len(a.ledgers)-remembered):], l)
	return nil
}

func (a *Agent) leave(l *ledger) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open--
	close(l.ended)
}

func (a *Agent) recall(ctx context.Context, number uint64) Message {
	a.mu.Lock()
	ledgers := a.ledgers
	a.mu.Unlock()
	if at := slices.IndexFunc(ledgers, func(l *ledger) bool { return l.number == number }); at >= 0 {
		l := ledgers[at]
		l.stop(errRecalled)
		select {
		case <-l.ended:
			return Message{Op: Done, Count: uint16(l.received), Length: uint32(l.changed)}
		case <-ctx.Done():
		}
	}
	return Message{Op: Unsupported}
}
