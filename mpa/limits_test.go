package mpa_test

import (
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rule"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

func TestAFewWaitingBytesHoldLittleMemory(t *testing.T) {
	const streams, most = 50, 32 << 10
	synctest.Test(t, func(t *testing.T) {
		before := liveHeap()
		for range streams {
			p := newPiped(t, mpa.Format{}, true)
			p.Send(counting(20), nil, false)
			if drained, err := p.Flush(); drained || errors.Join(err, p.feed([]byte{0xff, 0xff, 1})) != nil {
				t.Fatal(drained, err)
			}
		}
		if each := (liveHeap() - before) / streams; each > most {
			t.Errorf("a stream whose peer trickles bytes and reads none holds %d bytes", each)
		}
	})
}

func TestSlowReaderIsKeptAndOneThatStopsIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPiped(t, mpa.Format{}, true)
		p.Send(counting(100), nil, false)
		for range 10 {
			if _, err := p.Flush(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(50 * time.Second)
			_, _ = p.far.Read(make([]byte, 1))
		}
		time.Sleep(2 * time.Minute)
		if _, err := p.Flush(); !errors.Is(err, rule.ConnectionLost) {
			t.Fatalf("after twice the time limit: %v", err)
		}
	})
}
