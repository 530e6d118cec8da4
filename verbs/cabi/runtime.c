//go:build cabi

// The linker sends the Go runtime's calls of sigaction and pthread_create here, so that the
// program's signals stay its own.
#include <stdlib.h>

#include "_cgo_export.h"
#include "calls.h"

// The front has them, and loads this library.
#pragma weak iwarp_runtime_sigaction
#pragma weak iwarp_runtime_thread

#define HIDDEN __attribute__((visibility("hidden")))

// Go's exports must have these types.
#define DECLARE(name, ...) int iwarp_##name(__VA_ARGS__);
IWARP_CALLS(DECLARE)

HIDDEN int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return iwarp_runtime_sigaction(number, action, old);
}

struct start {
	void *(*function)(void *);
	void *argument;
};

static void *begin(void *pointer)
{
	struct start start = *(struct start *)pointer;
	free(pointer);
	iwarp_runtime_thread();
	return start.function(start.argument);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

HIDDEN int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*function)(void *), void *argument)
{
	struct start *start = malloc(sizeof *start);
	if (!start)
		return EAGAIN;
	*start = (struct start){function, argument};
	int error = __real_pthread_create(thread, attr, begin, start);
	if (error)
		free(start);
	return error;
}
