package conform

import (
	"net"
	"runtime"
	"time"

	"github.com/iwarp/iwarp/internal/agent"
	"github.com/iwarp/iwarp/internal/peer"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

const (
	// ourDepth is the IRD and ORD that we offer.
	ourDepth = 32
	// maxTapped bounds what a session remembers of the peer's bytes.
	maxTapped = 1 << 20
)

// session is one connection of a trial.
type session struct {
	*trial
	*peer.Peer
	// One of these is the link.
	tcp  *peer.MPA
	sctp *peer.SCTP
	// bytes has the start of what came over TCP.
	bytes []byte

	// ours is the start-up frame that we will send, and a script may change.
	ours, theirs      mpa.Frame
	accepted, readied bool
	// silent is set until the peer's first message.
	silent bool
	// nudging is set while an initiator that has heard nothing may send empty Writes, as we do.
	nudging  bool
	writeErr error

	advert   agent.Advert
	hasAgent bool
	notes    int
	// pinging is set between the two halves of a ping.
	pinging bool
}

// tap keeps what a session reads.
type tap struct {
	net.Conn
	s *session
}

func (t tap) Read(b []byte) (int, error) {
	n, err := t.Conn.Read(b)
	if len(t.s.bytes) < maxTapped {
		t.s.bytes = append(t.s.bytes, b[:n]...)
	}
	return n, err
}

// halfCloser is a TCP connection, or one that records it.
type halfCloser interface {
	CloseWrite() error
	SetLinger(seconds int) error
}

// open makes a further connection. From an initiator, it also reads the Request.
func (t *trial) open() *session {
	for giveUp := time.Now().Add(t.Wait); ; {
		transport, err := t.connect(nil)
		if err != nil {
			t.err = err
			runtime.Goexit()
		}
		s := t.adopt(transport)
		if !t.target.Initiator {
			return s
		}
		// A caller may have given up while it waited for its turn.
		s.theirs, err = s.readGreeting(mpa.Request)
		outcome := peer.OutcomeOf(err)
		if gone := outcome == peer.Closed || outcome == peer.Reset; gone && time.Now().Before(giveUp) {
			continue
		}
		s.checkGreeting(err)
		if s.prepareReply(); s.theirs.Terms != nil || t.has&^t.lacks&enhanced == 0 {
			return s
		}
		// RFC 6581 10: after the last case's failed start-up, it may try once more without.
		s.require(time.Now().Before(giveUp), "it has stopped using RFC 6581")
		s.ours.Reject = true
		s.sendGreeting()
		_ = s.Link.Close(false) // it has had its answer
	}
}

func (t *trial) adopt(transport peer.Transport) *session {
	s := &session{trial: t}
	if conn := transport.Conn; conn != nil {
		s.tcp = &peer.MPA{Conn: struct {
			tap
			halfCloser
		}{tap{conn, s}, conn.(halfCloser)}}
		s.begin(s.tcp)
	} else {
		s.sctp = peer.NewSCTP(transport.Association)
		s.begin(s.sctp)
	}
	t.sessions = append(t.sessions, s)
	return s
}

// beside opens a further session on the association.
func (s *session) beside(stream uint16) *session {
	other := &session{trial: s.trial, sctp: s.sctp.Beside(stream)}
	other.begin(other.sctp)
	return other
}

func (s *session) begin(link peer.Link) {
	s.Peer, s.silent, s.unaccepted = peer.New(link, s.Config.Timeout), true, true
	s.ours = mpa.Frame{Revision: 1, CRC: !s.NoCRC, Markers: s.Markers, PrivateData: agent.Hello(0).Bytes()}
	if s.lacks&enhanced == 0 {
		s.ours.Revision, s.ours.Terms = 2, &llp.Terms{IRD: ourDepth, ORD: ourDepth, PeerToPeer: true, RTR: llp.RTRWrite | llp.RTRRead}
	}
}

func (s *session) prepareReply() {
	s.ours.Kind, s.ours.Revision = mpa.Reply, min(s.theirs.Revision, 2)
	s.ours.CRC = s.ours.CRC || s.theirs.CRC
	s.ours.Terms, _ = llp.Policy{IRD: ourDepth, ORD: ourDepth, RTR: llp.RTRAny}.Answer(s.theirs.Terms)
}

func (s *session) readGreeting(kind mpa.Kind) (frame mpa.Frame, err error) {
	_ = s.Link.SetReadDeadline(time.Now().Add(s.Config.Timeout)) // the read reports a broken link
	if s.tcp != nil {
		frame, err = mpa.ReadFrame(s.tcp, kind)
	} else {
		frame, err = peer.Session{SCTP: s.sctp}.ReadGreeting(kind)
	}
	s.advert, s.hasAgent = agent.ParseAdvert(frame.PrivateData)
	return frame, err
}

func failure(err error) peer.Event { return peer.Event{Outcome: peer.OutcomeOf(err), Err: err} }

func (s *session) checkGreeting(err error) {
	if err != nil {
		s.failOn(failure(err), "in place of its start-up message")
	}
}

// frame encodes our start-up frame, for a script to spoil.
func (s *session) frame() []byte {
	b, _ := s.ours.Append(nil) // scripts that exceed the limit lengthen the bytes
	return b
}

// sendGreeting sends our start-up message as it stands.
func (s *session) sendGreeting() {
	if s.tcp != nil {
		s.write(s.frame())
	} else {
		s.wrote(s.sctp.WriteControl(peer.Greeting(s.ours)))
	}
}

// answer reads a responder's Reply, and sets the framing.
func (s *session) answer() {
	if !s.target.Initiator {
		var err error
		s.theirs, err = s.readGreeting(mpa.Reply)
		s.checkGreeting(err)
	}
	if s.tcp != nil {
		s.tcp.Agree(s.ours, s.theirs)
	}
	s.accepted, s.unaccepted = !s.theirs.Reject, s.theirs.Reject
}

// greet exchanges the start-up messages.
func (s *session) greet() {
	s.sendGreeting()
	s.answer()
	s.require(s.accepted, "a rejection")
}

// agreedRTR is the ready-to-receive message to use, or 0 in the client-server model.
func (s *session) agreedRTR() llp.RTR {
	ours, theirs := s.ours.Terms, s.theirs.Terms
	if ours == nil || theirs == nil || !ours.PeerToPeer || !theirs.PeerToPeer {
		return 0
	}
	usable := ours.RTR & theirs.RTR
	if usable == 0 {
		usable = theirs.RTR
	}
	return usable & -usable
}

// ready sends or takes the ready-to-receive message, if there is one.
func (s *session) ready() {
	kind := s.agreedRTR()
	s.readied = true
	op := map[llp.RTR]rdmap.Opcode{llp.RTRWrite: rdmap.OpWrite, llp.RTRRead: rdmap.OpReadRequest, llp.RTRSend: rdmap.OpSend}[kind]
	switch {
	case kind == 0:
	case !s.target.Initiator:
		if s.send(s.RTR(kind)); kind == llp.RTRRead {
			s.next(rdmap.OpReadResponse)
		}
	case kind == llp.RTRRead:
		request := s.readRequest()
		s.require(request.Size == 0, "a ready-to-receive Read of %d bytes", request.Size)
		s.send(peer.Response(request, nil))
	default:
		size := len(s.next(op).Payload)
		s.require(size == 0, "a ready-to-receive %v of %d bytes", op, size)
	}
}

// clientServer is for a request that may be left without a ready-to-receive message: see settle.
func (s *session) clientServer() {
	if s.ours.Terms != nil && !s.target.Initiator {
		s.ours.Terms.PeerToPeer, s.ours.Terms.RTR = false, 0
	}
}

// settle sees to it that a responder is not left waiting for the ready-to-receive message.
// Linux 6.12 panics if a connection to siw ends in that state.
func (s *session) settle() {
	if kind := s.agreedRTR(); kind != 0 && s.accepted && s.silent && s.tcp != nil && !s.target.Initiator {
		if !s.readied {
			s.send(s.RTR(kind))
		}
		s.send(s.read(place{1, 0}, 0))
		s.event()
	}
}

// proceed takes an accepted connection as far as a first message that reaches the application.
func (s *session) proceed() {
	s.require(s.accepted, "a rejection")
	s.require(s.hasAgent || s.result.needs&withAgent == 0, "a start-up without the agent's private data")
	if s.ready(); s.target.Initiator {
		s.nudging = true
		s.next(rdmap.OpSend)
	}
	s.echo()
	s.nudging = false
}

// start does the whole start-up.
func (s *session) start() {
	s.greet()
	s.proceed()
}

// depth is how many Reads the peer has agreed to serve at once.
func (s *session) depth() int {
	if terms := s.theirs.Terms; terms != nil && s.ours.Terms != nil {
		return min(terms.IRD, s.ours.Terms.ORD)
	}
	return min(max(int(s.advert.Depth), 1), ourDepth)
}
