#include "engine/disk/retrieval.h"

#include "engine/await.h"
#include "engine/disk/crew.h"
#include "engine/disk/tier.h"
#include "store/disk/chunks.h"
#include "store/disk/file_image.h"
#include "store/durable.h"

enum { RUN_BYTES = DISK_RUN_CHUNKS * DISK_CHUNK_BYTES };

struct retrieval {
    const struct file_image *source;
    struct range left; /* It counts from the start of the copy's first chunk. */
    struct sink to;
};

/* One buffer's worth. */
struct retrieval_share {
    const struct folder *folder;
    struct chunk_run run;
    struct range wanted; /* In the buffer. */
    struct sink to;
};

/* On a worker. */
static gpuc_status share_read(void *context, struct error *err)
{
    const struct retrieval_share *share = context;
    gpuc_status st = chunks_read(share->folder, &share->run, err);

    if (st == GPUC_OK && share->to.host)
        memcpy(share->to.host, share->run.bytes + share->wanted.offset, share->wanted.size_bytes);
    return st;
}

static struct retrieval_share retrieval_take_share(struct retrieval *retrieval)
{
    struct range left = retrieval->left, wanted = { left.offset % DISK_CHUNK_BYTES };

    wanted.size_bytes = min_u64(left.size_bytes, RUN_BYTES - wanted.offset);

    struct retrieval_share share = {
        .run = { retrieval->source->file->id, retrieval->source->copy,
                 left.offset / DISK_CHUNK_BYTES,
                 round_up(range_end(wanted), DISK_CHUNK_BYTES) / DISK_CHUNK_BYTES },
        .wanted = wanted,
        .to = retrieval->to,
    };
    retrieval->left = range_after(left, wanted.size_bytes);
    retrieval->to = sink_after(retrieval->to, wanted.size_bytes);
    return share;
}

static gpuc_status retrieval_step(struct task *task, void *context, bool *is_done)
{
    struct retrieval *retrieval = context;
    struct disk_tier *tier = task_engine(task)->disk;
    struct claim claim;
    struct sink buffer;

    if ((*is_done = !retrieval->left.size_bytes))
        return GPUC_OK;

    struct retrieval_share share = retrieval_take_share(retrieval);
    gpuc_status st = await_disk_buffer(task, &tier->reading, &claim, &buffer);
    share.folder = &task_store(task)->disk.folder;
    share.run.bytes = buffer.host;
    if (st == GPUC_OK && (st = await_disk(task, share_read, &share)) == GPUC_OK)
        tier->read_bytes +=
            disk_copy_run_bytes(share.run.copy, share.run.first, share.run.n_chunks);
    if (st == GPUC_OK && !share.to.host)
        st = await_copy(task, JOB_UPLOAD, share.to.address, buffer.address + share.wanted.offset,
                        share.wanted.size_bytes);
    claim_release(&claim);
    return st;
}

gpuc_status retrieve_from_disk(struct task *task, struct image *image, struct range part,
                               struct sink to)
{
    const struct file_image *source = file_image_of(image);
    struct error *err = task->err;

    part.offset += source->copy->skip_bytes - image->range.offset;

    gpuc_status st = crew_run(task, round_up(part.size_bytes, RUN_BYTES) / RUN_BYTES,
                              retrieval_step, &(struct retrieval){ source, part, to });
    /* A checkpoint has freed the slots of a version that has since been written over. */
    if (st == GPUC_E_LOST && source->copy != source->file->copy)
        return error_set(err, GPUC_E_CHANGED, "a write has overtaken this read; start it again");
    if (st == GPUC_E_LOST || st == GPUC_E_IO)
        disk_tier_note_error(task_engine(task)->disk, err);
    if (st != GPUC_E_LOST)
        return st;

    store_lose_image(task_store(task), image, err->message);
    return error_set(err, st, "the vector is lost: %s", err->message);
}
