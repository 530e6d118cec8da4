package conform

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

// The start-up: RFC 5044 7.1, and what RFC 5043 has in common with it.

// The places in a start-up frame (RFC 5044 7.1.1).
const (
	flagsAt, revisionAt, lengthAt = 16, 17, 18
	reservedFlags, rejectFlag     = 0x0f, 0x20
	enhancedFlag                  = 0x10
)

func startupCases() []*Case {
	return slices.Concat(given(overTCP, frameCases()...), given(overTCP, turnCases()...), privateDataCases(), []*Case{
		starts(rule.Rejection, "reject", responder|withAgent, "a rejection by the application arrives as one, with its private data", func(s *session) {
			s.ours.PrivateData = agent.Reject.Bytes()
			s.sendGreeting()
			s.answer()
			s.require(s.theirs.Reject, "it accepted the connection")
			s.require(bytes.HasPrefix(s.theirs.PrivateData, s.ours.PrivateData), "a rejection without the private data")
		}),
		starts(rule.AfterReject, "rejected", initiator, "nothing follows our rejection", func(s *session) {
			s.ours.Reject = true
			s.sendGreeting()
			s.answer()
			if e := s.briefly(); e.Outcome != peer.Closed && e.Outcome != peer.Reset && e.Outcome != peer.Silent {
				s.failOn(e, "after the rejection")
			}
		}),
	})
}

// badFrame makes a case whose start-up frame must end the connection.
func badFrame(r *rule.Rule, name, what string, spoil func(s *session, frame []byte) []byte) *Case {
	return starts(r, name, overTCP, what+" closes the connection", func(s *session) {
		s.clientServer()
		s.write(spoil(s, s.frame()))
		s.hangsUp()
	})
}

func withKey(key func(right string) string) func(*session, []byte) []byte {
	return func(_ *session, frame []byte) []byte {
		copy(frame, key(string(frame[:flagsAt])))
		return frame
	}
}

// withLength fills a frame's private data up to a size, or cuts it.
func withLength(size int) func(*session, []byte) []byte {
	return func(_ *session, frame []byte) []byte {
		binary.BigEndian.PutUint16(frame[lengthAt:], uint16(size))
		return append(frame, data(size)...)[:mpa.FrameHeaderSize+size]
	}
}

// greetFlagged sets bits of the frame's flags that mean nothing.
func (s *session) greetFlagged(flags byte) {
	s.clientServer()
	frame := s.frame()
	frame[flagsAt] |= flags
	s.write(frame)
	s.answer()
}

func frameCases() []*Case {
	return []*Case{
		starts(rule.StartupKey, "key-sent", anyPeer, "its start-up frame has the key of its role", (*session).start),
		badFrame(rule.StartupKey, "key-first-byte", "a key whose first byte is wrong", withKey(func(key string) string { return "N" + key[1:] })),
		badFrame(rule.StartupKey, "key-last-byte", "a key whose last byte is wrong", withKey(func(key string) string { return key[:15] + "f" })),
		badFrame(rule.StartupKey, "key-lower-case", "a key in lower case", withKey(strings.ToLower)),
		badFrame(rule.StartupRoles, "key-of-own-role", "a frame with the key of its own role", withKey(strings.NewReplacer("Req", "Rep", "Rep", "Req").Replace)),
		starts(rule.StartupRevision, "revision-unknown", anyPeer, "revision 255 closes the connection, or is answered with a known one", func(s *session) {
			s.ours.Revision = 255
			s.clientServer()
			s.sendGreeting()
			s.hangsUpUnless(func() bool { return s.theirs.Revision <= 2 })
		}),
		does(rule.StartupReserved, "reserved-sent", anyPeer, "the reserved bits of its frame are zero", func(s *session) {
			s.require(s.bytes[flagsAt]&(reservedFlags|rejectFlag) == 0, "its flags are %#02x", s.bytes[flagsAt])
		}),
		starts(rule.StartupReserved, "reserved-ignored", anyPeer, "reserved bits in our frame are ignored", func(s *session) {
			s.greetFlagged(reservedFlags)
			s.proceed()
		}),
		starts(rule.StartupReserved, "reserved-not-echoed", responder, "reserved bits in the Request do not return in the Reply", func(s *session) {
			s.greetFlagged(reservedFlags)
			s.proceed()
			s.require(s.bytes[flagsAt]&reservedFlags == 0, "the Reply's flags are %#02x", s.bytes[flagsAt])
		}),
		starts(rule.StartupReserved, "reject-bit-ignored", responder, "the R bit of a Request is ignored", func(s *session) {
			s.greetFlagged(rejectFlag)
			s.proceed()
		}),
		starts(rule.WholeFrame, "frame-byte-by-byte", notSiw, "a frame that arrives a byte at a time is accepted", func(s *session) {
			s.clientServer()
			s.write(s.frame(), everyByte(s.frame())...)
			s.answer()
			s.proceed()
		}),
		starts(rule.WholeFrame, "frame-in-two", anyPeer, "a frame whose private data arrives apart is accepted", func(s *session) {
			s.clientServer()
			s.write(s.frame(), mpa.FrameHeaderSize)
			s.answer()
			s.proceed()
		}),
		starts(rule.CRCAsAsked, "crc-asked", anyPeer, "CRCs are used when we ask for them", func(s *session) {
			s.ours.CRC = true
			s.start()
		}),
		starts(rule.CRCAsAsked, "crc-not-asked", anyPeer, "if we do not ask for CRCs, its own flag decides", func(s *session) {
			s.ours.CRC = false
			s.start()
			s.echo()
		}),
		starts(rule.CRCAsAsked, "crc-off-unchecked", wantsNoCRC, "with CRCs off, the field may hold anything", func(s *session) {
			s.ours.CRC = false
			s.start()
			s.echoAs(func(note peer.Segment) { s.write(flipped(s.fpdus(note), -1)) })
		}),
		starts(rule.CRCByDefault, "crc-by-default", anyPeer, "it asks for CRCs, unless its administrator has turned them off", func(s *session) {
			s.ours.CRC = false
			s.start()
			s.require(s.theirs.CRC, "it does not ask for CRCs")
		}),
	}
}

// noFrame requires that not a byte comes for a moment.
func (s *session) noFrame(context string) {
	s.wrote(s.tcp.SetReadDeadline(time.Now().Add(quietTime)))
	switch n, err := s.tcp.Read(make([]byte, 1)); {
	case n > 0:
		s.fail("it sent bytes %s", context)
	case peer.OutcomeOf(err) != peer.Silent:
		s.failOn(failure(err), context)
	}
}

func turnCases() []*Case {
	return []*Case{
		starts(rule.WaitForRequest, "waits-for-request", responder, "it sends nothing before the Request", func(s *session) {
			s.noFrame("before the Request")
			s.start()
		}),
		starts(rule.WaitForReply, "waits-for-reply", initiator, "it sends nothing before the Reply", func(s *session) {
			s.noFrame("before the Reply")
			s.start()
		}),
		starts(rule.InitiatorFirst, "responder-sends-second", responder|withAgent, "a responder's Send waits for our first FPDU", func(s *session) {
			s.ours.PrivateData = agent.Greet.Bytes()
			s.clientServer()
			s.greet()
			s.quiet("before our first FPDU")
			s.send(peer.Write(1, 0, nil))
			s.report(agent.Greeting)
		}),
	}
}

func privateDataCases() []*Case {
	// The sizes count RFC 6581's word, as the limit does.
	sized := func(name string, size int) *Case {
		return starts(rule.PrivateData, name, anyPeer, fmt.Sprintf("%d bytes of private data are accepted", size), func(s *session) {
			s.fillPrivateData(size)
			s.start()
		})
	}
	return []*Case{
		starts(rule.PrivateData, "private-data-none", anyPeer, "a start-up without private data is accepted", func(s *session) {
			s.ours.PrivateData = nil
			s.start()
		}),
		sized("private-data-odd", 37), sized("private-data-256", 256),
		sized("private-data-512", llp.MaxPrivateData).crashingSiwCaller(),
		starts(rule.PrivateData, "private-data-delivered", responder|withAgent, "the private data reaches the application", func(s *session) {
			s.fillPrivateData(agent.HelloSize)
			s.start()
			s.require(s.advert.Hello == agent.HelloDigest(s.ours.PrivateData), "the application got other bytes")
		}),
		badFrame(rule.PrivateDataLength, "private-data-513", "a frame with 513 bytes of private data", withLength(513)).crashingSiwCaller(),
		badFrame(rule.PrivateDataLength, "private-data-65535", "a frame with 65535 bytes of private data", withLength(65535)).crashingSiwCaller(),
		starts(rule.PrivateDataLength, "private-data-cut-short", overTCP|notSiw, "a frame that ends before its length says is not accepted", func(s *session) {
			s.write(withLength(100)(s, s.frame())[:mpa.FrameHeaderSize+50])
			s.wrote(s.tcp.CloseWrite())
			s.hangsUp()
		}),
	}
}

func (s *session) fillPrivateData(size int) {
	if s.ours.Terms != nil {
		size -= llp.TermsSize
	}
	s.ours.PrivateData = append(s.ours.PrivateData, data(size)...)[:size]
}
