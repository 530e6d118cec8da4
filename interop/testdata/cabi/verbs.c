// The verbs, beyond what rdma-core's own suite covers.
#include "check.h"

#include <arpa/inet.h>
#include <sys/mman.h>

CHECK(completion_channels)
{
	struct end client = {0}, server = {0};
	struct ibv_cq *cq;
	void *context;
	connect_pair(&client, &server);
	OK(fcntl(server.channel->fd, F_SETFL, O_NONBLOCK));
	OK(ibv_req_notify_cq(server.cq, 1));
	exchange(&client, &server);
	FAILS(ibv_get_cq_event(server.channel, &cq, &context), EAGAIN); // it was not solicited

	OK(ibv_req_notify_cq(server.cq, 0));
	post(&client, IBV_WR_SEND, 1, NULL);
	WANT(readable(server.channel->fd, -1));
	OK(ibv_get_cq_event(server.channel, &cq, &context));
	WANT(cq == server.cq && context == &server && !readable(server.channel->fd, 0));
	ibv_ack_cq_events(cq, 1);
	WANT(ibv_destroy_comp_channel(server.channel) == EBUSY && ibv_destroy_cq(cq) == EBUSY && ibv_dealloc_pd(server.pd) == EBUSY);
	rdma_destroy_qp(server.id);
	WANT(ibv_dealloc_pd(server.pd) == EBUSY); // for its region
	OK(ibv_destroy_cq(cq));
	OK(ibv_destroy_comp_channel(server.channel));
}

static void expect_async(struct end *e, enum ibv_event_type type, void *element)
{
	struct ibv_async_event event;
	OK(ibv_get_async_event(e->context, &event));
	WANT(event.event_type == type && event.element.qp == element);
	ibv_ack_async_event(&event);
}

CHECK(asynchronous_events)
{
	struct end a = {0}, b = {.wants_srq = true};
	pair_directly(&a, &b, 0);
	OK(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){.srq_limit = 1}, IBV_SRQ_LIMIT));
	exchange(&a, &b);
	expect_async(&b, IBV_EVENT_SRQ_LIMIT_REACHED, b.srq);
	b.mr->rkey ^= 0x100;
	post(&a, IBV_WR_RDMA_READ, 8, &b);
	completion(&a, IBV_WC_REM_ACCESS_ERR);
	expect_async(&a, IBV_EVENT_QP_FATAL, a.qp);
	expect_async(&b, IBV_EVENT_QP_ACCESS_ERR, b.qp);
	expect_async(&b, IBV_EVENT_QP_LAST_WQE_REACHED, b.qp);
	OK(ibv_destroy_qp(b.qp));
	OK(ibv_destroy_srq(b.srq));
}

CHECK(send_without_a_receive)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	post(&server, IBV_WR_SEND, 1, NULL);
	expect_event(client.events, RDMA_CM_EVENT_DISCONNECTED);
	expect_event(server.events, RDMA_CM_EVENT_DISCONNECTED);
}

// The test gives this one --receive-wait.
CHECK(late_receive)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	post(&server, IBV_WR_SEND, 1, NULL);
	WANT(!readable(client.events->fd, 100));
	receive(&client, SIZE);
	completion(&client, IBV_WC_SUCCESS);
}

// The test gives this one --confirm.
CHECK(a_confirmed_write_has_been_placed)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	for (int value = 1; value < 100; value++) {
		memset(client.memory, value, SIZE);
		post(&client, IBV_WR_RDMA_WRITE, SIZE, &server);
		completion(&client, IBV_WC_SUCCESS);
		WANT(server.memory[SIZE - 1] == value);
	}
	OK(rdma_disconnect(client.id));
	completion(&server, IBV_WC_WR_FLUSH_ERR);
}

// The test gives this one --check.
CHECK(mistakes)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	receive(&client, SIZE);
	OK(ibv_dereg_mr(client.mr));
}

CHECK(short_receive)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	receive(&client, 4);
	post(&server, IBV_WR_SEND, 5, NULL);
	completion(&client, IBV_WC_LOC_LEN_ERR);
}

CHECK(bad_lkey_fails_in_its_completion)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	post(&client, IBV_WR_SEND, SIZE + 1, NULL);
	completion(&client, IBV_WC_LOC_PROT_ERR);
}

CHECK(a_full_queue_names_the_bad_request)
{
	struct end a = {0}, b = {0};
	struct ibv_send_wr *bad, wrs[DEPTH + 2];
	pair_directly(&a, &b, 0);
	for (int i = 0; i < DEPTH + 2; i++)
		wrs[i] = (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .next = i <= DEPTH ? &wrs[i + 1] : NULL};
	wrs[1].opcode = IBV_WR_SEND_WITH_IMM;
	WANT(ibv_post_send(a.qp, wrs, &bad) == EINVAL && bad == &wrs[1]);
	wrs[1].opcode = IBV_WR_RDMA_WRITE;
	WANT(ibv_post_send(a.qp, wrs, &bad) == ENOMEM && bad == &wrs[DEPTH - 1]);
}

CHECK(extended_requests_are_posted_as_one)
{
	struct end a = {0}, b = {0};
	furnish(&a, open_device());
	a.qp = WANT(ibv_create_qp_ex(a.context, &(struct ibv_qp_init_attr_ex){
		.send_cq = a.cq, .recv_cq = a.cq, .qp_type = IBV_QPT_RC, .cap = {2, 0, 1, 0, 8}, .pd = a.pd, .sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM}));
	open_end(&b);
	aim(&a, b.qp->qp_num, 7);
	aim(&b, a.qp->qp_num, 7);
	struct ibv_qp_ex *qp = WANT(ibv_qp_to_qp_ex(a.qp));
	for (uint32_t count = 1; count <= 2; count++) {
		ibv_wr_start(qp);
		for (uint32_t i = 0; i < count; i++) {
			ibv_wr_rdma_write_imm(qp, b.mr->rkey, (uintptr_t)b.memory, htonl(0x01020300 + count));
			ibv_wr_set_inline_data(qp, count == 1 ? "first" : "later", 6);
		}
		WANT(ibv_wr_complete(qp) == (count == 1 ? 0 : ENOMEM));
	}
	receive(&b, 0);
	receive(&b, 0);
	struct ibv_wc wc = completion(&b, IBV_WC_SUCCESS);
	WANT(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wc_flags & IBV_WC_WITH_IMM && wc.imm_data == htonl(0x01020301) && wc.byte_len == 6);
	completion(&a, IBV_WC_SUCCESS);
	WANT(!ibv_poll_cq(a.cq, 1, &wc) && !ibv_poll_cq(b.cq, 1, &wc) && !strcmp(b.memory, "first"));
}

CHECK(a_region_can_have_any_address)
{
	struct end a = {0}, b = {0};
	pair_directly(&a, &b, 0);
	char *memory = b.memory;
	b.mr = WANT(ibv_reg_mr_iova(b.pd, memory, SIZE, 0x1000, ALL_ACCESS));
	b.memory = (char *)0x1008;
	strcpy(a.memory, "there");
	post(&a, IBV_WR_RDMA_WRITE, 6, &b);
	completion(&a, IBV_WC_SUCCESS);
	OK(strcmp(memory + 8, "there"));
}

CHECK(unmapped_memory_cannot_be_registered)
{
	struct end e = {0};
	furnish(&e, open_device());
	OK(mprotect(e.memory, SIZE, PROT_READ));
	NO_OBJECT(ibv_reg_mr(e.pd, e.memory, SIZE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	WANT(ibv_reg_mr(e.pd, e.memory, SIZE, IBV_ACCESS_REMOTE_READ));
	OK(mprotect(e.memory, SIZE, PROT_NONE));
	NO_OBJECT(ibv_reg_mr(e.pd, e.memory, SIZE, 0), EFAULT);
	NO_OBJECT(ibv_reg_mr(e.pd, NULL, SIZE, 0), EFAULT);
	NO_OBJECT(ibv_reg_mr(e.pd, e.memory, SIZE_MAX, 0), EINVAL);
}

static void crash(int number) { _exit(number); }

// PROT_NONE is munmap, but keeps the addresses from being used again.
CHECK(memory_that_vanishes_fails_only_its_connection)
{
	const struct {
		enum ibv_wr_opcode opcode;
		uint32_t size;
		bool ours;
		enum ibv_wc_status status;
	} cases[] = {
		{IBV_WR_RDMA_WRITE, SIZE, false, IBV_WC_REM_ACCESS_ERR}, {IBV_WR_RDMA_READ, SIZE, false, IBV_WC_REM_ACCESS_ERR},
		{IBV_WR_ATOMIC_FETCH_AND_ADD, 8, false, IBV_WC_REM_ACCESS_ERR}, {IBV_WR_SEND, 8, false, IBV_WC_REM_OP_ERR},
		{IBV_WR_SEND, 8, true, IBV_WC_LOC_PROT_ERR}, {IBV_WR_RDMA_WRITE, SIZE, true, IBV_WC_LOC_PROT_ERR},
		{IBV_WR_RDMA_READ, SIZE, true, IBV_WC_LOC_PROT_ERR},
	};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		struct end a = {0}, b = {0};
		pair_directly(&a, &b, 0);
		signal(SIGSEGV, crash);
		receive(&b, SIZE);
		OK(mprotect(cases[i].ours ? a.memory : b.memory, SIZE, PROT_NONE));
		post(&a, cases[i].opcode, cases[i].size, &b);
		completion(&a, cases[i].status);
		OK(ibv_dereg_mr(a.mr) || ibv_dereg_mr(b.mr));
	}
}

CHECK(what_iwarp_lacks_is_refused)
{
	struct end e = {0};
	struct rdma_cm_id *id;
	struct ibv_qp_init_attr attr = furnish(&e, open_device());
	e.qp = WANT(ibv_create_qp(e.pd, &attr));
	for (attr.qp_type = IBV_QPT_UC; attr.qp_type <= IBV_QPT_XRC_RECV; attr.qp_type++)
		NO_OBJECT(ibv_create_qp(e.pd, &attr), EOPNOTSUPP);
	NO_OBJECT(ibv_create_ah(e.pd, &(struct ibv_ah_attr){.port_num = 1}), EOPNOTSUPP);
	NO_OBJECT(ibv_open_xrcd(e.context, &(struct ibv_xrcd_init_attr){0}), EOPNOTSUPP);
	NO_OBJECT(ibv_reg_mr(e.pd, e.memory, SIZE, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	WANT(ibv_attach_mcast(e.qp, &(union ibv_gid){0}, 0) == EOPNOTSUPP);
	FAILS(rdma_create_id(NULL, &id, NULL, RDMA_PS_UDP), EOPNOTSUPP);
	FAILS(rdma_join_multicast(listen_on(PORT), loopback(0), NULL), EOPNOTSUPP);
}

CHECK(closing_a_context_ends_its_connections)
{
	struct end a = {0}, b = {0};
	pair_directly(&a, &b, 0);
	exchange(&a, &b);
	OK(ibv_close_device(b.context));
	post(&a, IBV_WR_RDMA_READ, 8, &a);
	completion(&a, IBV_WC_RETRY_EXC_ERR);
}
