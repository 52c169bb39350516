#include "engine/disk/checkpoint.h"

#include <stdlib.h>

#include "engine/attempt.h"
#include "engine/disk/crew.h"
#include "engine/disk/tier.h"
#include "store/disk/chunks.h"

static struct disk *checkpoint_disk(const struct checkpoint *checkpoint)
{
    return &task_store(checkpoint->cut.task)->disk;
}

/* Planning */

/* On a worker. Claiming the room for all the files first makes a full disk fail at once. */
static gpuc_status checkpoint_plan(void *context, struct error *err)
{
    struct checkpoint *checkpoint = context;
    const struct folder *folder = &checkpoint_disk(checkpoint)->folder;
    struct saving *saving;

    TAILQ_FOREACH(saving, &checkpoint->cut.savings, link) {
        struct disk_file *file = saving->file;

        if (saving->keeps_copy)
            continue;
        if (!disk_copy_plan(&saving->plan, file->copy, saving->vector, file->taken))
            return error_no_memory(err);

        gpuc_status st = chunks_prepare(folder, file, &saving->plan, err);
        checkpoint->lacking = st == GPUC_E_LOST ? file : NULL;
        if (st != GPUC_OK)
            return st;
    }
    return GPUC_OK;
}

/* Waits. From here on the files may exist, and may have slots that nothing names. */
static gpuc_status checkpoint_list_trimmings(struct checkpoint *checkpoint)
{
    struct task *task = checkpoint->cut.task;
    struct saving *saving;
    size_t round = 0;

    checkpoint->trimmings =
        calloc(task_store(task)->backlog.n_files + 1, sizeof(struct disk_file *));
    if (!checkpoint->trimmings)
        return error_no_memory(task->err);
    TAILQ_FOREACH(saving, &checkpoint->cut.savings, link) {
        if (!saving->keeps_copy) {
            checkpoint->trimmings[checkpoint->n_trimmings++] = disk_file_ref(saving->file);
            saving->file->is_on_disk = true;
        }
        task_pace(task, round++);
    }
    return GPUC_OK;
}

/* Writing the chunks */

struct run_write {
    const struct folder *folder;
    struct saving *saving;
    struct chunk_run run;
    uint64_t written_bytes;
};

/* On a worker. */
static gpuc_status run_write(void *context, struct error *err)
{
    struct run_write *write = context;

    return chunks_write(write->folder, &write->run, &write->saving->plan,
                        !disk_file_has_chunks(write->saving->file), &write->written_bytes, err);
}

/* A saving is read to its end once the crew has gone on to the next, and its last read is over. */
static void checkpoint_check_read(struct checkpoint *checkpoint, struct saving *saving)
{
    if (saving != checkpoint->next_saving && !saving->n_reads) {
        saving->is_unread = false;
        saving_end_reading(&checkpoint->cut, saving);
    }
}

/* Take the next due chunks of `next_saving`. If it has none left, go on to the one after it. */
static struct chunk_run checkpoint_take_run(struct checkpoint *checkpoint)
{
    struct saving *saving = checkpoint->next_saving;
    struct chunk_run run = { saving->file->id, saving->plan.copy, checkpoint->next_chunk };
    size_t end = run.copy ? run.copy->n_chunks : 0;

    while (run.first < end && !run.copy->chunks[run.first].is_due)
        run.first++;
    while (run.first + run.n_chunks < end && run.n_chunks < DISK_RUN_CHUNKS &&
           run.copy->chunks[run.first + run.n_chunks].is_due)
        run.n_chunks++;

    checkpoint->next_chunk = run.n_chunks ? run.first + run.n_chunks : 0;
    if (!run.n_chunks) {
        checkpoint->next_saving = TAILQ_NEXT(saving, link);
        checkpoint_check_read(checkpoint, saving);
    }
    return run;
}

/* Waits. The first chunk may begin with rows that a window has dropped, which become zeros. */
static gpuc_status run_fill(struct task *task, const struct saving *saving,
                            const struct chunk_run *run, struct sink buffer)
{
    struct range chunks = disk_copy_run_positions(run->copy, run->first, run->n_chunks);
    struct range rows = range_overlap(chunks, vector_positions(saving->vector));
    uint64_t gap_bytes = chunks.size_bytes - rows.size_bytes;
    struct claim claim;

    memset(buffer.host, 0, gap_bytes);
    rows.offset -= saving->position;

    gpuc_status st = reader_lock(task, &saving->reader, &claim);
    if (st == GPUC_OK)
        st = reader_read(task, &saving->reader, rows, sink_after(buffer, gap_bytes));
    claim_release(&claim);

    /* No writer can get past the lock on the name, so another try would go no better. */
    if (st == GPUC_E_CHANGED && saving->lock)
        return error_set(task->err, GPUC_E_IO, "a durable vector cannot be read back");
    return st;
}

static gpuc_status checkpoint_step(struct task *task, void *context, bool *is_done)
{
    struct checkpoint *checkpoint = context;
    struct disk_tier *tier = task_engine(task)->disk;
    struct run_write write = { &checkpoint_disk(checkpoint)->folder };
    struct claim claim;
    struct sink buffer;

    for (size_t round = 0; !write.run.n_chunks; round++) {
        task_pace(task, round);
        if ((*is_done = !checkpoint->next_saving))
            return GPUC_OK;
        write.saving = checkpoint->next_saving;
        write.run = checkpoint_take_run(checkpoint);
    }

    write.saving->n_reads++;
    gpuc_status st = await_disk_buffer(task, &tier->writing, &claim, &buffer);
    if (st == GPUC_OK)
        st = run_fill(task, write.saving, &write.run, buffer);
    if (st == GPUC_OK) {
        write.saving->n_reads--;
        checkpoint_check_read(checkpoint, write.saving);
        write.run.bytes = buffer.host;
        st = await_disk(task, run_write, &write);
    }
    tier->written_bytes += write.written_bytes;
    claim_release(&claim);
    return st;
}

/* The device memory that only the readers keep. A request that is short of it waits for them. */
static uint64_t checkpoint_stale_bytes(const struct attempt *attempt)
{
    return attempt->task->caller->quota->used[RESOURCE_DEVICE_BYTES];
}

/* Waits. */
static gpuc_status checkpoint_write(struct checkpoint *checkpoint)
{
    struct task *task = checkpoint->cut.task;

    gpuc_status st = checkpoint_list_trimmings(checkpoint);
    if (st == GPUC_OK)
        st = await_disk(task, checkpoint_plan, checkpoint);
    if (checkpoint->lacking) {
        disk_tier_note_error(task_engine(task)->disk, task->err);
        disk_file_set_copy(checkpoint->lacking, NULL); /* So the next try writes all of it. */
        return GPUC_E_CHANGED;
    }

    checkpoint->next_saving = TAILQ_FIRST(&checkpoint->cut.savings);
    return st == GPUC_OK ? crew_run(task, DISK_DEPTH, checkpoint_step, checkpoint) : st;
}

/* Committing */

/* The copy that the file's new entry is to name, or NULL if it gets none. */
static struct disk_copy *saving_copy(const struct saving *saving)
{
    if (!saving->vector)
        return NULL;
    return saving->keeps_copy ? saving->file->copy : saving->plan.copy;
}

/* Removals go in front, since another file may be taking the name. */
static bool commit_add(struct disk_commit *commit, struct pack *scratch,
                       const struct saving *saving)
{
    struct disk_file *file = saving->file;
    const struct vector *vector = saving->vector;
    const struct disk_copy *copy = saving_copy(saving);
    struct index_entry *entry;

    if (saving->stands_in)
        return true;
    if (file->entry && (!copy || name_compare(&file->entry->name, &vector->name) != 0)) {
        if (!(entry = index_removal_new(scratch, &file->entry->name)))
            return false;
        STAILQ_INSERT_HEAD(&commit->entries, entry, link);
    }
    if (!copy)
        return true;

    uint64_t version = saving->is_damaged ? copy->version : vector->version;
    if (!(entry = index_entry_new(scratch, vector, &saving->life, version, file, copy)))
        return false;
    entry->has_new_chunks = !saving->keeps_copy && copy->n_chunks;
    STAILQ_INSERT_TAIL(&commit->entries, entry, link);
    return true;
}

struct commit_call {
    struct disk *disk;
    struct disk_commit commit;
};

/* On a worker. */
static gpuc_status commit_run(void *context, struct error *err)
{
    struct commit_call *call = context;

    return disk_commit(call->disk, &call->commit, err);
}

/* Waits. The manifest names the new copies. */
static void checkpoint_take_effect(struct checkpoint *checkpoint)
{
    struct saving *saving;
    size_t round = 0;

    checkpoint->has_taken_effect = true;
    TAILQ_FOREACH(saving, &checkpoint->cut.savings, link) {
        if (!saving->keeps_copy) {
            disk_file_set_copy(saving->file, saving->plan.copy);
            saving->plan.copy = NULL;
        } else if (saving->vector && !saving->is_damaged) {
            saving->file->copy->version = saving->vector->version;
        }
        task_pace(checkpoint->cut.task, round++);
    }
}

/* Waits. */
static gpuc_status checkpoint_commit(struct checkpoint *checkpoint)
{
    struct task *task = checkpoint->cut.task;
    struct store *store = task_store(task);
    struct commit_call call = { &store->disk };
    struct disk_commit *commit = &call.commit;
    struct pack scratch = { 0 };
    const struct saving *saving;
    gpuc_status st = GPUC_OK;
    size_t round = 0;

    STAILQ_INIT(&commit->entries);
    commit->last_number = max_u64(store->last_version, store->heap.last_id);
    TAILQ_FOREACH(saving, &checkpoint->cut.savings, link) {
        if (st == GPUC_OK && !commit_add(commit, &scratch, saving))
            st = error_no_memory(task->err);
        task_pace(task, round++);
    }
    pack_deinit(&scratch);

    bool is_empty = st == GPUC_OK && STAILQ_EMPTY(&commit->entries);
    if (st == GPUC_OK && !is_empty)
        st = await_disk(task, commit_run, &call);
    task_engine(task)->disk->written_bytes += commit->written_bytes;
    if (commit->has_taken_effect || is_empty)
        checkpoint_take_effect(checkpoint);

    for (struct index_entry *entry; (entry = STAILQ_FIRST(&commit->entries)); round++) {
        STAILQ_REMOVE_HEAD(&commit->entries, link);
        if (commit->has_taken_effect)
            index_apply(&store->disk.index, entry);
        else
            index_entry_free(entry);
        task_pace(task, round);
    }
    return st;
}

/* On a worker. */
static gpuc_status settling_run(void *disk, struct error *err)
{
    return disk_settle(disk, err);
}

gpuc_status checkpoint_make(struct checkpoint *checkpoint, struct task *task, uint64_t *n_notes)
{
    struct disk *disk = &task_store(task)->disk;
    gpuc_status st = disk->is_settled ? GPUC_OK : await_disk(task, settling_run, disk);

    *checkpoint = (struct checkpoint){ 0 };
    task->attempt->stale_bytes = checkpoint_stale_bytes;
    if (st == GPUC_OK)
        st = cut_take(&checkpoint->cut, task);
    if (st == GPUC_OK && !TAILQ_EMPTY(&checkpoint->cut.savings)) {
        st = checkpoint_write(checkpoint);
        attempt_release_memory(task);
        if (st == GPUC_OK)
            st = checkpoint_commit(checkpoint);
    }
    *n_notes = checkpoint->cut.n_notes;
    /* While the old manifest may still be in force, the files stay in the backlog. */
    cut_release(&checkpoint->cut, checkpoint->has_taken_effect && st == GPUC_OK);
    attempt_release_memory(task);
    return st;
}

/* Tidying */

struct tidying {
    struct disk *disk;
    const struct checkpoint *checkpoint;
    struct disk_file_list unwanted;
    uint64_t written_bytes;
};

/* On a worker. */
static gpuc_status tidying_run(void *context, struct error *err)
{
    struct tidying *tidying = context;
    const struct checkpoint *checkpoint = tidying->checkpoint;
    const struct folder *folder = &tidying->disk->folder;
    const struct disk_file *file;

    TAILQ_FOREACH(file, &tidying->unwanted, link)
        chunks_keep_only(folder, file->id, NULL);
    for (size_t i = 0; i < checkpoint->n_trimmings; i++) {
        file = checkpoint->trimmings[i];
        chunks_keep_only(folder, file->id, file->copy);
    }
    return disk_shorten_index(tidying->disk, &tidying->written_bytes, err);
}

void checkpoint_tidy(struct checkpoint *checkpoint, struct task *task)
{
    struct store *store = task_store(task);
    struct tidying tidying = { &store->disk, checkpoint };

    TAILQ_INIT(&tidying.unwanted);
    if (store->disk.is_settled) {
        TAILQ_CONCAT(&tidying.unwanted, &store->files.unwanted, link);
        if (await_disk(task, tidying_run, &tidying) != GPUC_OK)
            disk_tier_note_error(task_engine(task)->disk, task->err);
        task_engine(task)->disk->written_bytes += tidying.written_bytes;
        disk_files_free(&tidying.unwanted);
    }
    for (size_t i = 0; i < checkpoint->n_trimmings; i++) {
        disk_file_unref(checkpoint->trimmings[i]);
        task_pace(task, i);
    }
    free(checkpoint->trimmings);
}
