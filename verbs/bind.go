package verbs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/ddp"
)

// Bind describes an [OpBindMW] or an [OpFastRegister].
type Bind struct {
	// MW is the window to bind. A fast registration has none.
	MW *MW
	// MR is the region that the window opens on, or the one to register.
	MR *MR
	// Buf is the memory: for a window, a slice of the MR's bytes.
	Buf []byte
	// Base is the tagged offset of Buf[0].
	Base uint64
	// Access has the rights. A window takes only remote reading, writing and atomics.
	Access Access
	// STag is the new STag, if the application wants to choose it: the present one with another
	// key. With 0 the key is random, and differs from the last 128.
	STag STag
}

// The failures of requests that put nothing on the wire.
var (
	errBind       = errors.New("a bind or fast registration failed")
	errInvalidate = errors.New("a local invalidation failed")
)

func (b *Bind) target(op Opcode) *tag {
	if op == OpBindMW {
		return &b.MW.tag
	}
	return &b.MR.tag
}

func (qp *QP) checkBind(op Opcode, b *Bind) error {
	switch {
	case b == nil:
		return invalid("the %v has no Bind", op)
	case (b.MW != nil) != (op == OpBindMW):
		return invalid("a bind needs an MW, and a fast registration takes none")
	case b.MR == nil && (op == OpFastRegister || len(b.Buf) > 0):
		return invalid("the %v has no MR", op)
	}
	t := b.target(op)
	switch present := t.region.Load().STag; {
	case t.pd != qp.pd || b.MR != nil && b.MR.pd != qp.pd:
		return invalid("the MW or MR of the %v belongs to another PD than the QP", op)
	case t.isClosed() || b.MR != nil && b.MR.isClosed():
		return fmt.Errorf("the MW or MR of the %v is %w", op, ErrClosed)
	case b.STag != 0 && b.STag != present.WithKey(b.STag.Key()):
		return invalid("STag %v differs from the present %v in more than its key, the low byte", b.STag, present)
	case op == OpBindMW:
		return checkWindow(b)
	case !b.MR.fast:
		return invalid("only an MR from AllocMR can be fast-registered")
	case b.Access&AccessBindMW != 0:
		return invalid("a fast registration cannot have AccessBindMW")
	}
	return checkRegion(b.Buf, b.Base, b.Access)
}

func checkWindow(b *Bind) error {
	if b.Access&^accessRemote != 0 {
		return invalid("a window grants only AccessRemoteRead, AccessRemoteWrite and AccessRemoteAtomic")
	}
	if len(b.Buf) == 0 {
		return nil
	}
	parent := b.MR.region.Load()
	switch _, inside := offsetIn(parent, b.Buf); {
	case parent.Access&AccessBindMW == 0:
		return invalid("the MR lacks AccessBindMW")
	case !inside:
		return invalid("the window's Buf is not a slice of the MR's bytes")
	case b.Access&accessChanging != 0 && parent.Access&AccessLocalWrite == 0:
		return invalid("a window that the peer can change needs an MR with AccessLocalWrite")
	}
	return checkRegion(b.Buf, b.Base, b.Access|AccessLocalWrite)
}

// binding is a bind or fast registration that waits for its turn.
type binding struct {
	tag    *tag
	region *ddp.Region
	// replaces is set for a type 1 window, which needs no invalidation between binds.
	replaces bool
}

// prepareBind makes the new region at once, so that later requests can name it.
func (qp *QP) prepareBind(op Opcode, b *Bind) *binding {
	t := b.target(op)
	region := &ddp.Region{STag: t.nextSTag(b.STag), Domain: &qp.pd.domain, Access: b.Access, Base: b.Base, Bytes: slices.Clip(b.Buf)}
	qp.pd.device.watch(region)
	if op == OpBindMW && b.MW.kind == MWType2 {
		region.Access |= AccessRemoteInvalidate
	}
	if region.Access&AccessRemoteInvalidate != 0 {
		region.Stream = qp.stream.Scope()
	}
	if op == OpBindMW && len(b.Buf) > 0 {
		b.MR.prepareWindow(region)
	} else {
		region.Prepare(nil)
	}
	t.region.Store(region)
	return &binding{tag: t, region: region, replaces: op == OpBindMW && b.MW.kind == MWType1}
}

// prepareWindow keeps the MR from closing under the window, unless it has closed already.
func (mr *MR) prepareWindow(window *ddp.Region) {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	if window.Prepare(mr.installed); mr.installed == nil {
		window.Revoke()
	}
}

// Run puts the region into the table.
func (b *binding) Run() error {
	t := b.tag
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.installed == nil || b.region.Revoked():
		return fmt.Errorf("%w: its MW or MR has been closed", errBind)
	case t.installed.Valid() && !b.replaces:
		return fmt.Errorf("%w: STag %v is still valid; invalidate it first", errBind, t.installed.STag)
	}
	t.installed.Revoke()
	if b.replaces && len(b.region.Bytes) == 0 {
		b.region.Revoke()
	}
	b.region.Activate()
	t.installed = b.region
	t.pd.device.stags.Replace(b.region)
	return nil
}

// cancel undoes prepareBind for a request that failed or was flushed.
func (b *binding) cancel() {
	t := b.tag
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.installed != b.region {
		b.region.Revoke()
		if t.installed != nil {
			t.region.CompareAndSwap(b.region, t.installed)
		}
	}
}

// invalidation is a local invalidation that waits for its turn.
type invalidation struct {
	pd   *PD
	stag STag
}

// Run invalidates the STag. One that is invalid already stays so.
func (i *invalidation) Run() error {
	region := i.pd.device.stags.Find(i.stag)
	if region == nil || region.Domain != &i.pd.domain {
		return fmt.Errorf("%w: no MR or MW of the QP's PD has STag %v", errInvalidate, i.stag)
	}
	if err := checkInvalidation(region); err != nil {
		return fmt.Errorf("%w: %w", errInvalidate, err)
	}
	return (*revocation)(region).Run()
}

func checkInvalidation(region *ddp.Region) error {
	switch {
	case region.Access&AccessBindMW != 0:
		return invalid("STag %v is a region with AccessBindMW, which cannot be invalidated", region.STag)
	case region.IsWindow() && region.Stream == nil:
		return invalid("STag %v is a window of type 1, which cannot be invalidated", region.STag)
	}
	return nil
}

// revocation is the invalidation of a region that is known already.
type revocation ddp.Region

// Run revokes the region.
func (r *revocation) Run() error {
	(*ddp.Region)(r).Revoke()
	return nil
}
