package peer

import (
	"io"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/sctpadapt"
)

// Session is SCTP as a [Wire]: start-up frames stand for the control messages that say the same.
type Session struct{ *SCTP }

var _ Wire = Session{}

// Greeting is the Initiate, Accept or Reject that a frame stands for.
func Greeting(frame mpa.Frame) sctpadapt.Control {
	control := sctpadapt.Control{Function: sctpadapt.Initiate, PrivateData: frame.PrivateData}
	switch {
	case frame.Kind == mpa.Request:
	case frame.Reject:
		control.Function = sctpadapt.Reject
	default:
		control.Function = sctpadapt.Accept
	}
	if frame.Terms != nil {
		control.Function, control.Terms = control.Function+sctpadapt.EnhancedInitiate-sctpadapt.Initiate, *frame.Terms
	}
	return control
}

// ReadGreeting reads the first chunk of a session, and gives io.EOF for a Session Terminate.
func (s Session) ReadGreeting(kind mpa.Kind) (mpa.Frame, error) {
	if kind == mpa.Request { // the initiator chooses the stream
		chunk, err := s.ReadChunk()
		if s.Stream = chunk.Stream; err == nil {
			err = s.sort(chunk)
		}
		if err != nil {
			return mpa.Frame{}, err
		}
	}
	control, err := s.ReadControl()
	switch plain := control.Function.Plain(); {
	case err != nil:
		return mpa.Frame{}, err
	case plain == sctpadapt.Terminate:
		return mpa.Frame{}, io.EOF
	case (plain == sctpadapt.Initiate) != (kind == mpa.Request):
		return mpa.Frame{}, rule.SessionSequence.Errorf("peer began the session with a %v", control.Function)
	}
	frame := mpa.Frame{Kind: kind, Revision: 1, CRC: true, Reject: control.Function.Plain() == sctpadapt.Reject, PrivateData: control.PrivateData}
	if control.Function.Enhanced() {
		frame.Revision, frame.Terms = 2, &control.Terms
	}
	return frame, nil
}

// Initiate sends a Session Initiate, and reads the answer.
func (s Session) Initiate(request mpa.Frame) (mpa.Frame, error) {
	if err := s.WriteControl(Greeting(request)); err != nil {
		return mpa.Frame{}, err
	}
	return s.ReadGreeting(mpa.Reply)
}

// Respond reads a Session Initiate, and sends what answer makes of it.
func (s Session) Respond(answer func(request mpa.Frame) mpa.Frame) (request mpa.Frame, err error) {
	if request, err = s.ReadGreeting(mpa.Request); err != nil {
		return request, err
	}
	return request, s.WriteControl(Greeting(answer(request)))
}
