/* Buffered writing, and the drafts that replace a file atomically. The caller's thread. */
#include "files/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/io/path.h"
#include "wire/quiet.h"

enum { OUTPUT_BUFFER_BYTES = 1 << 16 };

/* /var/tmp is preferred because /tmp is often in memory, and a spool may be huge. */
static const char *spool_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");

    if (folder && *folder)
        return folder;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static gpuc_status write_failed(const struct output *out, struct error *err)
{
    const char *cause = strerror(errno);

    if (out->spool)
        return error_set(err, GPUC_E_IO, "cannot write a temporary file in %s: %s; set TMPDIR",
                         spool_folder(), cause);
    return error_set(err, GPUC_E_IO, "cannot write: %s", cause);
}

gpuc_status output_write_at(struct output *out, uint64_t offset_bytes, const void *bytes,
                            size_t size, struct error *err)
{
    struct quiet quiet;
    bool failed = false;

    quiet_begin(&quiet);
    for (size_t done = 0; done < size && !failed;) {
        const char *rest = (const char *)bytes + done;
        ssize_t n = out->positioned
                        ? pwrite(out->fd, rest, size - done, (off_t)(offset_bytes + done))
                        : write(out->fd, rest, size - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){ .fd = out->fd, .events = POLLOUT }, 1, -1);
        else
            failed = true;
    }
    quiet_end(&quiet, failed);
    out->size_bytes = max_u64(out->size_bytes, offset_bytes + size);
    return failed ? write_failed(out, err) : GPUC_OK;
}

gpuc_status output_flush(struct output *out, struct error *err)
{
    size_t size = out->used;

    out->used = 0;
    return size ? output_write_at(out, out->size_bytes, out->buffer, size, err) : GPUC_OK;
}

gpuc_status output_write(struct output *out, const void *bytes, size_t size, struct error *err)
{
    if (size > OUTPUT_BUFFER_BYTES - out->used) {
        gpuc_status st = output_flush(out, err);
        if (st != GPUC_OK)
            return st;
    }
    if (size >= OUTPUT_BUFFER_BYTES)
        return output_write_at(out, out->size_bytes, bytes, size, err);
    memcpy(out->buffer + out->used, bytes, size);
    out->used += size;
    return GPUC_OK;
}

gpuc_status output_reserve(struct output *out, uint64_t size_bytes, gpuc_io *io, struct error *err)
{
    gpuc_status st = output_flush(out, err);
    if (st != GPUC_OK)
        return st;

    /* Allocate the blocks first, so that a full disk shows before the download starts. */
    if (out->positioned && size_bytes) {
        struct quiet quiet;

        quiet_begin(&quiet);
        bool taken = fallocate(out->fd, 0, (off_t)out->size_bytes, (off_t)size_bytes) == 0;
        if (!taken && (errno == EOPNOTSUPP || errno == ENOSYS || errno == EINTR))
            taken = ftruncate(out->fd, (off_t)(out->size_bytes + size_bytes)) == 0;
        quiet_end(&quiet, !taken);
        if (!taken)
            return write_failed(out, err);
    }

    *io = out->positioned ? gpuc_io_file(out->fd, out->size_bytes, size_bytes)
                          : gpuc_io_stream(out->fd, size_bytes);
    out->size_bytes += size_bytes;
    return GPUC_OK;
}

static int open_folder(const struct output *out, int flags, mode_t mode)
{
    char *folder = path_beside(out->target, ".");
    int fd = folder ? open(folder, flags | O_CLOEXEC, mode) : -1;

    free(folder);
    return fd;
}

/* Give the draft a name beside the target. If it is not open yet, create it with `mode`. */
static bool draft_name(struct output *out, mode_t mode)
{
    char name[64], self[32];

    snprintf(name, sizeof name, ".gpustage-%d-%" PRIx64, (int)gettid(), clock_now_ns());
    snprintf(self, sizeof self, "/proc/self/fd/%d", out->fd);

    char *draft = path_beside(out->target, name);
    if (!draft)
        return false;

    bool named = out->fd >= 0
                     ? linkat(AT_FDCWD, self, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) == 0
                     : (out->fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0;
    if (named)
        out->draft = draft;
    else
        free(draft);
    return named;
}

/*
 * `old` describes the file to be replaced, or is NULL. Where O_TMPFILE works, the draft has no name
 * until it is committed, so even SIGKILL leaves nothing behind. Naming it later needs /proc.
 */
static bool draft_open(struct output *out, const struct stat *old)
{
    mode_t mode = old ? 0600 : 0666; /* Private until it has the old file's permissions. */

    out->positioned = true;
    if (access("/proc/self/fd", F_OK) == 0)
        out->fd = open_folder(out, O_WRONLY | O_TMPFILE, mode);
    if (out->fd < 0 && !draft_name(out, mode))
        return false;
    if (old) {
        bool same_group = fchown(out->fd, old->st_uid, old->st_gid) == 0 ||
                          fchown(out->fd, (uid_t)-1, old->st_gid) == 0;
        /* Permissions that were meant for the old group must not pass to another. */
        fchmod(out->fd, old->st_mode & (same_group ? 0777U : 0707U));
    }
    return true;
}

static bool target_open(struct output *out, const char *path)
{
    struct stat old;

    out->target = path_follow(path); /* Replace what a symbolic link points to, not the link. */
    if (!out->target)
        return false;
    if (stat(path, &old) != 0)
        return errno == ENOENT && draft_open(out, NULL);
    /*
     * /dev/stdout and the like lead to a file that is open. After a rename, its owner would be left
     * with the old one.
     */
    if (S_ISREG(old.st_mode) && !path_is_in_proc(out->target))
        return access(out->target, W_OK) == 0 && draft_open(out, &old);

    free(out->target);
    out->target = NULL;
    out->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | (S_ISREG(old.st_mode) ? O_APPEND : 0));
    return out->fd >= 0;
}

gpuc_status output_open(struct output *out, const char *path, int fd, struct error *err)
{
    *out = (struct output){ .fd = path ? -1 : fd, .owns_fd = path != NULL };
    out->buffer = malloc(OUTPUT_BUFFER_BYTES);
    if (!out->buffer)
        return error_no_memory(err);
    return !path || target_open(out, path) ? GPUC_OK : write_failed(out, err);
}

gpuc_status output_open_like(struct output *out, const char *path, const struct stat *like,
                             struct error *err)
{
    gpuc_status st = output_open(out, NULL, -1, err);
    if (st != GPUC_OK)
        return st;

    out->owns_fd = true;
    out->target = strdup(path);
    if (!out->target)
        return error_no_memory(err);
    return (access(path, W_OK) == 0 || errno == ENOENT) && draft_open(out, like)
               ? GPUC_OK
               : write_failed(out, err);
}

gpuc_status output_open_spool(struct output *out, struct error *err)
{
    char path[PATH_MAX];
    gpuc_status st = output_open(out, NULL, -1, err);
    if (st != GPUC_OK)
        return st;

    out->owns_fd = out->positioned = out->spool = true;
    snprintf(path, sizeof path, "%s/gpustage-XXXXXX", spool_folder());
    out->fd = mkostemp(path, O_CLOEXEC);
    return out->fd >= 0 && unlink(path) == 0 ? GPUC_OK : write_failed(out, err);
}

gpuc_status output_commit(struct output *out, struct error *err)
{
    gpuc_status st = output_flush(out, err);
    if (st != GPUC_OK || !out->target)
        return st;

    if (fsync(out->fd) != 0 || (!out->draft && !draft_name(out, 0)) ||
        rename(out->draft, out->target) != 0)
        return write_failed(out, err);
    free(out->draft);
    out->draft = NULL;

    /* The file is whole either way. Syncing the folder only makes its new name durable sooner. */
    int folder = open_folder(out, O_RDONLY, 0);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return GPUC_OK;
}

void output_close(struct output *out)
{
    if (out->draft)
        unlink(out->draft);
    if (out->owns_fd && out->fd >= 0)
        close(out->fd);
    free(out->draft);
    free(out->target);
    free(out->buffer);
    *out = (struct output){ .fd = -1 };
}
