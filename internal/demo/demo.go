// Package demo plays short conversations between two RNICs in one process, and explains them from
// a capture of what passed between the two.
//
// [Scene.Play] gives a [Story], and [Story.Print] puts that into words.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/iwarp/iwarp/internal/annotate"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Side is one of the two ends.
type Side string

// The client is the initiator, and the server the responder.
const (
	Client Side = "client"
	Server Side = "server"
)

// Scene is a conversation that teaches one thing.
type Scene struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`

	introduction string
	// steps go on from each other. A step without a title is played, but not shown.
	steps []step
}

type step struct {
	title, lesson string
	play          func(*stage, context.Context) error
}

// Story is what happened in a scene.
type Story struct {
	Scene string `json:"scene"`
	Steps []Step `json:"steps"`
	// Capture is a pcapng file of it all, the steps that are not shown included.
	Capture []byte `json:"-"`

	introduction string
}

// Step is one part of a story.
type Step struct {
	Title  string  `json:"title"`
	Lesson string  `json:"lesson"`
	Events []Event `json:"events"`
}

// Event is something that a side's application did or saw, or else a packet that the side sent.
type Event struct {
	Side   Side    `json:"side"`
	Note   string  `json:"note,omitempty"`
	Packet *Packet `json:"packet,omitempty"`

	// perhaps makes this the room for a message of that name, which may never have been sent.
	perhaps string
}

// Packet is a start-up frame, an FPDU or an SCTP chunk.
type Packet struct {
	Name string `json:"name"`
	// Summary stands for the fields of one segment among several.
	Summary string `json:"summary,omitempty"`
	annotate.Unit
}

// Play plays the scene between two devices, over loopback. After a failure the story has what was
// played so far.
func (scene *Scene) Play(ctx context.Context, client, server *verbs.Device, options cm.Options) (*Story, error) {
	var capture bytes.Buffer
	s := &stage{client: actor{side: Client}, server: actor{side: Server}, options: options, recorder: record.New(&capture)}
	story := &Story{Scene: scene.Name, introduction: scene.introduction}
	err := s.open(client, server)
	for i := 0; err == nil && i < len(scene.steps); i++ {
		step := &scene.steps[i]
		s.events = nil
		if err = step.play(s, ctx); err != nil && step.title != "" {
			err = fmt.Errorf("in the step %q: %w", step.title, err)
		}
		story.Steps = append(story.Steps, Step{step.title, step.lesson, s.events})
	}
	err = errors.Join(err, s.close())
	story.Capture = capture.Bytes()
	if mismatch := story.illustrate(); err == nil {
		err = mismatch
	}
	return story, err
}
