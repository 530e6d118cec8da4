package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestBlame(t *testing.T) {
	for err, want := range map[error]int{
		nil:                 exitGood,
		cm.ErrRefused:       exitCannotRun,
		&net.DNSError{}:     exitCannotRun,
		syscall.ENETUNREACH: exitCannotRun,
		context.Canceled:    exitCannotRun,
		&cm.TimeoutError{Option: "ConnectTimeout", Err: context.DeadlineExceeded}: exitCannotRun,

		&cm.TimeoutError{Option: "ReplyTimeout", Err: context.DeadlineExceeded}:   exitFault,
		fmt.Errorf("%w: %w", rule.ConnectionLost.Errorf("x"), syscall.ECONNRESET): exitFault,
		&cm.RejectedError{}: exitFault,
		cm.ErrNotIWARP:      exitFault,
	} {
		if got := exitStatus(blame(err)); got != want {
			t.Errorf("%v gives status %d, want %d", err, got, want)
		}
	}
}

func TestPrintError(t *testing.T) {
	for err, want := range map[error]string{
		errFaultsShown:                          "",
		withHint(errors.New("cause"), "remedy"): "iwarpd: cause\n  remedy\n",
		errors.New("a\x1b[2J\niwarpd: forged"):  "iwarpd: a\\x1b[2J\n  iwarpd: forged\n",
	} {
		var got strings.Builder
		cmd := &cobra.Command{Use: "iwarpd"}
		cmd.SetErr(&got)
		if printError(cmd, err); got.String() != want {
			t.Errorf("printed %q, want %q", &got, want)
		}
	}
}
