// The warning for a program that never looked for the device. `iwarpd run` becomes the program,
// and leaves "PID:PATH" in a variable. Another process that uses the device makes that file.
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "front.h"

// Out of the way of the numbers that shells and their scripts use.
enum { SPARE_DESCRIPTORS = 200 };

static pid_t started;
static char path[PATH_MAX];
static atomic_bool used;
// Many programs close their standard error on the way out.
static int output = -1;
static struct stat output_was;

__attribute__((constructor)) static void set_up(void)
{
	const char *notice = getenv("IWARP_RUN_NOTICE");
	if (notice && sscanf(notice, "%d:%4095[^\n]", &started, path) == 2 && started == getpid()) {
		output = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, SPARE_DESCRIPTORS);
		fstat(output, &output_was);
	}
}

static bool has_output(void)
{
	struct stat now;
	return output >= 0 && !fstat(output, &now) && now.st_dev == output_was.st_dev && now.st_ino == output_was.st_ino;
}

void forget_notice(void)
{
	if (has_output())
		close(output);
	output = -1;
}

void note_use(void)
{
	if (atomic_exchange(&used, true) || !*path)
		return;
	if (started == getpid())
		forget_notice();
	else if (!kill(started, 0))
		mknod(path, S_IFREG | 0600, 0);
}

void warn_if_unused(void)
{
	static const char warning[] = "iwarp: warning: the program never opened the RDMA device. It may need an option to use RDMA, "
				      "or have libibverbs linked in statically.\n";
	if (started == getpid() && unlink(path) && has_output())
		(void)!write(output, warning, sizeof warning - 1);
}

// Shells leave this way.
OVERRIDE(void, _exit, int status)
{
	warn_if_unused();
	_Exit(status);
}
