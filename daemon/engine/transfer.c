#include "engine/transfer.h"

#include <inttypes.h>

gpuc_status range_check(uint64_t offset, uint64_t size_bytes, uint64_t total_bytes,
                        const char *what, struct error *err)
{
    if (offset <= total_bytes && size_bytes <= total_bytes - offset)
        return GPUC_OK;
    return error_set(err, GPUC_E_RANGE,
                     "%" PRIu64 " bytes at offset %" PRIu64 " do not lie within %s, of %" PRIu64
                     " bytes",
                     size_bytes, offset, what, total_bytes);
}

void transfer_count_up(struct task *task, enum road road, uint64_t size_bytes)
{
    task_engine(task)->roads[road].up_bytes += size_bytes;
    task->caller->traffic.up_bytes += size_bytes;
}

static void transfer_count_down(struct task *task, enum road road, uint64_t size_bytes)
{
    task_engine(task)->roads[road].down_bytes += size_bytes;
    task->caller->traffic.down_bytes += size_bytes;
}

static gpuc_status pinned_address(struct task *task, struct pinned pinned, uint64_t size_bytes,
                                  uint64_t *address)
{
    struct lease *buffer;
    gpuc_status st = lease_find(task, pinned.buffer.value, LEASE_BUFFER, &buffer);
    if (st != GPUC_OK)
        return st;

    *address = buffer->segment->address + maybe_or(pinned.offset, 0);
    return range_check(maybe_or(pinned.offset, 0), size_bytes, buffer->size_bytes, "the buffer",
                       task->err);
}

/* In */

static gpuc_status size_mismatch(struct task *task, const char *key, uint64_t has_bytes,
                                 uint64_t size_bytes)
{
    return error_set(task->err, GPUC_E_INVALID,
                     "'%s' has %" PRIu64 " bytes, where %" PRIu64 " are needed", key, has_bytes,
                     size_bytes);
}

gpuc_status source_measure(struct task *task, const struct source *source, struct maybe size,
                           uint64_t *size_bytes)
{
    struct lease *upload;

    *size_bytes = maybe_or(size, source->bytes.size);
    if (size.given || source->bytes.given)
        return GPUC_OK;
    if (!source->upload.given)
        return error_set(task->err, GPUC_E_INVALID, "'size' is needed with 'buffer'");

    gpuc_status st = lease_find(task, source->upload.value, LEASE_UPLOAD, &upload);
    if (st == GPUC_OK)
        *size_bytes = upload->size_bytes;
    return st;
}

static gpuc_status upload_find_sound(struct task *task, uint64_t id, struct lease **upload)
{
    gpuc_status st = lease_find(task, id, LEASE_UPLOAD, upload);

    if (st == GPUC_OK && (*upload)->spoiled)
        return error_set(task->err, GPUC_E_INVALID,
                         "upload %" PRIu64 " has lost a piece, or is already used", id);
    return st;
}

gpuc_status source_spend_upload(struct task *task, const struct source *source, uint64_t size_bytes,
                                struct block **block)
{
    struct lease *upload;
    gpuc_status st = upload_find_sound(task, source->upload.value, &upload);
    if (st != GPUC_OK)
        return st;

    if (upload->size_bytes != size_bytes)
        return size_mismatch(task, "upload", upload->size_bytes, size_bytes);
    if (upload->offset != size_bytes)
        return error_set(task->err, GPUC_E_INVALID,
                         "the upload is incomplete: %" PRIu64 " of its %" PRIu64 " bytes have come",
                         upload->offset, size_bytes);
    upload->spoiled = true;
    *block = upload->hold.block;
    return GPUC_OK;
}

static gpuc_status transfer_fill_slice(struct task *task)
{
    struct transfer *transfer = &task->transfer;

    memcpy(task->slice.host, transfer->data, transfer->size_bytes);
    transfer->address = task->slice.address;
    return task_then(task, transfer->then);
}

gpuc_status transfer_prepare(struct task *task, const struct source *source, uint64_t size_bytes,
                             task_step *next)
{
    struct transfer *transfer = &task->transfer;
    struct block *block = NULL;
    gpuc_status st;

    *transfer = (struct transfer){ JOB_UPLOAD, 0, size_bytes, source->bytes.data, next };
    if (source->bytes.given) {
        if (source->bytes.size != size_bytes)
            return size_mismatch(task, "data", source->bytes.size, size_bytes);
        transfer_count_up(task, ROAD_INLINE, size_bytes);
        return task_take_slice(task, size_bytes, transfer_fill_slice);
    }

    if (source->upload.given) {
        st = source_spend_upload(task, source, size_bytes, &block);
        transfer->kind = JOB_COPY;
        transfer->address = block ? block->address : 0;
    } else {
        st = pinned_address(task, source->pinned, size_bytes, &transfer->address);
        transfer_count_up(task, ROAD_PINNED, st == GPUC_OK ? size_bytes : 0);
    }
    return st == GPUC_OK ? task_then(task, next) : st;
}

gpuc_status transfer_in(struct task *task, uint64_t to, task_step *next)
{
    const struct transfer *transfer = &task->transfer;

    return task_move(task, transfer->kind, to, transfer->address, transfer->size_bytes, next);
}

/* Out */

gpuc_status transfer_out_pinned(struct task *task, uint64_t from, uint64_t size_bytes,
                                struct pinned to, task_step *next)
{
    uint64_t address;
    gpuc_status st = pinned_address(task, to, size_bytes, &address);
    if (st != GPUC_OK)
        return st;

    transfer_count_down(task, ROAD_PINNED, size_bytes);
    return task_move(task, JOB_READBACK, address, from, size_bytes, next);
}

bool transfer_admit_inline(struct task *task, uint64_t size_bytes, struct maybe max_inline)
{
    if (size_bytes > min_u64(*task->inline_left_bytes, maybe_or(max_inline, UINT64_MAX)))
        return false;
    *task->inline_left_bytes -= size_bytes;
    transfer_count_down(task, ROAD_INLINE, size_bytes);
    return true;
}

static gpuc_status transfer_to_slice(struct task *task)
{
    const struct transfer *transfer = &task->transfer;

    return task_move(task, JOB_READBACK, task->slice.address, transfer->address,
                     transfer->size_bytes, transfer->then);
}

gpuc_status transfer_out_inline(struct task *task, uint64_t from, uint64_t size_bytes,
                                task_step *next)
{
    task->transfer = (struct transfer){ JOB_READBACK, from, size_bytes, NULL, next };
    return task_take_slice(task, size_bytes, transfer_to_slice);
}

/* Pieces */

struct piece {
    struct lease *upload;
    bool counted; /* The next piece may already be on its way. */
};

static void piece_deinit(struct task *task)
{
    struct piece *piece = task->op;

    if (piece->counted && task->status != GPUC_OK)
        piece->upload->spoiled = true;
}

static gpuc_status piece_copy(struct task *task)
{
    struct piece *piece = task->op;
    struct lease *upload = piece->upload;
    uint64_t to = hold_address(&upload->hold) + upload->offset;

    upload->offset += task->transfer.size_bytes;
    piece->counted = true;
    return transfer_in(task, to, NULL);
}

gpuc_status piece_start(struct task *task, uint64_t upload, uint64_t offset,
                        const struct source *source, struct maybe size)
{
    struct piece *piece = task_begin_op(task, &(struct piece){ 0 }, sizeof *piece, piece_deinit);
    uint64_t size_bytes;

    if (!piece)
        return error_no_memory(task->err);

    gpuc_status st = upload_find_sound(task, upload, &piece->upload);
    if (st == GPUC_OK)
        st = source_measure(task, source, size, &size_bytes);
    if (st == GPUC_OK)
        st = range_check(offset, size_bytes, piece->upload->size_bytes, "the upload", task->err);
    if (st != GPUC_OK)
        return st;

    /* With no gaps, no byte of recycled memory can show through, and nothing needs zeroing. */
    if (offset != piece->upload->offset)
        return error_set(task->err, GPUC_E_RANGE,
                         "pieces come in order: the next is at offset %" PRIu64 ", not %" PRIu64,
                         piece->upload->offset, offset);
    return transfer_prepare(task, source, size_bytes, piece_copy);
}
