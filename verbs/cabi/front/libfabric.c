// libfabric finds its verbs devices through the network interfaces, and skips loopback. Where
// there is nothing else, it alone is shown loopback as an ordinary interface.
#include <ifaddrs.h>
#include <net/if.h>

#include "front.h"

atomic_bool loopback_has_no_device;

static bool is_libfabric(const void *caller)
{
	Dl_info library;
	return dladdr(caller, &library) && library.dli_fname && strstr(library.dli_fname, "libfabric");
}

static struct ifaddrs *find_ipv4(struct ifaddrs *entry, unsigned flags)
{
	while (entry && !(entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET && (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == flags))
		entry = entry->ifa_next;
	return entry;
}

OVERRIDE(int, getifaddrs, struct ifaddrs **list)
{
	int result = NEXT(getifaddrs)(list);
	if (result || !is_libfabric(__builtin_return_address(0)))
		return result;
	// It binds to loopback to mean "any interface", and offers the others only if that finds no device.
	loopback_has_no_device = find_ipv4(*list, IFF_UP);
	struct ifaddrs *loopback = find_ipv4(*list, IFF_UP | IFF_LOOPBACK);
	if (loopback && !loopback_has_no_device) {
		loopback->ifa_name = "lo:iwarp";
		loopback->ifa_flags &= ~IFF_LOOPBACK;
	}
	return 0;
}
