package ddp

import (
	"fmt"
	"sync/atomic"

	"github.com/iwarp/iwarp/rule"
)

// Domain is a protection domain: a stream reaches only the regions of its own (RFC 5041 8.2).
type Domain struct {
	Table *Table
	// Streams counts the streams in the domain, which share its STags.
	Streams atomic.Int32
}

// Scope is the STags as one stream's peer may use them.
type Scope struct {
	Domain *Domain
	// Denied has the rights that this stream's peer lacks, whatever a region grants.
	Denied Access
	recent *Region
}

// Use is a kind of remote access: the right that it needs, and the rules that it can break.
// DDP and RDMAP make the same checks, but report them with different codes.
type Use struct {
	Name                                string
	Right                               Access
	Valid, Stream, Rights, Wrap, Bounds *rule.Rule
}

var placement = Use{
	Name: "Write", Right: RemoteWrite,
	Valid: rule.STagValid, Stream: rule.STagStream, Rights: rule.STagWritable,
	Wrap: rule.OffsetWrap, Bounds: rule.STagBounds,
}

// Lookup gives the valid region that stag names, in whatever domain, or nil.
func (s *Scope) Lookup(stag STag) *Region {
	if s.recent == nil || s.recent.STag != stag || !s.recent.Valid() {
		s.recent = s.Domain.Table.Lookup(stag)
	}
	return s.recent
}

// Rest forgets the region last used, so that an idle stream keeps no memory alive.
func (s *Scope) Rest() { s.recent = nil }

// Owns reports whether the region is associated with this stream.
func (s *Scope) Owns(r *Region) bool {
	return r.Domain == s.Domain && (r.Stream == nil || r.Stream == s)
}

// Resolve gives the memory that the peer names, after the checks of RFC 5041 7.1 and
// RFC 5040 7.2. size is not 0.
func (s *Scope) Resolve(use *Use, stag STag, offset uint64, size uint32) (Span, error) {
	r := s.Lookup(stag)
	last := offset + uint64(size) - 1
	var broken *rule.Rule
	var why string
	switch {
	case r == nil:
		broken, why = use.Valid, "no region has that STag: it is wrong, deregistered or invalidated"
	case !s.Owns(r):
		broken, why = use.Stream, "that STag is not associated with this connection"
	case r.Access&use.Right == 0:
		broken, why = use.Rights, "the region was not registered for a remote "+use.Name
	case s.Denied&use.Right != 0:
		broken, why = use.Rights, "the QP's access flags allow no remote "+use.Name
	case last < offset:
		broken, why = use.Wrap, "that range wraps around 2^64"
	case offset < r.Base || last-r.Base >= uint64(len(r.Bytes)):
		broken, why = use.Bounds, fmt.Sprintf("the region has %d bytes from offset %d", len(r.Bytes), r.Base)
	default:
		return Span{r, r.Bytes[offset-r.Base:][:size]}, nil
	}
	return Span{}, broken.Errorf("peer's %s names %d bytes at offset %d of STag %v, but %s", use.Name, size, offset, stag, why)
}
