package fault

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

const (
	// splitPause follows an FPDU's first piece, so that its receiver reads that alone.
	splitPause = 200 * time.Microsecond
	crcSize    = 4
)

// framing is how far a direction has been understood.
type framing struct {
	// startup is its start-up frame, whose private data is no longer valid.
	startup atomic.Pointer[mpa.Frame]
	// blind: bytes pass as they come.
	blind   bool
	decoder mpa.Decoder
	scratch []byte
}

// format is how the direction frames its FPDUs (RFC 5044 7.1.1), if both ends have agreed.
func (d *direction) format() (_ mpa.Format, agreed bool) {
	own, peer := d.startup.Load(), d.opposite.startup.Load()
	if own == nil || peer == nil || own.Reject || peer.Reject {
		return mpa.Format{}, false
	}
	return mpa.Format{CRC: own.CRC || peer.CRC, Markers: peer.Markers}, true
}

// pass passes on all that is whole in b, and gives the size of that.
func (d *direction) pass(ctx context.Context, b []byte) (used int) {
	for size := -1; size != 0 && used < len(b) && ctx.Err() == nil; used += size {
		d.writing.take()
		switch {
		case d.blind || d.shut:
			size = len(b) - used
			d.write(b[used:])
		case d.startup.Load() == nil:
			size = d.passStartup(ctx, b[used:])
		default:
			size = d.passFPDU(ctx, b[used:])
		}
		d.writing.yield()
	}
	return used
}

func (d *direction) goBlind(b []byte, why string) int {
	d.blind = true
	d.unfit("the " + d.from.String() + " " + why + ", so its bytes pass without faults")
	d.write(b)
	return len(b)
}

func (d *direction) passStartup(ctx context.Context, b []byte) int {
	kind := map[Side]mpa.Kind{Client: mpa.Request, Server: mpa.Reply}[d.from]
	frame, size, err := mpa.ParseFrame(b, kind)
	if err != nil {
		return d.goBlind(b, "did not begin with a valid MPA "+kind.String())
	}
	if size > len(b) {
		return 0
	}
	d.startup.Store(&frame)
	if format, agreed := d.format(); agreed && !format.CRC && slices.ContainsFunc(d.Faults, func(f Fault) bool { return f.Action == BadCRC }) {
		d.unfit("neither end asked for CRCs, so a bad one goes unnoticed")
	}
	e, strikes := d.plan.startup(d.from, frame.Terms)
	d.struck(strikes)
	d.deliver(ctx, &e, b[:size], nil)
	d.written = 0
	return size
}

func (d *direction) passFPDU(ctx context.Context, b []byte) int {
	format, agreed := d.format()
	if !agreed {
		return d.goBlind(b, "sent data without an accepted start-up")
	}
	// The receiver judges the CRC, not the relay.
	d.decoder.Markers = format.Markers
	size, offset := d.decoder.Measure(b), d.decoder.Offset
	if size == 0 {
		return 0
	}
	fpdu := b[:size]
	d.scratch = append(d.scratch[:0], fpdu...)
	segment, _, _ := d.decoder.Next(d.scratch)
	e, strikes := d.plan.segment(d.from, segment)
	d.struck(strikes)
	if e.stag|e.msn != 0 {
		encoder := mpa.Encoder{Format: format, Offset: offset}
		fpdu = encoder.Append(fpdu[:0], segment)
	}
	flip(fpdu, size-crcSize, e.crc)
	d.deliver(ctx, &e, fpdu, segment)
	return size
}

// deliver passes on a start-up frame, or the FPDU of a segment.
func (d *direction) deliver(ctx context.Context, e *effect, b, segment []byte) {
	pause(ctx, e.delay)
	switch {
	case e.reset:
		d.shut = true
		d.reset()
	case e.terminate != nil:
		d.windDown()
		d.opposite.owed.Store(new(terminateFor(*e.terminate, segment)))
		d.running.Go(func() {
			d.opposite.writing.take()
			defer d.opposite.writing.yield()
			d.opposite.sendOwed()
		})
		d.terminate(terminateFor(rule.Code{}, nil))
	case e.stalls:
		d.writeSplit(ctx, e, b[:len(b)/2])
		if !d.hold(ctx, e.stall, d.opposite.progress) {
			d.starve(ctx)
		}
		d.writeSplit(ctx, e, b[len(b)/2:])
	default:
		d.writeSplit(ctx, e, b)
	}
}

func (d *direction) writeSplit(ctx context.Context, e *effect, b []byte) {
	if !e.split || len(b) < 2 {
		d.write(b)
		return
	}
	first, size := min(e.size, len(b)), e.size
	if size == 0 {
		first, size = 1+int(e.cut%uint32(len(b)-1)), len(b)
	}
	if d.write(b[:first]); first < len(b) {
		pause(ctx, splitPause)
	}
	for piece := range slices.Chunk(b[first:], size) {
		d.write(piece)
	}
}

// sendOwed sends the Terminate that the opposite direction has left, if there is one.
func (d *direction) sendOwed() {
	if segment := d.owed.Swap(nil); segment != nil {
		d.terminate(*segment)
	}
}

// terminate ends the direction with a Terminate. What its sender goes on to send is drained.
func (d *direction) terminate(segment []byte) {
	format, _ := d.format()
	encoder := mpa.Encoder{Format: format, Offset: d.written}
	d.write(encoder.Append(nil, segment))
	d.closeWrite()
}
