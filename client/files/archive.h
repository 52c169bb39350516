/*
 * The files of one save: one safetensors file, or shards and their index. For `all.safetensors`
 * those are `all-ID-00001-of-00002.safetensors` and so on, and `all.safetensors.index.json`. The
 * caller's thread.
 *
 * Each save's shards have an ID of their own, so one rename takes the path from the old save to the
 * new, and no crash can mix the two. Then the old save's files are removed. If a crash leaves both
 * a file and an index, the file counts.
 */
#pragma once

#include <sys/stat.h>

#include "files/safetensors/safetensors.h"

struct archive {
    char *file_path, *index_path; /* NULL if it is a stream, which cannot be replaced. */
    bool is_sharded;

    size_t n_parts;
    struct archive_part {
        struct output out;
        char *path; /* A shard's. */
    } * parts;
    struct output index;
    uint64_t n_indexed;
    bool is_committed;

    /* The save that this one replaces. */
    bool has_old_file, has_old_index;
    struct stat old;
    json_t *old_weight_map; /* NULL unless the old index is one that a save wrote. */
    char *kept_path;        /* What to load for it, if it is kept. */
};

/* What to load for `path`, if it is an index or stands for another file. Else `*found` is NULL. */
gpuc_status archive_find(const char *path, char **found, struct error *err);

/* Look at what is at `path`, which may be NULL. Call archive_close even after a failure. */
gpuc_status archive_init(struct archive *archive, const char *path, struct error *err);

/* Open the parts' outputs. A stream has only one: `path`, or if that is NULL `fd`. */
gpuc_status archive_open(struct archive *archive, const char *path, int fd, size_t n_parts,
                         uint64_t total_bytes, struct error *err);

/* Put a tensor in the index, if there is one. */
gpuc_status archive_note(struct archive *archive, size_t part, const char *name, struct error *err);

/* If the old save has any of these tensors, keep it under a new name, numbered from `label`. */
gpuc_status archive_keep_old(struct archive *archive, const char *const *names, size_t n_names,
                             uint64_t label, struct error *err);

gpuc_status archive_commit(struct archive *archive, struct error *err);
void archive_close(struct archive *archive); /* Without a commit, this leaves nothing behind. */
