// Package record writes what connections send and receive as a pcapng capture, without the
// privilege that capturing needs. It sees payloads and closes, and makes up the IP, TCP and SCTP
// headers around them.
//
// A nil *Recorder records nothing, and gives back the connections that it is asked to wrap.
package record

import (
	"fmt"
	"io"
	"sync"
)

// Role tells which end of a connection is being recorded.
type Role uint8

// The initiator is the end that dialled.
const (
	Initiator Role = iota
	Responder
)

func (r Role) other() Role { return 1 - r }

// Recorder writes one capture. A connection whose two ends it records appears once. Its methods
// are safe for concurrent use.
type Recorder struct {
	file *file // nil if the writer is the caller's

	mu     sync.Mutex
	out    io.Writer
	blocks []byte // not yet written
	err    error
	closed bool

	streams      pairing[*tcpFlow]
	associations pairing[*sctpFlow]
	open         map[*tcpFlow]struct{}
	// unnamed holds the connections without addresses whose other end may yet turn up.
	unnamed  map[*tcpFlow]struct{}
	invented uint32
}

// New starts a capture on w. Each Write is given whole blocks, as soon as they are known.
func New(w io.Writer) *Recorder {
	r := newRecorder(w)
	r.do(func() { r.blocks = append(r.blocks, fileHeader...) })
	return r
}

func newRecorder(w io.Writer) *Recorder {
	return &Recorder{out: w, open: map[*tcpFlow]struct{}{}, unnamed: map[*tcpFlow]struct{}{}}
}

// do writes the packets that add makes, with one call and no buffering, so that they outlive a
// crash. The first error ends the recording, and leaves the connections alone.
func (r *Recorder) do(add func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.err != nil {
		return
	}
	if add(); len(r.blocks) == 0 {
		return
	}
	if _, err := r.out.Write(r.blocks); err != nil {
		r.err = fmt.Errorf("the recording is incomplete: %w", err)
	}
	r.blocks = r.blocks[:0]
}

// Close returns the error that cut the recording short, if one did. A recorder from [Open] goes
// on until it has been closed as often as it was opened.
func (r *Recorder) Close() error {
	switch {
	case r == nil:
		return nil
	case r.file != nil:
		return r.release()
	}
	r.finish()
	return r.failure()
}

func (r *Recorder) finish() {
	r.do(func() {
		for flow := range r.open {
			flow.flush()
		}
		r.closed = true
	})
}

func (r *Recorder) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
