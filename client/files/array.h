/* An .npy, raw or text file, opened as the source of one upload. The caller's thread. */
#pragma once

#include "files/npy/npy.h"
#include "gpuclient_files.h"

struct array_file {
    gpuc_type type; /* It has passed type_check. */
    gpuc_io io;     /* The elements: little-endian, in C order. */

    gpuc_conn *conn; /* It is asked for room before a spool is made. May be NULL. */
    struct input in;
    struct npy_header *header;   /* If it is an .npy file. */
    struct table_record *record; /* If it is text that is read as records. */
    size_t swapped_bytes;        /* How many of the bytes ahead in the input are already swapped. */
    struct error failure;        /* Why the callback of `io` failed, unless its code is GPUC_OK. */
};

/*
 * For an append, `like` is the type of the vector, which is borrowed, and gives text and raw files
 * their type and row. Otherwise it is NULL. The array must not move. Close it even after a failure.
 */
gpuc_status array_open(struct array_file *array, gpuc_conn *conn, const gpuc_file *given,
                       const gpuc_type *like, struct error *err);
void array_close(struct array_file *array);

/* The same for an .npy file that a descriptor stands at. Nothing is unpacked. */
gpuc_status array_open_npy(struct array_file *array, int fd, struct error *err);

/* A gpuc_io_fn that gives the array's elements in order. Its failure is in `failure`. */
gpuc_status array_read(void *context, uint64_t offset_bytes, void *bytes, size_t size);
