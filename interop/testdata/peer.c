// A libibverbs and librdmacm program under remote control: each line on standard input makes one
// call, and is answered by one line on standard output. It makes one connection.
// Regions are mapped files, so that the test can fill and inspect them.
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEPTH = 64, READ_DEPTH = 8, RESOLVE_MS = 60000 };

#define CHECK(succeeded) \
	do { \
		if (!(succeeded)) { \
			perror(#succeeded); \
			exit(1); \
		} \
	} while (0)

static struct rdma_event_channel *events;
static struct rdma_cm_id *listener, *id;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static char *word(void)
{
	char *next = strtok(NULL, " \n");
	return next ? next : "";
}

static uint64_t number(void) { return strtoull(word(), NULL, 0); }

static struct sockaddr *address(void)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV}, *found;
	char *host = word();
	CHECK(!getaddrinfo(host, word(), &hints, &found));
	return found->ai_addr;
}

// Reads private data in hexadecimal.
static struct rdma_conn_param parameters(void)
{
	static uint8_t data[UINT8_MAX];
	struct rdma_conn_param param = {
		.private_data = data, .responder_resources = READ_DEPTH, .initiator_depth = READ_DEPTH};
	for (char *hex = word(); *hex && param.private_data_len < sizeof data; hex += 2)
		CHECK(sscanf(hex, "%2hhx", &data[param.private_data_len++]) == 1);
	return param;
}

// Reads KEY ADDRESS LENGTH.
static struct ibv_sge element(void)
{
	struct ibv_sge sge;
	sge.lkey = number();
	sge.addr = number();
	sge.length = number();
	return sge;
}

static void create_qp(void)
{
	CHECK(pd = ibv_alloc_pd(id->verbs));
	CHECK(cq = ibv_create_cq(id->verbs, 2 * DEPTH, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
		.cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1}};
	CHECK(!rdma_create_qp(id, pd, &attr));
}

static void expect(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	CHECK(!rdma_get_cm_event(events, &event) && event->event == type && !rdma_ack_cm_event(event));
}

// listen HOST PORT
static void do_listen(void)
{
	CHECK(!rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(listener, address()) && !rdma_listen(listener, 8));
}

// resolve HOST PORT: makes the QP for a connect.
static void do_resolve(void)
{
	CHECK(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(id, NULL, address(), RESOLVE_MS));
	expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(id, RESOLVE_MS));
	expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp();
}

// connect DATA
static void do_connect(void)
{
	struct rdma_conn_param param = parameters();
	CHECK(!rdma_connect(id, &param));
}

// accept DATA
static void do_accept(void)
{
	struct rdma_conn_param param = parameters();
	CHECK(!rdma_accept(id, &param));
}

// reject DATA
static void do_reject(void)
{
	struct rdma_conn_param param = parameters();
	CHECK(!rdma_reject(id, param.private_data, param.private_data_len));
}

static void do_disconnect(void) { CHECK(!rdma_disconnect(id)); }

// Prints the next connection event and its private data. A request gets its QP.
static void do_event(void)
{
	struct rdma_cm_event *event;
	CHECK(!rdma_get_cm_event(events, &event));
	printf("%s ", rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"));
	for (int i = 0; i < event->param.conn.private_data_len; i++)
		printf("%02x", ((const uint8_t *)event->param.conn.private_data)[i]);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		id = event->id;
		create_qp();
	}
	CHECK(!rdma_ack_cm_event(event));
}

// register FILE LENGTH ACCESS: prints the key and the address.
static void do_register(void)
{
	int file = open(word(), O_RDWR);
	size_t length = number();
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	struct ibv_mr *mr;
	CHECK(memory != MAP_FAILED && !close(file));
	CHECK(mr = ibv_reg_mr(pd, memory, length, (unsigned)number()));
	printf("%" PRIu32 " %" PRIuPTR, mr->rkey, (uintptr_t)memory);
}

// receive KEY ADDRESS LENGTH
static void do_receive(void)
{
	struct ibv_sge sge = element();
	struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
	CHECK(!ibv_post_recv(id->qp, &wr, &bad));
}

// post KEY ADDRESS LENGTH OPCODE FLAGS REMOTE-KEY REMOTE-ADDRESS
static void do_post(void)
{
	struct ibv_sge sge = element();
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
	wr.opcode = number();
	wr.send_flags = number();
	// siw's provider takes the STag to invalidate from rkey.
	wr.invalidate_rkey = wr.wr.rdma.rkey = number();
	wr.wr.rdma.remote_addr = number();
	CHECK(!ibv_post_send(id->qp, &wr, &bad));
}

// Prints the next completion's length and status.
static void do_completion(void)
{
	struct ibv_wc wc;
	int n;
	while (!(n = ibv_poll_cq(cq, 1, &wc)))
		usleep(1000);
	CHECK(n == 1);
	printf("%" PRIu32 " %s", wc.byte_len, ibv_wc_status_str(wc.status));
}

int main(void)
{
#define COMMAND(name) {#name, do_##name}
	static const struct {
		const char *name;
		void (*run)(void);
	} commands[] = {
		COMMAND(listen), COMMAND(resolve), COMMAND(connect), COMMAND(accept), COMMAND(reject),
		COMMAND(disconnect), COMMAND(event), COMMAND(register), COMMAND(receive),
		COMMAND(post), COMMAND(completion), {NULL, NULL},
	};
	char line[1024];

	CHECK(events = rdma_create_event_channel());
	while (fgets(line, sizeof line, stdin)) {
		const char *name = strtok(line, " \n");
		int i = 0;
		while (name && commands[i].name && strcmp(commands[i].name, name))
			i++;
		CHECK(name && commands[i].name);
		commands[i].run();
		puts("");
		fflush(stdout);
	}
	return 0;
}
