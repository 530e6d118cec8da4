// The front is libiwarp.so, which a program gets by LD_PRELOAD. It overrides the calls of
// libibverbs that would reach the kernel, and stands in for the kernel below librdmacm.
#ifndef IWARP_FRONT_H
#define IWARP_FRONT_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../calls.h"

#define EXPORT __attribute__((visibility("default")))

// OVERRIDE begins our version of a function of the C library's, whatever its headers make of
// the name. NEXT is the version that the program would have had.
#define OVERRIDE(type, name, ...)                                \
	EXPORT type override_##name(__VA_ARGS__) __asm__(#name); \
	type override_##name(__VA_ARGS__)
#define NEXT(name)                                              \
	({                                                      \
		static void *_Atomic next_;                     \
		if (!next_)                                     \
			next_ = dlsym(RTLD_NEXT, #name);        \
		(__typeof__(override_##name) *)(void *)next_;   \
	})

// loader.c

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
extern struct calls {
	IWARP_CALLS(MEMBER)
} go;

// The folder that this library is in.
extern char home[];

// GO makes a call to Go, which it loads if need be, and gives 0 or an errno.
#define GO(name, ...)                                    \
	({                                               \
		int result_ = enter();                   \
		if (!result_) {                          \
			result_ = go.name(__VA_ARGS__);  \
			leave();                         \
		}                                        \
		result_;                                 \
	})
int enter(void);
void leave(void);
bool loaded(void);
// False in a child of vfork, which shares our variables but not our descriptors and handlers.
bool own_process(void);

// fail gives an errno in both of the ways that callers of libibverbs look for it.
static inline int fail(int error)
{
	if (error)
		errno = error;
	return error;
}

// made ends the making of an object, and unmade its destruction.
static inline void *made(void *object, int error)
{
	if (!error)
		return object;
	free(object);
	errno = error;
	return NULL;
}

static inline int unmade(void *object, int error)
{
	if (!error)
		free(object);
	return fail(error);
}

// signals.c

void take_over_signals(void);
int attach_thread(void);
void hold_signals(void);
void release_signals(void);

// events.c

enum channel { NO_CHANNEL, VERBS_CHANNEL, CM_CHANNEL };
int open_channel(enum channel kind);
enum channel channel_of(int fd);
void renew_channels(void);

int await_event(int fd, bool begun);

// NEXT_EVENT waits for a descriptor's next event, and takes it with a call to Go. Go gives EAGAIN
// if the event has gone with its object meanwhile. begun says that the descriptor was seen open.
#define NEXT_EVENT(name, descriptor, begun, ...)                                                           \
	({                                                                                                 \
		int fd_ = descriptor, error_ = begun;                                                      \
		while (!(error_ = await_event(fd_, error_)) && (error_ = GO(name, fd_, __VA_ARGS__)) == EAGAIN) { \
		}                                                                                          \
		error_;                                                                                    \
	})

// These two take a CQ, SRQ or QP, and the name of its counter of acknowledged events.
#define ACKNOWLEDGE(object, counter, n) acknowledge(&(object)->mutex, &(object)->cond, &(object)->counter, n)
#define AWAIT_ACKNOWLEDGED(object, counter, n) await_acknowledged(&(object)->mutex, &(object)->cond, &(object)->counter, n)
void acknowledge(pthread_mutex_t *, pthread_cond_t *, uint32_t *counter, unsigned n);
void await_acknowledged(pthread_mutex_t *, pthread_cond_t *, const uint32_t *counter, unsigned n);

// cm.c

void await_reader(int fd);

// libfabric.c

// Set if an identifier that is merely bound to loopback is to have no device, as in the kernel.
// Other programs are better served with one, since loopback may be all that they have.
extern atomic_bool loopback_has_no_device;

// notice.c

void note_use(void);
void warn_if_unused(void);
void forget_notice(void);

// Each of these puts its file's calls into a context's tables.
void add_memory_calls(struct verbs_context *);
void add_cq_calls(struct verbs_context *);
void add_qp_calls(struct verbs_context *);

// wr.c

struct qp {
	struct ibv_qp_ex ex;
	struct batch *batch; // NULL unless the QP is for the ibv_wr_* calls
};
int check_wr_operations(uint64_t operations);
int add_wr_calls(struct qp *, const struct ibv_qp_cap *);

#endif
