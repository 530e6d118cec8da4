// The life of the Go library in the process: it is loaded at the first call that needs it,
// again in a forked child, and finishes its connections at exit.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "front.h"

struct calls go;
char home[PATH_MAX];

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static enum { UNLOADED, LOADED, BROKEN } _Atomic state;
static unsigned generation; // how many runtimes our ancestors have left in this process
static pid_t process;
static atomic_bool exiting;
static __thread bool attached, is_exiting;

bool loaded(void) { return state == LOADED; }
bool own_process(void) { return getpid() == process; }

// A Go runtime does not survive fork, and cannot be unloaded. To the dynamic linker a copy of the
// file is another library, if its name is new too, and so brings a runtime of its own.
static void *open_copy(char *path)
{
	int from = open(path, O_RDONLY | O_CLOEXEC), to = memfd_create("libiwarp-rnic.so", MFD_CLOEXEC);
	ssize_t sent;
	while ((sent = sendfile(to, from, NULL, INT_MAX)) > 0) {
	}
	char *end = stpcpy(path, "/proc/self/fd/");
	for (unsigned i = 0; i < generation; i++)
		end = stpcpy(end, "./");
	sprintf(end, "%d", to);
	void *library = sent == 0 ? dlopen(path, RTLD_NOW) : NULL;
	close(from);
	close(to);
	return library;
}

static bool load(void)
{
	char path[PATH_MAX + 32];
	sprintf(path, "%s/libiwarp-rnic.so", home);
	take_over_signals();
	void *library = generation ? open_copy(path) : dlopen(path, RTLD_NOW);
	bool complete = library;
#define RESOLVE(name, ...) complete = complete && (go.name = dlsym(library, "iwarp_" #name));
	IWARP_CALLS(RESOLVE)
	if (!complete) {
		dprintf(STDERR_FILENO, "iwarp: cannot load %s/libiwarp-rnic.so: %s\n", home, dlerror() ?: strerror(errno));
		return false;
	}
	return !attach_thread() && !go.start(generation);
}

// The threads that Go starts inherit the mask, and so get none of the program's signals.
static int attach(void)
{
	sigset_t all, mask;
	int cancellation, error = ENODEV;
	sigfillset(&all);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	pthread_mutex_lock(&loading);
	if (state == LOADED) {
		error = attach_thread();
	} else if (state == UNLOADED) {
		state = load() ? LOADED : BROKEN;
		error = loaded() ? 0 : ENODEV;
	}
	pthread_mutex_unlock(&loading);
	attached = !error;
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	pthread_setcancelstate(cancellation, NULL);
	return error;
}

// Other threads would take the connections' end at exit for a failure. On hardware they are dead by then.
static void stop_if_exiting(void)
{
	while (atomic_load_explicit(&exiting, memory_order_relaxed) && !is_exiting)
		pause();
}

int enter(void)
{
	stop_if_exiting();
	int error = attached ? 0 : attach();
	if (!error)
		hold_signals();
	return error;
}

void leave(void)
{
	release_signals();
	stop_if_exiting();
}

static void close_if_ours(int fd)
{
	struct timeval mark;
	socklen_t size = sizeof mark;
	if (!getsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &mark, &size) && mark.tv_sec == IWARP_SOCKET_MARK)
		close(fd);
}

// A child that kept the parent's sockets would keep its connections and ports from closing.
static void close_inherited_sockets(void)
{
	// No opendir: the program's allocator may still be locked for the fork.
	struct dirent64 entries[16];
	int folder = open("/proc/self/fd", O_RDONLY | O_CLOEXEC);
	for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;)
		for (struct dirent64 *e = entries; (char *)e < (char *)entries + size; e = (void *)((char *)e + e->d_reclen))
			if (e->d_name[0] != '.')
				close_if_ours(atoi(e->d_name));
	close(folder);
}

static void before_fork(void) { pthread_mutex_lock(&loading); }
static void in_parent(void) { pthread_mutex_unlock(&loading); }

static void in_child(void)
{
	bool had_runtime = state != UNLOADED;
	process = getpid();
	state = UNLOADED;
	attached = false;
	pthread_mutex_unlock(&loading);
	forget_notice();
	renew_channels();
	if (had_runtime) {
		generation++;
		close_inherited_sockets();
	}
}

static void at_exit(int status, void *unused)
{
	(void)status, (void)unused;
	if (loaded() && own_process()) {
		fflush(NULL); // the wait may be cut short by a signal
		is_exiting = exiting = true;
		GO(finish);
	}
	warn_if_unused();
}

// on_exit from here runs after the destructors of all libraries, which may still use the device.
__attribute__((constructor)) static void set_up(void)
{
	Dl_info self;
	if (dladdr(home, &self) && realpath(self.dli_fname, home))
		*strrchr(home, '/') = '\0';
	process = getpid();
	pthread_atfork(before_fork, in_parent, in_child);
	on_exit(at_exit, NULL);
}
