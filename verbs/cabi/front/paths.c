// The names under which programs look for a device: /sys/class/infiniband, the connection
// manager's device, and libibverbs by dlopen. Containers often forbid mounts, so the C library's
// calls are sent to the files beside this library instead.
#include <alloca.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "front.h"

static bool starts_with(const char *text, const char *start) { return text && !strncmp(text, start, strlen(start)); }

#define REDIRECTED(path)                                                       \
	(starts_with(path, "/sys/class/infiniband")                            \
		 ? strcat(strcpy(alloca(strlen(home) + strlen(path) + 1), home), path) \
		 : path)

// REDIRECT overrides a function that has a parameter called path.
#define LIST(...) __VA_ARGS__
#define REDIRECT(type, name, parameters, arguments) \
	OVERRIDE(type, name, LIST parameters)       \
	{                                           \
		path = REDIRECTED(path);            \
		return NEXT(name) arguments;        \
	}
#define REDIRECT_64(type, name, parameters, arguments) \
	REDIRECT(type, name, parameters, arguments)    \
	REDIRECT(type, name##64, parameters, arguments)

REDIRECT_64(FILE *, fopen, (const char *path, const char *mode), (path, mode))
REDIRECT_64(int, stat, (const char *path, void *status), (path, status))
REDIRECT_64(int, lstat, (const char *path, void *status), (path, status))
REDIRECT_64(int, fstatat, (int at, const char *path, void *status, int flags), (at, path, status, flags))
REDIRECT_64(int, scandir, (const char *path, void *list, void *filter, void *order), (path, list, filter, order))
REDIRECT_64(int, glob, (const char *path, int flags, void *on_error, void *found), (path, flags, on_error, found))
REDIRECT(int, statx, (int at, const char *path, int flags, unsigned mask, void *status), (at, path, flags, mask, status))
REDIRECT(DIR *, opendir, (const char *path), (path))
REDIRECT(int, chdir, (const char *path), (path))
REDIRECT(int, access, (const char *path, int mode), (path, mode))
REDIRECT(int, eaccess, (const char *path, int mode), (path, mode))
REDIRECT(int, euidaccess, (const char *path, int mode), (path, mode))
REDIRECT(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags))
REDIRECT(ssize_t, readlink, (const char *path, char *target, size_t room), (path, target, room))
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t room), (path, name, value, room))
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t room), (path, name, value, room))
REDIRECT(char *, __realpath_chk, (const char *path, char *resolved, size_t room), (path, resolved, room))

// dlsym may give the oldest version of realpath, which does not allocate.
OVERRIDE(char *, realpath, const char *path, char *resolved) { return override___realpath_chk(path, resolved, PATH_MAX); }

// Binaries for glibc before 2.33 call these in place of stat and lstat.
#define OLD_STAT(name, new_name) \
	OVERRIDE(int, name, int version, const char *path, void *status) { return (void)version, override_##new_name(path, status); }
OLD_STAT(__xstat, stat)
OLD_STAT(__xstat64, stat64)
OLD_STAT(__lxstat, lstat)
OLD_STAT(__lxstat64, lstat64)

#define OPEN(name, parameters, arguments)                                       \
	OVERRIDE(int, name, LIST parameters, ...)                               \
	{                                                                       \
		mode_t mode = 0;                                                \
		if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {      \
			va_list rest;                                           \
			va_start(rest, flags);                                  \
			mode = va_arg(rest, mode_t);                            \
			va_end(rest);                                           \
		}                                                               \
		if (path && !strcmp(path, "/dev/infiniband/rdma_cm"))           \
			return open_channel(CM_CHANNEL);                        \
		path = REDIRECTED(path);                                        \
		return NEXT(name)(LIST arguments, mode);                        \
	}                                                                       \
	OVERRIDE(int, __##name##_2, LIST parameters) { return override_##name(LIST arguments, 0); }

OPEN(open, (const char *path, int flags), (path, flags))
OPEN(open64, (const char *path, int flags), (path, flags))
OPEN(openat, (int at, const char *path, int flags), (at, path, flags))
OPEN(openat64, (int at, const char *path, int flags), (at, path, flags))

// Any copy of libibverbs counts, also one that a Python wheel has renamed to libibverbs-HASH.so.
static bool is_libibverbs(const char *path)
{
	const char *slash = path ? strrchr(path, '/') : NULL, *name = slash ? slash + 1 : path;
	return starts_with(name, "libibverbs.so") || starts_with(name, "libibverbs-");
}

static char stand_in[PATH_MAX + 32];

__attribute__((noinline)) static const char *library_for(const char *path)
{
	if (!is_libibverbs(path))
		return path;
	sprintf(stand_in, "%s/libiwarp-dlopen.so", home);
	return stand_in;
}

// dlsym on a handle would pass us by. The real dlopen takes its search path from its return
// address, so this must be a tail call.
OVERRIDE(void *, dlopen, const char *path, int flags) { return NEXT(dlopen)(library_for(path), flags); }
