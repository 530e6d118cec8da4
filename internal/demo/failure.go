package demo

import (
	"context"
	"errors"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func (s *stage) invalidate(ctx context.Context) error {
	s.note(&s.server, "posts a receive of %d bytes", receiveLen)
	s.note(&s.client, "posts a Send with Invalidate of STag %v", s.remote.STag)
	wc, err := s.deliver(ctx, verbs.SendWR{Op: verbs.OpSendWithInvalidate, Invalidate: s.remote.STag}, "done")
	if err == nil {
		s.note(&s.server, "also learns from the completion that STag %v is no longer valid", wc.Invalidated)
	}
	return err
}

func (s *stage) writeAgain(ctx context.Context) error {
	s.note(&s.client, "posts another Write to STag %v", s.remote.STag)
	return s.fail(ctx, rule.STagValid, s.postWrite(ctx, writtenAt, []byte("too late")))
}

func (s *stage) sendUnexpected(ctx context.Context) error {
	s.note(&s.server, "posts no receive")
	s.note(&s.client, "posts a Send of %q", greeting)
	return s.fail(ctx, rule.NoBuffer, s.client.Do(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: s.source([]byte(greeting))}))
}

func (s *stage) readUnknown(ctx context.Context) error {
	wrong := s.remote
	wrong.STag ^= 1
	s.note(&s.client, "was given STag %v, but posts a Read from STag %v", s.remote.STag, wrong.STag)
	sink := []verbs.SGE{s.client.region.Slice(0, len(fetched))}
	return s.fail(ctx, rule.SourceValid, s.client.Do(ctx, verbs.SendWR{Op: verbs.OpRead, SGL: sink, Remote: wrong}))
}

// fail shows a request that breaks a rule, and the Terminate that answers it. completion is how
// the request ended, which for a Send or a Write is usually well.
func (s *stage) fail(ctx context.Context, broken *rule.Rule, completion error) error {
	if completion != nil && !errors.Is(completion, broken) {
		return completion
	}
	for _, a := range []*actor{&s.server, &s.client} {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-a.QP.Done():
		}
		if err := a.QP.Err(); !errors.Is(err, broken) {
			return unexpected(err, "a Terminate")
		}
	}
	s.show(&s.client, &s.server)
	s.note(&s.server, "has lost the connection: %v", s.server.QP.Err())
	s.note(&s.client, "has lost the connection: %v", s.client.QP.Err())
	return nil
}
