package profile_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
)

func TestNamed(t *testing.T) {
	if p, err := profile.Named(" Intel-X722"); err != nil || p.Name != "intel-x722" {
		t.Errorf("got %v, %v", p, err)
	}
	_, err := profile.Named("intel")
	wantError(t, err, err, "siw, chelsio, intel-x722, intel-e810, marvell")
}

func TestFourSGEsFailOnAnX722(t *testing.T) {
	for p, want := range map[*profile.Profile]error{nil: nil, profile.IntelE810(): nil, profile.IntelX722(): verbs.ErrInvalid} {
		n := newNode(t, p)
		qp, err := n.pd.CreateQP(verbs.QPConfig{SendCQ: n.cq, RecvCQ: n.cq, MaxSendSGE: 4})
		if wantError(t, err, want, "MaxSendSGE is 4, but the intel-x722 profile allows at most 3"); err == nil {
			closing(t, qp)
		}
	}
}

func TestEachLimitIsExact(t *testing.T) {
	for _, p := range profile.All() {
		n := newNode(t, p)
		var config verbs.QPConfig
		for value, limit := range map[*int]int{
			&config.MaxSendWR: p.Limits.MaxWR, &config.MaxRecvWR: p.Limits.MaxWR, &config.MaxInline: p.Limits.MaxInline,
			&config.MaxSendSGE: p.Limits.MaxSendSGE, &config.MaxRecvSGE: p.Limits.MaxRecvSGE,
		} {
			if limit > 0 {
				config = verbs.QPConfig{SendCQ: n.cq, RecvCQ: n.cq}
				*value = limit
				closing(t, must(n.pd.CreateQP(config)))
				*value++
				wantError(t, errorOf(n.pd.CreateQP(config)), verbs.ErrInvalid, fmt.Sprintf("%v allows at most %d", p, limit))
			}
		}
		if limit := p.Limits.MaxCQE; limit > 0 {
			wantError(t, errorOf(n.device.CreateCQ(limit+1)), verbs.ErrInvalid, p.Name)
			wantError(t, n.cq.Resize(limit+1), verbs.ErrInvalid, p.Name)
		}
	}
}

func TestOwnProfile(t *testing.T) {
	client, _ := pair(t, &profile.Profile{Name: "tiny", Limits: profile.Limits{MaxMessage: 64}}, nil)
	wantError(t, client.do(verbs.SendWR{SGL: []verbs.SGE{client.memory.SGE(), client.memory.Slice(0, 1)}}), verbs.ErrInvalid, "the tiny profile allows at most 64")
	wantError(t, client.do(verbs.SendWR{SGL: []verbs.SGE{client.memory.SGE()}}), nil, "")
}

func TestMissingObjects(t *testing.T) {
	wantError(t, errorOf(newNode(t, profile.IntelE810()).pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: 1})), verbs.ErrInvalid,
		"the intel-e810 profile has no shared receive queues")
	n := newNode(t, profile.SIW())
	wantError(t, errorOf(n.pd.AllocMW(verbs.MWType2)), verbs.ErrInvalid, "the siw profile has no memory windows")
	if closing(t, must(n.pd.CreateSRQ(verbs.SRQConfig{MaxRecvWR: 1}))); n.device.Supports(verbs.OpBindMW) {
		t.Error("it claims to bind windows")
	}
}

func TestHardwareReadsOnlyIntoRemotelyWritableMemory(t *testing.T) {
	for _, p := range append(profile.All(), nil) {
		client, server := pair(t, p, nil)
		read := func(list ...verbs.SGE) error {
			return client.do(verbs.SendWR{Op: verbs.OpRead, SGL: list, Remote: server.memory.Remote()})
		}
		if local := client.register(verbs.AccessLocalWrite).SGE(); p == nil || p.Name == "siw" {
			wantError(t, read(local), nil, "")
		} else {
			wantError(t, read(local), verbs.ErrInvalid, "lacks AccessRemoteWrite, which the "+p.Name+" profile needs")
		}
		sink := client.register(client.device.ReadSinkAccess())
		wantError(t, read(sink.SGE()), nil, "")
		if err := read(sink.Slice(0, 8), sink.Slice(8, 16)); p != nil && p.Limits.MaxReadSGE == 1 {
			wantError(t, err, verbs.ErrInvalid, "Read's list is 2, but the "+p.Name)
		} else {
			wantError(t, err, nil, "")
		}
	}
}

func extension(op verbs.Opcode, client, server *node) verbs.SendWR {
	wr := verbs.SendWR{Op: op, Remote: server.memory.Remote(), Atomic: new(verbs.Atomic)}
	if op != verbs.OpImmediate {
		wr.SGL = []verbs.SGE{client.memory.Slice(0, 8)}
	}
	return wr
}

var extensions = []verbs.Opcode{verbs.OpImmediate, verbs.OpWriteWithImmediate, verbs.OpFetchAdd, verbs.OpCmpSwap}

func TestSupportsTellsWhatAPostWillDo(t *testing.T) {
	for name, want := range map[string][4]bool{
		"none": {true, true, true, true}, "siw": {}, "chelsio": {1: true}, "intel-x722": {1: true}, "intel-e810": {1: true},
		"marvell": {2: true, 3: true},
	} {
		for i, op := range extensions {
			p, _ := profile.Named(name)
			client, server := pair(t, p, nil)
			if client.device.Supports(op) != want[i] {
				t.Errorf("%s: Supports(%v) is %v", name, op, !want[i])
			}
			if err := client.do(extension(op, client, server)); want[i] {
				wantError(t, err, nil, "")
			} else {
				wantError(t, err, verbs.ErrInvalid, fmt.Sprintf("the %s profile has no %v: that RNIC lacks this part of RFC 7306", name, op))
			}
		}
	}
}

func TestSiwTerminatesExtensions(t *testing.T) {
	for _, op := range extensions {
		client, server := pair(t, nil, profile.SIW())
		must(client.qp.PostSend(extension(op, client, server)))
		<-client.qp.Done()
		if broken, ok := errors.AsType[*rule.Error](client.qp.Err()); !ok || broken.Code != rule.Opcode.Code {
			t.Errorf("%v ended with %v", op, client.qp.Err())
		}
		wantError(t, client.qp.Err(), client.qp.Err(), "lacks that part of RFC 7306")
		wantError(t, server.next().Err, rule.Opcode, "which the siw profile lacks")
	}
}
