#include "check.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/mman.h>

static struct {
	const char *name;
	void (*run)(void);
} checks[100];
static int count;

void add_check(const char *name, void (*run)(void))
{
	checks[count].name = name;
	checks[count++].run = run;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < count; i++) {
		if (argc < 2) {
			puts(checks[i].name);
		} else if (!strcmp(argv[1], checks[i].name)) {
			checks[i].run();
			return 0;
		}
	}
	return argc >= 2;
}

struct ibv_context *open_device(void)
{
	struct ibv_device **list = WANT(ibv_get_device_list(NULL));
	struct ibv_context *context = WANT(ibv_open_device(list[0]));
	ibv_free_device_list(list);
	return context;
}

struct ibv_qp_init_attr furnish(struct end *e, struct ibv_context *context)
{
	e->context = context;
	e->pd = WANT(ibv_alloc_pd(context));
	e->channel = WANT(ibv_create_comp_channel(context));
	e->cq = WANT(ibv_create_cq(context, 2 * DEPTH, e, e->channel, 0));
	e->memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	e->mr = WANT(ibv_reg_mr(e->pd, e->memory, SIZE, ALL_ACCESS | IBV_ACCESS_MW_BIND));
	if (e->wants_srq)
		e->srq = WANT(ibv_create_srq(e->pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
	return (struct ibv_qp_init_attr){
		.send_cq = e->cq, .recv_cq = e->cq, .srq = e->srq, .qp_type = IBV_QPT_RC, .cap = {DEPTH, DEPTH, 2, 2, 0}};
}

struct sockaddr *loopback(int port)
{
	static __thread struct sockaddr_in address;
	address = (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
	return (struct sockaddr *)&address;
}

struct rdma_cm_event *next_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	OK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fprintf(stderr, "got %s (%d) for %s\n", rdma_event_str(event->event), event->status, rdma_event_str(type));
	WANT(event->event == type);
	return event;
}

void expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	OK(rdma_ack_cm_event(next_event(channel, type)));
}

struct rdma_cm_id *listen_on(int port)
{
	struct rdma_cm_id *id;
	OK(rdma_create_id(WANT(rdma_create_event_channel()), &id, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(id, loopback(port)));
	OK(rdma_listen(id, 4));
	return id;
}

static void create_qp(struct end *e)
{
	struct ibv_qp_init_attr attr = furnish(e, e->id->verbs);
	OK(rdma_create_qp(e->id, e->pd, &attr));
	e->qp = e->id->qp;
}

void resolve(struct end *e, int port)
{
	e->events = WANT(rdma_create_event_channel());
	OK(rdma_create_id(e->events, &e->id, e, RDMA_PS_TCP));
	OK(rdma_resolve_addr(e->id, NULL, loopback(port), 1000));
	expect_event(e->events, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(e->id, 1000));
	expect_event(e->events, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(e);
}

void accept_next(struct end *e, struct rdma_cm_id *listener)
{
	struct rdma_cm_event *request = next_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	e->events = listener->channel;
	e->id = request->id;
	OK(rdma_ack_cm_event(request));
	create_qp(e);
	receive(e, SIZE);
	OK(rdma_accept(e->id, NULL));
	expect_event(e->events, RDMA_CM_EVENT_ESTABLISHED);
}

// The server has one receive posted.
void connect_pair(struct end *client, struct end *server)
{
	struct rdma_cm_id *listener = listen_on(0);
	resolve(client, ntohs(rdma_get_src_port(listener)));
	OK(rdma_connect(client->id, NULL));
	accept_next(server, listener);
	expect_event(client->events, RDMA_CM_EVENT_ESTABLISHED);
	OK(rdma_destroy_id(listener));
}

void open_end(struct end *e)
{
	struct ibv_qp_init_attr attr = furnish(e, open_device());
	e->qp = WANT(ibv_create_qp(e->pd, &attr));
}

void aim(struct end *e, uint32_t peer, int rnr_retry)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ALL_ACCESS, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer,
		.ah_attr.port_num = 1, .max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 1, .rnr_retry = rnr_retry};
	OK(ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	OK(ibv_modify_qp(e->qp, &attr,
			 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				 IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	OK(ibv_modify_qp(e->qp, &attr,
			 IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

void pair_directly(struct end *a, struct end *b, int rnr_retry)
{
	open_end(a);
	open_end(b);
	aim(a, b->qp->qp_num, rnr_retry);
	aim(b, a->qp->qp_num, rnr_retry);
}

int try_post(struct end *e, enum ibv_wr_opcode opcode, uint32_t size, const struct end *peer)
{
	struct ibv_sge sge = {(uintptr_t)e->memory, size, e->mr->lkey};
	struct ibv_send_wr *bad, wr = {.opcode = opcode, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1};
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){(uintptr_t)peer->memory, 1, 0, peer->mr->rkey};
	else if (peer)
		wr.wr.rdma = (__typeof__(wr.wr.rdma)){(uintptr_t)peer->memory, peer->mr->rkey};
	return ibv_post_send(e->qp, &wr, &bad);
}

void post(struct end *e, enum ibv_wr_opcode opcode, uint32_t size, const struct end *peer) { OK(try_post(e, opcode, size, peer)); }

void receive(struct end *e, uint32_t size)
{
	struct ibv_sge sge = {(uintptr_t)e->memory, size, e->mr->lkey};
	struct ibv_recv_wr *bad, wr = {.sg_list = &sge, .num_sge = 1};
	OK(e->srq ? ibv_post_srq_recv(e->srq, &wr, &bad) : ibv_post_recv(e->qp, &wr, &bad));
}

struct ibv_wc completion(struct end *e, enum ibv_wc_status status)
{
	struct ibv_wc wc;
	int n;
	while (!(n = ibv_poll_cq(e->cq, 1, &wc)))
		sched_yield();
	WANT(n == 1 && wc.qp_num == e->qp->qp_num);
	if (wc.status != status)
		fprintf(stderr, "got \"%s\" for \"%s\"\n", ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	WANT(wc.status == status);
	return wc;
}

void exchange(struct end *from, struct end *to)
{
	int size = sprintf(from->memory, "message %ld", random()) + 1;
	receive(to, SIZE);
	post(from, IBV_WR_SEND, size, NULL);
	WANT(completion(from, IBV_WC_SUCCESS).opcode == IBV_WC_SEND);
	WANT(completion(to, IBV_WC_SUCCESS).byte_len == (uint32_t)size);
	OK(strcmp(to->memory, from->memory));
}

bool readable(int fd, int milliseconds) { return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1; }

void await_exit(pid_t child, int want)
{
	int status;
	WANT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == want);
}
