package cm

import (
	"time"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	// failureTime is the most that a failed start-up spends on telling the peer.
	failureTime = time.Second
	// failurePause lies between two looks at the stream: what failed may be the means to wait for it.
	failurePause = 2 * time.Millisecond
)

// sendFailure ends a stream that no QP could take, with the Terminate of RFC 6581 9.3. An MPA
// responder has room for that only once the initiator's first FPDU has come.
func sendFailure(lower llp.Stream) {
	header := ddp.Header{Last: true, Version: ddp.Version, ULP: rdmap.OpTerminate.Control(), Queue: rdmap.QueueTerminate, MSN: 1}
	terminate := (&rdmap.Terminate{Code: rule.StartupFailure.Code}).Append(header.Append(nil))
	var taken, sent bool
	lower.Notify(func() {})
	for start := time.Now(); time.Since(start) < failureTime; time.Sleep(failurePause) {
		if _, err := lower.Receive(unheard{}); err != nil {
			break
		}
		taken = taken || lower.Send(terminate, nil, false)
		if drained, err := lower.Flush(); err == nil && taken && drained && !sent {
			sent = lower.CloseWrite() == nil
		}
	}
	lower.Close(!sent)
}

type unheard struct{}

func (unheard) Segment(uint64, []byte) error { return nil }
