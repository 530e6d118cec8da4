package rdmap

import (
	"errors"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// Receives is the queue of the owner's receives, for it to configure before Start.
func (s *Stream) Receives() *ddp.Queue { return &s.receives }

// Scope is the stream's identity among the STags of its domain.
func (s *Stream) Scope() *ddp.Scope { return &s.receiver.Scope }

// Stalled reports that a Send waits for a receive, as a patient queue lets it. Nothing more is
// read until Resume has found one.
func (s *Stream) Stalled() bool { return s.receiver.Stalled() && s.err == nil }

// monitor ends a stalled stream whose lower layer has failed. One that may lose its connection
// unnoticed keeps its Sends.
func (s *Stream) monitor() {
	lower, ok := s.lower.(llp.Monitor)
	if !ok || s.losable() {
		return
	}
	switch err := lower.Failure(); {
	case errors.Is(err, rule.ConnectionLost):
		s.Abort(err)
	case err != nil:
		s.Terminate(err)
	}
}

// Resume tries the waiting Send again, and reports whether it got further. With giveUp, it fails
// for want of a receive. Transmit must follow.
func (s *Stream) Resume(giveUp bool) (moved bool) {
	if !s.Stalled() {
		return false
	}
	moved, err := s.receiver.Resume(giveUp)
	if s.receiver.Scope.Rest(); err != nil {
		s.failReceiving(err)
	}
	return moved
}
