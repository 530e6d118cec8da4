// Protection domains, memory regions and memory windows.
#include "front.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = malloc(sizeof *pd);
	if (!pd)
		return NULL;
	*pd = (struct ibv_pd){.context = context};
	return made(pd, GO(alloc_pd, pd));
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd) { return unmade(pd, GO(dealloc_pd, pd)); }

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	struct ibv_mr *mr = malloc(sizeof *mr);
	if (!mr)
		return NULL;
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length};
	return made(mr, GO(reg_mr, mr, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

// After any failure the region is as it was, which is what IBV_REREG_MR_ERR_INPUT promises.
EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr wanted = *mr;
	if (flags & IBV_REREG_MR_CHANGE_PD)
		wanted.pd = pd;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		wanted.addr = addr;
		wanted.length = length;
	}
	if (fail(wanted.pd ? GO(rereg_mr, mr, flags, &wanted, access) : EINVAL))
		return IBV_REREG_MR_ERR_INPUT;
	*mr = wanted;
	return 0;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr) { return unmade(mr, GO(dereg_mr, mr)); }

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = malloc(sizeof *mw);
	if (!mw)
		return NULL;
	*mw = (struct ibv_mw){.context = pd->context, .pd = pd, .type = type};
	return made(mw, GO(alloc_mw, mw));
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info},
	};
	int error = ibv_post_send(qp, &wr, &bad);
	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

static int dealloc_mw(struct ibv_mw *mw) { return unmade(mw, GO(dealloc_mw, mw)); }

void add_memory_calls(struct verbs_context *calls)
{
	calls->context.ops.alloc_mw = alloc_mw;
	calls->context.ops.bind_mw = bind_mw;
	calls->context.ops.dealloc_mw = dealloc_mw;
}
