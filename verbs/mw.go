package verbs

import "github.com/iwarp/iwarp/profile"

// MWType is the type of a memory window.
type MWType uint8

const (
	// MWType1 is a window that all QPs of its PD serve. It cannot be invalidated: a bind replaces
	// the one before, and a bind of no bytes closes the window.
	MWType1 MWType = 1 + iota
	// MWType2 is a window that only the QP which bound it serves. Either end can invalidate it,
	// and one must before the next bind.
	MWType2
)

// MW is a memory window: an STag of its own that opens part of a region to the peer, with
// rights of its own. [OpBindMW] binds it.
type MW struct {
	tag
	kind MWType
}

// AllocMW makes a window that is not bound.
func (pd *PD) AllocMW(kind MWType) (*MW, error) {
	if kind != MWType1 && kind != MWType2 {
		return nil, invalid("there is no memory window of type %d", kind)
	}
	if err := pd.device.need(profile.MemoryWindows, "memory windows"); err != nil {
		return nil, err
	}
	mw := &MW{kind: kind}
	if err := mw.open(mw, kindMW, pd, &pd.mws, unbound()); err != nil {
		return nil, err
	}
	return mw, nil
}

// Type is the window's type.
func (mw *MW) Type() MWType { return mw.kind }

// STag is the window's steering tag. Posting a bind changes it.
func (mw *MW) STag() STag { return mw.region.Load().STag }

// Remote is the window's first byte as the peer names it. It can go to the peer in a Send that
// is posted behind the bind.
func (mw *MW) Remote() RemoteBuffer { return mw.remote() }

// Close destroys the window. Once it returns, the peer has no access through it.
func (mw *MW) Close() error { return mw.close(mw, &mw.pd.mws) }
