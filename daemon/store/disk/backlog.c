#include "store/disk/backlog.h"

#include "store/disk/copy.h"

void backlog_init(struct backlog *backlog)
{
    *backlog = (struct backlog){ 0 };
    TAILQ_INIT(&backlog->queue);
}

/* Bring the totals up to date with a file that was, or was not, among them. */
static void backlog_recount(struct backlog *backlog, struct disk_file *file, bool was_behind)
{
    bool is_behind = disk_file_is_behind(file);

    backlog->n_files += (size_t)is_behind - was_behind;
    backlog->lag_bytes -= file->lag_bytes;
    file->lag_bytes =
        is_behind && file->vector
            ? disk_copy_lag_bytes(file->copy, file->vector, range_hull(file->changed, file->taken))
            : 0;
    backlog->lag_bytes += file->lag_bytes;
}

static void backlog_enqueue(struct backlog *backlog, struct disk_file *file)
{
    if (TAILQ_EMPTY(&backlog->queue))
        backlog->queued_ns = clock_now_ns();
    if (file->is_queued)
        TAILQ_REMOVE(&backlog->queue, file, link);
    else
        disk_file_ref(file);
    if (file->is_contested)
        TAILQ_INSERT_HEAD(&backlog->queue, file, link);
    else
        TAILQ_INSERT_TAIL(&backlog->queue, file, link);
    file->is_queued = true;
}

/* The caller gets the queue's reference. */
static void backlog_dequeue(struct backlog *backlog, struct disk_file *file)
{
    TAILQ_REMOVE(&backlog->queue, file, link);
    file->is_queued = false;
}

void backlog_deinit(struct backlog *backlog)
{
    for (struct disk_file *file; (file = TAILQ_FIRST(&backlog->queue));) {
        backlog_dequeue(backlog, file);
        disk_file_unref(file);
    }
}

void backlog_add(struct backlog *backlog, struct disk_file *file, struct range changed)
{
    bool was_behind = disk_file_is_behind(file);
    struct disk_file *stand_in = file->stand_in;

    if (stand_in) {
        file->stand_in = NULL;
        backlog_add(backlog, stand_in, (struct range){ 0 });
        disk_file_unref(stand_in);
    }
    file->changed = range_hull(file->changed, changed);
    backlog_enqueue(backlog, file);
    backlog->n_notes++;
    disk_files_announce_work(file->all);

    /* A vector that came and went between two checkpoints leaves nothing to do. */
    bool is_moot = !file->vector && !file->entry && !file->saving;
    if (is_moot)
        backlog_dequeue(backlog, file);
    backlog_recount(backlog, file, was_behind);
    if (is_moot)
        disk_file_unref(file);
}

bool vectors_match_on_disk(const struct vector *a, const struct vector *b)
{
    return a->file == b->file && a->version == b->version && a->gid == b->gid &&
           a->mode == b->mode && a->life.ttl_ms == b->life.ttl_ms &&
           a->life.is_resident == b->life.is_resident && name_compare(&a->name, &b->name) == 0;
}

void backlog_note(struct backlog *backlog, const struct vector *before, struct vector *after)
{
    struct disk_file *left = before ? before->file : NULL, *entered = after ? after->file : NULL;

    if (left && left != entered)
        backlog_add(backlog, left, (struct range){ 0 });
    if (entered && !(before && vectors_match_on_disk(before, after)))
        backlog_add(backlog, entered, after->overwritten);
    if (after)
        after->overwritten = (struct range){ 0 };
}

void backlog_take(struct backlog *backlog, struct disk_file *file, struct saving *saving)
{
    bool has_reference = file->saving;

    backlog_dequeue(backlog, file);
    file->taken = range_hull(file->taken, file->changed);
    file->changed = (struct range){ 0 };
    file->saving = saving;
    if (has_reference)
        disk_file_unref(file);
}

void backlog_release(struct backlog *backlog, struct disk_file *file, bool is_saved)
{
    if (!is_saved) {
        file->changed = range_hull(file->changed, file->taken);
        backlog_enqueue(backlog, file);
    }
    file->taken = (struct range){ 0 };
    file->saving = NULL;
    backlog_recount(backlog, file, true);
    disk_file_unref(file);
}
