package explain

import (
	"strings"

	"github.com/iwarp/iwarp/ddp"
	"github.com/iwarp/iwarp/internal/capture"
	"github.com/iwarp/iwarp/internal/follow"
	"github.com/iwarp/iwarp/internal/rping"
	"github.com/iwarp/iwarp/portmap"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/cm"
)

// messages has errors that cite no rule: ours, and then those of rdma-core, perftest and the
// kernel. Of those that a line has, the first counts.
var messages = []struct {
	phrase, meaning string
	advice
}{
	{"ConnectTimeout of", "The transport's own connection was not made in time.", because("A firewall drops the packets, or the host is down.", "Over SCTP: nothing listens, and the refusal was filtered.")},
	{"ReplyTimeout of", "The peer took the connection, but did not answer the start-up request.", because(
		"It is a plain TCP service, which waits for more.", "Its application is slow to accept, as when it first registers much memory. Raise the limit.")},
	{"RequestTimeout of", "A client connected, but sent no start-up request.", because("It is a port scanner, a health check, or a client that waits for the server to speak.")},
	{"ReadyTimeout of", "The initiator asked for the peer-to-peer model, but never sent its ready-to-receive message.", because("It died just after connecting.", brokenStack).then(checkCapture)},
	{cm.ErrNotIWARP.Error(), "The peer answered the start-up with something else, or hung up. iWARP cannot fall back to plain sockets.", because(
		"Another service has that port.", "The peer knows only MPA revision 1.", "The peer has RoCE or InfiniBand, with which iWARP cannot connect.").then(tryRevision1)},
	{cm.ErrProfile.Error(), "The real RNIC that this end imitates would not have made this connection.", because("The peer asked for something that the RNIC lacks, which the rest of the error names.").then(checkCapture)},
	{new(cm.RejectedError).Error(), "The peer speaks iWARP, and said no. Any private data is its reason.", because(
		"Its application expects other private data, or is full.", "It is siw, and was asked for markers.").then(watch("handshake"))},
	{cm.ErrRefused.Error(), "The connection was refused before iWARP began.", because(noListener,
		"The server listens on loopback only, as 'iwarpd serve' does unless it is given --listen.", mappedPort).then(askMapper)},
	{portmap.ErrNotMapped.Error(), "iwpmd runs on the peer's host, but no RNIC listens on that port.", because("The server has not started, or is a software stack that needs no mapping.")},
	{portmap.ErrNoAnswer.Error(), "Nothing answered on the port mapper's UDP port.", because("iwpmd does not run there, so ports are not mapped.", "A firewall drops UDP port 3935.")},
	{"no kernel SCTP", "sctp:// needs the kernel's SCTP, which this system lacks.", because("The sctp module is not loaded.").then("iwarpd serve --listen sctp+udp://:7174   # needs no module")},
	{verbs.ErrOverflow.Error(), "More completions were waiting than the queue was made for.", overflowAdvice},
	{verbs.ErrQueueFull.Error(), queueFull, queueFullAdvice},
	{verbs.ErrBufferChanged.Error(), "A buffer belongs to the RNIC from its posting to its completion. Hardware would send either version, or a wrong CRC.", because("The buffer is reused right after the post. Wait for the completion, or send inline.")},
	{verbs.ErrRegionInUse.Error(), "A region was closed while a posted request still named it.", because("Teardown is in the wrong order: close the QP first.")},
	{ddp.ErrRevoked.Error(), "A request's own memory was taken away before it completed.", because("Teardown is in the wrong order: close the QP first.", "The peer or a local request invalidated the region.")},
	{verbs.ErrLeaked.Error(), "An object was still open when its device closed.", because("An error path returns without closing it.")},
	{verbs.ErrInUse.Error() + " by", "An object cannot close while others depend on it.", because("Teardown is in the wrong order: QPs, then windows, regions and CQs, then the PD and the device.")},
	{verbs.ErrAborted.Error(), "This end's application reset the connection.", because("It called Abort, or moved the QP to the error state.")},
	{verbs.ErrDisconnected.Error(), "One of the ends closed the connection gracefully. Requests that were still posted are flushed with this error.", because("The peer has finished, or has exited.")},
	{rping.ErrMismatch.Error(), "The text that the server read and wrote back is not the one that was offered.", because("rdma-core's server was given another size with -S.", brokenStack).then(checkCapture)},
	{follow.ErrNoIWARP.Error(), "No packet of the capture has an MPA frame, an FPDU or a DDP chunk.", because(
		"An RNIC's traffic bypasses the kernel, so tcpdump on its host sees none. Capture at a switch or at a software peer.",
		"The filter or the interface was wrong; iwpmd may have moved the port.", "The traffic is RoCE, or is inside TLS.")},
	{capture.ErrNotCapture.Error(), "The file has another format.", because("It is compressed with something else than gzip, or is tcpdump's text in place of what -w writes.")},

	{"No IB devices found", noDevice, noDeviceAdvice},
	{"No RDMA devices were detected", noDevice, noDeviceAdvice},
	{"rdma_create_event_channel: No such", noDevice, noDeviceAdvice},
	{"Failed to get IB devices list", noDevice, noDeviceAdvice},
	{"Did not detect devices", noDevice, noDeviceAdvice},
	{"Unable to find the Infiniband/RoCE device", noDevice, noDeviceAdvice},
	{"rdma_resolve_addr: No such device", noRoute, noRouteAdvice},
	{"rdma_bind_addr: No such device", noRoute, noRouteAdvice},
	{"RLIMIT_MEMLOCK is", notRegistered, notRegisteredAdvice},
	{"ibv_reg_mr: Cannot allocate memory", notRegistered, notRegisteredAdvice},
	{"reg_mr failed", notRegistered, notRegisteredAdvice},
	{"Couldn't allocate MR", notRegistered, notRegisteredAdvice},
	{"ibv_post_send: Cannot allocate memory", queueFull, queueFullAdvice},
	{"Failed to modify QP", "A QP could not be moved to its next state by hand.", because(
		"The program connects its QPs with ibv_modify_qp, but iWARP hardware and siw need rdma_cm. Give perftest -R at both ends.")},
	{"DISCONNECT EVENT", "rping's connection has ended. After its last ping that is no error.", because(
		"The peer has finished, or has exited.", "Either end sent a Terminate, as when -S differs between them.").then(checkCapture)},
	{"TERM received tid", "A Chelsio RNIC received a Terminate. The line does not have its code.", advice{next: []string{checkCapture}}},
	{"Connect rejected: status -", "The NVMe host's connection was refused (-111) or reset (-104) before the target accepted it.", because(noListener, mappedPort,
		"The target hung up on the MPA Request.").then(pingPeer, checkCapture)},
}

const (
	noDevice      = "rdma-core finds no RDMA device."
	noRoute       = "No local RDMA device leads to the address."
	notRegistered = "Registered memory is locked into RAM, and a registration fails if that cannot be done."
	queueFull     = "A work queue has no free slot. A request keeps its slot until its completion, or a later one, has been polled."
)

var (
	noDeviceAdvice = because("The machine has no RNIC, and no siw link has been added.", "A container lacks /dev/infiniband.").then(runInstead)
	noRouteAdvice  = because(
		"The route goes through an interface that has no RDMA device; 'rdma link' lists those that do. That includes loopback, unless siw was added to it.",
		"The next hop does not answer ARP or neighbour discovery.").then(runInstead)
	notRegisteredAdvice = because("The limit on locked memory is too low. Raise it with 'ulimit -l', or a container's with --ulimit memlock=-1.",
		"Remote write access was asked for without IBV_ACCESS_LOCAL_WRITE.")
	overflowAdvice  = because("The CQ is smaller than the queues that share it.", "The application has stopped polling.")
	queueFullAdvice = because("No request is signalled, so no slot is ever freed.", "The application posts faster than it polls.")
)

func messagesIn(line string) []Explanation {
	for _, m := range messages {
		if strings.Contains(line, strings.ToLower(m.phrase)) {
			id := strings.TrimSuffix(strings.TrimSuffix(m.phrase, " of"), ": status -")
			return []Explanation{{Kind: Message, ID: id, Title: `The error "` + id + `"`, Meaning: m.meaning, Causes: m.causes, Next: m.next}}
		}
	}
	return nil
}
