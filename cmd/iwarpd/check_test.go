package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/rdmap"
)

func init() { scriptCommands["corpus"] = copyFromCorpus }

// copyFromCorpus is the script command "corpus NAME COPY".
func copyFromCorpus(ts *testscript.TestScript, _ bool, args []string) {
	file, err := os.ReadFile(filepath.Join("../../pcap-tests", args[0]))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), file, 0o600))
}

// stalledPipe has nothing yet, and notes what has been printed by the time that it is asked.
type stalledPipe struct {
	out     *strings.Builder
	printed string
}

func (p *stalledPipe) Read([]byte) (int, error) {
	p.printed = p.out.String()
	return 0, io.EOF
}

func TestDecodePrintsBeforeItWaitsForInput(t *testing.T) {
	var c synth.Capture
	c.Connect(mpa.Format{}).Message(follow.Initiator, rdmap.OpSend, []byte("hello"))
	pipe, root := &stalledPipe{out: new(strings.Builder)}, newRoot()
	root.SetIn(io.MultiReader(strings.NewReader(string(c.Bytes())), pipe))
	root.SetOut(pipe.out)
	root.SetArgs([]string{"decode", "-"})
	if err := root.Execute(); err != nil || !strings.Contains(pipe.printed, `-> Send: 5 bytes, MSN 1, "hello"`) {
		t.Errorf("printed %q; error %v", pipe.printed, err)
	}
}
