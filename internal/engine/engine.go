package engine

import (
	"sync"
	"sync/atomic"
)

// Engine is what the groups of one device share.
type Engine struct {
	// Running counts the groups' goroutines, for whoever has to wait for their end.
	Running sync.WaitGroup
	// transferring is a group whose goroutine spins.
	transferring atomic.Pointer[Group]
	// recent is the set whose goroutine was the last to start or wake.
	recent atomic.Pointer[set]
	// eager is set while a goroutine spins for small messages.
	eager atomic.Bool
}
