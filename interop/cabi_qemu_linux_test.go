package interop

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// qemu migrates a running machine, and compares the memory that arrives.
func (in installation) qemu(t *testing.T) {
	const at, size = 16 << 20, 8 << 20
	s := in.sandbox(t)
	content := make([]byte, size)
	_, _ = rand.Read(content) // never fails
	machine := func(extra ...string) (*process, io.Writer) {
		cmd := s.command(append(strings.Fields("qemu-system-x86_64 -accel tcg -m 64 -nodefaults -display none -qmp stdio"), extra...)...)
		monitor := must(cmd.StdinPipe())
		p := startCommand(t, cmd)
		fmt.Fprintln(monitor, `{"execute": "qmp_capabilities"} {"execute": "migrate-set-capabilities", "id": "ready",`+
			`"arguments": {"capabilities": [{"capability": "events", "state": true}]}}`)
		return p.awaitOutput(`"id": "ready"`), monitor
	}
	source, toSource := machine("-device", fmt.Sprintf("loader,force-raw=on,addr=%d,file=%s", at, s.write("before", string(content))))
	target, toTarget := machine("-incoming", "defer")

	const uri = `"arguments": {"uri": "rdma:127.0.0.1:4444"}`
	fmt.Fprintln(toTarget, `{"execute": "migrate-incoming", "id": "listening", `+uri+`}`)
	target.awaitOutput(`"id": "listening"`)
	fmt.Fprintln(toSource, `{"execute": "migrate", `+uri+`}`)
	source.awaitOutput(`"status": "completed"`)
	target.awaitOutput(`"event": "RESUME"`)

	fmt.Fprintf(toTarget, `{"execute": "pmemsave", "arguments": {"val": %d, "size": %d, "filename": "after"}} {"execute": "quit"}`+"\n", at, size)
	fmt.Fprintln(toSource, `{"execute": "quit"}`)
	source.succeed()
	target.succeed()
	if !bytes.Equal(must(os.ReadFile(filepath.Join(s.folder, "after"))), content) {
		t.Error("the memory changed on its way")
	}
}
