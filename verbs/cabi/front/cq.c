// Completion queues and their channels.
#include "front.h"

struct cq {
	union {
		struct ibv_cq plain;
		struct ibv_cq_ex ex;
	};
	// Held from ibv_start_poll to ibv_end_poll, while current is the program's to read.
	pthread_mutex_t polling;
	struct ibv_wc current;
};

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = malloc(sizeof *channel);
	if (!channel)
		return NULL;
	*channel = (struct ibv_comp_channel){.context = context, .fd = open_channel(VERBS_CHANNEL)};
	return made(channel, channel->fd < 0 ? errno : 0);
}

static int count_users(struct ibv_comp_channel *channel, int change)
{
	return channel ? __atomic_add_fetch(&channel->refcnt, change, __ATOMIC_SEQ_CST) : 0;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	if (count_users(channel, 0))
		return fail(EBUSY);
	close(channel->fd);
	return unmade(channel, 0);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context, struct ibv_comp_channel *channel,
				    int vector)
{
	if (vector < 0 || vector >= context->num_comp_vectors)
		return made(NULL, EINVAL);
	struct cq *cq = calloc(1, sizeof *cq);
	if (!cq)
		return NULL;
	cq->plain = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = size};
	int error = GO(create_cq, &cq->plain);
	count_users(channel, !error);
	return made(cq, error);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int size) { return fail(GO(resize_cq, cq, size)); }

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	unsigned completion_events, events;
	int error = GO(destroy_cq, cq, &completion_events, &events);
	if (!error) {
		AWAIT_ACKNOWLEDGED(cq, comp_events_completed, completion_events);
		AWAIT_ACKNOWLEDGED(cq, async_events_completed, events);
		count_users(cq->channel, -1);
	}
	return unmade(cq, error);
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	if (fail(NEXT_EVENT(get_cq_event, channel->fd, false, cq)))
		return -1;
	*cq_context = (*cq)->cq_context;
	return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned n) { ACKNOWLEDGE(cq, comp_events_completed, n); }

// Gives the number of completions, or an errno's negative.
static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wcs)
{
	int error = enter();
	if (error)
		return -error;
	int count = go.poll_cq(cq->handle, room, wcs);
	leave();
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only) { return fail(GO(req_notify_cq, cq->handle, solicited_only)); }

static struct cq *cq_of(struct ibv_cq_ex *ex) { return (struct cq *)ex; }

static int next_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = cq_of(ex);
	int count = poll_cq(&cq->plain, 1, &cq->current);
	ex->status = cq->current.status;
	ex->wr_id = cq->current.wr_id;
	return count > 0 ? 0 : count == 0 ? ENOENT : -count;
}

static void end_poll(struct ibv_cq_ex *ex) { pthread_mutex_unlock(&cq_of(ex)->polling); }

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&cq_of(ex)->polling);
	int error = next_poll(ex);
	if (error)
		end_poll(ex);
	return error;
}

#define FIELDS(X)                     \
	X(enum ibv_wc_opcode, opcode) \
	X(uint32_t, vendor_err)       \
	X(uint32_t, byte_len)         \
	X(__be32, imm_data)           \
	X(uint32_t, qp_num)           \
	X(uint32_t, src_qp)           \
	X(unsigned, wc_flags)         \
	X(uint32_t, slid)             \
	X(uint8_t, sl)                \
	X(uint8_t, dlid_path_bits)

#define READER(type, field) \
	static type read_##field(struct ibv_cq_ex *ex) { return cq_of(ex)->current.field; }
FIELDS(READER)

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	if (attr->wc_flags & ~IBV_WC_STANDARD_FLAGS || attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS ||
	    flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
		return made(NULL, EOPNOTSUPP);
	struct ibv_cq_ex *ex = (void *)ibv_create_cq(context, attr->cqe, attr->cq_context, attr->channel, attr->comp_vector);
	if (!ex)
		return NULL;
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
#define SET_READER(type, field) ex->read_##field = read_##field;
	FIELDS(SET_READER)
	return ex;
}

void add_cq_calls(struct verbs_context *calls)
{
	calls->context.ops.poll_cq = poll_cq;
	calls->context.ops.req_notify_cq = req_notify_cq;
	calls->create_cq_ex = create_cq_ex;
}
