/* The header of NumPy's .npy format, versions 1 to 3. Any thread. */
#pragma once

#include "files/io/input.h"

#include "wire/limits.h"

#define NPY_MAGIC "\x93NUMPY"

/* A run of big-endian scalars within an item. */
struct npy_swap {
    uint64_t offset_bytes;
    uint64_t size_bytes;
    size_t scalar_bytes;
};

struct npy_header {
    gpuc_type type; /* It has passed type_check. Its record points to the member below. */
    bool fortran_order;
    size_t n_swaps;
    struct npy_swap swaps[WIRE_RECORD_FIELDS];
    gpuc_record record;
    gpuc_field fields[WIRE_RECORD_FIELDS];
    char names[WIRE_RECORD_FIELDS][WIRE_NAME_BYTES + 1];
};

/* `header` must be zeroed, and must not move afterwards. The input is left at the first element. */
gpuc_status npy_read_header(struct npy_header *header, struct input *in, struct error *err);

/* All that comes before the elements. On success the caller frees `*bytes`. */
gpuc_status npy_make_header(const gpuc_type *type, char **bytes, size_t *size_bytes,
                            struct error *err);
gpuc_status npy_write_header(const gpuc_type *type, struct output *out, struct error *err);
