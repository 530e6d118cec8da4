package kernelsctp

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ishidawataru/sctp"
	"golang.org/x/sys/unix"

	plumbing "github.com/iwarp/iwarp/internal/socket"
	"github.com/iwarp/iwarp/sctpadapt"
)

const (
	// maxChunk keeps many chunks within a default socket buffer where the MTU is huge, as on
	// loopback.
	maxChunk = 16 << 10
	// mtuInterval is how many chunks go between two looks at the path's MTU.
	mtuInterval = 256

	// Linux tells only whether everything has been acknowledged. Confirm asks that every
	// pollInterval, and after patience makes the sender pause until it is so.
	pollInterval = 2 * time.Millisecond
	patience     = 250 * time.Millisecond

	eventHeaderSize = 8
	// maxEvent is room for an event that comes in the middle of a message.
	maxEvent = 4 << 10
)

// envelope is the ancillary data that goes with each message.
type envelope struct {
	header unix.Cmsghdr
	info   sctp.SndRcvInfo
}

type association struct {
	*socket
	info     sctpadapt.Info
	fragment atomic.Int32 // the size from which the kernel fragments
	failure  atomic.Pointer[error]
	ended    chan struct{}

	sending         sync.Mutex
	sent, confirmed atomic.Uint64
	pause           atomic.Bool
}

// newAssociation takes over an established socket, even if it fails.
func newAssociation(s *socket) (sctpadapt.Association, error) {
	a := &association{socket: s, ended: make(chan struct{})}
	err := s.control(a.describe)
	status, statusErr := a.status() // last, so that an end from before the subscription shows
	if cmp.Or(err, statusErr) != nil {
		_ = s.file.Close()
		return nil, fmt.Errorf("the peer ended the SCTP association at once: %w", unix.ECONNRESET)
	}
	a.info.InStreams, a.info.OutStreams = int(status.Instreams), int(status.Ostreams)
	return a, nil
}

func (a *association) describe(fd int) error {
	local, localErr := unix.Getsockname(fd)
	peer, peerErr := unix.Getpeername(fd)
	a.info.LocalAddr, a.info.RemoteAddr = addrOf(local), addrOf(peer)
	// If the peer gave an indication, its event is queued by now, ahead of any message.
	var event [32]byte
	n, _, flags, _, err := unix.Recvmsg(fd, event[:], nil, unix.MSG_PEEK)
	if err == nil && flags&sctp.MSG_NOTIFICATION != 0 {
		if detail := eventDetail(event[:n], sctp.SCTP_ADAPTATION_INDICATION); detail != nil {
			a.info.Indication, a.info.HasIndication = binary.NativeEndian.Uint32(detail), true
		}
	}
	// Only an event wakes the receiver after our own shutdown, or an error that a sender has taken.
	return cmp.Or(localErr, peerErr, sctp.NewSCTPConn(fd, nil).SubscribeEvents(sctp.SCTP_EVENT_DATA_IO|sctp.SCTP_EVENT_ASSOCIATION))
}

// eventDetail gives what follows the header of an event of one kind, or nil.
func eventDetail(event []byte, kind sctp.SCTPNotificationType) []byte {
	if len(event) < eventHeaderSize+4 || binary.NativeEndian.Uint16(event) != uint16(kind) {
		return nil
	}
	return event[eventHeaderSize:]
}

func (a *association) status() (status *sctp.Status, err error) {
	err = a.control(func(fd int) (err error) {
		status, err = sctp.NewSCTPConn(fd, nil).GetStatus()
		return err
	})
	if err == nil {
		a.fragment.Store(int32(status.FragmentationPoint))
	}
	return status, err
}

func (a *association) Info() sctpadapt.Info { return a.info }

func (a *association) MaxChunk() int { return min(int(a.fragment.Load()), maxChunk) }

func (a *association) Send(chunk sctpadapt.Chunk) error {
	a.sending.Lock()
	defer a.sending.Unlock()
	e := envelope{header: unix.Cmsghdr{Level: sctp.SOL_SCTP, Type: sctp.SCTP_CMSG_SNDRCV}, info: sctp.SndRcvInfo{Stream: chunk.Stream}}
	e.header.SetLen(unix.CmsgLen(int(unsafe.Sizeof(e.info))))
	binary.BigEndian.PutUint32(bytesOf(&e.info.PPID), chunk.PPID)
	if !chunk.Ordered {
		e.info.Flags |= sctp.SCTP_UNORDERED
	}
	pause := a.pause.Swap(false)
	if pause || chunk.PPID == sctpadapt.PPIDControl { // a Confirm follows
		e.info.Flags |= flagSackImmediately
	}
	plumbing.Sending()
	err := retry(a.raw.Write, func(fd int) error { return unix.Sendmsg(fd, chunk.Payload, bytesOf(&e), nil, unix.MSG_NOSIGNAL) })
	if errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.ETIMEDOUT) {
		_ = a.fail(err) // the socket reports it only once
	}
	if err != nil {
		return os.NewSyscallError("sendmsg", err)
	}
	if sent := a.sent.Add(1); pause || sent%mtuInterval == 0 {
		for err = a.poll(); err == nil && pause && a.confirmed.Load() < sent; err = a.poll() {
			time.Sleep(pollInterval)
		}
	}
	return err
}

// poll notes if the peer has acknowledged everything. A chunk waits unsent only behind one that
// is in flight, so nothing in flight means that.
func (a *association) poll() error {
	sent := a.sent.Load()
	status, err := a.status()
	if err == nil && status.Unackdata == 0 {
		a.confirmed.Store(sent)
	}
	return os.NewSyscallError("getsockopt", err)
}

func (a *association) Confirm(ctx context.Context) error {
	sent, begun := a.sent.Load(), time.Now()
	for {
		if err := a.poll(); err != nil || a.confirmed.Load() >= sent {
			return err
		}
		waited := time.Since(begun)
		if waited > patience {
			a.pause.Store(true)
		}
		select {
		case <-time.After(min(max(waited/4, pollInterval), patience)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *association) Receive(handle func(sctpadapt.Chunk)) error {
	defer close(a.ended)
	var (
		b            = make([]byte, sctpadapt.MaxMessage+maxEvent)
		e            envelope
		held, n, how int
		oversized    bool
	)
	receive := func(fd int) (err error) {
		n, _, how, _, err = unix.Recvmsg(fd, b[held:], bytesOf(&e), 0)
		return err
	}
	for {
		if err := retry(a.raw.Read, receive); err != nil || n == 0 {
			return a.fail(err)
		}
		plumbing.Received()
		switch held += n; {
		case how&sctp.MSG_NOTIFICATION != 0:
			held -= n
			if detail := eventDetail(b[held:][:n], sctp.SCTP_ASSOC_CHANGE); detail != nil {
				return a.fail(a.causeOf(binary.NativeEndian.Uint16(detail)))
			}
		case oversized || held > sctpadapt.MaxMessage:
			if !oversized {
				handle(sctpadapt.Chunk{Stream: e.info.Stream, Oversized: true})
			}
			held, oversized = 0, how&unix.MSG_EOR == 0
		case how&unix.MSG_EOR != 0:
			handle(sctpadapt.Chunk{
				Stream: e.info.Stream, PPID: binary.BigEndian.Uint32(bytesOf(&e.info.PPID)),
				Ordered: e.info.Flags&sctp.SCTP_UNORDERED == 0, Payload: b[:held],
			})
			held = 0
		}
	}
}

// causeOf explains a change of the association's state, any of which is its end for us.
func (a *association) causeOf(state uint16) error {
	switch state {
	case uint16(sctp.SCTP_SHUTDOWN_COMP):
		return nil
	case uint16(sctp.SCTP_RESTART):
		return errors.New("the peer has restarted")
	}
	return a.control(func(fd int) error {
		errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		return cmp.Or(unix.Errno(errno), unix.ECONNRESET)
	})
}

// fail records the first failure, and gives that.
func (a *association) fail(err error) error {
	switch {
	case errors.Is(err, unix.ECONNRESET):
		err = fmt.Errorf("the peer aborted it: %w", err)
	case errors.Is(err, unix.ETIMEDOUT):
		err = fmt.Errorf("the peer answered nothing for the PeerTimeout: %w", os.ErrDeadlineExceeded)
	}
	a.failure.CompareAndSwap(nil, &err)
	return *a.failure.Load()
}

func (a *association) Shutdown(ctx context.Context) {
	_ = a.control(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) // fails if it has ended
	select {
	case <-a.ended:
		_ = a.file.Close()
	case <-ctx.Done():
		a.Abort("the shutdown took too long")
	}
}

// Abort cannot pass on the reason: Linux takes one only on a socket of many associations.
func (a *association) Abort(reason string) {
	_ = a.fail(errors.New(reason))
	_ = a.control(func(fd int) error {
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
	_ = a.file.Close()
}
