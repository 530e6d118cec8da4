// The ibv_wr_* calls. They spell out a list of plain requests, which is posted as one.
#include <stdalign.h>

#include "front.h"

// A batch has room for a whole send queue. Each request is followed by room for its list, and
// that by room for its inline data.
struct batch {
	pthread_mutex_t building;
	struct ibv_qp_cap cap;
	size_t stride;
	uint32_t count;
	int error;
	struct ibv_send_wr *last;
	struct ibv_send_wr requests[];
};

static struct batch *batch_of(struct ibv_qp_ex *qp) { return ((struct qp *)qp)->batch; }

static void start(struct ibv_qp_ex *qp)
{
	struct batch *batch = batch_of(qp);
	pthread_mutex_lock(&batch->building);
	batch->count = batch->error = 0;
	batch->last = NULL;
}

static void end(struct ibv_qp_ex *qp) { pthread_mutex_unlock(&batch_of(qp)->building); }

static int complete(struct ibv_qp_ex *qp)
{
	struct batch *batch = batch_of(qp);
	struct ibv_send_wr *bad;
	int error = batch->error;
	if (!error && batch->count)
		error = GO(post_send, qp->qp_base.handle, batch->requests, &bad, true);
	end(qp);
	return fail(error);
}

static void add(struct ibv_qp_ex *qp, struct ibv_send_wr wr)
{
	struct batch *batch = batch_of(qp);
	if (batch->count == batch->cap.max_send_wr) {
		batch->error = ENOMEM;
		return;
	}
	struct ibv_send_wr *place = (void *)((char *)batch->requests + batch->count++ * batch->stride);
	wr.wr_id = qp->wr_id;
	wr.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
	wr.sg_list = (struct ibv_sge *)(place + 1);
	*place = wr;
	if (batch->last)
		batch->last->next = place;
	batch->last = place;
}

#define ADD(qp, operation, ...) add(qp, (struct ibv_send_wr){.opcode = operation, __VA_ARGS__})

static void send_plain(struct ibv_qp_ex *qp) { ADD(qp, IBV_WR_SEND); }
static void send_imm(struct ibv_qp_ex *qp, __be32 value) { ADD(qp, IBV_WR_SEND_WITH_IMM, .imm_data = value); }
static void send_inv(struct ibv_qp_ex *qp, uint32_t rkey) { ADD(qp, IBV_WR_SEND_WITH_INV, .invalidate_rkey = rkey); }
static void local_inv(struct ibv_qp_ex *qp, uint32_t rkey) { ADD(qp, IBV_WR_LOCAL_INV, .invalidate_rkey = rkey); }
static void rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr) { ADD(qp, IBV_WR_RDMA_READ, .wr.rdma = {addr, rkey}); }
static void rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr) { ADD(qp, IBV_WR_RDMA_WRITE, .wr.rdma = {addr, rkey}); }

static void rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, __be32 value)
{
	ADD(qp, IBV_WR_RDMA_WRITE_WITH_IMM, .wr.rdma = {addr, rkey}, .imm_data = value);
}

static void cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	ADD(qp, IBV_WR_ATOMIC_CMP_AND_SWP, .wr.atomic = {addr, compare, swap, rkey});
}

static void fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t addend)
{
	ADD(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic = {addr, addend, 0, rkey});
}

static void bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	ADD(qp, IBV_WR_BIND_MW, .bind_mw = {mw, rkey, *info});
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	struct batch *batch = batch_of(qp);
	if (!batch->last || count > batch->cap.max_send_sge)
		batch->error = batch->error ?: EINVAL;
	if (batch->error)
		return;
	memcpy(batch->last->sg_list, list, count * sizeof *list);
	batch->last->num_sge = count;
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	set_sge_list(qp, 1, &(struct ibv_sge){addr, length, lkey});
}

static void set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
	struct batch *batch = batch_of(qp);
	if (!batch->last)
		batch->error = batch->error ?: EINVAL;
	if (batch->error)
		return;
	char *data = (char *)(batch->last->sg_list + batch->cap.max_send_sge);
	size_t size = 0;
	for (size_t i = 0; i < count; size += list[i++].length) {
		if (list[i].length > batch->cap.max_inline_data - size) {
			batch->error = EINVAL;
			return;
		}
		memcpy(data + size, list[i].addr, list[i].length);
	}
	batch->last->send_flags |= IBV_SEND_INLINE;
	set_sge(qp, 0, (uintptr_t)data, size);
}

static void set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	set_inline_data_list(qp, 1, &(struct ibv_data_buf){addr, length});
}

int check_wr_operations(uint64_t operations)
{
	// RFC 7306 has no Send with immediate data.
	uint64_t known = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE |
			 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
			 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW;
	return operations & ~known ? EOPNOTSUPP : 0;
}

int add_wr_calls(struct qp *qp, const struct ibv_qp_cap *cap)
{
	size_t stride = sizeof(struct ibv_send_wr) + cap->max_send_sge * sizeof(struct ibv_sge) + cap->max_inline_data;
	stride += -stride % alignof(struct ibv_send_wr);
	if (!(qp->batch = calloc(1, sizeof *qp->batch + cap->max_send_wr * stride)))
		return ENOMEM;
	qp->batch->cap = *cap;
	qp->batch->stride = stride;
	struct ibv_qp_ex *ex = &qp->ex;
	ex->wr_start = start;
	ex->wr_complete = complete;
	ex->wr_abort = end;
	ex->wr_send = send_plain;
	ex->wr_send_imm = send_imm;
	ex->wr_send_inv = send_inv;
	ex->wr_local_inv = local_inv;
	ex->wr_rdma_read = rdma_read;
	ex->wr_rdma_write = rdma_write;
	ex->wr_rdma_write_imm = rdma_write_imm;
	ex->wr_atomic_cmp_swp = cmp_swp;
	ex->wr_atomic_fetch_add = fetch_add;
	ex->wr_bind_mw = bind_mw;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_set_inline_data = set_inline_data;
	ex->wr_set_inline_data_list = set_inline_data_list;
	return 0;
}
