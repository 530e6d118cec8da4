package replay

import (
	"fmt"
	"slices"

	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
)

// MaxDifferences is how many differences end a replay.
const MaxDifferences = 10

// Result is what came of playing one side.
type Result struct {
	Connection int    `json:"connection"`
	Played     string `json:"played"`
	// Sent counts the messages played, and Matched those of the live side that were as captured.
	Sent    int `json:"sent"`
	Matched int `json:"matched"`
	// Learned counts the captured STags that were replaced by live ones.
	Learned int `json:"stags_learned"`
	// Placed counts the bytes that a rehearsal found in their buffers, and Completions the
	// completions that it checked.
	Placed      int64 `json:"bytes_placed"`
	Completions int   `json:"completions"`
	// Notes say how the replay was adapted, and what may explain a difference.
	Notes       []string     `json:"notes"`
	Differences []Difference `json:"differences"`
}

// Difference is one way in which the live side departed from the capture.
type Difference struct {
	// Frame is that of the captured message, or 0 if there is none.
	Frame   int    `json:"frame"`
	Message string `json:"message"`
	// Fields has both messages. The captured one is as it should look on the live connection.
	Fields []Field `json:"fields,omitempty"`
}

// Field is a field of two messages. Its value is empty in one that lacks it.
type Field struct {
	Layer    string `json:"layer"`
	Name     string `json:"name"`
	Captured string `json:"captured"`
	Live     string `json:"live"`
}

// Step is a message that has been sent, or has been matched.
type Step struct {
	follow.Ref
	Sent    bool
	Summary string
}

func (r *Result) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); len(r.Notes) < MaxDifferences && !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

func (r *Result) differ(frame int, fields []Field, format string, args ...any) {
	if len(r.Differences) < MaxDifferences {
		r.Differences = append(r.Differences, Difference{frame, fmt.Sprintf(format, args...), fields})
	}
}

// sideBySide pairs the fields of two messages by name. Either may have none.
func sideBySide(captured, live []dissect.Field) (fields []Field) {
	for _, f := range captured {
		fields = append(fields, Field{Layer: f.Layer, Name: f.Name, Captured: f.Value})
	}
	for _, f := range live {
		at := slices.IndexFunc(fields, func(g Field) bool { return g.Layer == f.Layer && g.Name == f.Name && g.Live == "" })
		if at < 0 {
			at, fields = len(fields), append(fields, Field{Layer: f.Layer, Name: f.Name})
		}
		fields[at].Live = f.Value
	}
	return fields
}

// firstChange gives a field that shows where two payloads part, which a preview may not reach.
func firstChange(captured, live []byte) []Field {
	const shown = 16
	for at := range min(len(captured), len(live)) {
		if captured[at] != live[at] {
			show := func(b []byte) string { return fmt.Sprintf("%x", b[at:min(len(b), at+shown)]) }
			return []Field{{dissect.Data, fmt.Sprintf("From byte %d", at), show(captured), show(live)}}
		}
	}
	return nil
}
