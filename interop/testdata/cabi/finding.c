// The ways in which programs look for a device.
#include "check.h"

#include <dirent.h>
#include <dlfcn.h>
#include <endian.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>

CHECK(sysfs_agrees_with_the_queries)
{
	struct ibv_context *context = open_device();
	struct dirent **entries;
	struct stat status;
	glob_t found;
	char text[64];
	unsigned part[8];
	union ibv_gid gid;
	WANT(scandir("/sys/class/infiniband", &entries, NULL, alphasort) == 3 && !strcmp(entries[2]->d_name, context->device->name));
	OK(glob("/sys/class/infiniband/*/device/net/lo", 0, NULL, &found));
	OK(stat(context->device->dev_path, &status) || chdir(context->device->ibdev_path));
	WANT(fgets(text, sizeof text, WANT(fopen("/sys/class/infiniband/iwarp0/ports/1/gid_attrs/ndevs/0", "r"))) && !strcmp(text, "lo\n"));

	WANT(fscanf(WANT(fopen("node_guid", "r")), "%x:%x:%x:%x", part, part + 1, part + 2, part + 3) == 4);
	for (int i = 0; i < 4; i++)
		WANT(part[i] == (be64toh(ibv_get_device_guid(context->device)) >> (48 - 16 * i) & 0xffff));
	OK(ibv_query_gid(context, 1, 0, &gid));
	WANT(gid.global.interface_id);
	FILE *file = WANT(fopen("ports/1/gids/0", "r"));
	for (int i = 0; i < 8; i++)
		WANT(fscanf(file, "%x:", part) == 1 && part[0] == (unsigned)(gid.raw[2 * i] << 8 | gid.raw[2 * i + 1]));
}

CHECK(dlopen_finds_the_device_under_any_name)
{
	const char *names[] = {"libibverbs.so", "libibverbs.so.1", "/opt/vendor/lib/libibverbs.so.1.14.0", "libibverbs-0a1b2c3d.so.1"};
	for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
		void *library = WANT(dlopen(names[i], RTLD_NOW));
		__typeof__(ibv_get_device_list) *list = WANT(dlsym(library, "ibv_get_device_list"));
		__typeof__(ibv_open_device) *open = WANT(dlvsym(library, "ibv_open_device", "IBVERBS_1.1"));
		WANT(open(WANT(list(NULL))[0]) && dlsym(library, "ibv_wc_status_str"));
	}
	__typeof__(rdma_get_devices) *devices = WANT(dlsym(WANT(dlopen("librdmacm.so", RTLD_NOW)), "rdma_get_devices"));
	WANT(WANT(devices(NULL))[0]);
}

// The test links this program with a RUNPATH, and puts the plugin there.
CHECK(dlopen_keeps_the_callers_search_path) { WANT(dlopen("libplugin.so", RTLD_NOW)); }
