// libfabric finds its verbs devices through the network interfaces, and skips loopback. So it alone
// is shown loopback as an ordinary interface, behind the others so that it prefers those.
#include <ifaddrs.h>
#include <net/if.h>

#include "front.h"

static bool is_libfabric(const void *caller)
{
	Dl_info library;
	return dladdr(caller, &library) && library.dli_fname && strstr(library.dli_fname, "libfabric");
}

// The first entry has to stay where it is, to be freed. So the contents move instead.
static void move_to_end(struct ifaddrs *entry)
{
	for (struct ifaddrs *next; (next = entry->ifa_next); entry = next) {
		struct ifaddrs moving = *entry;
		*entry = *next;
		moving.ifa_next = next->ifa_next;
		entry->ifa_next = next;
		*next = moving;
	}
}

OVERRIDE(int, getifaddrs, struct ifaddrs **list)
{
	int result = NEXT(getifaddrs)(list);
	if (result || !is_libfabric(__builtin_return_address(0)))
		return result;
	for (struct ifaddrs *entry = *list; entry; entry = entry->ifa_next) {
		if (!strcmp(entry->ifa_name, "lo") && entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET) {
			entry->ifa_name = "lo:iwarp";
			entry->ifa_flags &= ~IFF_LOOPBACK;
			move_to_end(entry);
			break;
		}
	}
	return 0;
}
