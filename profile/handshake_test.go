package profile_test

import (
	"io"
	"net"
	"testing"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

func TestProfilesSendTheirDriversFrames(t *testing.T) {
	offer := frame{crc | enhanced, 2, peerToPeer | 16, byWrite | byRead | 8}
	for _, d := range drivers {
		t.Run(d.profile, func(t *testing.T) {
			p := must(profile.Named(d.profile))
			if _, request, _, err := respond(t, newNode(t, p), d.answer); request != d.request || err != nil {
				t.Errorf("the Request is %x (%v), want %x", request, err, d.request)
			}
			want, _ := d.answer(offer)
			if d.profile == "marvell" {
				want.ord &^= byRead // the profile names one of the types that the driver would list
			}
			if _, reply := (&driver{request: offer}).initiate(t, newNode(t, p)); reply != want {
				t.Errorf("the Reply is %x, want %x", reply, want)
			}
		})
	}
}

func TestWhoReachesWhom(t *testing.T) {
	for _, address := range []string{":0", "sctp+udp://:0"} {
		for _, from := range append(profile.All(), nil) {
			for _, to := range append(profile.All(), nil) {
				client, server := newNode(t, from), newNode(t, to)
				_, dialErr, acceptErr := connect(t, address, client, server, cm.Options{})
				if from != nil && from.Name == "siw" && to != nil && to.Handshake.NeedsPeerToPeer {
					wantError(t, acceptErr, cm.ErrProfile, to.Name+" profile needs the peer-to-peer model")
					if dialErr == nil {
						t.Errorf("siw reached %v", to)
					}
					continue
				}
				if dialErr != nil || acceptErr != nil {
					t.Fatalf("%s, from %v to %v: %v; %v", address, from, to, dialErr, acceptErr)
				}
				wantError(t, client.do(verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{client.memory.SGE()}, Remote: server.memory.Remote()}), nil, "")
			}
		}
	}
}

func TestInitiatorsRefuseWhatTheirDriversDo(t *testing.T) {
	for _, c := range []struct {
		profile *profile.Profile
		reply   frame
		want    error
		words   string
	}{
		{profile.SIW(), frame{crc, 1, 0, 0}, cm.ErrProfile, "siw profile needs an answer with the IRD and ORD"},
		{profile.SIW(), frame{markers | enhanced, 2, 1, 1}, cm.ErrProfile, "siw profile cannot send the markers"},
		{profile.Chelsio(), frame{crc | enhanced, 2, peerToPeer | 1, byWrite | byRead | 1}, rule.NoMatchingRTR, "chelsio profile"},
		{profile.Chelsio(), frame{crc | enhanced, 2, peerToPeer | 1, byRead | 33}, rule.InsufficientIRD, "chelsio profile"},
		{profile.IntelE810(), frame{crc | enhanced, 2, peerToPeer | 1, byRead | 33}, rule.InsufficientIRD, "intel-e810 profile"},
		{profile.IntelX722(), frame{crc | enhanced, 2, 1, 1}, cm.ErrProfile, "intel-x722 profile needs the peer-to-peer model"},
		{profile.IntelX722(), frame{crc | enhanced, 2, peerToPeer | bySend | 1, 1}, cm.ErrProfile, "needs one of Write+Read"},
	} {
		conn, _, _, err := respond(t, newNode(t, c.profile), func(frame) (frame, bool) { return c.reply, true })
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		wantError(t, err, c.want, c.words)
	}
}

func TestHardwareSendsAReadWithRevision1(t *testing.T) {
	for _, p := range []*profile.Profile{profile.Chelsio(), profile.IntelX722()} {
		conn, request, reply, err := respond(t, newNode(t, p), func(frame) (frame, bool) { return frame{crc, 1, 0, 0}, true })
		wantError(t, err, nil, "")
		expect(t, scripted(conn, request, reply), rdmap.OpReadRequest)
	}
}

func TestRespondersRefuseWhatTheirDriversDo(t *testing.T) {
	_, dialErr, acceptErr := connect(t, ":0", newNode(t, nil), newNode(t, profile.SIW()), cm.Options{Markers: true})
	wantError(t, acceptErr, cm.ErrProfile, "siw profile cannot send the markers")
	wantError(t, dialErr, dialErr, "rejected the connection, perhaps because we asked for markers")
	for size, want := range map[int]error{251: nil, 252: cm.ErrProfile} {
		_, _, err := connect(t, ":0", newNode(t, nil), newNode(t, profile.Chelsio()), cm.Options{Revision: 2, PrivateData: make([]byte, size)})
		wantError(t, err, want, "chelsio profile takes at most 251 bytes of private data")
	}
}

func TestOptionsBeyondAProfile(t *testing.T) {
	for _, c := range []struct {
		profile *profile.Profile
		options cm.Options
		words   string
	}{
		{profile.IntelX722(), cm.Options{Depths: &cm.Depths{IRD: 64}}, "IRD is 64, but the intel-x722 profile allows at most 63"},
		{profile.Marvell(), cm.Options{Depths: &cm.Depths{ORD: 33}}, "ORD is 33, but the marvell profile allows at most 32"},
		{profile.SIW(), cm.Options{PrivateData: make([]byte, 252)}, "the siw profile allows at most 251"},
		{profile.SIW(), cm.Options{Markers: true}, "the siw profile cannot ask for markers"},
		{profile.SIW(), cm.Options{Revision: 1}, "revision 1"},
		{profile.IntelE810(), cm.Options{NoCRC: true}, "the intel-e810 profile cannot do without CRCs"},
		{profile.IntelE810(), cm.Options{ClientServer: true}, "cannot do without the ready-to-receive message"},
		{profile.IntelE810(), cm.Options{RTR: llp.RTRSend}, "which are Write+Read"},
	} {
		_, err, _ := connect(t, ":0", newNode(t, c.profile), newNode(t, nil), c.options)
		wantError(t, err, verbs.ErrInvalid, c.words)
	}
	chelsio := newNode(t, profile.Chelsio())
	depths := cm.Depths{IRD: 100, ORD: 5}.Within(chelsio.device)
	conn, err, _ := connect(t, ":0", chelsio, newNode(t, nil), cm.Options{Markers: true, Depths: depths})
	if err != nil || !conn.ReceiveMarkers || conn.IRD != 32 || conn.ORD != 5 {
		t.Errorf("a module parameter of cxgb4 gave %v, %v", conn, err)
	}
}

func TestFallback(t *testing.T) {
	for _, c := range []struct {
		profile      *profile.Profile
		reset, again bool
	}{
		{nil, false, true}, {profile.SIW(), true, false}, {profile.Chelsio(), true, true}, {profile.Chelsio(), false, false},
		{profile.IntelE810(), true, true}, {profile.IntelE810(), false, false},
	} {
		listener, n := listenTCP(t), newNode(t, c.profile)
		go func() { // a responder that knows only revision 1
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				if must(readFrame(conn, "Req")).revision == 1 {
					must(conn.Write(frame{crc, 1, 0, 0}.bytes("Rep")))
					_, _ = io.Copy(io.Discard, conn)
				} else if c.reset {
					_ = conn.(*net.TCPConn).SetLinger(0)
				}
				_ = conn.Close()
			}
		}()
		if _, err := cm.Dial(t.Context(), listener.Addr().String(), n.qp, patient); (err == nil) != c.again {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
