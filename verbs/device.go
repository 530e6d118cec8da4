// Package verbs is a software RNIC behind the interface that libibverbs users know: a [Device],
// protection domains ([PD]), memory regions ([MR]), completion queues ([CQ]) and queue pairs
// ([QP]). Package cm connects a QP to a peer.
//
// Three rules of iWARP surprise people who come from sockets:
//
//   - A Send needs a receive that the peer has already posted. Without one the connection is
//     terminated; nothing is retried.
//   - A buffer belongs to the RNIC from its posting to its completion. Cancelling a wait does
//     not give it back.
//   - A Send or Write completes when the transport has taken it, not when the peer has.
//
// All methods are safe for concurrent use.
//
// A few names exist to carry programs that were written for libibverbs, and a Go program seldom
// needs them: [QP.EmulateInfiniBand], [QP.ConfirmPlacement], [QP.SetPeerAccess], [QP.CheckSend],
// [QP.Abandon], [QP.Discard] and [UnusableMR]. [QP.Start] and [QP.Connectable] are for those who
// write a connection manager.
package verbs

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/engine"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/profile"
)

// Limits are the most that a device grants.
type Limits struct {
	// MaxWR is the depth of a send or receive queue, and MaxCQE that of a completion queue.
	MaxWR, MaxCQE int
	// MaxSendSGE is the length of a Send's or Write's list, MaxReadSGE that of a Read's, and
	// MaxRecvSGE that of a receive's.
	MaxSendSGE, MaxReadSGE, MaxRecvSGE int
	// MaxInline is the size of an inline request.
	MaxInline int
	// MaxMR is the number of memory regions and windows.
	MaxMR int
	// MaxMessage is the size of a message.
	MaxMessage int64
}

var defaultLimits = Limits{
	MaxWR: 1 << 16, MaxCQE: 1 << 22, MaxSendSGE: 32, MaxReadSGE: 32, MaxRecvSGE: 32,
	MaxInline: 1024, MaxMR: ddp.MaxRegions, MaxMessage: 1<<32 - 1,
}

// DefaultCloseTimeout is the default of [DeviceOptions].CloseTimeout.
const DefaultCloseTimeout = 3 * time.Second

// DeviceOptions configure a device. The zero value gives the defaults.
type DeviceOptions struct {
	// CloseTimeout is how long a connection that is ending in the background waits for the
	// peer to take its last bytes and close.
	CloseTimeout time.Duration
	// ReceiveWait is the default of [QPConfig].ReceiveWait. With 0, a Send that finds no receive
	// terminates the connection at once, as on hardware.
	ReceiveWait time.Duration
	// ForeignMemory is for regions that are not Go's memory, and may be unmapped while they are
	// registered. An access to such a one then fails its connection instead of the process.
	ForeignMemory bool
	// Auditor, if set, looks for the mistakes that hardware punishes at random.
	Auditor *Auditor
	// Profile, if set, gives the device the limits and the handshake of a real RNIC.
	Profile *profile.Profile
	// PcapFile names a file in which the device's connections are recorded, as pcapng, for
	// Wireshark. Only its owner can read it, and the devices of a process that name the same file
	// share it. With "", the environment variable IWARP_PCAP names the file, if it is set.
	PcapFile string
}

// recording lets package cm reach the recorder, and keeps that out of the API.
type recording = record.Holder

// Device is one software RNIC. A process may open any number.
type Device struct {
	recording

	options DeviceOptions
	limits  Limits
	stags   ddp.Table
	events  eventQueue
	lastQPN atomic.Uint32
	// endRecording gives up the device's share in its recording.
	endRecording func() error
	// engine also counts the connections and goroutines that Close waits for.
	engine engine.Engine

	// mu guards the closed flags and child counts of the device and all its objects.
	mu       sync.Mutex
	closed   bool
	pds, cqs int
}

// Open makes a device. It needs no privilege, and uses nothing until a QP is connected.
func Open(options DeviceOptions) (*Device, error) {
	if err := cmp.Or(notNegative("CloseTimeout", options.CloseTimeout), notNegative("ReceiveWait", options.ReceiveWait)); err != nil {
		return nil, err
	}
	if options.Auditor != nil && options.Auditor.Report == nil {
		return nil, invalid("the Auditor has no Report function")
	}
	options.CloseTimeout = cmp.Or(options.CloseTimeout, DefaultCloseTimeout)
	if options.Profile != nil {
		options.Profile = new(*options.Profile)
	}
	recorder, err := record.Open(options.PcapFile)
	if err != nil {
		return nil, err
	}
	return &Device{
		options: options, limits: defaultLimits.under(options.Profile),
		recording: record.Hold(recorder), endRecording: sync.OnceValue(recorder.Close),
	}, nil
}

// Limits gives the device's limits.
func (d *Device) Limits() Limits { return d.limits }

// Close closes a device that has no PD or CQ left. It waits until the connections of closed QPs
// have ended, so a program that calls it before exiting loses none of their last bytes. It
// also reports a recording that could not be written in full.
func (d *Device) Close() error {
	d.mu.Lock()
	err := inUse("device", child{d.pds, "PD"}, child{d.cqs, "CQ"})
	d.closed = d.closed || err == nil
	d.mu.Unlock()
	if err != nil {
		return err
	}
	d.events.close()
	d.engine.Running.Wait()
	return d.endRecording()
}

// watch applies the device's options to a new region.
func (d *Device) watch(region *ddp.Region) {
	region.Foreign = d.options.ForeignMemory
	if a := d.options.Auditor; a != nil {
		region.Placing = func(bytes []byte, unasked bool) { a.placing(d, bytes, unasked) }
	}
}

// adopt counts a new child of the device.
func (d *Device) adopt(count *int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return fmt.Errorf("the device is %w", ErrClosed)
	}
	*count++
	return nil
}
