package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/text"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	// MaxBytes limits the scripts of one [Load], and also the buffers that [Rehearse] rebuilds.
	MaxBytes = 256 << 20
	// segmentCost stands for the bookkeeping of one segment, and counts towards that.
	segmentCost = 512
)

// ErrUnplayable is in the chain of a [Script]'s Err.
var ErrUnplayable = errors.New("cannot be replayed")

// Load reads the connection with a number, from 1, or all of them for 0. The scripts that come
// with a [*capture.CutError] are good as far as they go.
func Load(input io.Reader, number int) ([]*Script, error) { return load(input, number, MaxBytes) }

func load(input io.Reader, number, limit int) ([]*Script, error) {
	l := &loader{input: input, number: number, limit: limit, drafts: map[*follow.Connection]*draft{}}
	err := follow.New(follow.Options{}, follow.Observer{
		Open: l.open, Segment: l.segment, Message: l.message, Notice: l.notice, Close: l.close,
	}).Read(l)
	switch _, cut := errors.AsType[*capture.CutError](err); {
	case l.size > l.limit:
		return nil, errTooLarge
	case err != nil && !cut:
		return nil, err
	case len(l.scripts) == 0:
		return nil, fmt.Errorf("there is no connection %d: the capture has %s", number, text.Count(l.connections, "connection"))
	}
	return l.scripts, err
}

var errTooLarge = fmt.Errorf("the messages are %w of %d MiB; choose one connection, or keep only the start of the capture with editcap",
	capture.ErrLimit, MaxBytes>>20)

type loader struct {
	input               io.Reader
	number, connections int
	size, limit         int
	scripts             []*Script
	drafts              map[*follow.Connection]*draft
}

// draft is a script whose connection is still open.
type draft struct {
	*Script
	byNumber map[int]*message
	ended    int
}

// Read stops the follower as soon as the limit is passed.
func (l *loader) Read(b []byte) (int, error) {
	if l.size > l.limit {
		return 0, errTooLarge
	}
	return l.input.Read(b)
}

func (l *loader) open(c *follow.Connection) {
	if l.connections++; l.number == 0 || l.number == c.Number {
		d := &draft{Script: &Script{Conn: c}, byNumber: map[int]*message{}}
		l.drafts[c], l.scripts = d, append(l.scripts, d.Script)
	}
}

func (s *Script) refuse(format string, args ...any) {
	s.Err = cmp.Or(s.Err, fmt.Errorf("connection %d %w: %s", s.Conn.Number, ErrUnplayable, fmt.Sprintf(format, args...)))
}

func (l *loader) notice(n follow.Notice) {
	switch d := l.drafts[n.Conn]; {
	case d == nil:
	case n.Kind == follow.MidStream:
		d.refuse("the capture begins after its start-up; start capturing before the connection is made")
	case n.Kind == follow.OneDirection:
		d.refuse("the capture has no packet of the %v; capture both directions", n.From)
	case n.Kind == follow.Gap:
		d.refuse("packets of the %v are missing before frame %d; capture again with a larger buffer (tcpdump -B)", n.From, n.Frame)
	case n.Kind == follow.Snapped:
		d.refuse("the snap length cut frame %d short; capture again with tcpdump -s 0", n.Frame)
	case n.Kind == follow.Breach && n.Doubt == "":
		d.refuse("in frame %d the %v broke a rule beneath its messages (%s)", n.Frame, n.From, n.Rule.ID)
	}
}

func (l *loader) segment(s *follow.Segment) {
	d := l.drafts[s.Conn]
	if d == nil || d.Err != nil || l.size > l.limit {
		return
	}
	badCRC := errors.Is(s.Err, rule.CRC)
	if s.Message == nil || s.Err != nil && !badCRC {
		d.refuse("frame %d holds a segment of the %v that lacks a header, or has wrong markers", s.Frame, s.From)
		return
	}
	m := d.byNumber[s.Message.Number]
	if m == nil {
		m = &message{after: d.ended}
		d.byNumber[s.Message.Number], d.messages = m, append(d.messages, m)
	}
	m.parts = append(m.parts, part{s.Header, len(m.Payload), len(s.Payload()), badCRC})
	m.Payload = append(m.Payload, s.Payload()...)
	l.size += s.Length + segmentCost
}

func (l *loader) message(whole *follow.Message) {
	d := l.drafts[whole.Conn]
	if d == nil || d.byNumber[whole.Number] == nil {
		return
	}
	m := d.byNumber[whole.Number]
	d.ended++
	m.Ref, m.summary, m.unfinished, m.ended = whole.Ref, dissect.MessageSummary(whole), whole.Unfinished, d.ended
	m.inOrder()
	if whole.Request != nil {
		if m.request = d.byNumber[whole.Request.Number]; m.request != nil {
			m.request.response = m
		}
	}
	if whole.Terminate != nil {
		m.code = whole.Terminate.Code
	}
	if whole.Op == rdmap.OpTerminate && d.terminate == nil && !whole.Unfinished {
		if d.terminate = m; whole.Cause != nil {
			d.culprit = d.byNumber[whole.Cause.Number]
		}
	}
}

func (l *loader) close(c *follow.Connection) {
	d := l.drafts[c]
	if d == nil {
		return
	}
	delete(l.drafts, c)
	for from, half := range c.Sides {
		switch from := follow.Side(from); {
		case half.Blind:
			d.refuse("the capture lacks some of what the %v sent", from)
		case half.Damaged > 0: // unlike the notice, this is withdrawn if CRCs bear the packet out
			d.refuse("frame %d has a wrong checksum and no sound copy, so it may not show what the %v sent; capture again", half.Damaged, from)
		case half.Startup == nil:
			d.refuse("the %v sent no start-up message", from)
		case half.Startup.Err != nil:
			d.refuse("the %v's start-up message in frame %d is malformed", from, half.Startup.Frame)
		case half.Preamble > 0:
			d.refuse("the %v used it as a plain socket before the start-up", from)
		}
	}
	if d.Err != nil {
		d.messages = nil
		return
	}
	d.stripRTR()
}
