package pcaptests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/iwarp/iwarp/internal/judge"
	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

// exercise sends every kind of message, and ends with a Read that draws a Terminate.
func exercise(client, server *verbstest.End) {
	const all = verbs.AccessLocalWrite | verbs.AccessRemoteRead | verbs.AccessRemoteWrite | verbs.AccessRemoteAtomic
	ours, theirs, inbox := client.Register(make([]byte, 3001), all), server.Register(make([]byte, 4096), all), server.Register(make([]byte, 4096), all)
	buffer, word, remote := []verbs.SGE{ours.SGE()}, []verbs.SGE{ours.Slice(0, 8)}, theirs.Remote()
	for _, wr := range []verbs.SendWR{
		{Op: verbs.OpSend, SGL: buffer},
		{Op: verbs.OpSend, Flags: verbs.Solicited},
		{Op: verbs.OpImmediate, Immediate: 7},
		{Op: verbs.OpWriteWithImmediate, Flags: verbs.Solicited, SGL: buffer, Remote: remote},
		{Op: verbs.OpRead, SGL: buffer, Remote: remote},
		{Op: verbs.OpFetchAdd, SGL: word, Remote: remote, Atomic: &verbs.Atomic{Add: 5}},
		{Op: verbs.OpCmpSwap, SGL: word, Remote: remote, Atomic: &verbs.Atomic{Compare: 5, Swap: 9}},
	} {
		received := wr.Op != verbs.OpRead && wr.Atomic == nil
		if wr.Flags |= verbs.Signaled; received {
			server.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{inbox.SGE()}})
		}
		client.PostSend(wr)
		if client.Wait(); received {
			server.Wait()
		}
	}
	client.PostSend(verbs.SendWR{Op: verbs.OpRead, Flags: verbs.Signaled, SGL: buffer, Remote: remote.At(4000)})
	client.Next()
}

func TestOurOwnTrafficBreaksNoRule(t *testing.T) {
	type mode struct {
		transport verbstest.Transport
		options   cm.Options
	}
	modes := map[string]mode{}
	for name, start := range map[string]cm.Options{
		"rev1": {Revision: 1}, "client-server": {ClientServer: true},
		"write": {RTR: llp.RTRWrite}, "read": {RTR: llp.RTRRead}, "send": {RTR: llp.RTRSend},
	} {
		modes["sctp-"+name] = mode{verbstest.SCTPUDP, start}
		for format := range 4 {
			start.NoCRC, start.Markers = format&1 != 0, format&2 != 0
			modes[fmt.Sprintf("tcp-%s-%d", name, format)] = mode{verbstest.TCP, start}
		}
	}
	// Recordings differ from run to run, so -update writes only those of own/ that are missing.
	kept := map[string]string{"tcp-write-0": "extensions", "tcp-write-2": "markers", "sctp-write": "sctp"}
	for name, m := range modes {
		path := filepath.Join(t.TempDir(), "own.pcapng")
		if !t.Run(name, func(t *testing.T) {
			exercise(verbstest.Pair(t, verbstest.Options{
				Transport: m.transport,
				Client:    verbstest.EndOptions{Device: verbs.DeviceOptions{PcapFile: path}, Conn: m.options},
				Server:    verbstest.EndOptions{Conn: cm.Options{NoCRC: m.options.NoCRC, Markers: m.options.Markers}},
			}))
		}) {
			continue
		}
		file := load(t, path)
		v := check(t, file)
		got := counts(v)
		// The ready-to-receive message and any zero-length Writes behind it vary with the mode.
		want := map[string]int{"send-se": 1, "immediate": 1, "immediate-se": 1, "atomic-request": 2, "atomic-response": 2, "terminate": 1}
		maps.DeleteFunc(got, func(kind string, _ int) bool { return want[kind] == 0 })
		if v.Count(judge.Violation)+v.Count(judge.Warning) > 0 || !maps.Equal(got, want) || v.Connections[0].Terminate.Cause == nil {
			t.Errorf("%s", report(t, name, file))
		}
		if corpus := filepath.Join("own", kept[name]+".pcapng"); *update && kept[name] != "" {
			if _, err := os.Stat(corpus); err != nil {
				golden(t, corpus, file)
			}
		}
	}
}
