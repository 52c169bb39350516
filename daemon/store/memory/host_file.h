/*
 * One file of the host tier: a memfd that no client ever sees. The supervisor holds a copy of its
 * descriptor, as it does for device memory. The functions block, so they run on a worker, or before
 * or after the loop.
 *
 * Getting pages from the kernel takes twenty times as long as copying into them, and threads that
 * fill one file queue for its lock. So several files are made at once, on a thread each. They are
 * pinned a window at a time, since the driver launches nothing meanwhile.
 */
#pragma once

#include "store/memory/allocation.h"

enum {
    HOST_WINDOW_BYTES = 8 << 20, /* No job may cross from one window to the next. */
    HOST_FILES_AT_ONCE = 12,
};

struct host_file {
    uint64_t id, size_bytes; /* The id is from the same series as an allocation's. */
    int fd;                  /* -1 until it has been made. */
    char *bytes;             /* NULL until then, and if it has failed to survive a restart. */

    /* The host tier's own, on the loop thread. */
    struct host *host;
    struct region region;
    struct recyclable recyclable;
    bool awaits_pinning;
    LIST_ENTRY(host_file) link;

    size_t n_pinned;
    uint64_t addresses[]; /* Where jobs find each window. */
};

struct host_file *host_file_new(uint64_t id, uint64_t size_bytes); /* NULL if memory runs out. */

/* Map the `fd` that an earlier daemon made. */
gpuc_status host_file_import(struct host_file *file, struct error *err);

bool host_file_is_pinned(const struct host_file *file);

/* How many files it pays to prepare at once on this machine. */
size_t host_files_at_once(void);

/*
 * Make those of the files that have no descriptor, and pin them all. It bumps `progress` as it
 * goes. After a failure, those that are not pinned may be half made.
 */
gpuc_status host_files_prepare(struct host_file **files, size_t n_files, struct backend *be,
                               atomic_uint *progress, struct error *err);

/* Undo however much of that has been done. With `discards`, the pages go too, whoever has them. */
void host_file_close(struct host_file *file, struct backend *be, bool discards);
