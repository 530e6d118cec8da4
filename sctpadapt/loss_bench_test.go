package sctpadapt_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/iwarp/iwarp/internal/lossy"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// readTimes gives the times of small Reads, one after another, sorted.
func readTimes(client *end, server *host, offset int, more func() bool) (times []time.Duration) {
	read := verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: []verbs.SGE{client.mr.Slice(offset, offset+64)}, Remote: server.mr.Remote()}
	for more() {
		start := time.Now()
		must(client.PostSend(read))
		must(0, client.next().Err)
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times
}

// BenchmarkLossOnAnotherStream times Reads on two QPs of one association, while the first loses three
// packets in a row out of twenty, or none. That costs it a retransmission timeout each time, which
// the second's times should not show.
func BenchmarkLossOnAnotherStream(b *testing.B) {
	for _, name := range []string{"without loss", "with loss"} {
		b.Run(name, func(b *testing.B) {
			s := newSite(b, overUDP, cm.Options{})
			var packets atomic.Uint32
			s.overLink(lossy.Faults{Drop: func(packet []byte, toServer bool) bool {
				return name == "with loss" && toServer && carries(packet, 0) && !carries(packet, 1) && packets.Add(1)%20 >= 17
			}})
			victim, _ := s.connect()
			other, _ := s.connect()
			var finished atomic.Bool
			var background sync.WaitGroup
			var victimTimes []time.Duration
			background.Go(func() {
				// It pauses as an application would, or else the two would share every packet.
				victimTimes = readTimes(victim, s.server, 0, func() bool {
					time.Sleep(time.Millisecond)
					return !finished.Load()
				})
			})
			otherTimes := readTimes(other, s.server, 64, b.Loop)
			finished.Store(true)
			background.Wait()
			for stream, times := range map[string][]time.Duration{"lossy": victimTimes, "other": otherTimes} {
				b.ReportMetric(float64(times[len(times)-1].Microseconds()), stream+"-max-us")
				for unit, percent := range map[string]int{"-p50-us": 50, "-p99-us": 99} {
					b.ReportMetric(float64(times[len(times)*percent/100].Microseconds()), stream+unit)
				}
			}
		})
	}
}
