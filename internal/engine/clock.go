package engine

import "time"

var epoch = time.Now()

// Now is the time since the process began. It reads one clock, where time.Now reads two.
func Now() time.Duration { return time.Since(epoch) }
