package explain

import "regexp"

const (
	onlyFabric = "It belongs to InfiniBand or RoCE, and does not occur over iWARP."
	flushes    = " The connection is over, and posted requests are flushed."
)

// asyncEvents is enum ibv_event_type. Its texts are those of ibv_event_type_str that say enough to
// be told from the rest of a log.
var asyncEvents = enum{
	kind: Event, noun: "asynchronous event", prefixes: []string{"IBV_EVENT_", "IB_EVENT_"},
	name:     regexp.MustCompile(`ibv?_event_\w+`),
	numbered: regexp.MustCompile(`async(?:hronous)?[ _]event[\s:=(]*(0x[0-9a-f]+|\d+)\b`),
	labelled: regexp.MustCompile(`(?i)^async(?:hronous)?[ _]event[\s:=]+`),
	values: []value{
		{"CQ_ERR", nil, "A completion queue has failed, most often by overflowing.", overflowAdvice},
		{"QP_FATAL", texts("local work queue catastrophic error"), "The QP failed in a way that no completion could report." + flushes,
			because("A Send found no receive, or one that was too short.", "A Terminate was sent or received.", "The TCP connection failed.").then(checkCapture)},
		{"QP_REQ_ERR", texts("invalid request local work queue error"), "A request of the peer could not be served." + flushes,
			because("Its Read named memory that it may not read, which siw reports in this way.", noExtensions).then(checkCapture)},
		{"QP_ACCESS_ERR", texts("local access violation work queue error"), "A message from the peer could not be placed in this end's memory." + flushes,
			because(missingRight, staleSTag, mangledSTag, pastTheEnd, "A receive named memory that its lkey does not cover.").then(checkCapture, watch("bad-stag"))},
		{"COMM_EST", nil, "A message came before the QP was ready to send. It is no error.", advice{}},
		{"SQ_DRAINED", texts("send queue drained"), "The send queue has no request in progress any more. siw reports that when it flushes one.", advice{}},
		{"PATH_MIG", nil, onlyFabric, advice{}},
		{"PATH_MIG_ERR", nil, onlyFabric, advice{}},
		{"DEVICE_FATAL", nil, "The device has failed.", because(deviceFault)},
		{"PORT_ACTIVE", nil, "The device's link has come up.", advice{}},
		{"PORT_ERR", nil, "The device's link has gone down.", because("The interface was taken down, or its cable pulled.")},
		{"LID_CHANGE", nil, "The port has a new address. siw reports that when its interface's hardware address changes.", advice{}},
		{"PKEY_CHANGE", nil, onlyFabric, advice{}},
		{"SM_CHANGE", nil, onlyFabric, advice{}},
		{"SRQ_ERR", texts("SRQ catastrophic error"), "A shared receive queue has failed, and with it each QP that uses it.", because(deviceFault)},
		{"SRQ_LIMIT_REACHED", texts("SRQ limit reached"), "A shared receive queue has fewer receives than its limit. Post more, and set the limit again.", advice{}},
		{"QP_LAST_WQE_REACHED", texts("last WQE reached"), "A QP in the error state will take no more receives from its shared queue. It is a normal part of closing.", advice{}},
		{"CLIENT_REREGISTER", nil, onlyFabric, advice{}},
		{"GID_CHANGE", nil, "The port's table of addresses has changed.", advice{}},
		{"WQ_FATAL", nil, onlyFabric, advice{}},
	},
}
