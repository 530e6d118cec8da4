package socket

import "sync/atomic"

// order tells the race detector that a message is received after it was sent. Go says so for read
// and write, but not for sendmsg and recvmsg. Without it, a program with both ends of a connection
// is blamed for filling a buffer and then asking its peer to read that.
var order atomic.Uint32

// Sending precedes a sendmsg.
func Sending() { order.Add(1) }

// Received follows a recvmsg.
func Received() { order.Load() }
