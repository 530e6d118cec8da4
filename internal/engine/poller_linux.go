package engine

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// poller is the epoll set of the sockets, nested in an outer one that Go's own poller watches.
type poller struct {
	inner, outer int
	file         *os.File // of outer
	raw          syscall.RawConn
	awake        func(uintptr) bool // shouldWake, bound once
	asked        bool
	timed        bool
	interrupted  atomic.Bool

	events [64]unix.EpollEvent
	fds    [64]int
}

func newPoller() (*poller, error) {
	p := &poller{inner: -1, outer: -1}
	if err := p.open(); err != nil {
		p.close()
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	return p, nil
}

func (p *poller) open() (err error) {
	if p.inner, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if p.outer, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	// os.NewFile gives a non-blocking descriptor to Go's poller.
	err = unix.SetNonblock(p.outer, true)
	p.file, p.awake = os.NewFile(uintptr(p.outer), "epoll"), p.shouldWake
	if err != nil {
		return err
	}
	if err := p.file.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if p.raw, err = p.file.SyscallConn(); err != nil {
		return err
	}
	return unix.EpollCtl(p.outer, unix.EPOLL_CTL_ADD, p.inner, interest(p.inner, true, false))
}

func (p *poller) close() {
	if p.file != nil {
		_ = p.file.Close()
	}
	_ = unix.Close(p.inner)
}

func interest(fd int, read, write bool) *unix.EpollEvent {
	event := &unix.EpollEvent{Fd: int32(fd)}
	if read {
		event.Events |= unix.EPOLLIN
	}
	if write {
		event.Events |= unix.EPOLLOUT
	}
	if !read && !write {
		event.Events = unix.EPOLLET // a hang-up is reported unasked, and once is enough
	}
	return event
}

func (p *poller) add(fd int, read, write bool) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.inner, unix.EPOLL_CTL_ADD, fd, interest(fd, read, write)))
}

// Changing or removing a descriptor that is in the set cannot fail.

func (p *poller) modify(fd int, read, write bool) {
	_ = unix.EpollCtl(p.inner, unix.EPOLL_CTL_MOD, fd, interest(fd, read, write))
}

func (p *poller) remove(fd int) { _ = unix.EpollCtl(p.inner, unix.EPOLL_CTL_DEL, fd, nil) }

func (p *poller) hook(hooked bool) {
	_ = unix.EpollCtl(p.outer, unix.EPOLL_CTL_MOD, p.inner, interest(p.inner, hooked, false))
}

// ready lists the sockets that are ready now.
func (p *poller) ready() []int {
	n := pollNow(p.inner, p.events[:])
	for i := range n {
		p.fds[i] = int(p.events[i].Fd)
	}
	return p.fds[:n]
}

func pollNow(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// sleep blocks until the hooked set has a socket ready, until interrupt, or until the deadline.
func (p *poller) sleep(deadline time.Time) {
	if p.timed || !deadline.IsZero() {
		_ = p.file.SetReadDeadline(deadline)
	}
	p.asked = false
	err := p.raw.Read(p.awake)
	p.timed = p.interrupted.Swap(false) || err != nil || !deadline.IsZero()
}

// shouldWake is asked before the sleep, since Go's poller reports only changes, and again after.
func (p *poller) shouldWake(uintptr) bool {
	if p.asked || p.interrupted.Load() {
		return true
	}
	p.asked = true
	var event [1]unix.EpollEvent
	return pollNow(p.outer, event[:]) > 0
}

// interrupt ends the current sleep, or else the next, without a system call.
func (p *poller) interrupt() {
	if !p.interrupted.Swap(true) {
		_ = p.file.SetReadDeadline(time.Unix(1, 0))
	}
}

func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
