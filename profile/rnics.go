package profile

import (
	"time"

	"github.com/iwarp/iwarp/llp"
)

// Each fact names where Linux 6.12 has it. StrictReadSink is the exception: hardware enforces
// it, and it shows only in the rights that the kernel's users of iWARP give their Read buffers.

// SIW is Linux's software RNIC, drivers/infiniband/sw/siw.
func SIW() *Profile {
	return &Profile{
		Name: "siw", Product: "Linux's software RNIC",
		Handshake: Handshake{
			NoCRC: true, ClientServer: true, // mpa_crc_required, peer_to_peer
			RTR: llp.RTRWrite | llp.RTRRead, PreferredRTR: llp.RTRWrite, // siw_proc_mpareq
			Fallback: Never, NeedsEnhancedReply: true, RefusesMarkers: true, // siw_proc_mpareply
			MaxPrivateData:     255,                                               // siw_send_mpareqrep counts in 8 bits
			MaxPeerPrivateData: 256,                                               // MPA_MAX_PRIVDATA
			ReplyTimeout:       10 * time.Second, RequestTimeout: 5 * time.Second, // siw_cm.h
		},
		Limits: Limits{ // siw.h, siw-abi.h
			MaxWR: 32768, MaxCQE: 3276800, MaxSendSGE: 6, MaxRecvSGE: 6, MaxReadSGE: 1, MaxInline: 80, MaxIRD: 128, MaxORD: 128,
		},
		Lacks:          Immediate | WriteWithImmediate | Atomics | MemoryWindows, // siw_post_send, SIW_MAX_MW
		RefusesRFC7306: true,                                                     // siw_get_hdr
	}
}

// Chelsio is drivers/infiniband/hw/cxgb4 with its default module parameters.
func Chelsio() *Profile {
	return &Profile{
		Name: "chelsio", Product: "Chelsio T4, T5 and T6",
		Handshake: Handshake{
			RTR: llp.RTRRead, Tunable: true, // p2p_type, and the other parameters of cm.c
			Revision1RTR: llp.RTRRead, MisreadsRTRChoice: true, // process_mpa_reply
			Fallback:       AfterReset,                   // peer_abort
			MaxPrivateData: 255, MaxPeerPrivateData: 255, // MPA_MAX_PRIVATE_DATA is 256, but is kept in 8 bits
			ReplyTimeout: time.Minute, RequestTimeout: time.Minute, // ep_timeout_secs
		},
		Limits: Limits{ // t4.h, c4iw_query_device, c4iw_max_read_depth
			MaxSendSGE: 17, MaxRecvSGE: 4, MaxReadSGE: 1, MaxInline: 280, MaxIRD: 32, MaxORD: 32,
		},
		Lacks:          Immediate | Atomics | MemoryWindows, // c4iw_post_send, c4iw_dev_ops
		StrictReadSink: true,
	}
}

// IntelX722 is the first generation of drivers/infiniband/hw/irdma.
func IntelX722() *Profile {
	return &Profile{
		Name: "intel-x722", Product: "Intel X722",
		Handshake: irdmaHandshake,
		Limits: Limits{ // i40iw_hw.h
			MaxWR: 895, MaxCQE: 1048574, MaxSendSGE: 3, MaxRecvSGE: 3, MaxReadSGE: 1, MaxInline: 48,
			MaxMessage: 1<<31 - 1, MaxIRD: 63, MaxORD: 127,
		},
		Lacks:          Immediate | Atomics | SRQ, // irdma_post_send, irdma_dev_ops
		StrictReadSink: true,
	}
}

// IntelE810 is the second generation of drivers/infiniband/hw/irdma, in iWARP mode.
func IntelE810() *Profile {
	return &Profile{
		Name: "intel-e810", Product: "Intel E810 in iWARP mode",
		Handshake: irdmaHandshake,
		Limits: Limits{ // user.h, defs.h, icrdma_hw.h
			MaxWR: 4063, MaxCQE: 1048574, MaxSendSGE: 13, MaxRecvSGE: 13, MaxReadSGE: 13, MaxInline: 101,
			MaxMessage: 1<<31 - 1, MaxIRD: 127, MaxORD: 255,
		},
		Lacks:          Immediate | Atomics | SRQ, // irdma_post_send, irdma_dev_ops
		StrictReadSink: true,
	}
}

var irdmaHandshake = Handshake{
	RTR:          llp.RTRWrite | llp.RTRRead,                         // irdma_build_mpa_v2
	PreferredRTR: llp.RTRRead, NeedsPeerToPeer: true, KeepsIRD: true, // irdma_negotiate_mpa_v2_ird_ord
	Revision1RTR: llp.RTRRead, // irdma_cm_event_connected
	Fallback:     AfterReset,  // irdma_handle_rst_pkt
}

// Marvell is drivers/infiniband/hw/qedr, with qed_iwarp.c of the qed driver.
func Marvell() *Profile {
	return &Profile{
		Name: "marvell", Product: "Marvell FastLinQ in iWARP mode",
		Handshake: Handshake{RTR: llp.RTRAny}, // qed_iwarp_setup
		Limits: Limits{ // rdma_common.h, iwarp_common.h, qed_iwarp_init_devinfo
			MaxSendSGE: 4, MaxRecvSGE: 4, MaxReadSGE: 4, MaxInline: 128, MaxMessage: 1 << 31, MaxIRD: 32, MaxORD: 32,
		},
		Lacks:          Immediate | WriteWithImmediate | MemoryWindows, // __qedr_post_send, qedr_dev_ops
		StrictReadSink: true,
	}
}
