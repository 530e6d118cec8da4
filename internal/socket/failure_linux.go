package socket

import "golang.org/x/sys/unix"

func (d *direct) Failure() error {
	// Without POLLERR, SO_ERROR would give one that TCP may yet recover from.
	events := []unix.PollFd{{Fd: int32(d.fd)}}
	if _, err := unix.Poll(events, 0); err == nil && events[0].Revents&unix.POLLERR != 0 {
		// EPIPE is a reset behind a graceful close, which has cut nothing short.
		if errno, _ := unix.GetsockoptInt(d.fd, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 && errno != int(unix.EPIPE) {
			return unix.Errno(errno)
		}
	}
	return nil
}
