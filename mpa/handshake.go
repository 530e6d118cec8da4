package mpa

import (
	"errors"
	"fmt"
	"io"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rule"
)

// ErrNoFrame is in the chain of an error from [ReadFrame] if not one byte had arrived.
var ErrNoFrame = errors.New("nothing arrived")

// ReadFrame reads one start-up frame, in however many pieces it comes. It never reads past a
// Reply. Bytes that come along behind a Request are an error: its sender has to wait.
func ReadFrame(r io.Reader, kind Kind) (Frame, error) {
	b := make([]byte, 0, FrameHeaderSize+llp.MaxPrivateData+1)
	var readErr error
	for {
		frame, size, err := ParseFrame(b, kind)
		switch {
		case err != nil:
			return Frame{}, err
		case size == len(b):
			return frame, nil
		case size < len(b):
			return Frame{}, rule.PrivateDataLength.Errorf(
				"peer sent more than the %d bytes of private data that its MPA %v announces", size-FrameHeaderSize, kind)
		case readErr != nil && len(b) == 0:
			return Frame{}, fmt.Errorf("waiting for the MPA %v, %w: %w", kind, ErrNoFrame, readErr)
		case readErr != nil:
			return Frame{}, fmt.Errorf("the MPA %v stopped after %d of %d bytes: %w", kind, len(b), size, readErr)
		}
		if kind == Request {
			size = cap(b)
		}
		var n int
		n, readErr = r.Read(b[len(b):size])
		b = b[:len(b)+n]
	}
}

// WriteFrame writes a start-up frame in one piece, as Intel's RNICs need it.
func WriteFrame(w io.Writer, frame *Frame) error {
	b, err := frame.Append(nil)
	if err != nil {
		return err
	}
	if _, err := w.Write(b); err != nil {
		return fmt.Errorf("send the MPA %v: %w", frame.Kind, err)
	}
	return nil
}
