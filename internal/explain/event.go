package explain

import "regexp"

const (
	noListener    = "Nothing listens on that TCP port."
	mappedPort    = "The peer's host runs iwpmd, which has moved the RNIC's listener to another TCP port."
	onlyMulticast = "It belongs to multicast on InfiniBand and RoCE, and does not occur over iWARP."
	askMapper     = "iwarpd ping ADDR --port-mapper   # asks iwpmd for the port"
	runInstead    = "iwarpd run -- PROGRAM   # needs no device"
	tryRevision1  = "iwarpd ping ADDR --mpa-rev 1   # tries the older start-up"
)

// events is enum rdma_cm_event_type.
var events = enum{
	kind: Event, noun: "connection event", prefixes: []string{"RDMA_CM_EVENT_"},
	name:     regexp.MustCompile(`rdma_cm_event_\w+`),
	numbered: regexp.MustCompile(`(?:(?:\b|_)cma?[ _]event|unexpected event received|^\s*event)[\s:=(]*(0x[0-9a-f]+|\d+)\b`),
	labelled: regexp.MustCompile(`(?i)^(?:(?:rdma[ _])?cma?[ _])?event[\s:=]+`),
	values: []value{
		{"ADDR_RESOLVED", nil, "A local RDMA device has been found for the address. Nothing is known of the peer yet; rdma_resolve_route comes next.", advice{}},
		{"ADDR_ERROR", nil, noRoute, noRouteAdvice},
		{"ROUTE_RESOLVED", nil, "The path is known. Over iWARP this step sends nothing; rdma_connect comes next.", advice{}},
		{"ROUTE_ERROR", nil, "No path was found. Over iWARP there is no path to look up, so this points to an InfiniBand or RoCE device.", advice{}},
		{"CONNECT_REQUEST", nil, "A listener has received an MPA Request. Create a QP, post receives, and then accept or reject.", advice{next: []string{watch("handshake")}}},
		{"CONNECT_RESPONSE", nil, "The responder has accepted, and this identifier has no QP of its own. Over iWARP the event is ESTABLISHED instead.", advice{}},
		{"CONNECT_ERROR", nil, "The start-up failed in a way that is neither a refusal nor a timeout. The event's status is a negative errno.", because(
			"The MPA Reply was invalid, or the peer is a plain TCP service.",
			"The ends disagree on the start-up: siw takes no revision 1 Reply to its revision 2 Request, and no Reply that asks for markers.",
			"The Read depths, or the ready-to-receive message, could not be agreed.").then(checkCapture)},
		{"UNREACHABLE", nil, "No answer came in time (status -110).", because("A firewall drops the TCP connection.",
			"The peer is a plain TCP service that waits for more, or its application is slow to accept. siw waits 10 seconds.",
			"The peer has RoCE or InfiniBand, with which iWARP cannot connect.").then(pingPeer)},
		{"REJECTED", nil, "The connection was refused (status -111) or reset (status -104). Over iWARP this covers TCP's refusal too.", because(noListener,
			"The peer's application rejected the request; its private data may say why.", mappedPort,
			"The peer hung up on the Request: siw on markers or long private data, Intel's RNICs on revision 2 without peer-to-peer, and old stacks on revision 2.",
		).then(pingPeer, askMapper, checkCapture)},
		{"ESTABLISHED", nil, "The connection is up. Unless it is peer-to-peer, the initiator has to send first.", advice{next: []string{watch("handshake")}}},
		{"DISCONNECTED", nil, "The connection has ended, and posted requests are flushed. The event does not say why.", because(
			"The peer called rdma_disconnect, or exited.", "Either end sent a Terminate. siw logs one that it receives in dmesg.", "The TCP connection was reset or timed out.").then(checkCapture)},
		{"DEVICE_REMOVAL", nil, "The RDMA device is going away, and everything on it must be destroyed.", because("Its driver was unloaded, its link deleted, or the adapter reset.")},
		{"MULTICAST_JOIN", nil, onlyMulticast, advice{}},
		{"MULTICAST_ERROR", nil, onlyMulticast, advice{}},
		{"ADDR_CHANGE", nil, "The network interface behind the connection has changed its hardware address.", because("A bond has failed over.")},
		{"TIMEWAIT_EXIT", nil, "An InfiniBand or RoCE QP may be used again. It does not occur over iWARP.", advice{}},
	},
}
