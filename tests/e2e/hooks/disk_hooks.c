/*
 * A layer under the state folder. It traces every call that changes or syncs anything there, so
 * that harness/power.py can work out what a power cut might leave, and it can fail those calls. No
 * sync reaches the real disk.
 *
 * The trace is the file $GPUSTAGE_HOOKS.disk. Each event is a line, "kind inode offset size name",
 * and that of a write is followed by its bytes.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "engine/disk/checkpoint.h"
#include "hook.h"
#include "store/disk/folder.h"
#include "support/require.h"

static char folder_path[PATH_MAX];
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

WRAP(gpuc_status, folder_open, struct folder *folder, const char *path, struct error *err)
{
    gpuc_status st = __real_folder_open(folder, path, err);

    if (st == GPUC_OK)
        REQUIRE(realpath(path, folder_path));
    hook_note_tidying(false); /* The last daemon may have been killed in the middle of that. */
    return st;
}

/* It begins before a `sync` has its answer, and ends some time after. */
WRAP(void, checkpoint_tidy, struct checkpoint *checkpoint, struct task *task)
{
    hook_note_tidying(true);
    __real_checkpoint_tidy(checkpoint, task);
    hook_note_tidying(false);
}

static bool is_in_folder(int fd)
{
    char link[32], path[PATH_MAX];
    size_t size = strlen(folder_path);

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return size && readlink(link, path, sizeof path) >= (ssize_t)size &&
           memcmp(path, folder_path, size) == 0;
}

struct event {
    const char *kind;
    int fd; /* Of the file, or for a change of names the folder's. */
    off_t offset, size;
    const char *name;
    const void *bytes;
};

static void trace(struct event event)
{
    char path[PATH_MAX], line[256];
    struct stat status;
    int cause = errno;

    snprintf(path, sizeof path, "%s.disk", getenv("GPUSTAGE_HOOKS"));
    REQUIRE(fstat(event.fd, &status) == 0);

    int line_size =
        snprintf(line, sizeof line, "%s %ju %jd %jd %s\n", event.kind, (uintmax_t)status.st_ino,
                 (intmax_t)event.offset, (intmax_t)event.size, event.name ? event.name : "-");
    struct iovec parts[] = { { line, (size_t)line_size },
                             { (void *)event.bytes, event.bytes ? (size_t)event.size : 0 } };
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(writev(fd, parts, 2) == (ssize_t)(parts[0].iov_len + parts[1].iov_len));
    close(fd);
    errno = cause;
}

/* Calls go one at a time, so that the trace has their order. False if this one is to fail. */
static bool call_begin(const char *site, bool takes_room)
{
    while (hook_sabotages(SABOTAGE_STUCK_DISK))
        usleep(1000);
    pthread_mutex_lock(&one_at_a_time);
    if (hook_fires(HOOK_KILL_AT_DISK, site))
        raise(SIGKILL);
    if (takes_room && hook_sabotages(SABOTAGE_FULL_DISK))
        errno = ENOSPC;
    else if (hook_fires(HOOK_DISK_FAILS, site))
        errno = EIO;
    else
        return true;
    return false;
}

/* The event is traced unless `result`, which it returns, is a failure. */
static ssize_t call_end(ssize_t result, struct event event)
{
    if (result >= 0 && event.kind)
        trace(event);
    pthread_mutex_unlock(&one_at_a_time);
    return result;
}

WRAP(int, openat, int folder, const char *name, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!is_in_folder(folder))
        return __real_openat(folder, name, flags, mode);

    bool goes_ahead = call_begin("open", flags & O_CREAT);
    const char *kind = flags & O_TRUNC ? "truncate" : NULL;
    if (goes_ahead && faccessat(folder, name, F_OK, 0) < 0)
        kind = "create";

    int fd = goes_ahead ? __real_openat(folder, name, flags & ~O_DIRECT, mode) : -1;
    return (int)call_end(fd, (struct event){ kind, fd, .name = name });
}

WRAP(ssize_t, pwritev, int fd, const struct iovec *parts, int n_parts, off_t offset)
{
    if (!is_in_folder(fd))
        return __real_pwritev(fd, parts, n_parts, offset);

    ssize_t size = call_begin("write", true) ? __real_pwritev(fd, parts, 1, offset) : -1;
    return call_end(size, (struct event){ "write", fd, offset, size, .bytes = parts->iov_base });
}

WRAP(ssize_t, preadv, int fd, const struct iovec *parts, int n_parts, off_t offset)
{
    if (!is_in_folder(fd))
        return __real_preadv(fd, parts, n_parts, offset);
    return call_end(call_begin("read", false) ? __real_preadv(fd, parts, n_parts, offset) : -1,
                    (struct event){ 0 });
}

WRAP(int, fallocate, int fd, int mode, off_t offset, off_t size)
{
    if (!is_in_folder(fd))
        return __real_fallocate(fd, mode, offset, size);

    const char *kind = mode & FALLOC_FL_PUNCH_HOLE ? "punch" : "reserve";
    return (int)call_end(call_begin(kind, !mode) ? __real_fallocate(fd, mode, offset, size) : -1,
                         (struct event){ kind, fd, offset, size });
}

WRAP(int, ftruncate, int fd, off_t size)
{
    if (is_in_folder(fd))
        return (int)call_end(call_begin("truncate", false) ? __real_ftruncate(fd, size) : -1,
                             (struct event){ "truncate", fd, size });

    int result = __real_ftruncate(fd, size);
    hook_maybe_kill("truncated"); /* It is the catalog, or new memory. */
    return result;
}

WRAP(int, unlinkat, int folder, const char *name, int flags)
{
    if (!is_in_folder(folder))
        return __real_unlinkat(folder, name, flags);
    return (int)call_end(call_begin("unlink", false) ? __real_unlinkat(folder, name, flags) : -1,
                         (struct event){ "unlink", folder, .name = name });
}

WRAP(int, renameat, int folder, const char *name, int to_folder, const char *to)
{
    char names[128];

    if (!is_in_folder(folder))
        return __real_renameat(folder, name, to_folder, to);
    snprintf(names, sizeof names, "%s/%s", name, to);
    return (int)call_end(call_begin("rename", false) ? __real_renameat(folder, name, folder, to)
                                                     : -1,
                         (struct event){ "rename", folder, .name = names });
}

/* Linux forgets the writes that a sync has failed on, so the trace has that too. */
static int sync_simulate(const char *kind, int fd)
{
    bool goes_ahead = call_begin(kind, false);

    if (!goes_ahead)
        trace((struct event){ "failed-sync", fd, .name = kind });
    return (int)call_end(goes_ahead ? 0 : -1, (struct event){ kind, fd });
}

WRAP(int, fsync, int fd)
{
    return is_in_folder(fd) ? sync_simulate("sync", fd) : __real_fsync(fd);
}

WRAP(int, fdatasync, int fd)
{
    return is_in_folder(fd) ? sync_simulate("sync", fd) : __real_fdatasync(fd);
}

WRAP(int, syncfs, int fd)
{
    return is_in_folder(fd) ? sync_simulate("sync-all", fd) : __real_syncfs(fd);
}
