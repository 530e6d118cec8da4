package rdmap

import "github.com/iwarp/iwarp/ddp"

// Nudge sends a zero-length Write, which has no effect at the peer (RFC 5041 5.2), unless other
// bytes are on their way. It passes the send queue, which may be waiting for the peer. It sends
// nothing, and reports false, if nothing else has been sent, if the peer has been heard, or if the
// stream can no longer send.
// Transmit must follow.
func (s *Stream) Nudge() (silent bool) {
	if s.heard || s.next == 0 && s.sending == fromNowhere || s.err != nil || s.writeClosed {
		return false
	}
	if s.sending == fromNowhere && !s.wantsWrite {
		s.beginOwn(ddp.Header{Tagged: true, ULP: OpWrite.Control(), STag: anySTag}, nil)
		_, _ = s.sender.Continue() // an empty message has no memory to lose, and goes whole or not at all
		s.push()
	}
	return true
}
