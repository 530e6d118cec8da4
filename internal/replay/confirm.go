package replay

import (
	"bytes"
	"fmt"

	"github.com/iwarp/iwarp/verbs"
)

// confirm holds the understudy's memory and completions against what the messages imply.
func (u *understudy) confirm(r *Result) {
	if u.stop(); u.failure != nil {
		r.differ(0, nil, "our stack cannot do what the captured %v did: %v", u.side, u.failure)
	}
	if len(r.Differences) > 0 || u.script.Conn.Rejected() {
		return // the rest would only repeat the cause
	}
	for _, d := range u.duties {
		if problem, fields := u.check(d, r); problem != "" {
			r.differ(d.Frame, fields, "on our stack, the %v's %v %s", d.From, d.Ref.Op, problem)
		}
	}
	for _, region := range u.regions {
		if !u.uncertain(region.uses[0].message) {
			region.confirm(r)
		}
	}
}

// uncertain reports whether the capture leaves open what a message has brought about.
func (u *understudy) uncertain(m *message) bool {
	unanswered := isRequest(m.Ref.Op) && (m.response == nil || m.response.unfinished || u.script.doomed(m.response))
	return m == u.script.culprit || m.unfinished || unanswered
}

func (u *understudy) check(d *duty, r *Result) (problem string, fields []Field) {
	var inside []byte
	if d.memory != nil {
		guard := bytes.Repeat([]byte{guardByte}, guardSize)
		if inside = d.memory[guardSize : len(d.memory)-guardSize]; !bytes.HasPrefix(d.memory, guard) || !bytes.HasSuffix(d.memory, guard) {
			return "changed bytes outside its buffer", nil
		}
	}
	if u.uncertain(d.message) {
		return "", nil
	}
	if d.want != nil {
		switch {
		case d.got != nil && d.got.Err != nil && d.From == u.side && u.script.terminate != nil:
			return "", nil // it was sent, and then flushed
		case d.got == nil:
			return "has no completion", nil
		case d.got.Err != nil:
			return fmt.Sprintf("completed with %v: %v", d.got.Status, d.got.Err), nil
		case completion(d.got) != completion(d.want):
			return fmt.Sprintf("completed as %s in place of %s", completion(d.got), completion(d.want)), nil
		}
		r.Completions++
	}
	if d.content != nil && !bytes.Equal(inside, d.content) {
		return "left other bytes in its buffer", firstChange(d.content, inside)
	}
	r.Placed += int64(len(d.content))
	return "", nil
}

// completion gives the fields that a message decides.
func completion(wc *verbs.WC) string {
	if wc.Op == verbs.OpRecvImmediate || wc.Op == verbs.OpImmediate {
		return fmt.Sprintf("%v (value %#x, solicited %t)", wc.Op, wc.Immediate, wc.Solicited)
	}
	return fmt.Sprintf("%v (%d bytes, solicited %t, invalidated %v)", wc.Op, wc.Len, wc.Solicited, wc.Invalidated)
}
