//go:build unix

package socket

import "golang.org/x/sys/unix"

func segmentSize(fd int) int {
	mss, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG)
	if err != nil {
		return assumedMSS
	}
	return mss
}
