// What the C front and the Go library agree on. The front allocates rdma-core's structures and
// Go fills them in; each `handle` field is an index into a table of Go's.
#ifndef IWARP_CALLS_H
#define IWARP_CALLS_H

#include <infiniband/verbs.h>
#include <signal.h>
#include <stdbool.h>

#define IWARP_GUID 0x0269776172700001ULL
#define IWARP_DEVICE_INDEX 0
#define IWARP_PORT 1

// Go's sockets have this many seconds as SO_SNDTIMEO, which means nothing to a socket that never
// blocks and is inherited by accept. By it a forked child tells them from the program's.
#define IWARP_SOCKET_MARK 717400

// Each call returns 0 or an errno, but for poll_cq. An `events` argument gets the number of
// events that the program has been given and must acknowledge.
#define IWARP_CALLS(X)                                                                              \
	X(start, unsigned generation)                                                               \
	X(attach, void)                                                                             \
	X(finish, void)                                                                             \
	X(close_events, int fd)                                                                     \
	X(close_device, struct ibv_context *)                                                       \
	X(query_device, struct ibv_device_attr *)                                                   \
	X(query_port, struct ibv_port_attr *)                                                       \
	X(query_gid, union ibv_gid *)                                                               \
	X(get_async_event, int fd, struct ibv_async_event *)                                        \
	X(alloc_pd, struct ibv_pd *)                                                                \
	X(dealloc_pd, struct ibv_pd *)                                                              \
	X(reg_mr, struct ibv_mr *, uint64_t iova, unsigned access)                                  \
	X(rereg_mr, struct ibv_mr *, int flags, struct ibv_mr *wanted, unsigned access)             \
	X(dereg_mr, struct ibv_mr *)                                                                \
	X(alloc_mw, struct ibv_mw *)                                                                \
	X(dealloc_mw, struct ibv_mw *)                                                              \
	X(create_cq, struct ibv_cq *)                                                               \
	X(resize_cq, struct ibv_cq *, int size)                                                     \
	X(destroy_cq, struct ibv_cq *, unsigned *completion_events, unsigned *events)               \
	X(poll_cq, uint32_t handle, int room, struct ibv_wc *)                                      \
	X(req_notify_cq, uint32_t handle, bool solicited_only)                                      \
	X(get_cq_event, int fd, struct ibv_cq **)                                                   \
	X(create_srq, struct ibv_srq *, struct ibv_srq_attr *)                                      \
	X(modify_srq, struct ibv_srq *, struct ibv_srq_attr *, int mask)                            \
	X(query_srq, struct ibv_srq *, struct ibv_srq_attr *)                                       \
	X(destroy_srq, struct ibv_srq *, unsigned *events)                                          \
	X(post_srq_recv, uint32_t handle, struct ibv_recv_wr *, struct ibv_recv_wr **bad)           \
	X(create_qp, struct ibv_qp *, struct ibv_qp_cap *, bool signal_all)                         \
	X(modify_qp, struct ibv_qp *, struct ibv_qp_attr *, int mask)                               \
	X(query_qp, struct ibv_qp *, struct ibv_qp_attr *, int *signal_all)                         \
	X(destroy_qp, struct ibv_qp *, unsigned *events)                                            \
	X(post_send, uint32_t handle, struct ibv_send_wr *, struct ibv_send_wr **bad, bool as_one)  \
	X(post_recv, uint32_t handle, struct ibv_recv_wr *, struct ibv_recv_wr **bad)               \
	X(cm_command, int fd, void *command, size_t size, bool loopback_has_no_device)

// Go's runtime calls these of the front's in place of the C library's; see front/signals.c.
int iwarp_runtime_sigaction(int number, const struct sigaction *action, struct sigaction *old);
void iwarp_runtime_thread(void);

#endif
