#include "store/disk/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 5000, LOCK_RETRY_MS = 10 };

/* Make each folder of the path that is missing. Returns whether it made the last one. */
static bool folders_make(const char *path)
{
    char prefix[PATH_MAX];

    snprintf(prefix, sizeof prefix, "%s", path);
    for (char *slash = strchr(prefix + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0;
}

static gpuc_status folder_lock(const struct folder *folder, struct error *err)
{
    for (unsigned waited_ms = 0; flock(folder->fd, LOCK_EX | LOCK_NB) < 0;
         waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return folder_fail(folder, "lock", NULL, err);
        if (waited_ms >= LOCK_PATIENCE_MS)
            return error_set(err, GPUC_E_IO,
                             "the state folder %s is in use by another daemon, which holds its "
                             "lock; give each daemon a --state-dir of its own",
                             folder->path);
        usleep(LOCK_RETRY_MS * 1000);
    }
    return GPUC_OK;
}

gpuc_status folder_open(struct folder *folder, const char *path, struct error *err)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

    *folder = (struct folder){ open(path, flags), path };
    if (folder->fd < 0 && errno == ENOENT) {
        if (!folders_make(path) && errno != EEXIST)
            return folder_fail(folder, "make", NULL, err);
        folder->fd = open(path, flags);
    }
    return folder->fd < 0 ? folder_fail(folder, "open", NULL, err) : folder_lock(folder, err);
}

void folder_close(struct folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
    folder->fd = -1;
}

struct file_name file_name_of(const char *prefix, uint64_t number)
{
    struct file_name name;

    snprintf(name.text, sizeof name.text, "%s%" PRIu64, prefix, number);
    return name;
}

bool file_name_parse(const char *name, const char *prefix, uint64_t *number)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    *number = strtoull(name + strlen(prefix), NULL, 10);
    return strcmp(name, file_name_of(prefix, *number).text) == 0;
}

gpuc_status folder_fail(const struct folder *folder, const char *verb, const char *name,
                        struct error *err)
{
    if (!name)
        return error_set(err, GPUC_E_IO, "cannot %s the state folder %s: %m", verb, folder->path);
    return error_set(err, GPUC_E_IO, "cannot %s %s/%s: %m", verb, folder->path, name);
}

int folder_open_file(const struct folder *folder, const char *name, int flags)
{
    int fd = openat(folder->fd, name, flags | O_CLOEXEC, 0600);

    if (fd < 0 && errno == EINVAL && (flags & O_DIRECT))
        fd = openat(folder->fd, name, (flags & ~O_DIRECT) | O_CLOEXEC, 0600);
    return fd;
}

/*
 * Whether a transfer that has just failed is worth another try. Some file systems, and some kinds
 * of pinned memory, refuse O_DIRECT only at this point.
 */
static bool file_may_retry(int fd)
{
    int cause = errno, flags = fcntl(fd, F_GETFL);
    bool may_retry =
        cause == EINTR || ((cause == EINVAL || cause == EFAULT) && (flags & O_DIRECT) &&
                           fcntl(fd, F_SETFL, flags & ~O_DIRECT) == 0);

    errno = cause;
    return may_retry;
}

bool file_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        struct iovec rest = { (char *)bytes + done, size - done };
        ssize_t written = pwritev(fd, &rest, 1, (off_t)(offset + done));

        if (written >= 0)
            done += (size_t)written;
        else if (!file_may_retry(fd))
            return false;
    }
    return true;
}

bool file_read(int fd, void *bytes, size_t *size, uint64_t offset)
{
    for (size_t done = 0; done < *size;) {
        struct iovec rest = { (char *)bytes + done, *size - done };
        ssize_t got = preadv(fd, &rest, 1, (off_t)(offset + done));

        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            *size = done;
        else if (!file_may_retry(fd))
            return false;
    }
    return true;
}

gpuc_status folder_sync(const struct folder *folder, struct error *err)
{
    return fsync(folder->fd) == 0 ? GPUC_OK : folder_fail(folder, "sync", NULL, err);
}
