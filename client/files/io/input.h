/*
 * Reads a file or a pipe through a buffer, so that a parser can look ahead. The caller's thread.
 *
 * An input that cannot be uploaded as it is, such as text, is converted into a spool: a temporary
 * file with no name. The input then switches to the spool, and the code above it need not know.
 */
#pragma once

#include <stdbool.h>

#include "files/io/output.h"

enum { INPUT_BUFFER_BYTES = 1 << 20 };

struct input {
    int fd;
    bool owns_fd;
    bool regular;          /* A regular file: it has a size, and pread works on it. */
    bool at_end;           /* read has returned 0. The buffer may still hold bytes. */
    uint64_t offset_bytes; /* The file's offset of the first byte that is not buffered yet. */
    uint64_t size_bytes;   /* If regular. */
    char *buffer;
    size_t start, end; /* The bytes "ahead": buffered, and not yet consumed. */
};

/* Open `path`, or if it is NULL borrow `fd`. Call input_close even after a failure. */
gpuc_status input_open(struct input *in, const char *path, int fd, struct error *err);
void input_close(struct input *in);

/* Buffer at least `size` bytes (at most INPUT_BUFFER_BYTES), or all that are left. */
gpuc_status input_peek(struct input *in, size_t size, struct error *err);

static inline const char *input_bytes(const struct input *in)
{
    return in->buffer + in->start;
}

static inline size_t input_ahead(const struct input *in)
{
    return in->end - in->start;
}

/* The file's offset of the next byte to be consumed. */
static inline uint64_t input_position(const struct input *in)
{
    return in->offset_bytes - input_ahead(in);
}

/* For a regular input. */
static inline uint64_t input_left_bytes(const struct input *in)
{
    return in->size_bytes - min_u64(input_position(in), in->size_bytes);
}

/* This looks only at the bytes ahead, so peek first. */
bool input_starts_with(const struct input *in, const char *magic, size_t size);

/* Read exactly `size` bytes, or fail with GPUC_E_FORMAT. input_read_at consumes nothing. */
gpuc_status input_read(struct input *in, void *bytes, size_t size, struct error *err);
gpuc_status input_read_at(const struct input *in, uint64_t offset_bytes, void *bytes, size_t size,
                          struct error *err);

/* Take over the spool's descriptor, and read from its start in place of the old file. */
gpuc_status input_switch(struct input *in, struct output *spool, struct error *err);

/*
 * If the input is not regular, copy what is left of it to a spool, and switch to that. It stops
 * soon after it has more than `most_bytes`, so that a pipe with no end does not fill the disk.
 */
gpuc_status input_make_regular(struct input *in, uint64_t most_bytes, struct error *err);

/* Skip a byte order mark. If it is that of UTF-16 or UTF-32, switch to a spool in UTF-8. */
gpuc_status input_make_utf8(struct input *in, struct error *err);
