package interop

import (
	"os"
	"strconv"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// siw sends its Reply before it watches its socket. With one CPU, a preemptible kernel and a higher
// priority than the acceptor's, all that we send at once arrives in between.
func TestFirstMessageOvertakesAccept(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	setKernel(t, "/sys/kernel/debug/sched/preempt", "full")
	startups := map[string]cm.Options{
		"Write RTR": {}, "Read RTR": {RTR: llp.RTRRead}, "client-server": {ClientServer: true}, "revision 1": {Revision: 1},
	}
	const size = 16
	self := strconv.Itoa(os.Getpid())
	run(t, "taskset", "--all-tasks", "--pid", "1", self)
	run(t, "chrt", "--all-tasks", "--fifo", "--pid", "10", self)
	for name, options := range startups {
		t.Run(name, func(t *testing.T) {
			us, siw := newOurEnd(t), newSiwEnd(t)
			run(t, "chrt", "--other", "--pid", "0", strconv.Itoa(siw.pid))
			request := us.register(noise(size, 1), 0)
			dialled := us.dial(siw.listen(ipv4), options)
			siw.expect("CONNECT_REQUEST")
			inbox := siw.register(make([]byte, size), fullAccess)
			siw.receive(inbox)
			siw.begin("accept")
			noError(t, dialled())
			us.post(work{op: verbs.OpSend, local: request})
			siw.answer()
			siw.expect("ESTABLISHED")
			siw.complete()
			same(t, inbox, request)
		})
	}
}
