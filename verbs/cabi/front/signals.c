// Signals stay the program's, although its threads run Go and Go has threads of its own.
//
// Once Go is loaded, every handler is called through relay. A handler must not run on a
// goroutine's small stack, nor call exit or longjmp in the middle of Go, so a signal that arrives
// during a call waits for its end. Go installs no handler at all; relay passes it its own faults.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "front.h"

enum { SIGNAL_STACK_SIZE = 1 << 20 };

static struct sigaction program[NSIG], runtime[NSIG];
static atomic_bool relaying;
static pthread_key_t stack_key;

static __thread volatile enum { IN_PROGRAM, IN_GO, ENTERING_GO } place;
static __thread volatile bool any_held;
static __thread sigset_t held;

OVERRIDE(int, sigaction, int, const struct sigaction *, struct sigaction *);
static int install(int number, const struct sigaction *action);

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return NEXT(sigaction)(number, action, old);
}

static bool is_handler(const struct sigaction *action) { return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN; }
static bool is_go_fault(int number) { return number == SIGSEGV || number == SIGBUS || number == SIGFPE; }
static bool is_fault(int number) { return is_go_fault(number) || number == SIGILL || number == SIGTRAP || number == SIGSYS; }

// hold sends the signal again, and keeps it blocked until release_signals.
static void hold(int number, siginfo_t *info, ucontext_t *context)
{
	int error = errno;
	sigaddset(&held, number);
	sigaddset(&context->uc_sigmask, number);
	any_held = true;
	pthread_sigmask(SIG_BLOCK, &held, NULL);
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
	errno = error;
}

static void call_program(int number, siginfo_t *info, void *context)
{
	struct sigaction action = program[number], reset = {.sa_handler = SIG_DFL};
	if (is_handler(&action)) {
		if (action.sa_flags & SA_RESETHAND)
			install(number, &reset);
		action.sa_sigaction(number, info, context); // a plain handler ignores the last two
	} else if (action.sa_handler == SIG_DFL || (is_fault(number) && info->si_code > 0)) {
		real_sigaction(number, &reset, NULL);
		raise(number);
	}
}

static void relay(int number, siginfo_t *info, void *untyped)
{
	ucontext_t *context = untyped;
	if (place == ENTERING_GO && number == SIGPROF) {
		place = IN_GO;
		sigaddset(&context->uc_sigmask, SIGCHLD);
		sigaddset(&context->uc_sigmask, SIGPROF);
	} else if (place != IN_PROGRAM && !is_fault(number)) {
		hold(number, info, context);
	} else if (place != IN_PROGRAM && info->si_code > 0 && is_handler(&runtime[number])) {
		runtime[number].sa_sigaction(number, info, context);
	} else {
		call_program(number, info, context);
	}
}

static int install(int number, const struct sigaction *action)
{
	struct sigaction real = *action;
	program[number] = *action;
	if (is_handler(action) || is_go_fault(number) || number == SIGPROF) {
		real.sa_sigaction = relay;
		real.sa_flags = (real.sa_flags & ~SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK;
	}
	if (number == SIGPROF)
		sigaddset(&real.sa_mask, SIGCHLD);
	return real_sigaction(number, &real, NULL);
}

// adopt takes over an action that was installed without us.
static void adopt(int number)
{
	struct sigaction action;
	if (!real_sigaction(number, NULL, &action) && action.sa_sigaction != relay &&
	    (is_handler(&action) || is_go_fault(number) || number == SIGPROF))
		install(number, &action);
}

int override_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction before;
	if (!relaying || number == SIGKILL || number == SIGSTOP || !own_process())
		return real_sigaction(number, action, old);
	if (real_sigaction(number, NULL, &before))
		return -1;
	if (before.sa_sigaction == relay)
		before = program[number];
	int result = action ? install(number, action) : 0;
	if (old)
		*old = before;
	return result;
}

static sighandler_t set_handler(int number, sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	return override_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

// The C library's own versions of these do not call sigaction by that name.
OVERRIDE(sighandler_t, signal, int number, sighandler_t handler)
{
	return relaying ? set_handler(number, handler, SA_RESTART) : NEXT(signal)(number, handler);
}

OVERRIDE(sighandler_t, __sysv_signal, int number, sighandler_t handler)
{
	return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}

EXPORT int iwarp_runtime_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	if (old)
		*old = (struct sigaction){.sa_handler = SIG_DFL};
	if (action && number < NSIG)
		runtime[number] = *action;
	return 0;
}

// Go unblocks SIGCHLD and SIGPROF on each thread that it sets up, which would take them from a
// program that waits for them with signalfd. So a SIGPROF lies in wait, and its handler blocks
// both again. All signals must be blocked now.
EXPORT void iwarp_runtime_thread(void)
{
	place = ENTERING_GO;
	syscall(SYS_tgkill, getpid(), gettid(), SIGPROF);
}

static void free_stack(void *stack)
{
	stack_t present;
	if (!sigaltstack(NULL, &present) && present.ss_sp == stack)
		sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
	munmap(stack, SIGNAL_STACK_SIZE);
}

void take_over_signals(void)
{
	if (atomic_exchange(&relaying, true))
		return;
	pthread_key_create(&stack_key, free_stack);
	for (int number = 1; number < NSIG; number++)
		adopt(number);
}

// attach_thread introduces a thread to Go. It gets a signal stack first, since the program's
// handlers may need more than the 32 KiB that Go would give it. The caller restores the mask.
int attach_thread(void)
{
	stack_t stack;
	if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
		void *memory = mmap(NULL, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
		if (memory == MAP_FAILED)
			return ENOMEM;
		sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SIGNAL_STACK_SIZE}, NULL);
		pthread_setspecific(stack_key, memory);
	}
	iwarp_runtime_thread();
	go.attach();
	place = IN_PROGRAM;
	return 0;
}

void hold_signals(void) { place = IN_GO; }

void release_signals(void)
{
	place = IN_PROGRAM;
	if (any_held) {
		sigset_t released = held;
		any_held = false;
		sigemptyset(&held);
		pthread_sigmask(SIG_UNBLOCK, &released, NULL);
	}
}

// dlsym is not safe in a handler, where sigaction is.
__attribute__((constructor)) static void resolve(void) { real_sigaction(SIGINT, NULL, NULL); }
