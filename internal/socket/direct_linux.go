package socket

import (
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/iwarp/iwarp/internal/buffer"
)

// direct makes system calls on a non-blocking descriptor. They are raw because they never
// sleep, so the scheduler need not hear of them, and come from package syscall because x/sys adds
// a frame: each return after a system call is mispredicted.
type direct struct {
	fd      int
	vectors []unix.Iovec
	backlog *buffer.Slab
	sent    int // of backlog
}

func (d *direct) Read(p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(d.fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	if errno == 0 {
		raceAcquire(d.fd)
	}
	return result(n, errno)
}

func (d *direct) Write(pieces [][]byte) (bool, error) {
	n, err := d.send(pieces)
	if err != nil {
		return false, err
	}
	d.backlog, d.sent = buffer.Keep(n, pieces...), 0
	return d.backlog == nil, nil
}

func (d *direct) Flush() (bool, error) {
	if d.backlog == nil {
		return true, nil
	}
	n, err := d.send([][]byte{d.backlog.Bytes[d.sent:]})
	if d.sent += n; d.sent == len(d.backlog.Bytes) {
		buffer.Drop(&d.backlog)
	}
	return d.backlog == nil, err
}

func (d *direct) send(pieces [][]byte) (int, error) {
	raceRelease()
	if len(pieces) == 1 {
		n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(d.fd),
			uintptr(unsafe.Pointer(unsafe.SliceData(pieces[0]))), uintptr(len(pieces[0])), unix.MSG_NOSIGNAL, 0, 0)
		return result(n, errno)
	}
	d.vectors = d.vectors[:0]
	for _, piece := range pieces {
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		d.vectors = append(d.vectors, vector)
	}
	message := unix.Msghdr{Iov: unsafe.SliceData(d.vectors)}
	message.SetIovlen(len(d.vectors))
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(d.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	clear(d.vectors)
	return result(n, errno)
}

func result(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}

func (d *direct) MSS() int          { return segmentSize(d.fd) }
func (d *direct) Descriptor() int   { return d.fd }
func (d *direct) Notify(func())     {}
func (d *direct) CloseWrite() error { return unix.Shutdown(d.fd, unix.SHUT_WR) }

func (d *direct) Close(abort bool) {
	if abort {
		_ = unix.SetsockoptLinger(d.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	_ = unix.Close(d.fd)
	d.fd = -1
	buffer.Drop(&d.backlog)
}
