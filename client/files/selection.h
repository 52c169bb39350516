/*
 * The vectors of a save or a copy, as they were at one instant. The daemon keeps them so, in the
 * connection's snapshot. One of release 0.1.0 has none, and there a batch of gets holds a version
 * of each. The connection's thread.
 */
#pragma once

#include <stdbool.h>

#include "gpuclient_files.h"
#include "wire/error.h"

struct selected {
    gpuc_type type;
    uint64_t version;
    uint32_t mode;
    gpuc_state state;
    const gpuc_value *value; /* NULL if it is in the snapshot. */
    char *name;              /* With the prefix. It owns `group` too. */
    const char *group;
};

struct selection {
    gpuc_conn *conn;
    struct error *err;
    const gpuc_file *file;
    const char *purpose; /* For messages: "save" or "copy". */
    bool has_snapshot;
    gpuc_result *held; /* It owns the values. */

    /* The first `n_whole` are in order of name. Those after them are torn or lost. */
    struct selected *vectors;
    size_t n_vectors, n_whole, capacity;
};

/* Take the names, or if there are none all that have the prefix. Deinit it even after a failure. */
gpuc_status selection_take(struct selection *selection, gpuc_conn *conn, const gpuc_file *file,
                           const char *const *names, size_t n_names, const char *purpose);
void selection_deinit(struct selection *selection);

/* What the file calls it. */
const char *selected_name(const struct selection *selection, const struct selected *vector);

/* The error for one that is torn or lost. */
gpuc_status selected_describe_damage(const struct selected *vector, struct error *err);

/* How many to fetch at once: no more than one reply has room for, if they are small. */
size_t selection_count_fetch(const struct selected *vectors, size_t n_left);

/* Get the values of a few of them, in one batch. `*values` is NULL if they have theirs already. */
enum { SELECTION_FETCH_VECTORS = 1024 };
gpuc_status selection_fetch(struct selection *selection, const struct selected *vectors, size_t n,
                            gpuc_result **values);
