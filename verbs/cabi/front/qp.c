// Queue pairs and shared receive queues.
#include "front.h"

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq *srq = malloc(sizeof *srq);
	if (!srq)
		return NULL;
	*srq = (struct ibv_srq){.context = pd->context, .srq_context = attr->srq_context, .pd = pd};
	return made(srq, GO(create_srq, srq, &attr->attr));
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask) { return fail(GO(modify_srq, srq, attr, mask)); }
EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr) { return fail(GO(query_srq, srq, attr)); }

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	unsigned events;
	int error = GO(destroy_srq, srq, &events);
	if (!error)
		AWAIT_ACKNOWLEDGED(srq, events_completed, events);
	return unmade(srq, error);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (attr->qp_type != IBV_QPT_RC)
		return made(NULL, EOPNOTSUPP);
	if (!attr->send_cq || !attr->recv_cq)
		return made(NULL, EINVAL);
	struct qp *qp = calloc(1, sizeof *qp);
	if (!qp)
		return NULL;
	qp->ex.qp_base = (struct ibv_qp){
		.context = pd->context,
		.qp_context = attr->qp_context,
		.pd = pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.qp_type = attr->qp_type,
	};
	return made(qp, GO(create_qp, &qp->ex.qp_base, &attr->cap, attr->sq_sig_all));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	enum { KNOWN = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS };
	bool extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (attr->qp_type != IBV_QPT_RC || attr->comp_mask & ~KNOWN ||
	    (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags) ||
	    (extended && check_wr_operations(attr->send_ops_flags)))
		return made(NULL, EOPNOTSUPP);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return made(NULL, EINVAL);
	// The extended attributes begin with the plain ones.
	struct ibv_qp *qp = ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr);
	if (qp && extended && add_wr_calls((struct qp *)qp, &attr->cap)) {
		ibv_destroy_qp(qp);
		return made(NULL, ENOMEM);
	}
	return qp;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return ((struct qp *)qp)->batch ? (struct ibv_qp_ex *)qp : made(NULL, EOPNOTSUPP);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int error = GO(modify_qp, qp, attr, mask);
	if (!error && mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	return fail(error);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	*init = (struct ibv_qp_init_attr){
		.qp_context = qp->qp_context, .send_cq = qp->send_cq, .recv_cq = qp->recv_cq, .srq = qp->srq, .qp_type = qp->qp_type};
	int error = GO(query_qp, qp, attr, &init->sq_sig_all);
	if (error)
		return fail(error);
	init->cap = attr->cap;
	if (mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	return 0;
}

// Only a Write's last byte is ordered, and this asks about all of them.
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	return (void)qp, (void)op, (void)flags, 0;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	unsigned events;
	// rdma_destroy_qp passes on whatever the identifier has, and qperf gives it a listener.
	int error = qp ? GO(destroy_qp, qp, &events) : EINVAL;
	if (!error) {
		AWAIT_ACKNOWLEDGED(qp, events_completed, events);
		free(((struct qp *)qp)->batch);
	}
	return unmade(qp, error);
}

// POST gives the first request as the bad one, unless Go names another.
#define POST(name, handle, wr, bad, ...)                                       \
	({                                                                     \
		__typeof__(wr) refused_ = wr;                                  \
		int error_ = GO(name, handle, wr, &refused_, ##__VA_ARGS__);   \
		if (error_ && bad)                                             \
			*bad = refused_;                                       \
		fail(error_);                                                  \
	})

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return POST(post_send, qp->handle, wr, bad, false);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return POST(post_recv, qp->handle, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return POST(post_srq_recv, srq->handle, wr, bad);
}

void add_qp_calls(struct verbs_context *calls)
{
	calls->context.ops.post_send = post_send;
	calls->context.ops.post_recv = post_recv;
	calls->context.ops.post_srq_recv = post_srq_recv;
	calls->create_qp_ex = create_qp_ex;
}
