// Calls at the edges of what the man pages allow.
#include "check.h"

CHECK(sizes_past_the_limits_are_refused)
{
	struct end e = {0};
	struct ibv_device_attr limits;
	struct ibv_qp_init_attr good = furnish(&e, open_device()), attr;
	OK(ibv_query_device(e.context, &limits));
	NO_OBJECT(ibv_create_cq(e.context, 0, NULL, NULL, 0), EINVAL);
	NO_OBJECT(ibv_create_cq(e.context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	NO_OBJECT(ibv_create_srq(e.pd, &(struct ibv_srq_init_attr){.attr = {limits.max_srq_wr + 1, 1, 0}}), EINVAL);
	NO_OBJECT(ibv_reg_mr(e.pd, e.memory, SIZE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	uint32_t *sizes[] = {&attr.cap.max_send_wr, &attr.cap.max_recv_wr, &attr.cap.max_send_sge, &attr.cap.max_recv_sge, &attr.cap.max_inline_data};
	for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
		attr = good;
		*sizes[i] = UINT32_MAX;
		NO_OBJECT(ibv_create_qp(e.pd, &attr), EINVAL);
	}
}

CHECK(a_full_receive_queue_names_the_bad_request)
{
	struct end e = {0};
	struct ibv_recv_wr *bad, wrs[DEPTH + 1];
	open_end(&e);
	for (int i = 0; i <= DEPTH; i++)
		wrs[i] = (struct ibv_recv_wr){.wr_id = i, .next = i < DEPTH ? &wrs[i + 1] : NULL};
	WANT(ibv_post_recv(e.qp, wrs, &bad) == ENOMEM && bad == &wrs[DEPTH]);
	OK(ibv_modify_qp(e.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
	for (uint64_t i = 0; i < DEPTH; i++)
		WANT(completion(&e, IBV_WC_WR_FLUSH_ERR).wr_id == i);
	post(&e, IBV_WR_SEND, 1, NULL);
	completion(&e, IBV_WC_WR_FLUSH_ERR);
}

CHECK(a_request_is_answered_once)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct end client = {0}, server = {0};
	resolve(&client, PORT);
	OK(rdma_connect(client.id, NULL));
	FAILS(rdma_connect(client.id, NULL), EINVAL);
	struct rdma_cm_id *id = next_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	struct ibv_qp_init_attr attr = furnish(&server, id->verbs);
	OK(rdma_create_qp(id, server.pd, &attr));
	OK(rdma_reject(id, NULL, 0));
	FAILS(rdma_reject(id, NULL, 0), EINVAL);
	FAILS(rdma_accept(id, NULL), EINVAL);
	expect_event(client.events, RDMA_CM_EVENT_REJECTED);
}

CHECK(a_destroyed_qp_ends_its_connection)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	rdma_destroy_qp(client.id);
	expect_event(server.events, RDMA_CM_EVENT_DISCONNECTED);
	expect_event(client.events, RDMA_CM_EVENT_DISCONNECTED);
	OK(rdma_destroy_id(client.id) || rdma_destroy_id(server.id));
	completion(&server, IBV_WC_WR_FLUSH_ERR);
}

CHECK(a_qp_may_go_while_it_connects)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct end client = {0};
	struct rdma_cm_event *event;
	resolve(&client, PORT);
	OK(rdma_connect(client.id, NULL));
	struct rdma_cm_id *id = next_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST)->id;
	rdma_destroy_qp(client.id);
	struct end server = {0};
	struct ibv_qp_init_attr attr = furnish(&server, id->verbs);
	OK(rdma_create_qp(id, server.pd, &attr));
	rdma_accept(id, NULL); // fails if the client's end is known already
	OK(rdma_get_cm_event(client.events, &event));
	WANT(event->status < 0);
}

CHECK(a_full_cq_raises_an_event)
{
	struct end a = {0}, b = {0};
	struct ibv_async_event event;
	struct ibv_qp_init_attr attr = furnish(&a, open_device());
	attr.send_cq = WANT(ibv_create_cq(a.context, 1, NULL, NULL, 0));
	a.qp = WANT(ibv_create_qp(a.pd, &attr));
	OK(fcntl(a.context->async_fd, F_SETFL, O_NONBLOCK));
	FAILS(ibv_get_async_event(a.context, &event), EAGAIN);
	open_end(&b);
	aim(&a, b.qp->qp_num, 0);
	aim(&b, a.qp->qp_num, 0);
	for (int i = 0; i <= attr.send_cq->cqe; i++)
		post(&a, IBV_WR_RDMA_WRITE, 1, &b);
	WANT(readable(a.context->async_fd, -1));
	OK(ibv_get_async_event(a.context, &event));
	WANT(event.event_type == IBV_EVENT_CQ_ERR && event.element.cq == attr.send_cq);
	ibv_ack_async_event(&event);
	OK(ibv_destroy_qp(a.qp) || ibv_destroy_cq(attr.send_cq));
}

CHECK(an_srq_outlives_its_qps)
{
	struct end a = {0}, b = {.wants_srq = true};
	struct ibv_recv_wr *bad, wr = {0};
	pair_directly(&a, &b, 0);
	WANT(ibv_destroy_srq(b.srq) == EBUSY);
	WANT(ibv_post_recv(b.qp, &wr, &bad) == EINVAL && bad == &wr);
	exchange(&a, &b);
	OK(ibv_destroy_qp(b.qp) || ibv_destroy_srq(b.srq));
}
