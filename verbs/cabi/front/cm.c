// The device /dev/infiniband/rdma_cm, as librdmacm uses it: it opens one for each event channel,
// checks that it is that device, and writes the commands of <rdma/rdma_user_cm.h> to it.
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "front.h"

// The latest event, until its thread comes back for another.
static struct {
	atomic_int fd, thread;
	_Atomic clockid_t processor_clock;
	atomic_long time, processor_time;
} latest;

static long milliseconds(clockid_t clock)
{
	struct timespec now = {0};
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool is_runnable(int thread)
{
	char path[64], status[128] = "";
	sprintf(path, "/proc/self/task/%d/stat", thread);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const char *name_end = read(fd, status, sizeof status - 1) > 0 ? strrchr(status, ')') : NULL;
	close(fd);
	return name_end && !strncmp(name_end, ") R", 3);
}

// Time in which a busy machine keeps the thread from a processor does not count.
static bool may_return(int thread)
{
	enum { PATIENCE_MS = 100, PROCESSOR_PATIENCE_MS = 10 };
	return !tgkill(getpid(), thread, 0) &&
	       (milliseconds(CLOCK_MONOTONIC) - latest.time < PATIENCE_MS ||
		(milliseconds(latest.processor_clock) - latest.processor_time < PROCESSOR_PATIENCE_MS && is_runnable(thread)));
}

// rping frees its channel under a thread that loops on it, and survives only if that is waiting.
// So a close gives a thread that has just taken an event a moment to return.
void await_reader(int fd)
{
	for (int thread; (thread = latest.thread) && latest.fd == fd && thread != gettid() && may_return(thread);)
		usleep(200);
}

static int get_event(int fd, void *command, size_t size)
{
	int self = gettid();
	clockid_t clock;
	atomic_compare_exchange_strong(&latest.thread, &(int){self}, 0);
	int error = NEXT_EVENT(cm_command, fd, true, command, size, false);
	if (!error && !pthread_getcpuclockid(pthread_self(), &clock)) {
		latest.fd = fd;
		latest.time = milliseconds(CLOCK_MONOTONIC);
		latest.processor_clock = clock;
		latest.processor_time = milliseconds(clock);
		latest.thread = self;
	}
	return error;
}

static int command(int fd, const void *bytes, size_t size)
{
	const struct rdma_ucm_cmd_hdr *header = bytes;
	if (size >= sizeof *header && header->cmd == RDMA_USER_CM_CMD_GET_EVENT)
		return get_event(fd, (void *)bytes, size);
	return GO(cm_command, fd, (void *)bytes, size, loopback_has_no_device);
}

OVERRIDE(ssize_t, write, int fd, const void *bytes, size_t size)
{
	if (channel_of(fd) != CM_CHANNEL)
		return NEXT(write)(fd, bytes, size);
	return fail(command(fd, bytes, size)) ? -1 : (ssize_t)size;
}

// dlsym is not safe in a signal handler, where write is.
__attribute__((constructor)) static void resolve(void)
{
	int error = errno;
	override_write(-1, NULL, 0);
	errno = error;
}

// Where the kernel has a connection manager too, librdmacm insists on its device number.
static dev_t device_number(void)
{
	unsigned major = 0, minor = 0;
	FILE *file = fopen("/sys/class/misc/rdma_cm/dev", "re");
	if (file) {
		if (fscanf(file, "%u:%u", &major, &minor) != 2)
			major = minor = 0;
		fclose(file);
	}
	return makedev(major, minor);
}

#define FSTAT(name, status_type)                                                \
	OVERRIDE(int, name, int fd, status_type *status)                        \
	{                                                                       \
		int result = NEXT(name)(fd, status);                            \
		if (!result && channel_of(fd) == CM_CHANNEL) {                  \
			status->st_mode = S_IFCHR | 0666;                       \
			status->st_rdev = device_number();                      \
		}                                                               \
		return result;                                                  \
	}

FSTAT(fstat, struct stat)
FSTAT(fstat64, struct stat64)

// Binaries for glibc before 2.33 call these instead.
OVERRIDE(int, __fxstat, int version, int fd, struct stat *status) { return (void)version, override_fstat(fd, status); }
OVERRIDE(int, __fxstat64, int version, int fd, struct stat64 *status) { return (void)version, override_fstat64(fd, status); }
