// Package demo plays a short conversation between two RNICs in one process, and explains it
// from the bytes that crossed their socket.
//
// [Run] plays the scenes and records them, and [Print] puts the record into words.
package demo

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Side is one of the two ends.
type Side string

// The client is MPA's initiator, and the server its responder.
const (
	Client Side = "client"
	Server Side = "server"
)

// Layer is the owner of a field.
type Layer string

// The layers, from the bottom up.
const (
	MPA   Layer = "MPA"
	DDP   Layer = "DDP"
	RDMAP Layer = "RDMAP"
	Data  Layer = "data"
)

// Scene is one step of the conversation.
type Scene struct {
	Title  string  `json:"title"`
	Lesson string  `json:"lesson"`
	Events []Event `json:"events"`
}

// Event is something that a side's application did or saw, or else a packet that the side sent.
type Event struct {
	Side   Side    `json:"side"`
	Note   string  `json:"note,omitempty"`
	Packet *Packet `json:"packet,omitempty"`
}

// Packet is a start-up frame or an FPDU.
type Packet struct {
	Name string `json:"name"`
	// Summary stands for the fields in a scene that has too many to show.
	Summary string `json:"summary,omitempty"`
	// Size is the bytes on the wire, and Fields has every one of them in order.
	Size   int     `json:"size"`
	Fields []Field `json:"fields"`
}

// Field is some bytes of a packet, and what they say.
type Field struct {
	Layer   Layer  `json:"layer"`
	Bytes   Hex    `json:"hex"`
	Meaning string `json:"meaning"`
}

// Hex is bytes that JSON shows in hexadecimal.
type Hex []byte

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// Run plays the scenes between two devices, over loopback. After a failure it returns what was
// played so far.
func Run(ctx context.Context, client, server *verbs.Device, options cm.Options) (played []Scene, err error) {
	s, err := newStage(ctx, client, server, options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	for _, scene := range script {
		s.events = nil
		err := scene.play(s, ctx)
		played = append(played, Scene{scene.title, scene.lesson, s.events})
		if err != nil {
			return played, fmt.Errorf("in the scene %q: %w", scene.title, err)
		}
	}
	return played, nil
}
