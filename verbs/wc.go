package verbs

import (
	"errors"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

// WC is a work completion.
type WC struct {
	// ID is the work request's.
	ID uint64
	QP *QP
	// Err is nil on success. Otherwise it is what ended the connection, in words; a flushed
	// request has the error of the first failure.
	Err    error
	Status Status
	Op     Opcode
	// Solicited tells that the peer marked the received message as solicited.
	Solicited bool
	// Invalidated is the STag that the received Send invalidated, or 0.
	Invalidated STag
	// Len is the number of bytes received, read, sent or written. For OpRecvImmediate it is the
	// length of the peer's Write, if that came just before.
	Len int
	// Immediate is the value of an OpRecvImmediate.
	Immediate uint64
}

// Status is how a work request ended. All but the first end the connection.
type Status uint8

const (
	// StatusSuccess is a request that was carried out.
	StatusSuccess Status = iota
	// StatusFlushed is a request that was cut off by the end of the connection.
	StatusFlushed
	// StatusLocalLength is a receive that was too short for the peer's Send.
	StatusLocalLength
	// StatusLocalProtection is a request whose region was deregistered or invalidated.
	StatusLocalProtection
	// StatusLocalAccess is a receive whose Send named an STag that cannot be invalidated.
	StatusLocalAccess
	// StatusBadResponse is a Read, an atomic or a receive for which the peer sent a malformed message.
	StatusBadResponse
	// StatusRemoteAccess is a request for memory to which the peer refused access.
	StatusRemoteAccess
	// StatusRemoteInvalidRequest is a request that was too long for the peer, misaligned or unknown to it.
	StatusRemoteInvalidRequest
	// StatusReceiverNotReady is a Send for which the peer had posted no receive.
	StatusReceiverNotReady
	// StatusRemoteOperation is a request that the peer failed for another reason.
	StatusRemoteOperation
	// StatusBindError is a bind or fast registration that failed.
	StatusBindError
	// StatusLocalOperation is a local invalidation that failed.
	StatusLocalOperation
	// StatusPeerGone is a request that found no peer; see [QP.EmulateInfiniBand].
	StatusPeerGone
)

var statusNames = [...]string{
	StatusSuccess: "success", StatusFlushed: "flushed", StatusLocalLength: "local length error",
	StatusLocalProtection: "local protection error", StatusLocalAccess: "local access error",
	StatusBadResponse: "bad response", StatusRemoteAccess: "remote access error",
	StatusRemoteInvalidRequest: "remote invalid request", StatusReceiverNotReady: "receiver not ready",
	StatusRemoteOperation: "remote operation error", StatusBindError: "bind error",
	StatusLocalOperation: "local operation error", StatusPeerGone: "peer gone",
}

// String gives the status in words.
func (s Status) String() string { return nameOf(statusNames[:], s, "status") }

func statusOf(outcome rdmap.Outcome, op Opcode) Status {
	switch {
	case outcome.Err == nil:
		return StatusSuccess
	case !outcome.Culprit:
		return StatusFlushed
	default:
		return culpritStatus(outcome.Err, op)
	}
}

func culpritStatus(err error, op Opcode) Status {
	if broken, ok := errors.AsType[*rule.Error](err); ok && broken.Remote() {
		return remoteStatus(broken.Code, op)
	}
	switch {
	case errors.Is(err, ddp.ErrRevoked):
		return StatusLocalProtection
	case errors.Is(err, rdmap.ErrPeerGone):
		return StatusPeerGone
	case errors.Is(err, errBind):
		return StatusBindError
	case errors.Is(err, errInvalidate):
		return StatusLocalOperation
	case op == OpRecv && (errors.Is(err, rule.MessageTooLong) || errors.Is(err, rule.MessageOffset)):
		return StatusLocalLength
	case errors.Is(err, rule.CannotInvalidate):
		return StatusLocalAccess
	default:
		return StatusBadResponse
	}
}

func remoteStatus(code rule.Code, op Opcode) Status {
	switch {
	case code == rule.NoBuffer.Code && receivedOps.has(op):
		return StatusReceiverNotReady
	case code.Layer != rule.LayerLLP && code.Type == 1: // protection, or tagged buffer
		return StatusRemoteAccess
	case code.Layer != rule.LayerLLP && code.Type == 2: // operation, or untagged buffer
		return StatusRemoteInvalidRequest
	default:
		return StatusRemoteOperation
	}
}
