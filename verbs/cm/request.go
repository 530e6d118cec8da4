package cm

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
)

// Request is an initiator's wish to connect. Answer it with Accept or Reject, or drop it with
// Close; the initiator waits for that under a timeout of its own.
type Request struct {
	Peer

	lower   lowerRequest
	options Options

	mu       sync.Mutex
	answered bool
}

// lowerRequest is a transport's part of a request. It is answered or hung up once.
type lowerRequest interface {
	// answer accepts for qp, or rejects if that is nil.
	answer(ctx context.Context, qp *verbs.QP, reply *reply) (*Conn, error)
	hangUp() error
	// admit starts the device's recording, and ends a request that its profile refuses.
	admit(device *verbs.Device, peer *Peer, options *Options) error
}

// reply is an [Answer], negotiated.
type reply struct {
	options     Options
	privateData []byte
	terms       *llp.Terms
	params      llp.Params
}

// Answer is what a responder sends with its Accept or Reject.
type Answer struct {
	// PrivateData goes to the initiator: up to 508 bytes, or 512 if the request has no Terms.
	// A Reply with more than 256, the Terms' 4 included, is legal, but crashes the kernel of an
	// initiator on Linux 6.12's siw. Stay within [SafePrivateData] unless you know who calls.
	PrivateData []byte
	// Depths is nil for those of the listener's options.
	Depths *Depths
}

// SafePrivateData is the most private data that Linux's siw takes with either MPA revision.
const SafePrivateData = 251

// Reason is an answer for [Request.Reject] with the error's text, cut to [SafePrivateData].
func Reason(err error) Answer {
	text := err.Error()
	return Answer{PrivateData: bytes.ToValidUTF8([]byte(text[:min(len(text), SafePrivateData)]), nil)}
}

// Accept connects an idle QP to the initiator. Post receives first: the initiator may send at
// once. Requests posted afterwards wait for the initiator's first message, which in the
// peer-to-peer model it sends unasked; only SCTP's client-server model has no such wait. After a
// wrong argument the request is still open.
func (r *Request) Accept(ctx context.Context, qp *verbs.QP, answer Answer) (*Conn, error) {
	if err := qp.Connectable(); err != nil {
		return nil, err
	}
	return r.reply(ctx, qp, answer)
}

// Reject refuses the connection. The initiator gets a [RejectedError] with the answer.
func (r *Request) Reject(ctx context.Context, answer Answer) error {
	_, err := r.reply(ctx, nil, answer)
	return err
}

// Close hangs up on a request that has not been answered, and otherwise does nothing.
func (r *Request) Close() error {
	if r.claim() != nil {
		return nil //nolint:nilerr // an answered request has nothing to close
	}
	return r.lower.hangUp()
}

func (r *Request) claim() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answered {
		return invalid("the request has been answered already")
	}
	r.answered = true
	return nil
}

func (r *Request) reply(ctx context.Context, qp *verbs.QP, answer Answer) (*Conn, error) {
	options, device := r.options, cmp.Or(deviceOf(qp), r.options.Device)
	options.Depths = cmp.Or(answer.Depths, options.Depths)
	options, err := options.on(device)
	if err := cmp.Or(answer.Depths.check(), err, options.checkOwnData(answer.PrivateData, r.Terms != nil)); err != nil {
		return nil, err
	}
	reply := &reply{options: options, privateData: answer.PrivateData}
	reply.terms, reply.params = options.restrict(options.policy(false), r.Terms).Answer(r.Terms)
	if qp == nil && answer.Depths != nil && reply.terms != nil {
		// RFC 6581 9.1: a rejection may name the depths that the responder needs.
		reply.terms.IRD, reply.terms.ORD = answer.Depths.IRD, answer.Depths.ORD
	}
	if err := r.claim(); err != nil {
		return nil, err
	}
	if qp != nil {
		if err := r.lower.admit(device, &r.Peer, &options); err != nil {
			return nil, err
		}
	}
	return r.lower.answer(ctx, qp, reply)
}
