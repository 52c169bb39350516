/* The header of a safetensors file, and what gpustage keeps in its metadata. Any thread. */
#pragma once

#include <jansson.h>

#include "files/io/input.h"

struct tensor {
    const char *name;
    gpuc_type type;        /* It has passed type_check. */
    uint64_t offset_bytes; /* In the file. */
    const char *group;     /* NULL if the file does not say. */
    bool has_mode;
    uint32_t mode;
};

struct safetensors {
    struct tensor *tensors; /* In the order of their bytes. */
    size_t n_tensors;
    json_t *header, *metadata; /* These own the names. */
};

/* Read and check the header. A pipe is spooled. Deinit `file` even after a failure. */
gpuc_status safetensors_read(struct safetensors *file, struct input *in, struct error *err);
void safetensors_deinit(struct safetensors *file);

/* The same in two steps. Between them nothing is spooled yet, and the header tells the size. */
gpuc_status safetensors_read_header(struct safetensors *file, struct input *in, struct error *err);
uint64_t safetensors_declared_bytes(const struct safetensors *file);
gpuc_status safetensors_read_tensors(struct safetensors *file, struct input *in, struct error *err);

/* Free the tensors' names and groups ahead of the rest. */
void safetensors_drop_names(struct safetensors *file);

/*
 * Make all that comes before the elements, which are to follow in the order of `tensors`. Their
 * offsets are ignored. On success the caller frees `*bytes`.
 */
gpuc_status safetensors_make_header(char **bytes, size_t *size, const struct tensor *tensors,
                                    size_t n_tensors, struct error *err);

/*
 * Read the index of a sharded model. `*weight_map` maps each tensor's name to the name of its file.
 * The caller decrefs it, even after a failure. `*is_saved` says whether a save wrote the index.
 */
gpuc_status safetensors_read_index(json_t **weight_map, bool *is_saved, struct input *in,
                                   struct error *err);
