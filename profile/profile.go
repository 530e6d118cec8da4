// Package profile describes real RNICs, so that a software device can fail where they do.
//
// A profile is a list of restrictions, taken from the RNIC's Linux driver. What the driver does
// not show is left at its zero value, which restricts nothing. Give one to verbs.DeviceOptions.
package profile

import (
	"fmt"
	"strings"
	"time"

	"github.com/iwarp/iwarp/llp"
)

// Profile is what one kind of RNIC does differently from this stack.
type Profile struct {
	// Name is how errors and the command line call it.
	Name string
	// Product says which RNICs it stands for.
	Product string

	Handshake Handshake
	Limits    Limits

	// Lacks has what an application cannot use on it.
	Lacks Features
	// RefusesRFC7306 is set if it answers a peer's atomics and immediate data with a Terminate.
	RefusesRFC7306 bool
	// StrictReadSink is set if the memory that a Read fills needs remote write access, since the
	// RNIC places a Read Response as it does a Write.
	StrictReadSink bool
}

// String gives "the NAME profile".
func (p *Profile) String() string { return "the " + p.Name + " profile" }

// Handshake is how an RNIC starts a connection. All ask for MPA revision 2 and no markers.
type Handshake struct {
	// NoCRC is set if it uses CRCs only when the peer asks.
	NoCRC bool
	// ClientServer is set if, as initiator, it does without a ready-to-receive message.
	ClientServer bool
	// RTR has the ready-to-receive messages that it offers and takes, and PreferredRTR the one
	// that it picks where it has the choice.
	RTR, PreferredRTR llp.RTR
	// Revision1RTR is the ready-to-receive message that it sends, unagreed, with revision 1.
	Revision1RTR llp.RTR
	// Tunable is set if the driver has settings for CRCs, markers, the revision and the
	// ready-to-receive message. Otherwise an option that would change these is an error.
	Tunable bool

	// Fallback says when it dials again with revision 1.
	Fallback Fallback
	// NeedsEnhancedReply is set if it refuses a Reply without RFC 6581's terms.
	NeedsEnhancedReply bool
	// NeedsPeerToPeer is set if it refuses revision 2 without one of its ready-to-receive messages.
	NeedsPeerToPeer bool
	// MisreadsRTRChoice is set if it takes a Reply that allows both Write and Read to mean Write.
	MisreadsRTRChoice bool
	// RefusesMarkers is set if it cannot send markers.
	RefusesMarkers bool
	// KeepsIRD is set if, as initiator, it fails where the Reply's ORD exceeds its IRD.
	KeepsIRD bool

	// MaxPrivateData is the most that it sends, and MaxPeerPrivateData the most that it takes.
	// Both include the four bytes of RFC 6581's terms.
	MaxPrivateData, MaxPeerPrivateData int
	// ReplyTimeout and RequestTimeout are how long it waits for those frames.
	ReplyTimeout, RequestTimeout time.Duration
}

// Fallback is when an initiator follows a failed revision 2 with revision 1.
type Fallback uint8

// This stack falls back after any hang-up, which is also assumed where a driver does not tell.
const (
	AfterHangUp Fallback = iota
	AfterReset
	Never
)

// Limits are the most that an RNIC grants. 0 stands for a limit that is not known.
type Limits struct {
	// MaxWR is the depth of a QP's queues, and MaxCQE that of a completion queue.
	MaxWR, MaxCQE int
	// The lengths of the list of a Send or Write, of a receive and of a Read.
	MaxSendSGE, MaxRecvSGE, MaxReadSGE int
	// MaxInline is the size of an inline request, and MaxMessage that of any.
	MaxInline  int
	MaxMessage int64
	// MaxIRD and MaxORD are the Read depths.
	MaxIRD, MaxORD int
}

// Features is a set of the verbs that not every RNIC has.
type Features uint8

// The first three are from RFC 7306.
const (
	Immediate Features = 1 << iota
	WriteWithImmediate
	Atomics
	SRQ
	MemoryWindows
)

// Has reports whether the set holds any of other.
func (f Features) Has(other Features) bool { return f&other != 0 }

// All gives the built-in profiles.
func All() []*Profile { return []*Profile{SIW(), Chelsio(), IntelX722(), IntelE810(), Marvell()} }

// Names lists the built-in profiles.
func Names() (names []string) {
	for _, p := range All() {
		names = append(names, p.Name)
	}
	return names
}

// Named finds a built-in profile, in whatever case its name is typed.
func Named(name string) (*Profile, error) {
	for _, p := range All() {
		if strings.EqualFold(p.Name, strings.TrimSpace(name)) {
			return p, nil
		}
	}
	return nil, fmt.Errorf("there is no profile %q; choose from %s", name, strings.Join(Names(), ", "))
}
