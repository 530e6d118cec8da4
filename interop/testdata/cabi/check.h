// A small harness for checks of the libraries against their man pages. Each runs in a process of
// its own: `checks NAME`. Without a name, the program lists them.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void add_check(const char *name, void (*run)(void));
#define CHECK(name)                                                                     \
	static void name(void);                                                         \
	__attribute__((constructor)) static void add_##name(void) { add_check(#name, name); } \
	static void name(void)

#define WANT(condition)                                                                              \
	({                                                                                           \
		__auto_type value_ = (condition);                                                    \
		if (!value_) {                                                                       \
			fprintf(stderr, "%s:%d: not so: %s (errno: %m)\n", __FILE__, __LINE__, #condition); \
			_exit(1);                                                                    \
		}                                                                                    \
		value_;                                                                              \
	})
#define OK(call) WANT((call) == 0)
#define FAILS(call, error) WANT((call) == -1 && errno == (error))
#define NO_OBJECT(call, error) WANT(!(call) && errno == (error))

enum {
	DEPTH = 16,
	SIZE = 1 << 16,
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

// One end of a connection.
struct end {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq; // if wants_srq
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *memory; // SIZE bytes from mmap
	bool wants_srq;
};

struct ibv_context *open_device(void);
// furnish gives an end all but its QP, and returns the attributes for that.
struct ibv_qp_init_attr furnish(struct end *, struct ibv_context *);

// With the connection manager. Connections go to PORT on loopback.
enum { PORT = 7471 };
struct sockaddr *loopback(int port);
struct rdma_cm_event *next_event(struct rdma_event_channel *, enum rdma_cm_event_type);
void expect_event(struct rdma_event_channel *, enum rdma_cm_event_type);
struct rdma_cm_id *listen_on(int port);
void resolve(struct end *, int port);
void accept_next(struct end *, struct rdma_cm_id *listener);
void connect_pair(struct end *client, struct end *server);

// Without it.
void open_end(struct end *);
void aim(struct end *, uint32_t peer, int rnr_retry);
void pair_directly(struct end *a, struct end *b, int rnr_retry);

// These use the first bytes of each end's memory.
int try_post(struct end *, enum ibv_wr_opcode, uint32_t size, const struct end *peer);
void post(struct end *, enum ibv_wr_opcode, uint32_t size, const struct end *peer);
void receive(struct end *, uint32_t size);
struct ibv_wc completion(struct end *, enum ibv_wc_status);
void exchange(struct end *from, struct end *to);

bool readable(int fd, int milliseconds);
void await_exit(pid_t, int status);
