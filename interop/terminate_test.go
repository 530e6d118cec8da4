package interop

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// offence is a request for 64 bytes that its victim must answer with a Terminate.
type offence struct {
	name string
	op   verbs.Opcode
	// The victim's region, and whether it is posted as a receive.
	size     int
	access   verbs.Access
	posted   bool
	wrongTag bool
	// The codes that each end sends. Where they differ, ours is the RFC's.
	ours, siws string
}

var offences = []offence{
	{name: "no receive", op: verbs.OpSend, size: 64, access: fullAccess, ours: "1/2/2", siws: "1/2/2"},
	{name: "Send too long", op: verbs.OpSend, size: 63, access: fullAccess, posted: true, ours: "1/2/5", siws: "1/2/2"},
	{name: "Write to a bad STag", op: verbs.OpWrite, size: 64, access: fullAccess, wrongTag: true, ours: "1/1/0", siws: "1/1/0"},
	{name: "Write without the right", op: verbs.OpWrite, size: 64, access: verbs.AccessLocalWrite, ours: "1/1/0", siws: "1/1/0"},
	{name: "Write out of bounds", op: verbs.OpWrite, size: 63, access: fullAccess, ours: "1/1/1", siws: "1/1/1"},
	{name: "Read from a bad STag", op: verbs.OpRead, size: 64, access: fullAccess, wrongTag: true, ours: "0/1/0", siws: "0/1/0"},
	{name: "Read without the right", op: verbs.OpRead, size: 64, access: verbs.AccessLocalWrite, ours: "0/1/2", siws: "0/1/2"},
	{name: "Read out of bounds", op: verbs.OpRead, size: 63, access: fullAccess, ours: "0/1/1", siws: "0/1/1"},
}

// commit returns the victim's region, which holds zeros.
func (o offence) commit(offender, victim end) *region {
	target := victim.register(make([]byte, o.size), o.access)
	if o.posted {
		victim.receive(target)
	}
	remote := target.RemoteBuffer
	if o.wrongTag {
		remote.STag ^= 0x5a5a00
	}
	offender.post(work{op: o.op, local: offender.register(noise(64, 1), fullAccess), remote: remote})
	return target
}

// siw exchanges layer and type and misplaces the flags, yet we must report what it meant.
func TestTerminateFromSiw(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	for _, o := range offences {
		t.Run(o.name, func(t *testing.T) {
			us, siw := connectToSiw(t, cm.Options{})
			o.commit(us, siw)
			wantTerminate(t, us.failure(), o.siws)
			if o.op != verbs.OpRead {
				return // the others may have completed before the Terminate came
			}
			var wcs [1]verbs.WC
			if must(us.cq.Wait(patient(t), wcs[:])); wcs[0].Status != verbs.StatusRemoteAccess {
				t.Errorf("the Read's status is %q, so the attached headers were not understood", wcs[0].Status)
			}
		})
	}
}

func TestTerminateToSiw(t *testing.T) {
	if !inGuest(t, siwPeer) {
		return
	}
	for _, o := range offences {
		t.Run(o.name, func(t *testing.T) {
			code := strings.Split(o.ours, "/")
			// siw exchanges layer and type when it reads, too.
			line := fmt.Sprintf("siw: got TERMINATE. layer %s, type %s, code %s\n", code[1], code[0], code[2])
			logged := func() int { return strings.Count(run(t, "dmesg"), line) }
			before := logged()

			us, siw := connectToSiw(t, cm.Options{})
			target := o.commit(siw, us)
			if broken, ok := errors.AsType[*rule.Error](us.failure()); !ok || broken.Remote() || broken.Code.String() != o.ours {
				t.Errorf("our end failed with %q, want a Terminate %s of its own", us.failure(), o.ours)
			}
			if !bytes.Equal(target.bytes(), make([]byte, o.size)) {
				t.Error("the refused request changed our memory")
			}
			siw.expect("DISCONNECTED")
			eventually(t, "the kernel to log "+line, func() bool { return logged() == before+1 })
		})
	}
}

func wantTerminate(t *testing.T, err error, code string) {
	t.Helper()
	if broken, ok := errors.AsType[*rule.Error](err); !ok || !broken.Remote() || broken.Code.String() != code {
		t.Errorf("our end failed with %q, want the peer's Terminate %s", err, code)
	}
}
