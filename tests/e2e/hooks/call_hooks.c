/* Hooks on the daemon's calls to libc, msgpack-c, the supervisor and the catalog. */
#include <errno.h>
#include <grp.h>
#include <msgpack.h>
#include <pwd.h>
#include <unistd.h>

#include "hook.h"
#include "store/store.h"
#include "support/heap_faults.h"
#include "wire/ring.h"
#include "wire/socket.h"

bool heap_fault_fires(const char *call)
{
    return hook_fires(HOOK_NO_MEMORY, call);
}

/* The linker cannot reach the allocations within a shared msgpack-c. */
WRAP(bool, msgpack_zone_init, msgpack_zone *zone, size_t size)
{
    return !heap_fault_fires("zone") && __real_msgpack_zone_init(zone, size);
}

WRAP(void *, msgpack_zone_malloc_expand, msgpack_zone *zone, size_t size)
{
    return heap_fault_fires("zone") ? NULL : __real_msgpack_zone_malloc_expand(zone, size);
}

WRAP(msgpack_unpack_return, msgpack_unpack, const char *bytes, size_t size, size_t *offset,
     msgpack_zone *zone, msgpack_object *root)
{
    return heap_fault_fires("unpack") ? MSGPACK_UNPACK_NOMEM_ERROR
                                      : __real_msgpack_unpack(bytes, size, offset, zone, root);
}

/* The catalog's writes. A kill can cut one short between pages, but no header field spans two. */
WRAP(ssize_t, pwrite, int fd, const void *bytes, size_t size, off_t offset)
{
    bool header = offset < (off_t)sizeof(struct journal_header);

    if (hook_fires(HOOK_REFUSE, "catalog")) {
        errno = ENOSPC;
        return -1;
    }
    hook_maybe_kill(header ? "commit written" : "before commit");
    if (!header && hook_is_armed(HOOK_KILL)) {
        __real_pwrite(fd, bytes, size / 2, offset);
        hook_maybe_kill("commit half written");
    }

    ssize_t written = __real_pwrite(fd, bytes, size, offset);
    if (header)
        hook_maybe_kill("committed");
    return written;
}

static bool committed_since_step;

WRAP(gpuc_status, journal_append, struct journal *journal, struct pack *commit, struct error *err)
{
    committed_since_step = true;
    return hook_sabotages(SABOTAGE_REPLY_BEFORE_COMMIT)
               ? GPUC_OK
               : __real_journal_append(journal, commit, err);
}

WRAP(gpuc_status, journal_step_rewrite, struct journal *journal, struct pack *commit,
     journal_writer *produce, void *context, struct error *err)
{
    if (hook_sabotages(SABOTAGE_SLOW_REWRITE) && !committed_since_step)
        return GPUC_OK;
    committed_since_step = false;
    return __real_journal_step_rewrite(journal, commit, produce, context, err);
}

WRAP(gpuc_status, store_mark_dirty, struct store *store, struct undo *undo, struct error *err)
{
    return hook_sabotages(SABOTAGE_NO_DIRTY_MARK) ? GPUC_OK
                                                  : __real_store_mark_dirty(store, undo, err);
}

/* Whether a bell is sent depends on timing, so one would shift the count of sites. */
WRAP(ssize_t, socket_send, int fd, const struct iovec *parts, size_t n_parts, int passed_fd)
{
    if (parts[0].iov_len != 1 || *(const unsigned char *)parts[0].iov_base != RING_BELL)
        hook_maybe_kill("before reply");
    return __real_socket_send(fd, parts, n_parts, passed_fd);
}

WRAP(ssize_t, rings_write, struct rings *rings, const char *from, size_t size)
{
    hook_maybe_kill("before reply");
    return __real_rings_write(rings, from, size);
}

WRAP(gpuc_status, supervisor_store, struct supervisor *supervisor, const char *name, int fd,
     struct error *err)
{
    if (hook_fires(HOOK_REFUSE, "store"))
        return error_set(err, GPUC_E_DEVICE, "injected");
    if (hook_sabotages(SABOTAGE_COMMIT_BEFORE_STORE))
        return GPUC_OK;
    hook_maybe_kill("allocated");

    gpuc_status st = __real_supervisor_store(supervisor, name, fd, err);
    hook_maybe_kill("stored");
    return st;
}

WRAP(void, supervisor_forget, struct supervisor *supervisor, const char *name)
{
    hook_maybe_kill("freed");
    __real_supervisor_forget(supervisor, name);
}

/* The directory. It has one more user and one more group, whose entry needs a large buffer. */

enum { SLOW_ID = 61999, SLOW_GROUP_BYTES = 100000 };

static void directory_dawdle(void)
{
    while (hook_sabotages(SABOTAGE_SLOW_DIRECTORY))
        usleep(1000);
}

static int slow_user(struct passwd *entry, struct passwd **found)
{
    directory_dawdle();
    *entry = (struct passwd){ .pw_name = "slow", .pw_uid = SLOW_ID };
    *found = entry;
    return 0;
}

WRAP(int, getpwuid_r, uid_t uid, struct passwd *entry, char *buffer, size_t size,
     struct passwd **found)
{
    return uid == SLOW_ID ? slow_user(entry, found)
                          : __real_getpwuid_r(uid, entry, buffer, size, found);
}

WRAP(int, getpwnam_r, const char *name, struct passwd *entry, char *buffer, size_t size,
     struct passwd **found)
{
    return strcmp(name, "slow") == 0 ? slow_user(entry, found)
                                     : __real_getpwnam_r(name, entry, buffer, size, found);
}

WRAP(int, getgrgid_r, gid_t gid, struct group *entry, char *buffer, size_t size,
     struct group **found)
{
    if (gid != SLOW_ID)
        return __real_getgrgid_r(gid, entry, buffer, size, found);
    directory_dawdle();
    *entry = (struct group){ .gr_name = "crowd", .gr_gid = SLOW_ID };
    *found = size < SLOW_GROUP_BYTES ? NULL : entry;
    return *found ? 0 : ERANGE;
}
