/*
 * Buffered writing to a file, a pipe or a spool. A failed write raises no signal. The caller's
 * thread.
 *
 * A regular file is replaced whole or not at all: the bytes go to a new file beside it, the draft,
 * which output_commit syncs and renames over it.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "wire/error.h"

struct output {
    int fd;
    bool owns_fd;
    bool positioned;     /* A draft or a spool. It is written with pwrite. */
    bool spool;          /* A file with no name in the temporary folder. */
    uint64_t size_bytes; /* Written or reserved so far, not counting the buffer. */
    char *target;        /* The path that output_commit replaces, or NULL. */
    char *draft;         /* The draft's path, or NULL while it has none. */
    char *buffer;
    size_t used; /* Bytes in the buffer. */
};

/* Open `path`, or if it is NULL borrow `fd`. Call output_close even after a failure. */
gpuc_status output_open(struct output *out, const char *path, int fd, struct error *err);
gpuc_status output_open_spool(struct output *out, struct error *err);

/* A draft for `path`, with the owner and mode of `like` unless that is NULL. */
gpuc_status output_open_like(struct output *out, const char *path, const struct stat *like,
                             struct error *err);

/* Flush. A draft is then synced, and renamed to its target. */
gpuc_status output_commit(struct output *out, struct error *err);

/* This removes a draft that was not committed. */
void output_close(struct output *out);

gpuc_status output_write(struct output *out, const void *bytes, size_t size, struct error *err);
gpuc_status output_flush(struct output *out, struct error *err);

/* Write at any offset of a spool, bypassing the buffer. */
gpuc_status output_write_at(struct output *out, uint64_t offset_bytes, const void *bytes,
                            size_t size, struct error *err);

/* Set aside the output's next `size_bytes`, and describe them in `io` for a request to fill. */
gpuc_status output_reserve(struct output *out, uint64_t size_bytes, gpuc_io *io, struct error *err);
