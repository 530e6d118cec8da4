package explain

import (
	"slices"
	"strings"

	"github.com/iwarp/iwarp/rdmap"
	"github.com/iwarp/iwarp/rule"
)

const (
	checkCapture  = "iwarpd check CAPTURE   # names the message at fault"
	decodeCapture = "iwarpd decode -v CAPTURE   # shows every field"
	pingPeer      = "iwarpd ping ADDR   # tries a plain connection"
	conformPeer   = "iwarpd conform ADDR   # tests the other stack"
)

func watch(scene string) string { return "iwarpd demo " + scene + "   # shows it happen" }

// advice is why something tends to happen, the likeliest cause first, and what to run.
type advice struct{ causes, next []string }

func because(causes ...string) advice { return advice{causes: causes} }

func (a advice) then(next ...string) advice {
	a.next = next
	return a
}

// Causes that a Terminate and a completion status share.
const (
	staleSTag    = "The region was deregistered or invalidated while the requester still used its STag (rkey)."
	mangledSTag  = "The STag was passed on in the wrong byte order, or the lkey was passed in place of the rkey."
	wrongBase    = "The ends disagree on what an offset means: with libibverbs it is the buffer's virtual address, and in a zero-based region it counts from 0."
	pastTheEnd   = "The offset plus the length passes the end of the region."
	missingRight = "The region was registered without the remote right that the operation needs, such as IBV_ACCESS_REMOTE_WRITE or IBV_ACCESS_REMOTE_READ."
	otherPD      = "The region is in another protection domain than the QP, or a memory window is bound to another QP."
	lateReceive  = "The receiver posts its first receives after accepting or connecting, and the first Send wins the race. Post them before."
	outrun       = "The sender runs ahead of the receiver. InfiniBand and RoCE retry then (rnr_retry), but iWARP does not, so the application needs credits."
	shortReceive = "The ends disagree on the size of the largest message, as when rping or perftest is given a size at one end only."
	noExtensions = "Atomics or immediate data went to a peer without RFC 7306, such as Linux's siw. Nothing negotiates them."
	brokenStack  = "One of the two stacks has a fault: no application can cause this."
	deviceFault  = "A fault or a reset of the RNIC or its firmware. The kernel log says more."
	lostFraming  = "The receiver has lost the FPDU boundaries, because the ends disagree on markers or a length field is wrong."
)

var codeAdvice = []struct {
	codes []string
	advice
}{
	{[]string{"0/0/0", "0/2/8", "1/0/0", "2/0/5"}, because(
		"A request failed at the end that sent the Terminate, as with a bad lkey. Its first failed completion and its kernel log say more.",
		"That end ran out of memory, overflowed a completion queue, or had its device reset.")},
	{[]string{"0/1/0"}, because(staleSTag, mangledSTag).then(watch("bad-stag"))},
	{[]string{"1/1/0"}, because(staleSTag, missingRight, mangledSTag,
		ifDrawnBy(rdmap.OpReadResponse)+"the Read's own buffer lacks the remote write right, which iWARP hardware needs and InfiniBand does not.").then(watch("invalidate"))},
	{[]string{"0/1/1", "1/1/1"}, because(pastTheEnd, wrongBase, "The address or the length was passed on in the wrong byte order.")},
	{[]string{"0/1/2", "0/1/255"}, because(missingRight, "The QP itself does not allow the operation (qp_access_flags).")},
	{[]string{"0/1/3", "1/1/2"}, because(otherPD, "With several connections, the STag of one was used on another.")},
	{[]string{"0/1/4", "1/1/3"}, because("The remote address was never set, or is a negative number.")},
	{[]string{"0/1/9", "0/2/9"}, because(
		"The STag is of a region that does not allow it. With libibverbs, only fast-registered regions and type 2 windows do.",
		"The STag is unknown, or belongs to another connection.").then(watch("invalidate"))},
	{[]string{"0/2/5", "1/1/4", "1/2/6"}, because(lostFraming, "One end is older than the RFCs, and speaks version 0.")},
	{[]string{"0/2/6", "1/2/1"}, because(noExtensions, "A response came to a request that was never made.", lostFraming).then(watch("atomics"))},
	{[]string{"0/2/7", "0/2/255"}, because(
		"From siw: more Reads were in flight than its IRD (responder_resources) allows.",
		"An atomic operation named an address that is not a multiple of 8.", "A header had the wrong length.")},
	{[]string{"1/2/2"}, because(lateReceive, outrun,
		ifDrawnBy(rdmap.OpReadRequest)+"more Reads were in flight than the receiver's IRD (responder_resources) allows.",
		"From siw: the Send was longer than the receive, which others report as 1/2/5.").then(watch("no-receive"))},
	{[]string{"1/2/3"}, because("The receiver had no receive posted, and reports that as a number beyond its queue.",
		"A message was skipped or repeated, or the first was not numbered 1.").then(conformPeer)},
	{[]string{"1/2/4"}, because(shortReceive, "A message's segments had a gap or an overlap.")},
	{[]string{"1/2/5"}, because(shortReceive, "Receives are used in the order of their posting, and a small one was next.")},
	{[]string{"2/0/1"}, because("The other process exited or was killed in the middle of a message.", "A firewall or NAT dropped the TCP connection.")},
	{[]string{"2/0/2"}, because("The application changed a buffer after posting it and before its completion.",
		"Memory changed while a Read was fetching it, on a stack that computes the CRC in place.",
		"The ends disagree on markers or CRCs, if the very first FPDU failed.",
		"A NIC, a driver or a middlebox damaged bytes in a way that TCP's checksum missed.")},
	{[]string{"2/0/3"}, because(lostFraming, brokenStack).then(conformPeer)},
	{[]string{"2/0/4"}, because("One end is no iWARP endpoint, or sent bytes of its own before the start-up frame.", "The frame had an unknown revision, or more than 512 bytes of private data.")},
	{[]string{"2/0/6"}, because("The responder's ORD (initiator_depth) is above what the initiator can serve. Lower it, or raise the initiator's IRD (responder_resources).")},
	{[]string{"2/0/7"}, because("The responder named no ready-to-receive message that the initiator offered.",
		"The responder dropped the peer-to-peer flag, or named both Write and Read, and the initiator is a Chelsio RNIC.").then("iwarpd ping ADDR --mpa-rev 1   # does without that message")},
}

func adviceOn(code rule.Code) advice {
	for _, entry := range codeAdvice {
		if slices.Contains(entry.codes, code.Canonical().String()) {
			return entry.advice
		}
	}
	return advice{}
}

func ifDrawnBy(op rdmap.Opcode) string { return "If a " + op.String() + " drew it: " }

// Causes gives the likely causes of a Terminate. If that encloses the header of the segment at
// fault, they are only those that fit the segment.
func Causes(t *rdmap.Terminate) []string {
	all := adviceOn(t.Code).causes
	if len(t.DDPHeader) < 2 {
		return all
	}
	op, _ := rdmap.ParseControl(t.DDPHeader[1])
	fitting := ifDrawnBy(op)
	var causes []string
	for _, cause := range all {
		if rest, fits := strings.CutPrefix(cause, fitting); fits {
			causes = slices.Insert(causes, 0, strings.ToUpper(rest[:1])+rest[1:])
		} else if !strings.HasPrefix(cause, ifDrawnBy(rdmap.OpReadRequest)) && !strings.HasPrefix(cause, ifDrawnBy(rdmap.OpReadResponse)) {
			causes = append(causes, cause)
		}
	}
	return causes
}
