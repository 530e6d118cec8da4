// What iWARP does not have. The system's versions would look behind our objects for their own
// state. None of these reads its arguments, so rdma-core's headers are left out, and calls of
// releases later than those can be here too.
#include <errno.h>
#include <stddef.h>

#define REFUSE(type, name, result)                                 \
	__attribute__((visibility("default"))) type name(void)     \
	{                                                          \
		errno = EOPNOTSUPP;                                \
		return result;                                     \
	}
#define NO_OBJECT(name) REFUSE(void *, name, NULL)
#define NO_OPERATION(name) REFUSE(int, name, EOPNOTSUPP)

// Datagrams and multicast.
NO_OBJECT(ibv_create_ah)
NO_OBJECT(ibv_create_ah_from_wc)
REFUSE(int, ibv_init_ah_from_wc, -1)
NO_OPERATION(ibv_resolve_eth_l2_from_gid)
NO_OPERATION(ibv_attach_mcast)
NO_OPERATION(ibv_detach_mcast)

// Objects of the kernel's or of another process's.
NO_OBJECT(ibv_import_device)
NO_OBJECT(ibv_import_pd)
NO_OBJECT(ibv_import_mr)
NO_OBJECT(ibv_import_dm)
NO_OBJECT(ibv_reg_dmabuf_mr)
NO_OBJECT(ibv_alloc_dmah)
NO_OBJECT(ibv_reg_mr_ex)
NO_OBJECT(ibv_alloc_buf)
NO_OBJECT(ibv_reg_buf_mr)

// Features of particular hardware.
NO_OPERATION(ibv_query_ece)
NO_OPERATION(ibv_set_ece)
NO_OPERATION(ibv_query_port_speed)
NO_OPERATION(_ibv_query_comp_cntr_caps)
NO_OBJECT(ibv_create_comp_cntr)
