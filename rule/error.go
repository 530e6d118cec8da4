package rule

import "fmt"

// Error is a protocol failure: a rule that this end saw broken, or a Terminate from the peer.
type Error struct {
	// Rule is nil when the peer sent the Terminate, which carries only a code.
	Rule *Rule
	Code Code
	// Detail says in words what happened.
	Detail string
}

// Remote reports whether the peer detected the failure and told us in a Terminate.
func (e *Error) Remote() bool { return e.Rule == nil }

func (e *Error) Error() string {
	switch {
	case e.Remote():
		return fmt.Sprintf("peer terminated the connection: %s (Terminate %v)", e.Detail, e.Code)
	case e.Rule.Terminates:
		return fmt.Sprintf("%s (%s, Terminate %v)", e.Detail, e.Rule.Section(), e.Code)
	default:
		return fmt.Sprintf("%s (%s)", e.Detail, e.Rule.Section())
	}
}

// Is matches the broken rule. A Terminate from the peer matches every rule that has its code,
// so that both ends can test for the same failure.
func (e *Error) Is(target error) bool {
	r, ok := target.(*Rule)
	return ok && (r == e.Rule || e.Remote() && r.Terminates && r.Code == e.Code.Canonical())
}
