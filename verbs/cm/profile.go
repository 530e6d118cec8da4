package cm

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/iwarp/iwarp/llp"
	"github.com/iwarp/iwarp/mpa"
	"github.com/iwarp/iwarp/profile"
	"github.com/iwarp/iwarp/verbs"
)

// ErrProfile reports a start-up that is valid, but that the RNIC of the device's profile refuses.
var ErrProfile = errors.New("the profile refuses the peer's start-up")

// unrestricted is the profile of a device that has none.
var unrestricted profile.Profile

func profileOf(device *verbs.Device) *profile.Profile {
	if device == nil {
		return &unrestricted
	}
	return cmp.Or(device.Profile(), &unrestricted)
}

// on gives the options of a connection on a device, whose profile supplies the defaults and
// refuses what its RNIC cannot do.
func (o Options) on(device *verbs.Device) (Options, error) {
	p := profileOf(device)
	if o.profile = p; p == &unrestricted {
		return o, nil
	}
	h := &p.Handshake
	if wish := o.contradiction(h); wish != "" && !h.Tunable {
		return o, invalid("%v cannot %s", p, wish)
	}
	o.NoCRC, o.ClientServer, o.RTR = o.NoCRC || h.NoCRC, o.ClientServer || h.ClientServer, cmp.Or(o.RTR, h.RTR)
	o.ReplyTimeout, o.RequestTimeout = cmp.Or(o.ReplyTimeout, h.ReplyTimeout), cmp.Or(o.RequestTimeout, h.RequestTimeout)
	if d := o.Depths; d != nil {
		return o, cmp.Or(atMost(p, "IRD", d.IRD, p.Limits.MaxIRD), atMost(p, "ORD", d.ORD, p.Limits.MaxORD))
	}
	return o, nil
}

func (o *Options) contradiction(h *profile.Handshake) string {
	switch {
	case o.NoCRC && !h.NoCRC:
		return "do without CRCs"
	case o.Markers:
		return "ask for markers"
	case o.Revision == 1:
		return "be kept to MPA revision 1"
	case o.ClientServer && !h.ClientServer:
		return "do without the ready-to-receive message"
	case o.RTR != 0 && h.RTR != 0 && o.RTR != h.RTR:
		return fmt.Sprintf("change its ready-to-receive messages, which are %v", h.RTR)
	}
	return ""
}

// atMost checks a value against a profile's limit, if it has that.
func atMost(p *profile.Profile, name string, value, limit int) error {
	if limit > 0 && value > limit {
		return invalid("%s is %d, but %v allows at most %d", name, value, p, limit)
	}
	return nil
}

// room is how much of a limit on private data is left for the application.
func room(limit int, enhanced bool) int {
	if enhanced && limit > 0 {
		return limit - llp.TermsSize
	}
	return limit
}

// checkOwnData checks the private data that this end is to send.
func (o *Options) checkOwnData(data []byte, enhanced bool) error {
	limit := room(o.profile.Handshake.MaxPrivateData, enhanced)
	return cmp.Or(atMost(o.profile, "the size of the private data", len(data), limit), checkPrivateData(data, enhanced))
}

// restrict applies the profile to a policy for the peer's terms, which are nil before they are known.
func (o *Options) restrict(policy llp.Policy, theirs *llp.Terms) llp.Policy {
	h, limits := &o.profile.Handshake, &o.profile.Limits
	if limits.MaxIRD > 0 {
		policy.IRD, policy.MaxIRD = min(policy.IRD, limits.MaxIRD), min(policy.MaxIRD, limits.MaxIRD)
	}
	if limits.MaxORD > 0 {
		policy.ORD = min(policy.ORD, limits.MaxORD)
	}
	if h.KeepsIRD {
		policy.MaxIRD = policy.IRD
	}
	if theirs != nil && theirs.RTR&policy.RTR&h.PreferredRTR != 0 {
		policy.RTR = h.PreferredRTR
	}
	return policy
}

// conclude gives an initiator's parameters as [llp.Policy.Conclude] does, under the profile.
func (o *Options) conclude(answer *llp.Terms) (llp.Params, error) {
	h := &o.profile.Handshake
	if answer != nil && h.MisreadsRTRChoice && answer.RTR&llp.RTRWrite != 0 {
		answer = new(*answer)
		answer.RTR = llp.RTRWrite
	}
	params, err := o.restrict(o.policy(true), answer).Conclude(answer)
	if answer == nil && !o.ClientServer {
		params.RTR = h.Revision1RTR
	}
	if err != nil && o.profile != &unrestricted {
		err = fmt.Errorf("under %v: %w", o.profile, err)
	}
	return params, err
}

// screen judges the peer's part of the start-up as the profile's RNIC would.
func (o *Options) screen(peer *Peer, markers, initiator bool) error {
	h, terms := &o.profile.Handshake, peer.Terms
	var reason string
	switch limit := room(h.MaxPeerPrivateData, terms != nil); {
	case limit > 0 && len(peer.PrivateData) > limit:
		reason = fmt.Sprintf("takes at most %d bytes of private data, and the peer sent %d", limit, len(peer.PrivateData))
	case h.RefusesMarkers && markers:
		reason = "cannot send the markers that the peer asks for"
	case terms == nil && h.NeedsEnhancedReply && initiator:
		reason = "needs an answer with the IRD and ORD of RFC 6581"
	case terms != nil && h.NeedsPeerToPeer && !terms.PeerToPeer:
		reason = "needs the peer-to-peer model with revision 2, and the peer chose client-server"
	case terms != nil && h.NeedsPeerToPeer && terms.RTR&h.RTR == 0:
		reason = fmt.Sprintf("needs one of %v as the ready-to-receive message, and the peer named %v", h.RTR, terms.RTR)
	default:
		return nil
	}
	return &explained{fmt.Sprintf("%v %s", o.profile, reason), ErrProfile}
}

// fallsBack reports whether to dial again with revision 1 after a failed start-up.
func (o *Options) fallsBack(err error) bool {
	fallback := o.profile.Handshake.Fallback
	return o.Revision == 0 && errors.Is(err, errHungUp) &&
		(fallback == profile.AfterHangUp || fallback == profile.AfterReset && !errors.Is(err, io.EOF))
}

// refuse turns a request away as the drivers do: markers get a rejection, and the rest a reset.
func (r *mpaRequest) refuse(options *Options) {
	if r.frame.Markers && options.profile.Handshake.RefusesMarkers {
		rejection, _ := options.mpaConfig(false).Reply(&r.frame, nil)
		rejection.Reject = true
		_ = mpa.WriteFrame(r.socket, &rejection) // the caller has the reason to report
	} else if tcp, ok := r.socket.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = r.socket.Close()
}

// deviceOf is nil for a nil QP.
func deviceOf(qp *verbs.QP) *verbs.Device {
	if qp == nil {
		return nil
	}
	return qp.PD().Device()
}

// Within gives the depths, lowered to what the device's profile allows.
func (d Depths) Within(device *verbs.Device) *Depths {
	limits := &profileOf(device).Limits
	d.IRD, d.ORD = min(d.IRD, cmp.Or(limits.MaxIRD, d.IRD)), min(d.ORD, cmp.Or(limits.MaxORD, d.ORD))
	return &d
}
