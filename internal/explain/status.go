package explain

import (
	"regexp"
	"strings"
)

const (
	completionWord = `\b(?:wc|cqe?|completion|ibv?_wc\w*)\b`
	onlyInfiniBand = "It belongs to InfiniBand's reliable datagram service, and does not occur over iWARP."
	onlyTagMatch   = "It belongs to the tag matching of some InfiniBand adapters, and does not occur over iWARP."
)

var completionWords = regexp.MustCompile(completionWord + ` .*status`)

// commonTexts are in any log, so they count only beside completionWords.
var commonTexts = texts("success", "flushed", "bad response", "bind error", "peer gone", "fatal error", "general error", "aborted error", "operation aborted")

func texts(all ...string) []string {
	for i := range all {
		all[i] = strings.ToLower(all[i])
	}
	return all
}

// statuses is enum ibv_wc_status. Its texts are those of ibv_wc_status_str, of the kernel's
// ib_wc_status_msg, and of our verbs.Status.
var statuses = enum{
	kind: Status, noun: "completion status", prefixes: []string{"IBV_WC_", "IB_WC_"},
	name:     regexp.MustCompile(`ibv?_wc_\w+`),
	numbered: regexp.MustCompile(`(?:` + completionWord + `.*(?:status|with error)|failed status|^\s*status)[\s:=(]*(0x[0-9a-f]+|\d+)\b`),
	labelled: regexp.MustCompile(`(?i)^(?:(?:wc|completion)[ .]?status|status|wc)[\s:=]+`),
	values: []value{
		{"SUCCESS", texts("success"), "The request was carried out. For a Send or a Write over iWARP, that means only that the transport " +
			"has taken it: the peer may still refuse it, and end the connection.", advice{}},
		{"LOC_LEN_ERR", texts("local length error"), "A message did not fit the receive that it was given, or a request was longer than the device allows.",
			because(shortReceive, "A receive's list has length 0, or fewer elements than intended.").then("iwarpd explain 1/2/5   # what the sender is told")},
		{"LOC_QP_OP_ERR", texts("local QP operation error", "local operation error"), "The RNIC could not carry out a request on this QP.",
			because("The opcode is one that the device or iWARP lacks.", "A local invalidation named an STag that does not allow it.", "A Read was posted although the ORD (initiator_depth) is 0.")},
		{"LOC_EEC_OP_ERR", texts("local EE context operation error"), onlyInfiniBand, advice{}},
		{"LOC_PROT_ERR", texts("local protection error"), "A request named local memory that its lkey does not cover.",
			because("The buffer lies outside the region, or the lkey is another region's.", "The region was deregistered before the request completed.",
				"The buffer of a receive or a Read lacks IBV_ACCESS_LOCAL_WRITE.", "The region is in another protection domain than the QP.")},
		{"WR_FLUSH_ERR", texts("Work Request Flushed Error", "WR flushed", "flushed"), "The connection ended before this request was carried out. " +
			"That is a consequence, never the cause: look for an earlier completion with another status, at either end.",
			because("The peer disconnected in the usual way, and posted receives were handed back. That is harmless.",
				"The peer sent a Terminate. Over iWARP the Send or Write at fault has often completed well by then, so flushes are all that is left. siw logs the code in dmesg.",
				"The TCP connection was reset or timed out.").then(checkCapture)},
		{"MW_BIND_ERR", texts("memory management operation error", "memory bind operation error", "bind error"), "A memory window could not be bound, or a fast registration failed.",
			because("The region lacks IBV_ACCESS_MW_BIND, or a right that the window grants.", "The range lies outside the region.", "The window or region is still valid from its last use.")},
		{"BAD_RESP_ERR", texts("bad response error", "bad response"), "The peer's answer did not match the request.", because(brokenStack).then(checkCapture, conformPeer)},
		{"LOC_ACCESS_ERR", texts("local access error"), "A message from the peer asked for something that this end's memory does not allow.",
			because("A Send with Invalidate named an STag that cannot be invalidated.", "A Write with immediate data named memory without the remote write right.")},
		{"REM_INV_REQ_ERR", texts("remote invalid request", "remote invalid request error", "invalid request error"), "The peer found the request invalid.",
			because("A Send was longer than the receive. "+shortReceive, noExtensions, "More Reads were in flight than the peer's IRD (responder_resources) allows.").then(checkCapture)},
		{"REM_ACCESS_ERR", texts("remote access error"), "The peer refused access to the memory that a Read, a Write or an atomic operation named.",
			because(missingRight, staleSTag, mangledSTag, pastTheEnd, wrongBase).then(checkCapture, watch("bad-stag"))},
		{"REM_OP_ERR", texts("remote operation error"), "The peer failed while it carried out the request.",
			because("The peer's receive named memory that its lkey does not cover. Its own completion says more.").then(checkCapture)},
		{"RETRY_EXC_ERR", texts("transport retry counter exceeded", "peer gone"), "The peer never acknowledged the request. Over iWARP, TCP does the retrying, " +
			"and a lost peer usually shows as flushed requests; so check that the device is not RoCE or InfiniBand.",
			because("The peer has exited or destroyed its QP.", "The QPs were connected with ibv_modify_qp, and a number or an address was wrong. iWARP hardware needs rdma_cm, which perftest uses with -R.").then(pingPeer)},
		{"RNR_RETRY_EXC_ERR", texts("RNR retry counter exceeded", "receiver not ready"), "A Send found no receive at the peer.", because(lateReceive, outrun).then(watch("no-receive"))},
		{"LOC_RDD_VIOL_ERR", texts("local RDD violation error"), onlyInfiniBand, advice{}},
		{"REM_INV_RD_REQ_ERR", texts("remote invalid RD request"), onlyInfiniBand, advice{}},
		{"REM_ABORT_ERR", texts("aborted error", "operation aborted"), "The peer gave up the operation. It is meant for InfiniBand's other services.", advice{}},
		{"INV_EECN_ERR", texts("invalid EE context number"), onlyInfiniBand, advice{}},
		{"INV_EEC_STATE_ERR", texts("invalid EE context state"), onlyInfiniBand, advice{}},
		{"FATAL_ERR", texts("fatal error"), "The device has failed.", because(deviceFault)},
		{"RESP_TIMEOUT_ERR", texts("response timeout error"), "An answer did not come in time. It is meant for InfiniBand's management messages.", advice{}},
		{"GENERAL_ERR", texts("general error"), "The request failed in a way that has no status of its own.",
			because("siw gives it to a receive or a Read whose data it could not place or verify, as after a wrong CRC. dmesg says more.").then(checkCapture)},
		{"TM_ERR", texts("TM error"), onlyTagMatch, advice{}},
		{"TM_RNDV_INCOMPLETE", texts("TM software rendezvous"), onlyTagMatch, advice{}},
	},
}
