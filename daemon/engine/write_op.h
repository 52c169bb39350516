/* The state of a write, and the steps that its files share. */
#pragma once

#include "engine/write.h"

struct write {
    const struct change *change, *end; /* The one in hand. */
    change_answer *answer;
    struct slot *slot;

    struct hold fresh;    /* A block on its way into the draft. */
    uint64_t kept_bytes;  /* How much of the draft's elements it had before this change. */
    uint64_t needed_rows; /* While it grows. */
    task_step *then;      /* After it has moved. */
};

static inline struct vector *write_draft(const struct write *op)
{
    return op->slot->update.after;
}

/* Start altering the vector of the change in hand, which must grant `access` and be sound. */
gpuc_status write_derive(struct task *task, unsigned access);

/* Copy the kept bytes to the `fresh` block, and make that the draft's; then go on with `then`. */
task_step write_move;

/* Answer for the change in hand, and go on to the next. */
task_step write_done;
task_step write_advance; /* Only go on. */

/* The first step of each kind of change. */
task_step create_begin, put_begin, overwrite_begin;  /* write_elements.c */
task_step append_begin, reserve_begin, resize_begin; /* write_rows.c */
task_step map_begin, commit_mapped_begin;            /* write_mapped.c */

/* Refuse a vector of no dimensions, or one that would overflow with this many rows. */
gpuc_status rows_check(struct task *task, const struct name *name, const gpuc_type *type,
                       uint64_t n_rows);
