package server

import (
	"time"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs/cm"
)

// Observer hears of each connection, from any goroutine. Each Requested has one Ended.
type Observer interface {
	Requested(service string)
	Established(*cm.Conn)
	Ended(End)
}

// Outcome is how a connection ended, in one word.
type Outcome string

const (
	// Closed is a graceful end.
	Closed Outcome = "closed"
	// Refused is a request that the server did not accept.
	Refused Outcome = "refused"
	// Terminated is a Terminate from either end.
	Terminated Outcome = "terminated"
	// Failed is any other error, such as a reset.
	Failed Outcome = "failed"
	// Stopped is the end of the server itself.
	Stopped Outcome = "stopped"
)

// Outcomes lists them all.
var Outcomes = []Outcome{Closed, Refused, Terminated, Failed, Stopped}

// End describes a connection that is over.
type End struct {
	Service  string
	Outcome  Outcome
	Duration time.Duration
	// Terminate is set if the outcome is [Terminated].
	Terminate *rule.Error
}

// Services names the protocols that a server speaks.
func Services() (names []string) {
	for _, s := range newServices(0) {
		names = append(names, s.name)
	}
	return names
}

type nobody struct{}

func (nobody) Requested(string)     {}
func (nobody) Established(*cm.Conn) {}
func (nobody) Ended(End)            {}
