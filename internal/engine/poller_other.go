//go:build !linux

package engine

import (
	"errors"
	"time"
)

// poller is never made here: without epoll, no stream offers a descriptor.
type poller struct{}

func newPoller() (*poller, error) { return nil, errors.ErrUnsupported }

func (*poller) add(int, bool, bool) error { return errors.ErrUnsupported }
func (*poller) modify(int, bool, bool)    {}
func (*poller) remove(int)                {}
func (*poller) ready() []int              { return nil }
func (*poller) hook(bool)                 {}
func (*poller) sleep(time.Time)           {}
func (*poller) interrupt()                {}
func (*poller) close()                    {}

func yieldThread() {}
