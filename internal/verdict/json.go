package verdict

import (
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/dissect"
	"github.com/iwarp/iwarp/internal/follow"
)

// Document is the JSON form of the verdicts on any number of files.
type Document struct {
	Connections []Connection `json:"connections"`
	Findings    []Finding    `json:"findings"`
}

// Connection is one connection of a [Document].
type Connection struct {
	File       string         `json:"file"`
	Number     int            `json:"number"`
	Transport  string         `json:"transport"`
	Stream     *uint16        `json:"stream,omitempty"`
	Initiator  string         `json:"initiator"`
	Responder  string         `json:"responder"`
	Negotiated string         `json:"negotiated"`
	Protocol   string         `json:"protocol,omitempty"`
	Messages   map[string]int `json:"messages"`
	Ended      string         `json:"ended"`
	Rejected   bool           `json:"rejected,omitempty"`
	Terminate  *Terminate     `json:"terminate,omitempty"`
}

// Terminate is the one that ended a [Connection].
type Terminate struct {
	Side       string `json:"side"`
	Frame      int    `json:"frame"`
	Code       string `json:"code"`
	Meaning    string `json:"meaning"`
	CauseFrame int    `json:"cause_frame,omitempty"`
}

// Finding is one folded finding of a [Document].
type Finding struct {
	File       string `json:"file"`
	Connection int    `json:"connection,omitempty"`
	Rule       string `json:"rule"`
	Severity   string `json:"severity"`
	Side       string `json:"side,omitempty"`
	Frame      int    `json:"frame"`
	Frames     []int  `json:"frames"`
	Count      int    `json:"count"`
	Message    string `json:"message"`
	Expected   string `json:"expected"`
}

// NewDocument gathers the files that have a verdict.
func NewDocument(files ...File) Document {
	d := Document{Connections: []Connection{}, Findings: []Finding{}}
	for _, file := range files {
		if file.Err != nil {
			continue
		}
		for _, c := range file.Connections {
			d.Connections = append(d.Connections, newConnection(file.Name, c))
		}
		for _, f := range file.Findings {
			finding := Finding{
				File: file.Name, Rule: f.Rule, Severity: f.Severity.String(),
				Frame: f.Frame, Frames: f.Frames, Count: f.Count, Message: f.Observed, Expected: f.Expected(),
			}
			if f.Conn != nil {
				finding.Connection, finding.Side = f.Conn.Number, f.Side.String()
			}
			d.Findings = append(d.Findings, finding)
		}
	}
	return d
}

func newConnection(file string, c *follow.Connection) Connection {
	made := Connection{
		File: file, Number: c.Number, Transport: c.Transport.String(),
		Initiator: c.Sides[follow.Initiator].Address.String(), Responder: c.Sides[follow.Responder].Address.String(),
		Negotiated: dissect.Negotiated(c), Messages: Messages(c), Ended: dissect.Ending(c), Rejected: c.Rejected(),
	}
	if c.Transport != capture.TCP {
		made.Stream = &c.Stream
	}
	if request := c.Sides[follow.Initiator].Startup; request != nil {
		if protocol := dissect.Protocol(request); protocol != nil {
			made.Protocol = protocol.Name
		}
	}
	if m := c.Terminate; m != nil && m.Terminate != nil {
		code := m.Terminate.Code
		made.Terminate = &Terminate{Side: m.From.String(), Frame: m.Frame, Code: code.String(), Meaning: dissect.Cause(code)}
		if m.Cause != nil {
			made.Terminate.CauseFrame = m.Cause.Frame
		}
	}
	return made
}
