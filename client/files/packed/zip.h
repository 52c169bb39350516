/* Zip files, as .npz is one, by zlib's minizip. The caller's thread. */
#pragma once

#include "files/io/input.h"
#include "files/io/output.h"
#include "wire/limits.h"

/* minizip's view of a file. It and the two structs below must not move. */
struct zip_stream {
    int fd;
    struct output *out; /* If it is being written. */
    uint64_t position, size_bytes;
    struct error failure; /* Why a read or a write failed, unless its code is GPUC_OK. */
};

struct zip_reader {
    struct zip_stream stream;
    void *zip;
    uint64_t n_left, n_unpacked_bytes;
    bool has_begun;
    char name[2 * WIRE_NAME_BYTES]; /* Of the current member. */
};

bool zip_starts(const struct input *in); /* It looks at the first five bytes ahead. */

/* It spools a pipe. Close the reader even after a failure, and before the input. */
gpuc_status zip_reader_open(struct zip_reader *reader, struct input *in, struct error *err);
void zip_reader_close(struct zip_reader *reader);

/* Go to the next member that is a file of the user's. `*found` is false after the last. */
gpuc_status zip_reader_next(struct zip_reader *reader, bool *found, struct error *err);

/* Add the current member's bytes to a spool, and flush that. */
gpuc_status zip_reader_unpack(struct zip_reader *reader, struct output *spool, struct error *err);

/* Switch the input to a spool with the zip's only member, whose name the reader keeps. */
gpuc_status zip_unpack_only_member(struct zip_reader *reader, struct input *in, struct error *err);

/* minizip writes no larger count, unless the file is also too long for 32 bits. */
enum { ZIP_MAX_MEMBERS = UINT16_MAX };

struct zip_writer {
    struct zip_stream stream;
    void *zip;
    struct output *target;
    struct output spool; /* For a target that cannot go back, as a pipe cannot. */
};

/* Close the writer even after a failure. Members are stored as they are, as np.savez does. */
gpuc_status zip_writer_open(struct zip_writer *writer, struct output *target, struct error *err);
gpuc_status zip_writer_add(struct zip_writer *writer, const char *name, struct error *err);
gpuc_status zip_writer_finish(struct zip_writer *writer, struct error *err);
void zip_writer_close(struct zip_writer *writer);

/* A gpuc_io_fn that adds to the last member. Its failure is in `stream.failure`. */
gpuc_status zip_write(void *context, uint64_t offset_bytes, void *bytes, size_t size_bytes);
