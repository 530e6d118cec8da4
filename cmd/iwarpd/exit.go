package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// The exit statuses. A plain error from a command gives exitCannotRun.
const (
	exitGood      = 0
	exitFault     = 1
	exitCannotRun = 2
)

// exitError gives an error its exit status. With no cause, nothing more is printed.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// errFaultsShown ends a command whose output has already said what the peer or capture did wrong.
var errFaultsShown error = &exitError{status: exitFault}

// atFault marks an error as the fault of the peer or the capture.
func atFault(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitFault, err}
}

// blame sorts an error from talking to a peer. It is the peer's fault, unless no peer was reached
// or this end gave up.
func blame(err error) error {
	if isA[*rule.Error](err) || errors.Is(err, cm.ErrNotIWARP) {
		return atFault(err)
	}
	timeout, timedOut := errors.AsType[*cm.TimeoutError](err)
	switch {
	case errors.Is(err, cm.ErrRefused):
		return withHint(err, "start 'iwarpd serve' or another iWARP server there, or check the address; --port-mapper asks iwpmd for an RNIC's port")
	case timedOut && timeout.Option == "ConnectTimeout", isA[*net.DNSError](err), isA[*net.AddrError](err), isA[syscall.Errno](err),
		errors.Is(err, errors.ErrUnsupported), errors.Is(err, verbs.ErrInvalid), errors.Is(err, context.Canceled):
		return err
	}
	return atFault(err)
}

func isA[T error](err error) bool { return errors.As(err, new(T)) }

func exitStatus(err error) int {
	if err == nil {
		return exitGood
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	return exitCannotRun
}

// hintError adds a remedy to an error, which is printed on a line of its own.
type hintError struct {
	error
	hint string
}

func (e *hintError) Unwrap() error { return e.error }

func withHint(err error, format string, args ...any) error {
	return &hintError{err, fmt.Sprintf(format, args...)}
}

// printError indents all lines but the first, so that text from outside cannot pose as a message.
func printError(cmd *cobra.Command, err error) {
	message := strings.TrimSpace(err.Error())
	if message == "" {
		return
	}
	if hinted, ok := errors.AsType[*hintError](err); ok {
		message += "\n" + hinted.hint
	}
	prefix := cmd.CommandPath() + ": "
	for line := range strings.SplitSeq(message, "\n") {
		if line = strings.TrimLeft(line, "\t"); line != "" {
			cmd.PrintErrln(prefix + text.Safe(line))
			prefix = "  "
		}
	}
}
