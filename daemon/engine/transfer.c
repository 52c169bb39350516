#include "engine/transfer.h"

#include <inttypes.h>

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/residence.h"
#include "engine/spill.h"
#include "wire/limits.h"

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

void traffic_count_up(struct task *task, enum road road, uint64_t size_bytes)
{
    task->attempt->traffic[road].up_bytes += size_bytes;
}

void traffic_count_down(struct task *task, enum road road, uint64_t size_bytes)
{
    task->attempt->traffic[road].down_bytes += size_bytes;
}

static gpuc_status buffer_sink(struct task *task, const struct params *params, uint64_t size_bytes,
                               struct sink *sink)
{
    uint64_t offset = maybe_or(params->buffer_offset, 0);
    struct lease *buffer;
    gpuc_status st = lease_find(task, params->buffer.value, LEASE_BUFFER, &buffer);
    if (st != GPUC_OK)
        return st;

    st = range_check(offset, size_bytes, buffer->size_bytes, "the buffer", task->err);
    if (st == GPUC_OK)
        *sink = (struct sink){ buffer->segment->host + offset, buffer->segment->address + offset };
    return st;
}

gpuc_status buffer_address(struct task *task, const struct params *params, uint64_t size_bytes,
                           uint64_t *address)
{
    struct sink sink = { 0 };
    gpuc_status st = buffer_sink(task, params, size_bytes, &sink);

    *address = sink.address;
    return st;
}

/* Going in */

static gpuc_status size_mismatch(struct task *task, const char *key, uint64_t has_bytes,
                                 uint64_t size_bytes)
{
    return error_set(task->err, GPUC_E_INVALID,
                     "'%s' has %" PRIu64 " bytes, where %" PRIu64 " are needed", key, has_bytes,
                     size_bytes);
}

static gpuc_status upload_find_unspoiled(struct task *task, uint64_t id, struct lease **upload)
{
    gpuc_status st = lease_find(task, id, LEASE_UPLOAD, upload);

    if (st == GPUC_OK && ((*upload)->spoiled || (*upload)->spent_in == task->attempt->number))
        return error_set(task->err, GPUC_E_INVALID,
                         "upload %" PRIu64 " has lost a piece, or is already used", id);
    return st;
}

gpuc_status upload_find_whole(struct task *task, uint64_t id, uint64_t size_bytes,
                              struct lease **found)
{
    gpuc_status st = upload_find_unspoiled(task, id, found);
    if (st != GPUC_OK)
        return st;

    const struct lease *upload = *found;
    if (upload->size_bytes != size_bytes)
        return size_mismatch(task, "upload", upload->size_bytes, size_bytes);
    if (upload->offset != size_bytes)
        return error_set(task->err, GPUC_E_INVALID,
                         "the upload is incomplete: %" PRIu64 " of its %" PRIu64 " bytes have come",
                         upload->offset, size_bytes);
    block_set_parked(upload->hold.block, false);
    return GPUC_OK;
}

gpuc_status upload_spend(struct task *task, uint64_t id, uint64_t size_bytes, struct block **block)
{
    struct lease *upload;
    gpuc_status st = upload_find_whole(task, id, size_bytes, &upload);
    if (st != GPUC_OK)
        return st;

    upload->spent_in = task->attempt->number;
    *block = upload->hold.block;
    return GPUC_OK;
}

gpuc_status source_measure(struct task *task, const struct params *params, uint64_t *size_bytes)
{
    struct lease *upload;

    *size_bytes = maybe_or(params->size, params->data.size);
    if (params->size.given || params->data.given)
        return GPUC_OK;
    if (params->buffer.given)
        return error_set(task->err, GPUC_E_INVALID, "'size' is needed with 'buffer'");

    gpuc_status st = lease_find(task, params->upload.value, LEASE_UPLOAD, &upload);
    if (st == GPUC_OK)
        *size_bytes = upload->size_bytes;
    return st;
}

gpuc_status source_from_request(struct task *task, const struct params *params, uint64_t size_bytes,
                                struct source *source)
{
    struct block *block = NULL;
    gpuc_status st;

    if (params->data.given) {
        if (params->data.size != size_bytes)
            return size_mismatch(task, "data", params->data.size, size_bytes);
        *source = (struct source){ params->data.bytes, .size_bytes = size_bytes };
        traffic_count_up(task, ROAD_INLINE, size_bytes);
        return GPUC_OK;
    }

    if (params->buffer.given) {
        struct sink pinned = { 0 };

        st = buffer_sink(task, params, size_bytes, &pinned);
        *source = (struct source){ NULL, JOB_UPLOAD, pinned.address, size_bytes, pinned.host };
        if (st == GPUC_OK)
            traffic_count_up(task, ROAD_PINNED, size_bytes);
        return st;
    }

    st = upload_spend(task, params->upload.value, size_bytes, &block);
    if (st == GPUC_OK)
        st = await_writable(task, block);
    *source = (struct source){ NULL, JOB_COPY, block ? block->address : 0, size_bytes };
    return st;
}

gpuc_status source_copy(struct task *task, const struct source *source, uint64_t to)
{
    if (!source->bytes)
        return await_copy(task, source->copy_kind, to, source->address, source->size_bytes);

    /* The slice is taken last, so that it is not held while the task waits for anything else. */
    gpuc_status st = await_slice(task, source->size_bytes);
    if (st != GPUC_OK)
        return st;

    memcpy(task->slice.host, source->bytes, source->size_bytes);
    st = await_copy(task, JOB_UPLOAD, to, task->slice.address, source->size_bytes);
    bounce_give(&task_store(task)->bounce, &task->slice);
    return st;
}

/* Waits. An upload that has been evicted is filled where it is, so a piece never needs room. */
static gpuc_status upload_fill(struct task *task, struct block *block, uint64_t offset,
                               const struct source *source)
{
    struct claim claim;

    if (!source->size_bytes)
        return GPUC_OK;
    if (block_is_away(block)) {
        spill_fill(task, block->image, (struct range){ offset, source->size_bytes },
                   source->bytes ? source->bytes : source->pinned);
        return GPUC_OK;
    }

    block->move = NULL;
    block_note_use(block, clock_now_ns());
    lock_claim_at_once(&block->lock, &claim, false);

    gpuc_status st = source_copy(task, source, block_address(block, offset));
    claim_release(&claim);
    return st;
}

gpuc_status upload_add_piece(struct task *task, const struct params *params)
{
    uint64_t offset = params->offset.value, size_bytes;
    struct lease *upload;
    struct source source;

    gpuc_status st = upload_find_unspoiled(task, params->upload.value, &upload);
    if (st == GPUC_OK)
        st = source_measure(task, params, &size_bytes);
    if (st == GPUC_OK)
        st = range_check(offset, size_bytes, upload->size_bytes, "the upload", task->err);
    if (st != GPUC_OK)
        return st;

    /* With no gaps, no byte of recycled memory can show through, and nothing needs zeroing. */
    if (offset != upload->offset)
        return error_set(task->err, GPUC_E_RANGE,
                         "pieces come in order: the next is at offset %" PRIu64 ", not %" PRIu64,
                         upload->offset, offset);
    st = source_from_request(task, params, size_bytes, &source);
    if (st != GPUC_OK)
        return st;

    /* The piece counts before it is copied, because the next one may start in the meantime. */
    upload->offset += size_bytes;
    st = upload_fill(task, upload->hold.block, offset, &source);
    if (st != GPUC_OK)
        upload->spoiled = true;
    return st;
}

/* Going out */

bool delivery_fits_inline(const struct task *task, const struct params *params, uint64_t size_bytes)
{
    return size_bytes <= min_u64(task->inline_left_bytes, maybe_or(params->max_inline, UINT64_MAX));
}

struct delivery deliver_from_host(struct task *task, const void *bytes, uint64_t size_bytes)
{
    task->inline_left_bytes -= size_bytes;
    traffic_count_down(task, ROAD_INLINE, size_bytes);
    return (struct delivery){ size_bytes, .data = bytes };
}

/* Waits. Finds where the device is to put the bytes: in the request's `buffer`, or in a slice. */
static gpuc_status delivery_open(struct task *task, const struct params *params,
                                 uint64_t size_bytes, struct delivery *delivery, struct sink *to)
{
    gpuc_status st;

    if (params->buffer.given) {
        *delivery = (struct delivery){ size_bytes };
        st = buffer_sink(task, params, size_bytes, to);
        if (st == GPUC_OK)
            traffic_count_down(task, ROAD_PINNED, size_bytes);
        return st;
    }

    st = await_slice(task, size_bytes);
    if (st == GPUC_OK) {
        *delivery = deliver_from_host(task, task->slice.host, size_bytes);
        *to = (struct sink){ task->slice.host, task->slice.address };
    }
    return st;
}

gpuc_status deliver_from_device(struct task *task, const struct params *params, struct block *block,
                                uint64_t offset, uint64_t size_bytes, struct delivery *delivery)
{
    struct lease *handle;
    struct sink to;
    gpuc_status st;

    if (params->buffer.given || delivery_fits_inline(task, params, size_bytes)) {
        st = delivery_open(task, params, size_bytes, delivery, &to);
        return st == GPUC_OK ? block_read(task, block, (struct range){ offset, size_bytes }, to)
                             : st;
    }

    st = lease_new_handle(task, block, offset, size_bytes, &handle);
    if (st == GPUC_OK)
        *delivery = (struct delivery){ size_bytes, .handle = handle->id };
    return st;
}

gpuc_status deliver_from_reader(struct task *task, const struct params *params,
                                const struct reader *reader, struct range part,
                                struct delivery *delivery)
{
    struct claim claim;
    struct sink to;

    gpuc_status st = reader_lock(task, reader, &claim);
    if (st == GPUC_OK && !params->buffer.given &&
        !delivery_fits_inline(task, params, part.size_bytes))
        st = error_set(task->err, GPUC_E_LIMIT,
                       "a reply carries at most %d bytes of data; read less, or into a buffer",
                       WIRE_INLINE_BYTES);
    if (st == GPUC_OK)
        st = delivery_open(task, params, part.size_bytes, delivery, &to);
    if (st == GPUC_OK)
        st = reader_read(task, reader, part, to);
    claim_release(&claim);
    return st;
}
