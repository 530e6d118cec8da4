package agent

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/iwarp/iwarp/verbs"
)

// obey carries out a command, and gives its report.
func (c *connection) obey(ctx context.Context, command Message) (Message, error) {
	switch command.Op {
	case Hold:
		return Message{Op: Done}, nil
	case Recall:
		return c.agent.recall(ctx, command.Value), nil
	case Offer:
		return c.offer(command.Flags), nil
	case Revoke:
		if len(c.offers) > 0 {
			return Message{Op: Done}, c.offers[len(c.offers)-1].Close()
		}
	}
	requests := c.requests(command)
	if len(requests) == 0 || c.qp.CheckSend(requests...) != nil {
		return Message{Op: Unsupported}, nil //nolint:nilerr // the report says so, and the connection goes on
	}
	if err := c.run(ctx, requests...); err != nil {
		return Message{}, err
	}
	report := Message{Op: Done}
	switch arena := c.arena.Bytes(); command.Op {
	case Read:
		report.Value = Digest(arena[:int(command.Count)*int(command.Length)])
	case FetchAdd, CmpSwap:
		report.Value = binary.NativeEndian.Uint64(arena)
	case Close:
		return report, cmp.Or(c.qp.Disconnect(ctx), verbs.ErrDisconnected)
	}
	return report, nil
}

// requests gives none for a command that makes no sense.
func (c *connection) requests(command Message) (requests []verbs.SendWR) {
	if command.Count < 1 || command.Count > MaxCount || uint64(command.Count)*uint64(command.Length) > ArenaSize {
		return nil
	}
	for i := range int(command.Count) {
		from, to := i*int(command.Length), (i+1)*int(command.Length)
		wr := verbs.SendWR{
			SGL:    []verbs.SGE{c.arena.Slice(from, to)},
			Remote: verbs.RemoteBuffer{STag: command.STag, Offset: command.Offset + uint64(from)},
		}
		if command.Flags&Solicited != 0 {
			wr.Flags = verbs.Solicited
		}
		switch op := command.Op; {
		case op == Send && command.Flags&Invalidate != 0:
			wr.Op, wr.Invalidate = verbs.OpSendWithInvalidate, command.STag
		case op == Send, op == Close:
			wr.Op = verbs.OpSend
		case op == Fail:
			wr.Op, wr.SGL[0].MR = verbs.OpSend, verbs.UnusableMR
		case op == Write && command.Flags&Immediate != 0:
			wr.Op, wr.Immediate = verbs.OpWriteWithImmediate, uint64(uint32(command.Value))
		case op == Write:
			wr.Op = verbs.OpWrite
		case op == Read:
			wr.Op = verbs.OpRead
		case op == FetchAdd:
			wr.Op, wr.Atomic = verbs.OpFetchAdd, &verbs.Atomic{Add: command.Value}
		case op == CmpSwap:
			wr.Op, wr.Atomic = verbs.OpCmpSwap, &verbs.Atomic{Compare: command.Value, Swap: ^command.Value}
		default:
			return nil
		}
		requests = append(requests, wr)
	}
	if command.Flags&Trailed != 0 {
		requests = append(requests, verbs.SendWR{Op: verbs.OpWrite, Remote: verbs.RemoteBuffer{STag: command.STag}})
	}
	return requests
}

func (c *connection) offer(flags Flags) Message {
	if len(c.offers) == maxOffers {
		return Message{Op: Unsupported}
	}
	pd, access := c.pd, verbs.AccessLocalWrite
	if flags&Foreign != 0 {
		pd = c.foreign
	}
	for flag, right := range map[Flags]verbs.Access{
		Readable: verbs.AccessRemoteRead, Writable: verbs.AccessRemoteWrite, Invalidate: verbs.AccessRemoteInvalidate,
	} {
		if flags&flag != 0 {
			access |= right
		}
	}
	if flags&(Readable|Writable) == Readable|Writable {
		access |= verbs.AccessRemoteAtomic
	}
	mr, err := c.register(pd, c.arena.Bytes()[OfferStart:][:OfferSize], base+OfferStart, access)
	if err != nil {
		return Message{Op: Unsupported}
	}
	c.offers = append(c.offers, mr)
	return Message{Op: Done, Flags: flags & Invalidate, STag: mr.STag()}
}
