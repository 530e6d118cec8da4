package verbs

import (
	"time"

	"github.com/iwarp/iwarp/internal/buffer"
)

const (
	// restTime lets a few of the largest segments arrive.
	restTime = 30 * time.Microsecond
	// streamBytes in one direction make a stream, in which a rest is lost among the transfer's time.
	streamBytes = 16 << 20
	// streamReads is enough bytes of Reads, behind the current one, to keep the peer busy for a rest.
	streamReads = 512 << 10
	// streamGap without a read ends a stream.
	streamGap = 200 * time.Microsecond
	// laggingBytes in one read show a receiver that has no time to rest.
	laggingBytes = buffer.Size * 2 / 3
)

// moderation does for the receiver of a stream what interrupt moderation does in an RNIC. Reading
// each segment as it comes takes the socket's lock and cache lines from the processor that
// delivers them, and draws more ACKs, which slows a sender on the same machine by some 5%.
type moderation struct {
	streamed int64 // since the last write or gap
	lastRead time.Duration
}

// restAfter notes a read of n bytes, and tells until when to leave the socket alone, or 0.
func (m *moderation) restAfter(n int, readsBehind int64, now time.Duration) time.Duration {
	if now-m.lastRead > streamGap {
		m.streamed = 0
	}
	m.streamed, m.lastRead = m.streamed+int64(n), now
	if n >= laggingBytes || m.streamed < streamBytes && readsBehind < streamReads {
		return 0
	}
	return now + restTime
}
