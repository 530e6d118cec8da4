// Event descriptors. Each is an eventfd that counts the events in a queue of Go's.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "front.h"

enum { MAX_DESCRIPTORS = 1 << 20, FLAGS = EFD_SEMAPHORE | EFD_CLOEXEC };

static _Atomic uint8_t channels[MAX_DESCRIPTORS];
static atomic_int limit; // above every channel so far

enum channel channel_of(int fd) { return fd >= 0 && fd < limit ? channels[fd] : NO_CHANNEL; }

int open_channel(enum channel kind)
{
	int fd = eventfd(0, FLAGS);
	if (fd >= MAX_DESCRIPTORS) {
		close(fd);
		errno = EMFILE;
		return -1;
	}
	if (fd >= 0) {
		channels[fd] = kind;
		for (int seen = limit; seen <= fd && !atomic_compare_exchange_weak(&limit, &seen, fd + 1);) {
		}
	}
	return fd;
}

// The wait is a plain read, so it heeds O_NONBLOCK, SA_RESTART and pthread_cancel. In the kernel,
// a wait that has begun outlasts the closing of its descriptor.
int await_event(int fd, bool begun)
{
	uint64_t token;
	bool open = channel_of(fd);
	int error = !open ? EBADF : read(fd, &token, sizeof token) < 0 ? errno : 0;
	while (error == EBADF && (begun || open))
		pause();
	return error;
}

// The number of a channel that is closed in any way must serve a file like any other afterwards.
static void end_channels(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd < (unsigned)limit; fd++) {
		if (!channels[fd] || !own_process())
			continue;
		await_reader(fd);
		if (loaded())
			GO(close_events, fd);
		channels[fd] = NO_CHANNEL;
	}
}

// librdmacm closes its channels like any other descriptor.
OVERRIDE(int, close, int fd)
{
	end_channels(fd, fd);
	return NEXT(close)(fd);
}

OVERRIDE(int, close_range, unsigned first, unsigned last, int flags)
{
	if (!flags)
		end_channels(first, last);
	return syscall(SYS_close_range, first, last, flags);
}

OVERRIDE(void, closefrom, int first)
{
	end_channels(first < 0 ? 0 : first, MAX_DESCRIPTORS);
	NEXT(closefrom)(first);
}

static void replace_channel(int from, int to)
{
	if (channel_of(to) && from != to && fcntl(from, F_GETFD) >= 0)
		end_channels(to, to);
}

OVERRIDE(int, dup2, int from, int to)
{
	replace_channel(from, to);
	return NEXT(dup2)(from, to);
}

OVERRIDE(int, dup3, int from, int to, int flags)
{
	replace_channel(from, to);
	return NEXT(dup3)(from, to, flags);
}

// dlsym is not safe in a signal handler, where these are.
__attribute__((constructor)) static void resolve(void)
{
	int error = errno;
	override_close(-1);
	override_dup2(-1, -1);
	override_dup3(-1, -1, 0);
	errno = error;
}

// renew_channels gives a forked child counters of its own, so that it takes no event of the parent's.
void renew_channels(void)
{
	for (int fd = 0; fd < limit; fd++) {
		if (!channels[fd])
			continue;
		int fresh = eventfd(0, FLAGS | (fcntl(fd, F_GETFL) & O_NONBLOCK));
		syscall(SYS_dup3, fresh, fd, O_CLOEXEC); // our dup3 would end the channel
		close(fresh);
	}
}

void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *counter, unsigned n)
{
	pthread_mutex_lock(mutex);
	*counter += n;
	pthread_cond_broadcast(cond);
	pthread_mutex_unlock(mutex);
}

void await_acknowledged(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *counter, unsigned n)
{
	pthread_mutex_lock(mutex);
	while ((int32_t)(n - *counter) > 0)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return fail(NEXT_EVENT(get_async_event, context->async_fd, false, event)) ? -1 : 0;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event->event_type == IBV_EVENT_CQ_ERR)
		ACKNOWLEDGE(event->element.cq, async_events_completed, 1);
	else if (event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
		ACKNOWLEDGE(event->element.srq, events_completed, 1);
	else
		ACKNOWLEDGE(event->element.qp, events_completed, 1);
}
