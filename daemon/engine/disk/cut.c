#include "engine/disk/cut.h"

#include <stdlib.h>

#include "engine/await.h"

enum { FILES_PER_TURN = 512 };

struct cut_lock {
    struct name_use *use;
    struct claim claim;
};

/* Waits. Like a transaction, it claims all its names in one go, and before it locks any block. */
static gpuc_status cut_lock_contested(struct cut *cut)
{
    struct engine *engine = task_engine(cut->task);
    const struct disk_file_list *queue = &engine->store->backlog.queue;
    const struct disk_file *file;
    size_t n_contested = 0;

    while (engine->claiming_names)
        task_yield(cut->task);
    for (file = TAILQ_FIRST(queue); file && file->is_contested; file = TAILQ_NEXT(file, link))
        n_contested++;
    if (n_contested && !(cut->locks = calloc(n_contested, sizeof *cut->locks)))
        return error_no_memory(cut->task->err);

    for (file = TAILQ_FIRST(queue); n_contested--; file = TAILQ_NEXT(file, link)) {
        struct cut_lock *lock = &cut->locks[cut->n_locks];

        if (!file->vector)
            continue;
        if (!(lock->use = names_ref(&engine->names, &file->vector->name)))
            return error_no_memory(cut->task->err);
        lock_claim(&lock->use->lock, &lock->claim, &cut->task->claimant, false);
        cut->n_locks++;
    }
    return await_claims(cut->task);
}

static struct cut_lock *cut_find_lock(const struct cut *cut, const struct name *name)
{
    for (size_t i = 0; i < cut->n_locks; i++)
        if (name_compare(&cut->locks[i].use->name, name) == 0)
            return &cut->locks[i];
    return NULL;
}

static void saving_let_go(struct saving *saving)
{
    reader_close(&saving->reader);
    life_deinit(&saving->life);
    if (saving->vector)
        vector_unpin(saving->vector);
}

/* Have the saving stand for its file's vector as that is now. */
static void saving_capture(struct cut *cut, struct saving *saving)
{
    struct disk_file *file = saving->file;
    struct vector *vector = file->vector;

    saving_let_go(saving);
    *saving = (struct saving){ file, .keeps_copy = true, .link = saving->link };
    if (!vector)
        return;

    saving->vector = vector_pin(vector);
    life_inherit(&saving->life, &vector->life);
    saving->lock = file->is_contested ? cut_find_lock(cut, &vector->name) : NULL;
    saving->is_damaged = vector_is_damaged(vector);
    saving->keeps_copy =
        saving->is_damaged || disk_copy_is_current(file->copy, vector, file->taken);
    if (saving->keeps_copy)
        return;

    /*
     * No more than is needed, so that a window can reuse the rest, and writes there leave no patch.
     */
    struct range needed = disk_copy_due_span(file->copy, vector, file->taken);
    uint64_t offset = vector->hold.offset + needed.offset - vector_positions(vector).offset;
    saving->position = needed.offset;
    saving->is_unread = true;
    reader_open_block(&saving->reader, needed.size_bytes ? vector->hold.block : NULL,
                      (struct range){ offset, needed.size_bytes }, cut->task->caller->quota);
    saving->reader.generation = vector->generation;
}

static gpuc_status cut_take_file(struct cut *cut, struct backlog *backlog, struct disk_file *file)
{
    struct saving *saving = file->saving;

    if (!saving) {
        if (!(saving = calloc(1, sizeof *saving)))
            return error_no_memory(cut->task->err);
        saving->file = file;
        TAILQ_INSERT_TAIL(&cut->savings, saving, link);
    }
    cut->queued_ns = cut->queued_ns ? cut->queued_ns : backlog->queued_ns;
    backlog_take(backlog, file, saving);
    saving_capture(cut, saving);
    return GPUC_OK;
}

/* A file whose vector was replaced stays, if the new one has been damaged before it was saved. */
static void cut_find_stand_ins(struct cut *cut, struct store *store)
{
    struct saving *saving;

    TAILQ_FOREACH(saving, &cut->savings, link) {
        struct disk_file *file = saving->file;
        const struct vector *heir =
            !saving->vector && file->entry ? store_find(store, &file->entry->name) : NULL;
        struct disk_file *own = heir ? heir->file : NULL;

        if (!own || own->copy || !(own->saving ? own->saving->is_damaged : vector_is_damaged(heir)))
            continue;
        saving->stands_in = true;
        if (!own->stand_in)
            own->stand_in = disk_file_ref(file);
    }
}

gpuc_status cut_take(struct cut *cut, struct task *task)
{
    struct engine *engine = task_engine(task);
    struct backlog *backlog = &engine->store->backlog;

    *cut = (struct cut){ task };
    TAILQ_INIT(&cut->savings);

    gpuc_status st = cut_lock_contested(cut);
    engine->n_scans_waiting++; /* That holds back the large commits. */
    /* Each turn takes more than was added since the last, so the queue does get empty. */
    for (cut->n_notes = backlog->n_notes; st == GPUC_OK; task_yield(task)) {
        uint64_t n_files = FILES_PER_TURN + backlog->n_notes - cut->n_notes;

        cut->n_notes = backlog->n_notes;
        while (st == GPUC_OK && n_files-- && !TAILQ_EMPTY(&backlog->queue))
            st = cut_take_file(cut, backlog, TAILQ_FIRST(&backlog->queue));
        if (TAILQ_EMPTY(&backlog->queue) && !engine->n_committing)
            break;
    }
    engine->n_scans_waiting--;
    if (st == GPUC_OK && (engine->store->n_torn || engine->store->n_lost))
        cut_find_stand_ins(cut, engine->store);
    return st;
}

void saving_end_reading(struct cut *cut, struct saving *saving)
{
    if (saving->lock) {
        saving->file->is_contested = TAILQ_NEXT(&saving->lock->claim, link);
        claim_release(&saving->lock->claim);
        saving->lock = NULL;
    } else if (saving->is_unread && reader_is_overtaken(&saving->reader)) {
        saving->file->is_contested = true;
    }
    reader_close(&saving->reader);
    memory_line_wake(&task_engine(cut->task)->memory);
}

void cut_release(struct cut *cut, bool saved)
{
    struct saving *saving;

    if (!cut->task)
        return;

    struct engine *engine = task_engine(cut->task);
    struct backlog *backlog = &engine->store->backlog;
    for (size_t round = 0; (saving = TAILQ_FIRST(&cut->savings)); round++) {
        TAILQ_REMOVE(&cut->savings, saving, link);
        saving_end_reading(cut, saving);
        saving_let_go(saving);
        disk_copy_unref(saving->plan.copy);
        backlog_release(backlog, saving->file, saved);
        free(saving);
        task_pace(cut->task, round);
    }
    for (size_t i = 0; i < cut->n_locks; i++) {
        claim_release(&cut->locks[i].claim);
        names_unref(&engine->names, cut->locks[i].use);
    }
    free(cut->locks);
    if (!saved && cut->queued_ns)
        backlog->queued_ns = cut->queued_ns;
    *cut = (struct cut){ 0 };
}
