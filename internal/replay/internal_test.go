package replay

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/synth"
	"github.com/iwarp/iwarp/verbs"
)

func TestLoadStopsReadingAtItsLimit(t *testing.T) {
	for _, messageSize := range []int{1, 1 << 20} {
		var file bytes.Buffer
		if err := synth.Bulk(&file, 1<<20, messageSize); err != nil {
			t.Fatal(err)
		}
		if _, err := load(&file, 0, 100_000); !errors.Is(err, capture.ErrLimit) || file.Len() == 0 {
			t.Errorf("%d bytes are unread; error %v", file.Len(), err)
		}
	}
}

// Our stack gives these checks nothing to find, so the test does the damage.
func TestConfirmFindsWhatAStackDidWrong(t *testing.T) {
	for want, damage := range map[string]func(*duty){
		"":                   func(*duty) {},
		"outside its buffer": func(d *duty) { d.memory[guardSize+2] = 0 },
		"other bytes":        func(d *duty) { d.memory[guardSize] = 0 },
		"no completion":      func(d *duty) { d.got = nil },
		"(1 bytes":           func(d *duty) { d.got.Len = 1 },
		"flushed":            func(d *duty) { d.got.Status, d.got.Err = verbs.StatusFlushed, verbs.ErrDisconnected },
	} {
		d := &duty{
			message: new(message), memory: bytes.Repeat([]byte{guardByte}, 2*guardSize+2), content: []byte("hi"),
			want: &verbs.WC{Op: verbs.OpRecv, Len: 2}, got: &verbs.WC{Op: verbs.OpRecv, Len: 2},
		}
		copy(d.memory[guardSize:], d.content)
		damage(d)
		if got, _ := (&understudy{script: new(Script)}).check(d, new(Result)); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
