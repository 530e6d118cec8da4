// The one device, its contexts and their queries.
#include <endian.h>
#include <net/if.h>

#include "front.h"

#undef ibv_query_port

#define NAME "iwarp0"
enum { DEFAULT_PKEY = 0xffff };

static struct {
	struct ibv_device public;
	// libmlx5 and libefa look behind a device to see whether it is theirs.
	char private[256];
} device = {.public = {
		    .node_type = IBV_NODE_RNIC,
		    .transport_type = IBV_TRANSPORT_IWARP,
		    .name = NAME,
		    .dev_name = "uverbs0",
		    .dev_path = "/sys/class/infiniband_verbs/uverbs0",
		    .ibdev_path = "/sys/class/infiniband/" NAME,
	    }};

EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
	struct ibv_device **list = calloc(2, sizeof *list);
	if (count)
		*count = list != NULL;
	if (list)
		list[0] = &device.public;
	note_use();
	return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }
EXPORT const char *ibv_get_device_name(struct ibv_device *d) { return d->name; }
EXPORT __be64 ibv_get_device_guid(struct ibv_device *d) { return (void)d, htobe64(IWARP_GUID); }
EXPORT int ibv_get_device_index(struct ibv_device *d) { return (void)d, IWARP_DEVICE_INDEX; }

// No page is pinned, so a fork needs no preparation.
EXPORT int ibv_fork_init(void) { return 0; }
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return (void)context, fail(GO(query_device, attr));
}

// The caller's structure may be older or newer than ours.
static void copy_sized(void *to, size_t room, const void *from, size_t size)
{
	memset(to, 0, room);
	memcpy(to, from, size < room ? size : room);
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	struct ibv_device_attr_ex whole = {.phys_port_cnt_ex = 1};
	int error = input && input->comp_mask ? fail(EINVAL) : ibv_query_device(context, &whole.orig_attr);
	whole.device_cap_flags_ex = whole.orig_attr.device_cap_flags;
	copy_sized(attr, size, &whole, sizeof whole);
	return error;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	struct ibv_port_attr whole = {0};
	int error = port == IWARP_PORT ? GO(query_port, &whole) : EINVAL;
	copy_sized(attr, size, &whole, sizeof whole);
	return (void)context, fail(error);
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

// The port has one GID and one P_Key.
static int check_entry(uint32_t port, uint32_t index) { return port == IWARP_PORT && index == 0 ? 0 : fail(EINVAL); }

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	return (void)context, check_entry(port, index) || fail(GO(query_gid, gid)) ? -1 : 0;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
			     uint32_t flags, size_t size)
{
	if (flags || size < sizeof *entry || check_entry(port, index))
		return fail(EINVAL);
	*entry = (struct ibv_gid_entry){.port_num = port, .gid_type = IBV_GID_TYPE_IB, .ndev_ifindex = if_nametoindex("lo")};
	return ibv_query_gid(context, port, index, &entry->gid) ? errno : 0;
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags,
				    size_t size)
{
	int error = room ? _ibv_query_gid_ex(context, IWARP_PORT, 0, entries, flags, size) : fail(EINVAL);
	return error ? -error : 1;
}

// This is private to rdma-core, whose ibv_devinfo and pyverbs use it. Type 0 is "IB/RoCE v1".
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, unsigned *type)
{
	*type = 0;
	return (void)context, check_entry(port, index) ? -1 : 0;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	*pkey = DEFAULT_PKEY;
	return (void)context, check_entry(port, index) ? -1 : 0;
}

EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	return (void)context, check_entry(port, 0) || fail(pkey == DEFAULT_PKEY ? 0 : ENOENT) ? -1 : 0;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *d)
{
	if (fail(d == &device.public ? GO(attach) : ENODEV))
		return NULL;
	struct verbs_context *calls = calloc(1, sizeof *calls);
	int events = calls ? open_channel(VERBS_CHANNEL) : -1;
	if (events < 0)
		return made(calls, errno);
	calls->context = (struct ibv_context){
		.device = d, .cmd_fd = events, .async_fd = events, .num_comp_vectors = 1, .abi_compat = __VERBS_ABI_IS_EXTENDED};
	calls->sz = sizeof *calls;
	calls->query_port = query_port;
	calls->query_device_ex = query_device_ex;
	add_memory_calls(calls);
	add_cq_calls(calls);
	add_qp_calls(calls);
	return &calls->context;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	if (loaded())
		GO(close_device, context);
	close(context->async_fd);
	free(verbs_get_ctx(context));
	return 0;
}
