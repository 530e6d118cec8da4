/*
 * The agent for "iwarpd conform": run it on the host whose RNIC is to be tested.
 *
 *   cc -O2 -o iwarp-agent iwarp-agent.c -lrdmacm -libverbs
 *   ./iwarp-agent -s ADDRESS PORT    answers "iwarpd conform ADDRESS:PORT"
 *   ./iwarp-agent -c ADDRESS PORT    keeps calling "iwarpd conform --listen ADDRESS:PORT"
 *
 * It opens 256 KiB of its own memory to each peer, and authenticates none. It runs until it is
 * killed. internal/agent/protocol.go in iwarpd's source describes the messages.
 */
#define _POSIX_C_SOURCE 200809L
#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "iwA1"
enum { ARENA = 256 << 10, OFFER_START = 4096, OFFER_SIZE = 4096, RECEIVES = 8, RECEIVE_SIZE = 64 << 10 };
enum { MAX_COUNT = 64, MAX_DEPTH = 32, MAX_OFFERS = 8, SEATS = 32, SEND_QUEUE = 2 * MAX_COUNT };
enum { HELLO_SIZE = 48, ADVERT_SIZE = 36, MESSAGE_SIZE = 32, RESOLVE_MS = 5000 };
enum { REPORTS = ARENA + RECEIVES * RECEIVE_SIZE, MEMORY = REPORTS + SEND_QUEUE * MESSAGE_SIZE };
enum { REJECT = 1, GREET = 2 };
enum { SEND = 1, WRITE, READ, FETCH_ADD, CMP_SWAP, OFFER, REVOKE, HOLD, RECALL, FAIL, CLOSE };
enum { GREETING = 128, RECEIVED, DONE, UNSUPPORTED };
enum { SOLICITED = 1, INVALIDATE = 2, IMMEDIATE = 4, TRAILED = 8, READABLE = 16, WRITABLE = 32, FOREIGN = 64 };
/* A receive's ID is its slot. */
enum { ID_OTHER = RECEIVES, ID_LAST };

struct message {
	uint8_t op, flags;
	uint16_t count;
	uint32_t length, stag;
	uint64_t offset, value;
};

/* A seat keeps its number and counts after the connection has ended, for RECALL. */
static struct seat {
	uint64_t number;
	unsigned received, changed;
	struct rdma_cm_id *id;
	struct ibv_pd *pd, *foreign;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *arena, *mail, *offers[MAX_OFFERS];
	struct ibv_mw *window;
	uint8_t *memory;
	unsigned depth, reports, offered;
	int atomic, greet, holding;
	struct message command;
} seats[SEATS];

static uint64_t connections;

static void put(uint8_t *b, int size, uint64_t value)
{
	for (; size--; value >>= 8)
		b[size] = (uint8_t)value;
}

static uint64_t get(const uint8_t *b, int size)
{
	uint64_t value = 0;
	while (size--)
		value = value << 8 | *b++;
	return value;
}

static uint64_t digest(const uint8_t *b, size_t size)
{
	uint64_t hash = 14695981039346656037u; /* FNV-1a */
	while (size--)
		hash = (hash ^ *b++) * 1099511628211u;
	return hash;
}

static uint8_t *room(struct seat *s, uint64_t slot) { return s->memory + ARENA + slot * RECEIVE_SIZE; }

static int post_receive(struct seat *s, uint64_t slot)
{
	struct ibv_sge sge = {(uintptr_t)room(s, slot), RECEIVE_SIZE, s->mail->lkey};
	struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1}, *bad;
	return ibv_post_recv(s->id->qp, &wr, &bad);
}

static int post(struct seat *s, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	wr->send_flags |= IBV_SEND_SIGNALED;
	return ibv_post_send(s->id->qp, wr, &bad);
}

static void report(struct seat *s, struct message m)
{
	uint8_t *b = s->memory + REPORTS + s->reports++ % SEND_QUEUE * MESSAGE_SIZE;
	struct ibv_sge sge = {(uintptr_t)b, MESSAGE_SIZE, s->mail->lkey};
	struct ibv_send_wr wr = {.wr_id = ID_OTHER, .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1};
	memcpy(b, MAGIC, 4);
	b[4] = m.op, b[5] = m.flags;
	put(b + 6, 2, m.count), put(b + 8, 4, m.length), put(b + 12, 4, m.stag), put(b + 16, 8, m.offset), put(b + 24, 8, m.value);
	post(s, &wr); /* the tester notices a failure */
}

static void vacate(struct seat *s)
{
	struct ibv_wc wc;
	if (!s->id)
		return;
	while (s->cq && ibv_poll_cq(s->cq, 1, &wc) == 1)
		s->received += wc.status == IBV_WC_SUCCESS && wc.wr_id < RECEIVES;
	if (s->id->qp) rdma_destroy_qp(s->id);
	if (s->window) ibv_dealloc_mw(s->window);
	while (s->offered--)
		if (s->offers[s->offered]) ibv_dereg_mr(s->offers[s->offered]);
	if (s->arena) ibv_dereg_mr(s->arena);
	if (s->mail) ibv_dereg_mr(s->mail);
	if (s->cq) ibv_destroy_cq(s->cq);
	if (s->channel) ibv_destroy_comp_channel(s->channel);
	if (s->foreign) ibv_dealloc_pd(s->foreign);
	if (s->pd) ibv_dealloc_pd(s->pd);
	rdma_destroy_id(s->id);
	for (int i = 0; s->memory && i < ARENA; i++)
		s->changed += s->memory[i] != i % 251;
	free(s->memory);
	*s = (struct seat){.number = s->number, .received = s->received, .changed = s->changed};
}

static struct seat *take_seat(struct rdma_cm_id *id)
{
	struct seat *s = &seats[++connections % SEATS];
	vacate(s);
	*s = (struct seat){.number = connections, .id = id};
	return id->context = s;
}

/* equip makes a connection's objects, and fills in its parameters. */
static int equip(struct seat *s, struct rdma_conn_param *param, uint8_t *advert, const uint8_t *hello)
{
	struct ibv_context *device = s->id->verbs;
	struct ibv_device_attr limits;
	struct ibv_qp_init_attr qp = {.qp_type = IBV_QPT_RC, .cap = {SEND_QUEUE, RECEIVES, 1, 1, 0}};
	void *memory;
	if (ibv_query_device(device, &limits) || posix_memalign(&memory, 4096, MEMORY))
		return -1;
	s->memory = memory;
	for (int i = 0; i < ARENA; i++)
		s->memory[i] = i % 251;
	s->atomic = limits.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
	s->depth = limits.max_qp_rd_atom < limits.max_qp_init_rd_atom ? limits.max_qp_rd_atom : limits.max_qp_init_rd_atom;
	s->depth = s->depth < MAX_DEPTH ? s->depth : MAX_DEPTH;
	if (!(s->pd = ibv_alloc_pd(device)) || !(s->foreign = ibv_alloc_pd(device)) ||
	    !(s->channel = ibv_create_comp_channel(device)) ||
	    !(s->cq = qp.send_cq = qp.recv_cq = ibv_create_cq(device, SEND_QUEUE + RECEIVES, NULL, s->channel, 0)) ||
	    !(s->arena = ibv_reg_mr(s->pd, memory, ARENA, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | s->atomic)) ||
	    !(s->mail = ibv_reg_mr(s->pd, room(s, 0), MEMORY - ARENA, IBV_ACCESS_LOCAL_WRITE)) ||
	    ibv_req_notify_cq(s->cq, 0) || rdma_create_qp(s->id, s->pd, &qp))
		return -1;
	for (int slot = 0; slot < RECEIVES; slot++)
		if (post_receive(s, slot))
			return -1;
	memcpy(advert, MAGIC, 4);
	put(advert + 4, 4, s->arena->rkey), put(advert + 8, 8, (uintptr_t)memory), put(advert + 16, 8, s->number);
	put(advert + 24, 8, digest(hello, HELLO_SIZE)), put(advert + 32, 4, s->depth);
	*param = (struct rdma_conn_param){
		.private_data = advert, .private_data_len = ADVERT_SIZE, .responder_resources = s->depth, .initiator_depth = s->depth};
	return 0;
}

/* offer opens a part of the arena again: through a window if it is to be invalidated, and the RNIC has those. */
static struct message offer(struct seat *s, unsigned flags)
{
	unsigned rights = (flags & READABLE ? IBV_ACCESS_REMOTE_READ : 0) | (flags & WRITABLE ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (flags & READABLE && flags & WRITABLE ? s->atomic : 0);
	uint8_t *start = s->memory + OFFER_START;
	struct ibv_mr *mr;
	int windowed = (flags & (INVALIDATE | FOREIGN)) == INVALIDATE && !s->window && (s->window = ibv_alloc_mw(s->pd, IBV_MW_TYPE_2));
	if (s->offered == MAX_OFFERS ||
	    !(mr = ibv_reg_mr(flags & FOREIGN ? s->foreign : s->pd, start, OFFER_SIZE, IBV_ACCESS_LOCAL_WRITE | (windowed ? IBV_ACCESS_MW_BIND : rights))))
		return (struct message){.op = UNSUPPORTED};
	s->offers[s->offered++] = mr;
	if (windowed) {
		struct ibv_send_wr wr = {.wr_id = ID_OTHER, .opcode = IBV_WR_BIND_MW,
					 .bind_mw = {s->window, ibv_inc_rkey(s->window->rkey), {mr, (uintptr_t)start, OFFER_SIZE, rights}}};
		return (struct message){.op = post(s, &wr) ? UNSUPPORTED : DONE, .flags = INVALIDATE, .stag = wr.bind_mw.rkey};
	}
	return (struct message){.op = DONE, .stag = mr->rkey};
}

/* request posts a command's work. Its last completion brings the report. */
static int request(struct seat *s, struct message c)
{
	struct ibv_send_wr trailer = {.wr_id = ID_LAST, .opcode = IBV_WR_RDMA_WRITE, .wr.rdma.rkey = c.stag};
	if (c.count < 1 || c.count > MAX_COUNT || (uint64_t)c.count * c.length > ARENA)
		return -1;
	s->command = c;
	for (unsigned i = 0; i < c.count; i++) {
		struct ibv_sge sge = {(uintptr_t)s->memory + i * c.length, c.length, c.op == FAIL ? ~s->arena->lkey : s->arena->lkey};
		struct ibv_send_wr wr = {
			.wr_id = i + 1 == c.count && !(c.flags & TRAILED) ? ID_LAST : ID_OTHER, .sg_list = &sge, .num_sge = 1,
			.send_flags = c.flags & SOLICITED ? IBV_SEND_SOLICITED : 0, .wr.rdma = {c.offset + i * c.length, c.stag}};
		switch (c.op) {
		case SEND: case FAIL: case CLOSE:
			wr.opcode = c.flags & INVALIDATE ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
			wr.invalidate_rkey = c.flags & INVALIDATE ? c.stag : 0;
			break;
		case WRITE:
			wr.opcode = c.flags & IMMEDIATE ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
			wr.imm_data = htonl((uint32_t)c.value);
			break;
		case READ:
			wr.opcode = IBV_WR_RDMA_READ;
			break;
		case FETCH_ADD: case CMP_SWAP:
			wr.opcode = c.op == FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
			wr.wr.atomic.compare_add = c.value, wr.wr.atomic.swap = ~c.value, wr.wr.atomic.rkey = c.stag;
			break;
		default:
			return -1;
		}
		if (post(s, &wr))
			return -1;
	}
	return c.flags & TRAILED ? post(s, &trailer) : 0;
}

static void obey(struct seat *s, struct message c)
{
	struct seat *recalled = &seats[c.value % SEATS];
	struct message answer = {.op = DONE};
	if (c.op == OFFER) {
		answer = offer(s, c.flags);
	} else if (c.op == REVOKE && s->offered && s->offers[s->offered - 1] && !ibv_dereg_mr(s->offers[s->offered - 1])) {
		s->offers[s->offered - 1] = NULL;
	} else if (c.op == RECALL && recalled->number == c.value && recalled != s) {
		vacate(recalled);
		answer.count = recalled->received, answer.length = recalled->changed;
	} else if (c.op != HOLD) {
		if (!request(s, c))
			return;
		answer.op = UNSUPPORTED;
	}
	report(s, answer);
}

static void receive(struct seat *s, const struct ibv_wc *wc)
{
	const uint8_t *b = room(s, wc->wr_id);
	struct message m = {.op = RECEIVED};
	int command = 0;
	s->received++;
	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		m.flags = IMMEDIATE, m.value = ntohl(wc->imm_data);
	} else if ((command = wc->byte_len >= MESSAGE_SIZE && !memcmp(b, MAGIC, 4))) {
		m = (struct message){b[4], b[5], get(b + 6, 2), get(b + 8, 4), get(b + 12, 4), get(b + 16, 8), get(b + 24, 8)};
	} else {
		m.length = wc->byte_len, m.value = digest(b, wc->byte_len);
		m.stag = wc->wc_flags & IBV_WC_WITH_INV ? wc->invalidated_rkey : 0;
	}
	if (!(s->holding |= m.op == HOLD))
		post_receive(s, wc->wr_id);
	(command ? obey : report)(s, m);
}

static void finish(struct seat *s)
{
	struct message done = {.op = DONE};
	if (s->command.op == READ)
		done.value = digest(s->memory, (size_t)s->command.count * s->command.length);
	else if (s->command.op == FETCH_ADD || s->command.op == CMP_SWAP)
		memcpy(&done.value, s->memory, sizeof done.value);
	if (s->command.op == CLOSE)
		rdma_disconnect(s->id);
	else
		report(s, done);
}

/* A failed completion changes nothing: how the connection then ends is the RNIC's business. */
static void on_completions(struct seat *s)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;
	if (ibv_get_cq_event(s->channel, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	ibv_req_notify_cq(cq, 0);
	while (ibv_poll_cq(cq, 1, &wc) == 1)
		if (wc.status == IBV_WC_SUCCESS && wc.wr_id < RECEIVES)
			receive(s, &wc);
		else if (wc.status == IBV_WC_SUCCESS && wc.wr_id == ID_LAST)
			finish(s);
}

/* on_event returns 0 if the connection goes on. */
static int on_event(struct seat *s, enum rdma_cm_event_type type, const uint8_t *hello)
{
	int wishes = memcmp(hello, MAGIC, 4) ? 0 : hello[4];
	struct rdma_conn_param param;
	uint8_t advert[ADVERT_SIZE];
	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(s->id, RESOLVE_MS);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		s->greet = type == RDMA_CM_EVENT_ROUTE_RESOLVED || wishes & GREET;
		if (wishes & REJECT)
			return rdma_reject(s->id, hello, 5), -1;
		if (equip(s, &param, advert, hello))
			return perror("iwarp-agent: making a QP and its memory (is 'ulimit -l' 4096 or more?)"), -1;
		return type == RDMA_CM_EVENT_ROUTE_RESOLVED ? rdma_connect(s->id, &param) : rdma_accept(s->id, &param);
	case RDMA_CM_EVENT_ESTABLISHED:
		if (s->greet)
			report(s, (struct message){.op = GREETING});
		return 0;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fputs("iwarp-agent: no RNIC reaches that address\n", stderr);
		exit(2);
	default:
		return -1;
	}
}

static void die(const char *what)
{
	perror(what);
	exit(2);
}

static void take_event(struct rdma_event_channel *events)
{
	struct rdma_cm_event *event;
	uint8_t hello[HELLO_SIZE] = {0};
	if (rdma_get_cm_event(events, &event))
		die("iwarp-agent: rdma_get_cm_event");
	struct rdma_cm_id *id = event->id;
	enum rdma_cm_event_type type = event->event;
	size_t size = type == RDMA_CM_EVENT_CONNECT_REQUEST ? event->param.conn.private_data_len : 0;
	if (size)
		memcpy(hello, event->param.conn.private_data, size < HELLO_SIZE ? size : HELLO_SIZE);
	rdma_ack_cm_event(event);
	struct seat *s = type == RDMA_CM_EVENT_CONNECT_REQUEST ? take_seat(id) : id->context;
	if (s && on_event(s, type, hello))
		vacate(s);
}

int main(int argc, char **argv)
{
	struct addrinfo *address, hints = {.ai_socktype = SOCK_STREAM};
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct seat *calling = NULL;
	int serving = argc == 4 && !strcmp(argv[1], "-s"), error;
	if (argc != 4 || (!serving && strcmp(argv[1], "-c")))
		return fputs("usage: iwarp-agent -s ADDRESS PORT (listen), or -c ADDRESS PORT (connect)\n", stderr), 2;
	if ((error = getaddrinfo(argv[2], argv[3], &hints, &address)))
		return fprintf(stderr, "iwarp-agent: the address or port: %s\n", gai_strerror(error)), 2;
	if (!(events = rdma_create_event_channel()))
		die("iwarp-agent: looking for an RNIC");
	if (serving && (rdma_create_id(events, &id, NULL, RDMA_PS_TCP) || rdma_bind_addr(id, address->ai_addr) || rdma_listen(id, SEATS)))
		die("iwarp-agent: listening");
	printf("%s %s port %s\n", serving ? "listening on" : "calling", argv[2], argv[3]);
	fflush(stdout);
	for (;;) {
		struct pollfd ready[SEATS + 1] = {[SEATS] = {events->fd, POLLIN, 0}};
		if (!serving && !(calling && calling->id)) {
			poll(NULL, 0, calling && !calling->received ? 50 : 0); /* perhaps nobody listens yet */
			if (rdma_create_id(events, &id, NULL, RDMA_PS_TCP))
				die("iwarp-agent: rdma_create_id");
			calling = take_seat(id);
			if (rdma_resolve_addr(id, NULL, address->ai_addr, RESOLVE_MS))
				die("iwarp-agent: rdma_resolve_addr");
		}
		for (int i = 0; i < SEATS; i++)
			ready[i] = (struct pollfd){seats[i].channel ? seats[i].channel->fd : -1, POLLIN, 0};
		if (poll(ready, SEATS + 1, -1) < 0)
			continue;
		for (int i = 0; i < SEATS; i++)
			if (ready[i].revents && seats[i].channel)
				on_completions(&seats[i]);
		if (ready[SEATS].revents)
			take_event(events);
	}
}
