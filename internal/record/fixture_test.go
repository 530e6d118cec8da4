package record_test

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/endpoint"
	"github.com/iwarp/iwarp/internal/testenv"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tempFile(t *testing.T) string { return filepath.Join(t.TempDir(), "capture.pcapng") }

// tshark gives a line for each packet that passes the filter.
func tshark(t *testing.T, path, filter string, args ...string) []string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "tshark", "tshark"), append([]string{"-n", "-r", path, "-Y", filter}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("tshark: %v\n%s", err, &stderr)
	}
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
}

func fields(names ...string) []string {
	args := []string{"-T", "fields", "-E", "separator=/s"}
	for _, name := range names {
		args = append(args, "-e", name)
	}
	return args
}

// streams sorts lines that begin with a stream's number, and joins those of each stream.
func streams(lines []string) map[string]string {
	joined := map[string]string{}
	for _, line := range lines {
		number, rest, _ := strings.Cut(line, " ")
		joined[number] += strings.Join(strings.Fields(rest), " ") + ";"
	}
	return joined
}

func wantMatch(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile("^(?:" + pattern + ")$").MatchString(got) {
		t.Errorf("%s:\n got %s\nwant %s", what, got, pattern)
	}
}

// end is a device with one QP.
type end struct {
	*endpoint.Endpoint
	device *verbs.Device
	memory *verbs.MR
}

const memorySize = 150_000

func newEnd(pcapFile string) *end {
	e := &end{device: must(verbs.Open(verbs.DeviceOptions{PcapFile: pcapFile, CloseTimeout: cm.DefaultTimeout * 6}))}
	e.Endpoint = must(endpoint.New(e.device, 1))
	e.memory = must(e.Register(memorySize, verbs.AccessLocalWrite|verbs.AccessRemoteWrite|verbs.AccessRemoteRead))
	check(e.PostRecv(0, e.memory.SGE()))
	return e
}

func (e *end) close() {
	check(e.Close())
	check(e.device.Close())
}

// join runs the two halves of a start-up.
func join(ctx context.Context, server *end, dial func() (*cm.Conn, error), next func() (*cm.Request, error)) {
	dialled := make(chan error)
	go func() {
		_, err := dial()
		dialled <- err
	}()
	must(must(next()).Accept(ctx, server.QP, cm.Answer{}))
	check(<-dialled)
}

// patient keeps an overloaded machine from ending a start-up.
func patient(o cm.Options) cm.Options {
	const limit = 6 * cm.DefaultTimeout
	o.ConnectTimeout, o.ReplyTimeout, o.RequestTimeout, o.ReadyTimeout = limit, limit, limit, limit
	return o
}

func dial(ctx context.Context, address string, client, server *end, options cm.Options) {
	options = patient(options)
	listener := must(cm.Listen(ctx, address, options))
	defer listener.Close()
	join(ctx, server,
		func() (*cm.Conn, error) { return cm.Dial(ctx, listener.Addr().String(), client.QP, options) },
		func() (*cm.Request, error) { return listener.Next(ctx) })
}

// converse has the client Write, Read and Send, then disconnects and closes both ends.
func converse(ctx context.Context, client, server *end, size int) {
	for _, op := range []verbs.Opcode{verbs.OpWrite, verbs.OpRead} {
		check(client.Do(ctx, verbs.SendWR{Op: op, SGL: []verbs.SGE{client.memory.Slice(0, size)}, Remote: server.memory.Remote()}))
	}
	check(client.Send(ctx, []byte("a message in plain text")))
	must(server.Receive(ctx))
	check(client.QP.Disconnect(ctx))
	client.close()
	server.close()
}
