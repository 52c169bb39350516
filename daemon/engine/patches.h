/*
 * One reader's patches: the parts of its range that have been overwritten, each with the copy that
 * still has the old bytes. Only the first write of a byte leaves a patch, and readers share the
 * copies. Where that would take too many patches, or hold much more memory than the range has, the
 * reader gets one copy of the whole range instead. Loop thread.
 */
#pragma once

#include "engine/engine.h"

struct patches {
    struct range range;
    struct quota *quota;
    RB_HEAD(patch_tree, patch) tree; /* No two overlap. */
    size_t n_patches, n_refs;
    uint64_t held_bytes; /* The size of the copies that it holds. */
    uint64_t patched_bytes;
    bool failed; /* Some old bytes are gone. */
};

struct patches *patches_new(struct range range, struct quota *quota); /* NULL if memory runs out. */
struct patches *patches_ref(struct patches *patches);                 /* Takes NULL. */
void patches_unref(struct patches *patches);                          /* Takes NULL. */

/*
 * How many bytes at the start of `part` lie in one place. `address` is where, or 0 if they are
 * still in the block.
 */
uint64_t patches_find(struct patches *patches, struct range part, uint64_t *address);

/* One write's old bytes, while they are handed round. Set `undo`, and free `places` at the end. */
struct patch_source {
    const struct undo *undo;
    uint64_t *places; /* Those of its pieces, once they have been read from the device. */
    size_t n_rounds;  /* For task_pace. */
};

/* Waits. Takes what it lacks of the old bytes, or else has `failed`. */
void patches_take(struct task *task, struct patches *patches, struct patch_source *source);
