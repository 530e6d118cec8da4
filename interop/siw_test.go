package interop

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

var siwPeer = cProgram("peer", "testdata/peer.c", "-lrdmacm", "-libverbs")

// libibverbs' values.
var (
	ibvOpcodes = map[verbs.Opcode]int{verbs.OpWrite: 0, verbs.OpSend: 2, verbs.OpRead: 4, verbs.OpSendWithInvalidate: 9}
	ibvAccess  = map[verbs.Access]int{verbs.AccessLocalWrite: 1, verbs.AccessRemoteWrite: 2, verbs.AccessRemoteRead: 4}
)

const ibvSolicited = 4

// siwEnd is siw, driven through testdata/peer.c.
type siwEnd struct {
	t        *testing.T
	pid      int
	commands io.Writer
	pipe     *os.File
	answers  *bufio.Scanner
}

func newSiwEnd(t *testing.T) *siwEnd {
	t.Helper()
	cmd := exec.Command(siwPeer.path())
	answers, stdout, err := os.Pipe()
	noError(t, err)
	defer stdout.Close()
	cmd.Stdout = stdout
	e := &siwEnd{t: t, commands: must(cmd.StdinPipe()), pipe: closing(t, answers), answers: bufio.NewScanner(answers)}
	e.pid = startCommand(t, cmd).cmd.Process.Pid
	return e
}

// call has the peer carry out one command, and returns its answer.
func (e *siwEnd) call(words ...any) string {
	e.t.Helper()
	e.begin(words...)
	return e.answer()
}

func (e *siwEnd) begin(words ...any) {
	e.t.Helper()
	_, err := fmt.Fprintln(e.commands, words...)
	noError(e.t, err)
}

func (e *siwEnd) answer() string {
	e.t.Helper()
	noError(e.t, e.pipe.SetReadDeadline(time.Now().Add(patience)))
	if !e.answers.Scan() {
		e.t.Fatalf("the peer did not answer: %v", e.answers.Err())
	}
	return e.answers.Text()
}

// expect waits for a connection event, which must be the given one, and returns its private data.
func (e *siwEnd) expect(event string) []byte {
	e.t.Helper()
	got, data, _ := strings.Cut(e.call("event"), " ")
	if got != event {
		e.t.Fatalf("siw reports %s, want %s", got, event)
	}
	return must(hex.DecodeString(data))
}

func (e *siwEnd) listen(host netip.Addr) netip.AddrPort {
	e.t.Helper()
	address := freeAddress(host)
	e.call("listen", host, address.Port())
	return address
}

func (e *siwEnd) dial(address netip.AddrPort, privateData []byte) {
	e.t.Helper()
	e.call("resolve", address.Addr(), address.Port())
	e.call("connect", hex.EncodeToString(privateData))
}

func (e *siwEnd) register(data []byte, access verbs.Access) *region {
	e.t.Helper()
	path, rights := e.t.TempDir()+"/region", 0
	noError(e.t, os.WriteFile(path, data, 0o600))
	for ours, theirs := range ibvAccess {
		if access&ours != 0 {
			rights |= theirs
		}
	}
	r := &region{size: len(data), bytes: func() []byte { return must(os.ReadFile(path)) }}
	must(fmt.Sscan(e.call("register", path, len(data), rights), &r.STag, &r.Offset))
	return r
}

func (e *siwEnd) receive(into *region) {
	e.t.Helper()
	e.call("receive", uint32(into.STag), into.Offset, into.size)
}

func (e *siwEnd) post(w work) {
	e.t.Helper()
	flags := 0
	if w.solicited {
		flags = ibvSolicited
	}
	e.call("post", uint32(w.local.STag), w.local.Offset, w.local.size, ibvOpcodes[w.op], flags, uint32(w.remote.STag), w.remote.Offset)
}

func (e *siwEnd) complete() (length int) {
	e.t.Helper()
	answer := e.call("completion")
	if _, err := fmt.Sscanf(answer, "%d success", &length); err != nil {
		e.t.Fatalf("siw's completion is %q", answer)
	}
	return length
}

// connectToSiw makes a connection on which siw is the responder.
func connectToSiw(t *testing.T, options cm.Options) (*ourEnd, *siwEnd) {
	t.Helper()
	us, siw := newOurEnd(t), newSiwEnd(t)
	dialled := us.dial(siw.listen(ipv4), options)
	siw.expect("CONNECT_REQUEST")
	siw.call("accept")
	noError(t, dialled())
	siw.expect("ESTABLISHED")
	return us, siw
}

// acceptFromSiw makes a peer-to-peer connection on which siw is the initiator.
func acceptFromSiw(t *testing.T, options cm.Options) (*ourEnd, *siwEnd) {
	t.Helper()
	setSiw(t, "peer_to_peer", "1")
	us, siw := newOurEnd(t), newSiwEnd(t)
	address, next := listenOurs(t, ipv4, options)
	siw.dial(address, nil)
	us.accept(next(), cm.Answer{})
	siw.expect("ESTABLISHED")
	return us, siw
}
