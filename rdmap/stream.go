package rdmap

import (
	"math/bits"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/ring"
	"github.com/iwarp/iwarp/llp"
)

// State is where a stream stands in its life.
type State uint8

const (
	// Idle is a stream without a connection. Receives can be posted.
	Idle State = iota
	// Running is a stream in full operation.
	Running
	// Closing is a stream that finishes its work because one end has asked for a graceful close.
	Closing
	// Draining is a stream that has flushed its requests. It sends its last bytes and waits for
	// the peer's close, lest a reset destroy them (RFC 5040 6.2.1).
	Draining
	// Ended is a stream whose lower layer only remains to be closed.
	Ended
)

// maxTerminateSize leaves room for more than RFC 5040 attaches, so that the cause is not lost.
const maxTerminateSize = 128

// Stream is one RDMAP stream. The caller makes one call at a time.
type Stream struct {
	owner  Owner
	lower  llp.Stream
	params llp.Params
	state  State
	err    error

	// The outgoing side. Positions in the send queue run from its head, through sent (the
	// transport has these) and next (DDP has these), to its tail.
	sender       ddp.Sender
	sendQueue    ring.Ring[Work]
	sent, next   uint64
	reads        ring.Ring[uint64] // positions of the Reads and atomics that await their response
	responses    ring.Ring[response]
	sending      source
	favourWork   bool
	lastMSN      [queueCount]uint32
	sentExtended bool // any message of RFC 7306
	ownBytes     [ReadRequestSize]byte
	ownSpan      [1]ddp.Span
	batches      uint64
	wantsWrite   bool
	writeClosed  bool

	// The incoming side.
	receiver       ddp.Receiver
	receives       ddp.Queue
	received       Received
	request        [AtomicRequestSize]byte
	atomicResponse [AtomicResponseSize]byte
	written        uint32 // the size of the peer's last request, if that was a Write
	terminate      [maxTerminateSize]byte
	heard          bool // a whole message has arrived
	readClosed     bool
	unextended     string // what it is that lacks RFC 7306, if anything does

	peerTerminate, ownTerminate *Terminate

	emulation
}

// NewStream makes an idle stream whose peer can reach the regions of domain.
func NewStream(domain *ddp.Domain, owner Owner) *Stream {
	s := &Stream{owner: owner, receives: ddp.Queue{MessageName: "Send", BufferName: "receive"}}
	s.receiver = ddp.Receiver{
		ULP:   (*inbound)(s),
		Scope: ddp.Scope{Domain: domain},
		Queues: []*ddp.Queue{
			QueueSend:           &s.receives,
			QueueRequest:        {MessageName: "Read or Atomic Request", BufferName: "buffer"},
			QueueTerminate:      {MessageName: "Terminate", BufferName: "buffer"},
			QueueAtomicResponse: {MessageName: "Atomic Response", BufferName: "buffer"},
		},
	}
	s.receiver.Queues[QueueRequest].Post().Add(ddp.Span{Bytes: s.request[:]})
	s.receiver.Queues[QueueTerminate].Post().Add(ddp.Span{Bytes: s.terminate[:]})
	s.receiver.Queues[QueueAtomicResponse].Post().Add(ddp.Span{Bytes: s.atomicResponse[:]})
	return s
}

// reuseBuffer posts again the one buffer of a queue that RDMAP itself consumes.
func (s *Stream) reuseBuffer(number int, memory []byte) {
	queue := s.receiver.Queues[number]
	queue.Take()
	queue.Post().Add(ddp.Span{Bytes: memory})
}

// Start puts an idle stream into full operation. Transmit must follow.
func (s *Stream) Start(lower llp.Stream, params llp.Params) {
	s.lower, s.sender.Lower, s.params, s.state = lower, lower, params, Running
	switch {
	case params.RTR != 0 && params.Initiator:
		if !s.emulating {
			s.PostSend()
		}
		w := s.sendQueue.Front()
		w.Op, w.hidden = rtrOpcode(params.RTR), true
	case params.RTR == llp.RTRSend:
		// That Send takes the first MSN, but none of the owner's receives.
		s.receiver.Queues[QueueSend] = &ddp.Queue{MessageName: "ready-to-receive Send", BufferName: "buffer"}
		s.receiver.Queues[QueueSend].Post()
	}
}

func rtrOpcode(rtr llp.RTR) Opcode {
	switch rtr {
	case llp.RTRSend:
		return OpSend
	case llp.RTRRead:
		return OpReadRequest
	default:
		return OpWrite
	}
}

// RefuseExtensions makes the stream answer the messages of RFC 7306 as an RNIC without them does.
// Its error gives the blame to what is named.
func (s *Stream) RefuseExtensions(name string) { s.unextended = name }

// State is the stream's state.
func (s *Stream) State() State { return s.state }

// Err is why the stream stopped, once it is Draining or Ended.
func (s *Stream) Err() error { return s.err }

// PeerTerminate is the Terminate that the peer sent, or nil.
func (s *Stream) PeerTerminate() *Terminate { return s.peerTerminate }

// OwnTerminate is the Terminate with which this end answered a failure, or nil.
func (s *Stream) OwnTerminate() *Terminate { return s.ownTerminate }

// Activity grows with each whole segment that arrives and each batch that leaves.
func (s *Stream) Activity() uint64 { return s.receiver.Taken() + s.batches }

// AwaitsRTR reports that the peer has yet to send the agreed ready-to-receive message.
func (s *Stream) AwaitsRTR() bool { return s.params.RTR != 0 && !s.params.Initiator && !s.heard }

// Wants tells whether Receive and Transmit have work to do once the lower layer is ready.
func (s *Stream) Wants() (read, write bool) { return !s.readClosed && !s.Stalled(), s.wantsWrite }

// PostSend adds a request to the send queue, for the caller to fill before its next call.
// Transmit must follow.
func (s *Stream) PostSend() *Work {
	w := s.sendQueue.Push()
	w.Op, w.Kind, w.Signaled, w.Fence, w.STag, w.Offset = 0, 0, false, false, 0, 0
	w.Local.STag, w.Local.Offset = 0, 0
	w.inline, w.started, w.answered, w.hidden = w.inline[:0], false, false, false
	return w
}

// PostReceive adds an empty buffer for a Send, for the caller to fill before its next call. If
// the stream has stopped, Transmit must follow to flush it.
func (s *Stream) PostReceive() *ddp.Buffer { return s.receives.Post() }

// inboundCapacity rounds IRD up to a power of two, because siw rounds its ORD up likewise.
func (s *Stream) inboundCapacity() int {
	if s.params.IRD == 0 {
		return 0
	}
	return 1 << bits.Len(uint(s.params.IRD-1))
}
