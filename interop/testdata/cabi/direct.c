// QPs that are connected by ibv_modify_qp, without a connection manager.
#include "check.h"

#include <arpa/inet.h>

CHECK(a_send_may_precede_the_peers_rtr)
{
	struct end a = {0}, b = {0};
	open_end(&a);
	open_end(&b);
	WANT(try_post(&a, IBV_WR_SEND, 1, NULL) == EINVAL);
	aim(&a, b.qp->qp_num, 0);
	post(&a, IBV_WR_SEND, 1, NULL);
	receive(&b, SIZE);
	aim(&b, a.qp->qp_num, 0);
	completion(&a, IBV_WC_SUCCESS);
	completion(&b, IBV_WC_SUCCESS);
}

CHECK(rnr_retry_of_7_waits_for_a_receive)
{
	struct end a = {0}, b = {0};
	pair_directly(&a, &b, 7);
	OK(ibv_req_notify_cq(a.cq, 0));
	post(&a, IBV_WR_SEND, 1, NULL);
	WANT(!readable(a.channel->fd, 700)); // longer than any lower count waits
	receive(&b, SIZE);
	completion(&b, IBV_WC_SUCCESS);
	completion(&a, IBV_WC_SUCCESS);
}

CHECK(rnr_retries_run_out)
{
	for (int retries = 0; retries <= 6; retries += 6) {
		struct end a = {0}, b = {0};
		pair_directly(&a, &b, retries);
		post(&a, IBV_WR_SEND, 1, NULL);
		completion(&a, IBV_WC_RNR_RETRY_EXC_ERR);
	}
}

CHECK(a_qp_can_be_its_own_peer)
{
	struct end e = {0};
	open_end(&e);
	aim(&e, e.qp->qp_num, 7);
	struct end target = e;
	target.memory += 64;
	strcpy(target.memory, "loop");
	post(&e, IBV_WR_RDMA_READ, 5, &target);
	completion(&e, IBV_WC_SUCCESS);
	OK(strcmp(e.memory, "loop"));
	receive(&e, SIZE);
	post(&e, IBV_WR_SEND, 5, NULL);
	WANT(completion(&e, IBV_WC_SUCCESS).opcode + completion(&e, IBV_WC_SUCCESS).opcode == IBV_WC_SEND + IBV_WC_RECV);
}

CHECK(a_reset_qp_connects_again)
{
	struct end a = {0}, b = {0};
	struct ibv_wc wc;
	pair_directly(&a, &b, 0);
	for (int round = 0; round < 3; round++) {
		exchange(&a, &b);
		receive(&a, SIZE);
		OK(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
		OK(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
		WANT(!ibv_poll_cq(a.cq, 1, &wc));
		WANT(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE) == EINVAL);
		aim(&a, b.qp->qp_num, 0);
		aim(&b, a.qp->qp_num, 0);
	}
}

// The stranger knows both numbers, and sends the very request that the peer would.
CHECK(a_stranger_cannot_attach)
{
	static const char request[] = "MPA ID Req Frame\x50\x02\x00\x15\xbf\xff\xff\xff"
				      "ibv_modify_qp 1 \x07";
	struct end ends[2] = {0};
	open_end(&ends[0]);
	open_end(&ends[1]);
	struct end *listening = &ends[ends[1].qp->qp_num > ends[0].qp->qp_num], *dialling = &ends[listening == ends];
	aim(listening, dialling->qp->qp_num, 7);

	int on = 1, stranger = socket(AF_INET, SOCK_STREAM, 0);
	char reply;
	OK(setsockopt(stranger, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on));
	FAILS(bind(stranger, loopback(dialling->qp->qp_num & 0xffff), sizeof(struct sockaddr_in)), EADDRINUSE);
	// It listens on that one address alone.
	struct sockaddr_in other = {AF_INET, htons(listening->qp->qp_num), {inet_addr("127.0.0.2")}, {0}};
	FAILS(connect(stranger, (struct sockaddr *)&other, sizeof other), ECONNREFUSED);
	OK(connect(stranger, loopback(listening->qp->qp_num & 0xffff), sizeof(struct sockaddr_in)));
	WANT(write(stranger, request, sizeof request - 1) == sizeof request - 1);
	OK(read(stranger, &reply, 1));

	aim(dialling, listening->qp->qp_num, 7);
	exchange(dialling, listening);
}

CHECK(a_far_gid_needs_an_address)
{
	struct end e = {0};
	open_end(&e);
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR, .dest_qp_num = e.qp->qp_num, .ah_attr = {.is_global = 1, .port_num = 1}};
	WANT(inet_pton(AF_INET6, "::ffff:192.0.2.1", &attr.ah_attr.grh.dgid));
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN;
	WANT(ibv_modify_qp(e.qp, &attr, mask) == EINVAL);
	mask |= IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	WANT(ibv_modify_qp(e.qp, &attr, mask) == ENETUNREACH);
}

// The test gives this one --transport sctp+udp.
CHECK(a_stranger_cannot_take_a_udp_port)
{
	struct end ends[2] = {0};
	pair_directly(&ends[0], &ends[1], 0);
	exchange(&ends[0], &ends[1]);
	for (struct end *e = ends; e < ends + 2; e++) {
		int on = 1, stranger = socket(AF_INET, SOCK_DGRAM, 0);
		OK(ibv_modify_qp(e->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
		OK(setsockopt(stranger, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on));
		FAILS(bind(stranger, loopback(e->qp->qp_num & 0xffff), sizeof(struct sockaddr_in)), EADDRINUSE);
	}
	// The dialling end is alone, and has no socket open between its tries.
	struct end lone[2] = {0};
	open_end(&lone[0]);
	open_end(&lone[1]);
	struct end *dialling = &lone[lone[1].qp->qp_num < lone[0].qp->qp_num], *late = &lone[dialling == lone];
	aim(dialling, late->qp->qp_num, 0);
	FAILS(bind(socket(AF_INET, SOCK_DGRAM, 0), loopback(dialling->qp->qp_num & 0xffff), sizeof(struct sockaddr_in)), EADDRINUSE);
	aim(late, dialling->qp->qp_num, 0);
	exchange(dialling, late);
}

CHECK(a_forgotten_region_gets_a_warning)
{
	struct end a = {0}, b = {0};
	pair_directly(&a, &b, 0);
	WANT(ibv_dealloc_pd(a.pd) == EBUSY); // for its QP
	OK(ibv_destroy_qp(a.qp));
	OK(ibv_dealloc_pd(a.pd));
	OK(ibv_dereg_mr(a.mr));
}
