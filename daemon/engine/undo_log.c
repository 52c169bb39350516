#include "engine/undo_log.h"

#include <stdlib.h>

#include "engine/await.h"
#include "engine/reader.h"

/* A larger copy takes long enough to matter, so a lone write with no reader does without. */
enum { LARGE_COPY_BYTES = 256 << 20 };

/* A job that puts old bytes back can be repeated, and giving up on it tears the vector. */
enum { PUT_BACK_TRIES = 3 };

void undo_log_init(struct undo_log *log, struct task *task)
{
    *log = (struct undo_log){ task };
    TAILQ_INIT(&log->undos);
}

/* Keeping */

static bool block_is_being_read(struct task *task, const struct block *block)
{
    return !LIST_EMPTY(&block->readers) || task_store(task)->n_snapshots;
}

static bool status_is_no_room(gpuc_status st)
{
    return st == GPUC_E_NO_MEMORY || st == GPUC_E_QUOTA || st == GPUC_E_LIMIT;
}

/* Count one more write of the draft's block. Its undo has no copy yet. NULL if memory runs out. */
static struct undo *undo_log_add(struct undo_log *log, const struct vector *draft,
                                 struct undo_layout layout)
{
    struct undo *undo = malloc(sizeof *undo);
    if (!undo)
        return NULL;

    *undo = (struct undo){ layout, .generation = ++draft->hold.block->generation };
    hold_borrow(&undo->target, draft->hold.block, draft->hold.quota);
    undo->target.offset = draft->hold.offset;
    TAILQ_INSERT_TAIL(&log->undos, undo, link);
    if (!log->unmarked)
        log->unmarked = undo;
    return undo;
}

/* Waits. Makes the undo's copy. An `optional` one is left out if there is no room for it. */
static gpuc_status undo_fill(struct task *task, struct undo *undo, uint64_t places, bool optional)
{
    const struct undo_layout *layout = &undo->layout;
    uint64_t size_bytes = undo_copy_bytes(layout);
    const struct block *target = undo->target.block;

    gpuc_status st = optional
                         ? await_spare_block(task, size_bytes, task->caller->quota, &undo->copy)
                         : await_block(task, size_bytes, task->caller->quota, &undo->copy);
    if (st != GPUC_OK || !undo->copy.block)
        return st;

    uint64_t copy = hold_address(&undo->copy);
    if (!layout->n_pieces)
        return await_copy(task, JOB_COPY, copy, block_address(target, layout->range.offset),
                          size_bytes);

    struct job gather = {
        .kind = JOB_GATHER,
        .to = copy + undo_bytes_offset(layout),
        .from = block_address(target, layout->base),
        .size_bytes = layout->n_pieces * layout->piece_bytes,
        .places = copy,
        .n_pieces = layout->n_pieces,
        .piece_bytes = layout->piece_bytes,
    };
    st = await_copy(task, JOB_COPY, copy, places, undo_bytes_offset(layout));
    return st == GPUC_OK ? await_move(task, &gather) : st;
}

/* The pieces, or the whole range if that is no larger. */
static struct undo_layout layout_for(const struct vector *draft, const struct overwrite *overwrite)
{
    uint64_t base = vector_range(draft).offset;
    struct range range = { base + overwrite->offset, overwrite->size_bytes };
    struct undo_layout pieces = { range, base, overwrite->n_pieces, overwrite->piece_bytes };

    return undo_copy_bytes(&pieces) < range.size_bytes ? pieces : (struct undo_layout){ range };
}

gpuc_status undo_log_keep(struct undo_log *log, const struct vector *draft,
                          struct vector *committed, const struct overwrite *overwrite)
{
    struct undo_layout layout = layout_for(draft, overwrite);
    if (!layout.range.size_bytes)
        return GPUC_OK;

    bool is_read = block_is_being_read(log->task, draft->hold.block);
    if (committed && !range_overlap(layout.range, vector_range(committed)).size_bytes)
        committed = NULL;
    if (!committed && !is_read)
        return GPUC_OK;

    struct undo *undo = undo_log_add(log, draft, layout);
    if (!undo)
        return error_no_memory(log->task->err);

    undo->vector = committed;
    log->alone = overwrite->alone;
    if (overwrite->alone && !is_read && undo_copy_bytes(&layout) > LARGE_COPY_BYTES)
        return GPUC_OK;

    gpuc_status st = undo_fill(log->task, undo, overwrite->places, overwrite->alone);
    if (status_is_no_room(st)) {
        struct error cause = *log->task->err;

        error_set(log->task->err, st,
                  "writes that commit together need room for their old bytes: %s", cause.message);
    }
    return st;
}

gpuc_status undo_log_drop_tail(struct undo_log *log, struct vector *draft, uint64_t offset,
                               bool alone)
{
    struct range all = vector_range(draft), tail = { all.offset + offset, all.size_bytes - offset };
    struct undo *undo = undo_log_add(log, draft, (struct undo_layout){ tail });
    if (!undo)
        return error_no_memory(log->task->err);

    vector_note_overwrite(draft, (struct range){ offset, tail.size_bytes });

    /* While a batch goes on, a snapshot may begin, and want the rows that are still committed. */
    bool wanted = block_is_being_read(log->task, draft->hold.block) ||
                  (!alone && tail.size_bytes <= LARGE_COPY_BYTES);
    return wanted ? undo_fill(log->task, undo, 0, true) : GPUC_OK;
}

gpuc_status undo_log_overtake(struct undo_log *log, struct vector *draft)
{
    struct undo_layout everything = { RANGE_ALL };

    draft->overwritten = RANGE_ALL;
    return undo_log_add(log, draft, everything) ? GPUC_OK : error_no_memory(log->task->err);
}

gpuc_status undo_log_mark(struct undo_log *log)
{
    struct task *task = log->task;

    for (; log->unmarked; log->unmarked = TAILQ_NEXT(log->unmarked, link)) {
        if (!log->unmarked->vector)
            continue;

        gpuc_status st = store_mark_dirty(task_store(task), log->unmarked, task->err);
        if (st != GPUC_OK)
            return st;
    }
    /* Others are put back if they are cancelled, or have to start over. */
    task->writing_in_place |= log->alone;
    log->n_jobs_at_mark = task->n_jobs_started;
    return GPUC_OK;
}

/* Ending */

/* Waits. */
static bool undo_put_back(struct task *task, const struct undo *undo)
{
    const struct vector *vector = undo->vector;

    for (int i = 0; i < PUT_BACK_TRIES; i++) {
        struct job job = undo_job(&undo->layout, hold_address(&undo->copy), vector_range(vector),
                                  hold_address(&vector->hold));

        if (await_move(task, &job) == GPUC_OK)
            return true;
    }
    return false;
}

/* Waits. Puts the old bytes back, the latest first. */
static void undo_log_roll_back(struct undo_log *log)
{
    struct task *task = log->task;
    bool has_begun = task->n_jobs_started != log->n_jobs_at_mark;
    size_t round = 0;
    struct undo *undo;

    TAILQ_FOREACH_REVERSE(undo, &log->undos, undo_list, link) {
        bool whole = !undo->marked || !has_begun;

        if (undo->marked && undo->copy.block)
            whole = undo_put_back(task, undo);
        if (!whole)
            store_tear(task_store(task), undo->vector);
        /* The readers of a torn vector stay behind its generation, and so are overtaken. */
        if (whole && undo->target.block->generation == undo->generation)
            undo->target.block->generation--;
        task_pace(task, round++);
    }
}

/* Waits. A marked undo goes with its vector's whole list, once the latest in that has its turn. */
static void undo_log_free(struct undo_log *log, bool committed)
{
    struct task *task = log->task;
    struct undo *undo, *next;
    size_t round = 0;

    TAILQ_FOREACH_SAFE(undo, &log->undos, link, next) {
        struct undo *dead = undo->marked ? NULL : undo;

        if (undo->marked && undo == undo->vector->undo)
            dead = store_end_dirty(task_store(task), undo->vector, committed);
        for (struct undo *older; dead; dead = older) {
            older = dead->older;
            undo_free(dead);
            task_pace(task, round++);
        }
        task_pace(task, round++);
    }
    undo_log_init(log, task);
}

void undo_log_end(struct undo_log *log, bool committed)
{
    struct task *task = log->task;

    if (TAILQ_EMPTY(&log->undos))
        return;

    /* Nothing cancels this, and the request's own error must outlast it. */
    struct error ignored, *err = task->err;
    bool was_writing = task->writing_in_place;
    task->err = &ignored;
    task->writing_in_place = true;

    if (committed) {
        size_t round = 0;
        struct undo *undo;

        TAILQ_FOREACH(undo, &log->undos, link) {
            readers_patch(task, undo, &round);
            task_pace(task, round++);
        }
    } else {
        undo_log_roll_back(log);
    }
    undo_log_free(log, committed);
    task->err = err;
    task->writing_in_place = was_writing;
}
