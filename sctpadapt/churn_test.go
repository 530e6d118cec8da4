package sctpadapt_test

import (
	"sync"
	"testing"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Connections come and go in every way, so that dials meet associations that are ending.
func TestDialsSurviveTheEndsOfOtherQPs(t *testing.T) {
	const dialers, rounds = 2, 150
	s := newSite(t, overUDP, cm.Options{})
	s.overLink(lossy.Faults{Seed: 3, Duplication: 0.02, Reordering: 0.2})
	var workers sync.WaitGroup
	defer workers.Wait()
	defer s.listener.Close()
	workers.Go(func() {
		for request, err := s.listener.Next(t.Context()); err == nil; request, err = s.listener.Next(t.Context()) {
			server := s.server.newEnd()
			server.expectSend()
			if _, err := request.Accept(t.Context(), server.QP, cm.Answer{}); err == nil {
				workers.Go(func() {
					if wc := server.next(); wc.Err == nil && wc.Op == verbs.OpRecvImmediate {
						server.Abort()
					}
				})
			}
		}
	})
	var clients sync.WaitGroup
	for dialer := range dialers {
		clients.Go(func() {
			for round := range rounds {
				client := s.client.newEnd()
				if err := <-s.dial(client); err != nil {
					t.Errorf("a dial failed: %v", err)
					continue
				}
				switch (dialer + round) % 5 {
				case 0:
					client.Abort()
				case 1:
					client.send()
					if err := client.Disconnect(t.Context()); err != nil {
						t.Errorf("a graceful close failed: %v", err)
					}
				default:
					must(client.PostSend(verbs.SendWR{Op: verbs.OpImmediate}))
					<-client.Done()
				}
			}
		})
	}
	clients.Wait()
}
