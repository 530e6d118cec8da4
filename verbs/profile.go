package verbs

import (
	"cmp"

	"github.com/iwarp/iwarp/profile"
)

// Profile is that of the device's options, or nil. It must not be changed.
func (d *Device) Profile() *profile.Profile { return d.options.Profile }

// Supports reports whether the device's QPs take an operation. Whether the peer does is another
// matter, which iWARP has no way to ask.
func (d *Device) Supports(op Opcode) bool {
	if op == OpBindMW {
		return !d.lacks(profile.MemoryWindows)
	}
	return op < OpRecv && !d.lacks(extensionOf(op))
}

// ReadSinkAccess is the rights that the memory which a Read fills needs on this device.
func (d *Device) ReadSinkAccess() Access {
	if p := d.Profile(); p != nil && p.StrictReadSink {
		return AccessLocalWrite | AccessRemoteWrite
	}
	return AccessLocalWrite
}

func extensionOf(op Opcode) profile.Features {
	switch op {
	case OpImmediate:
		return profile.Immediate
	case OpWriteWithImmediate:
		return profile.WriteWithImmediate
	case OpFetchAdd, OpCmpSwap:
		return profile.Atomics
	default:
		return 0
	}
}

func (d *Device) lacks(feature profile.Features) bool {
	return d.Profile() != nil && d.Profile().Lacks.Has(feature)
}

// need checks that the device has a feature.
func (d *Device) need(feature profile.Features, name string) error {
	if d.lacks(feature) {
		return invalid("%v has no %s", d.Profile(), name)
	}
	return nil
}

// under lowers the limits to those of a profile.
func (l Limits) under(p *profile.Profile) Limits {
	if p == nil {
		return l
	}
	lower(&l.MaxWR, p.Limits.MaxWR)
	lower(&l.MaxCQE, p.Limits.MaxCQE)
	lower(&l.MaxSendSGE, p.Limits.MaxSendSGE)
	lower(&l.MaxRecvSGE, p.Limits.MaxRecvSGE)
	lower(&l.MaxReadSGE, p.Limits.MaxReadSGE)
	lower(&l.MaxInline, p.Limits.MaxInline)
	lower(&l.MaxMessage, p.Limits.MaxMessage)
	return l
}

func lower[T int | int64](limit *T, to T) {
	if to > 0 {
		*limit = min(*limit, to)
	}
}

// within checks a size against one of the device's limits, and names the profile that set it.
func (d *Device) within(name string, value, least int, limit func(*Limits) int) error {
	most := limit(&d.limits)
	if value > most && most < limit(&defaultLimits) {
		return invalid("%s is %d, but %v allows at most %d", name, value, d.Profile(), most)
	}
	return inRange(name, value, least, most)
}

func maxWR(l *Limits) int      { return l.MaxWR }
func maxCQE(l *Limits) int     { return l.MaxCQE }
func maxSendSGE(l *Limits) int { return l.MaxSendSGE }
func maxRecvSGE(l *Limits) int { return l.MaxRecvSGE }
func maxReadSGE(l *Limits) int { return l.MaxReadSGE }
func maxInline(l *Limits) int  { return l.MaxInline }

// checkProfile judges a request with a valid list as the RNIC of the device's profile would.
func (d *Device) checkProfile(wr *SendWR) error {
	switch {
	case d.Profile() == nil:
		return nil
	case d.lacks(extensionOf(wr.Op)):
		return invalid("%v has no %v: that RNIC lacks this part of RFC 7306", d.Profile(), wr.Op)
	case wr.Op != OpRead && wr.Op != OpReadWithInvalidate:
		return nil
	}
	return cmp.Or(d.within("the length of a Read's list", len(wr.SGL), 0, maxReadSGE), d.checkReadSink(wr.SGL))
}

func (d *Device) checkReadSink(list []SGE) error {
	need := d.ReadSinkAccess()
	for i, sge := range list {
		if len(sge.Buf) > 0 && sge.MR != UnusableMR && sge.MR.region.Load().Access&need != need {
			return invalid("the MR of list element %d lacks AccessRemoteWrite, which %v needs for the result of a Read: "+
				"hardware places a Read Response as it does a Write, and only software does without", i, d.Profile())
		}
	}
	return nil
}
