package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// The kinds of [Mistake].
var (
	// ErrBufferChanged is the memory of a Send or Write that changed while the RNIC owned it.
	ErrBufferChanged = errors.New("a send buffer was changed while posted")
	// ErrRegionInUse is the Close of a region that a posted request names.
	ErrRegionInUse = errors.New("a region was deregistered while in use")
	// ErrLeaked is an object that was never closed.
	ErrLeaked = errors.New("an object was leaked")
)

// Mistake is a use of the verbs that mostly works, and that hardware punishes at random.
type Mistake struct {
	// Kind is ErrBufferChanged, ErrRegionInUse or ErrLeaked.
	Kind error
	// Detail names the request or object, and the remedy.
	Detail string
	// Object is the QP of the changed buffer, the MR in use, or what was leaked.
	Object io.Closer
	// Origin is the FILE:LINE of the Go code that posted the request or made the object.
	Origin string
}

func (m *Mistake) Error() string { return m.Kind.Error() + ": " + m.Detail }
func (m *Mistake) Unwrap() error { return m.Kind }

// Auditor looks for mistakes in the use of the devices that have it in their options. It reads
// each send buffer twice, so it is for tests. The two ends of a connection in one process share
// one, because what is polled at one end also proves that the other's requests have gone.
type Auditor struct {
	// Report hears of each mistake. It is called on any goroutine and with locks held, so it
	// must not use this package.
	Report func(*Mistake)

	mu      sync.Mutex
	made    int
	objects map[io.Closer]birth
	// The requests that own their memory, by queue. sends has all those of the send queues.
	sends, receives map[*slots][]posting
}

// objectKind counts in an order in which objects can be closed.
type objectKind uint8

const (
	kindQP objectKind = iota
	kindSRQ
	kindMW
	kindMR
	kindCQ
	kindPD
)

var kindNames = [...]string{"QP", "SRQ", "MW", "MR", "CQ", "PD"}

type birth struct {
	kind   objectKind
	serial int
	origin origin
}

// opened and closed follow the life of an object. They do nothing for a nil auditor.
func (a *Auditor) opened(object io.Closer, kind objectKind) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.objects == nil {
		a.objects, a.sends, a.receives = map[io.Closer]birth{}, map[*slots][]posting{}, map[*slots][]posting{}
	}
	a.made++
	a.objects[object] = birth{kind, a.made, here()}
}

func (a *Auditor) closed(object io.Closer) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.objects, object)
	switch object := object.(type) {
	case *MR:
		a.deregistered(object)
	case *SRQ:
		delete(a.receives, &object.slots)
	}
}

// Leaks gives a mistake for each object that is still open, in an order in which they can be
// closed. It does not call Report.
func (a *Auditor) Leaks() []*Mistake {
	a.mu.Lock()
	defer a.mu.Unlock()
	var leaks []*Mistake
	for _, object := range slices.SortedFunc(maps.Keys(a.objects), a.closingOrder) {
		b := a.objects[object]
		name := "the " + kindNames[b.kind]
		switch object := object.(type) {
		case *QP:
			name = fmt.Sprintf("QP %d", object.number)
		case *MR:
			name = object.describe()
		}
		leaks = append(leaks, &Mistake{ErrLeaked, name + " was never closed", object, b.origin.String()})
	}
	return leaks
}

func (a *Auditor) closingOrder(x, y io.Closer) int {
	return cmp.Or(cmp.Compare(a.objects[x].kind, a.objects[y].kind), cmp.Compare(a.objects[x].serial, a.objects[y].serial))
}

func (mr *MR) describe() string {
	return fmt.Sprintf("the %d-byte MR with STag %v", len(mr.Bytes()), mr.STag())
}

// origin is the calls that led into this package.
type origin [6]uintptr

func here() (o origin) {
	runtime.Callers(3, o[:])
	return o
}

// String gives the innermost call from outside this package and verbstest.
func (o origin) String() string {
	for frames, more := runtime.CallersFrames(o[:]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.Contains(frame.Function, "/iwarp/verbs.") && !strings.Contains(frame.Function, "/verbs/verbstest.") {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
	return ""
}
