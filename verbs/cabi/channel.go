//go:build cabi

package main

// #include "calls.h"
import "C"

import (
	"encoding/binary"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// channel is the queue behind one of the front's event descriptors, which is an eventfd that
// counts its events. C waits by reading that, and then takes an event here.
type channel struct {
	fd     int // -1 once closed
	events []event
}

type event struct {
	from  *source
	value any
}

// source is an object that raises events on a channel.
type source struct {
	channel *channel // nil once the object has gone
	taken   C.uint
}

var (
	// eventLock guards all channels and sources.
	eventLock sync.Mutex
	channels  = map[C.int]*channel{}
)

func channelOf(fd C.int) *channel {
	eventLock.Lock()
	defer eventLock.Unlock()
	if channels[fd] == nil {
		channels[fd] = &channel{fd: int(fd)}
	}
	return channels[fd]
}

func (c *channel) add(e event) {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	c.events = append(c.events, e)
	_, _ = syscall.Write(c.fd, one[:]) // fails only once closed
}

func (s *source) raise(value any) {
	eventLock.Lock()
	defer eventLock.Unlock()
	if s.channel != nil {
		s.channel.add(event{s, value})
	}
}

// takeEvent gives the oldest event of a descriptor, or EAGAIN.
func takeEvent[T any](fd C.int) (value T, err error) {
	eventLock.Lock()
	defer eventLock.Unlock()
	c := channels[fd]
	if c == nil || len(c.events) == 0 {
		return value, syscall.EAGAIN
	}
	e := c.events[0]
	c.events = c.events[1:]
	e.from.taken++
	return e.value.(T), nil
}

// moveTo takes the source's waiting events to another channel, or with nil drops them. It
// returns them, and how many the program has taken.
func (s *source) moveTo(to *channel) (waiting []event, taken C.uint) {
	eventLock.Lock()
	defer eventLock.Unlock()
	if from := s.channel; from != nil {
		from.events = slices.DeleteFunc(from.events, func(e event) bool {
			if e.from == s {
				waiting = append(waiting, e)
				// If a reader has the count already, it finds no event and waits again.
				_, _ = unix.Preadv2(from.fd, [][]byte{make([]byte, 8)}, -1, unix.RWF_NOWAIT)
			}
			return e.from == s
		})
	}
	if s.channel = to; to != nil {
		for _, e := range waiting {
			to.add(e)
		}
	}
	return waiting, s.taken
}

// close ends the source, and returns how many of its events the program has to acknowledge.
func (s *source) close() C.uint {
	_, taken := s.moveTo(nil)
	return taken
}

//export iwarp_close_events
func iwarp_close_events(fd C.int) C.int {
	control.Lock()
	defer control.Unlock()
	c := channelOf(fd)
	for id := range ids.all {
		if id.events.channel == c {
			id.destroy()
		}
	}
	eventLock.Lock()
	defer eventLock.Unlock()
	c.fd = -1
	delete(channels, fd)
	return 0
}
