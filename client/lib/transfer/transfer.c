/* Moves large payloads in pieces; see transfer.h. Runs on the thread that uses the connection. */
#include "lib/transfer/transfer.h"

enum {
    PAGE_BYTES = 4096,
    /* A small piece reaches the device sooner, and a large one costs fewer messages. */
    MIN_PIECE_BYTES = 512 << 10,
    MAX_PIECE_BYTES = 4 << 20,
    PIECES_WANTED = 8,
    MIN_STAGING_BYTES = 256 << 10,
    MIN_SLOTS = 4,
    /* For pieces that go through the socket. */
    INLINE_PIECE_BYTES = 256 << 10,
    INLINE_SLOTS = 8,
};

static bool has_failed(const struct transfer *transfer)
{
    return transfer->err.code != GPUC_OK;
}

static struct transfer_piece *piece_at(struct transfer *transfer, size_t index)
{
    return &transfer->pieces[index % STAGER_MAX_JOBS];
}

static void cancel_copies(struct transfer *transfer)
{
    for (size_t i = transfer->n_ended; transfer->staging && i < transfer->n_begun; i++)
        stager_cancel(transfer->stager, &piece_at(transfer, i)->job);
}

void transfer_fail(struct transfer *transfer, const struct error *err)
{
    if (!has_failed(transfer))
        transfer->err = *err;
    cancel_copies(transfer);
}

/* Finish the message that channel_begin started. */
static void send_message(struct transfer *transfer)
{
    struct error err;

    if (channel_end(&transfer->link->channel, &err) == GPUC_OK)
        transfer->n_unanswered++;
    else
        transfer_fail(transfer, &err);
}

/* Starting, and the staging buffer */

static uint64_t staging_wanted_bytes(const struct transfer *transfer)
{
    uint64_t most = min_u64(transfer->work.staging_bytes, transfer->piece_bytes * STAGER_MAX_JOBS);

    return round_up(min_u64(transfer->work.size_bytes, most), transfer->piece_bytes);
}

static void do_without_staging(struct transfer *transfer)
{
    transfer_return_staging(transfer);
    transfer->piece_bytes = INLINE_PIECE_BYTES;
    transfer->n_slots = INLINE_SLOTS;
}

static void transfer_reset(struct transfer *transfer, enum transfer_state state,
                           uint64_t size_bytes)
{
    struct link *link = transfer->link;

    *transfer = (struct transfer){
        .link = link,
        .stager = transfer->stager,
        .tuning = transfer->tuning,
        .staging_maps = transfer->staging_maps,
        .state = state,
        .work = { size_bytes, link->greeting.staging_bytes, link->options.staging_threads,
                  link_n_copying(link) },
        .piece_bytes = MIN_PIECE_BYTES,
    };
}

static void ask_for_staging(struct transfer *transfer, uint64_t size_bytes, uint64_t min_bytes)
{
    struct pack_map params = channel_begin(&transfer->link->channel, FOR_STAGING, METHOD_LEND);
    uint64_t mapped = staging_cache_latest(&transfer->staging_maps, size_bytes);

    pack_u64(pack_key(&params, "size"), size_bytes);
    pack_u64(pack_key(&params, "min_size"), min_bytes);
    if (mapped && transfer->link->greeting.has_rings)
        pack_u64(pack_key(&params, "segment"), mapped);
    transfer->wanted_bytes = size_bytes;
    transfer->awaits_staging = true;
    send_message(transfer);
}

void transfer_borrow(struct transfer *transfer, uint64_t size_bytes, uint64_t copied_bytes)
{
    uint64_t rounded_bytes = MIN_STAGING_BYTES;

    /* With few different sizes, the pool can nearly always lend a buffer that it has. */
    while (rounded_bytes < size_bytes)
        rounded_bytes *= 2;
    transfer_reset(transfer, TRANSFER_WHOLE, copied_bytes);
    ask_for_staging(transfer, rounded_bytes, rounded_bytes);
}

void transfer_copy(struct transfer *transfer, enum transfer_state direction, const gpuc_io *memory,
                   uint64_t offset_bytes)
{
    struct copy copy = {
        .io = memory,
        .from_io = direction == TRANSFER_UP,
        .bytes = transfer->staging + offset_bytes,
        .size_bytes = memory->size_bytes,
    };

    stager_copy(transfer->stager, copy);
}

void transfer_start(struct transfer *transfer, enum transfer_state direction,
                    struct payload *payloads, struct transfer_progress *progress)
{
    struct link *link = transfer->link;
    uint64_t size_bytes = 0, first_offset = payloads->skipped_bytes;
    size_t n_payloads = 0;

    for (const struct payload *each = payloads; each; each = each->next, n_payloads++)
        size_bytes += payload_bytes(each);
    transfer_reset(transfer, direction, size_bytes);
    transfer->progress = progress;
    if (direction == TRANSFER_UP)
        transfer->work.staging_bytes = tuning_staging_bytes(transfer->work);
    transfer->caching = direction == TRANSFER_UP
                            ? tuning_for_upload(&transfer->tuning, transfer->work)
                            : tuning_for_download(transfer->work);
    transfer->next_payload = payloads;
    transfer->next_offset = first_offset;
    transfer->next_upload = direction == TRANSFER_UP ? payloads : NULL;

    /* A piece holds bytes of only one payload, so many small payloads want many small slots. */
    uint64_t wanted_bytes = size_bytes / max_u64(n_payloads, PIECES_WANTED);
    while (transfer->piece_bytes < MAX_PIECE_BYTES && 2 * transfer->piece_bytes <= wanted_bytes)
        transfer->piece_bytes *= 2;

    if (transfer_may_stage(transfer))
        ask_for_staging(transfer, staging_wanted_bytes(transfer), MIN_STAGING_BYTES);
    else
        do_without_staging(transfer);

    /* All the device memory is taken first, so that a lack of it shows before any byte moves. */
    for (struct payload *up = transfer->next_upload; up && !has_failed(transfer); up = up->next) {
        struct pack_map params = channel_begin(&link->channel, FOR_UPLOAD, METHOD_UPLOAD);
        pack_u64(pack_key(&params, "size"), up->io->size_bytes);
        send_message(transfer);
    }
}

/* Take the reply to `lend`. False if it gives no usable staging buffer, which is no failure. */
static bool receive_staging(struct transfer *transfer, const struct reply *reply)
{
    struct link *link = transfer->link;
    uint64_t size_bytes, segment;

    if (!object_u64(object_get(reply->result, "buffer"), &transfer->staging_lease))
        return false;
    link->passes_no_fds = object_get(reply->result, "fds") && reply->fd == FD_NOT_PASSED;
    if (!object_u64(object_get(reply->result, "size"), &size_bytes) ||
        !object_u64(object_get(reply->result, "segment"), &segment) ||
        size_bytes <
            (transfer->state == TRANSFER_WHOLE ? transfer->wanted_bytes : MIN_STAGING_BYTES))
        return false;
    if (!transfer->stager &&
        !(transfer->stager = stager_new(transfer->work.n_threads, link->polls)))
        return false;

    size_bytes = min_u64(size_bytes, transfer->wanted_bytes);
    transfer->staging = staging_cache_map(&transfer->staging_maps, segment, reply->fd, size_bytes);
    if (!transfer->staging)
        return false;

    /* If slots are reused, there must be several, or the copies and the device take turns. */
    if (size_bytes < transfer->work.size_bytes)
        transfer->piece_bytes =
            min_u64(transfer->piece_bytes, size_bytes / MIN_SLOTS / PAGE_BYTES * PAGE_BYTES);
    transfer->piece_bytes = min_u64(transfer->piece_bytes, size_bytes);
    transfer->n_slots = min_u64(size_bytes / transfer->piece_bytes, STAGER_MAX_JOBS);
    stager_prepare(transfer->stager, transfer->work.size_bytes);
    stager_limit(transfer->stager, link_copying_threads(link));
    return true;
}

/* Take the reply to `upload`, which names the device memory that a payload's pieces go to. */
static void receive_upload(struct transfer *transfer, const struct reply *reply)
{
    struct payload *payload = transfer->next_upload;
    struct error err;

    transfer->next_upload = payload->next;
    if (object_u64(object_get(reply->result, "upload"), &payload->lease) && payload->lease)
        return;
    if (reply_status(reply, &err) == GPUC_OK)
        error_set(&err, GPUC_E_PROTOCOL, "the daemon's reply has no valid 'upload'");
    else if (payload->name)
        error_format(&err, "'%s': %s", payload->name, err.message);
    transfer_fail(transfer, &err);
}

/* The steps of one piece */

static bool may_begin_piece(const struct transfer *transfer)
{
    return !has_failed(transfer) && !transfer->awaits_staging && transfer->next_payload &&
           transfer->n_begun - transfer->n_ended < transfer->n_slots;
}

/* Cut the next piece from the payloads, and give it the next slot. */
static struct transfer_piece *piece_begin(struct transfer *transfer)
{
    struct payload *payload = transfer->next_payload;
    struct transfer_piece *piece = piece_at(transfer, transfer->n_begun);
    size_t slot = transfer->n_begun++ % transfer->n_slots;

    piece->payload = payload;
    piece->job.copy = (struct copy){
        .io = payload->io,
        .from_io = transfer->state == TRANSFER_UP,
        .caching = transfer->caching,
        .offset_bytes = transfer->next_offset,
        .bytes = transfer->staging ? transfer->staging + slot * transfer->piece_bytes : NULL,
        .size_bytes =
            min_u64(transfer->piece_bytes, payload->io->size_bytes - transfer->next_offset),
    };
    transfer->next_offset += piece->job.copy.size_bytes;
    if (transfer->next_offset == payload->io->size_bytes) {
        transfer->next_payload = payload->next;
        transfer->next_offset = payload->next ? payload->next->skipped_bytes : 0;
    }
    return piece;
}

/* Copy between its slot and the caller's `io`, on the staging threads unless it is sequential. */
static void piece_copy(struct transfer *transfer, struct transfer_piece *piece)
{
    struct error err;

    if (!io_is_sequential(piece->payload->io)) {
        stager_give(transfer->stager, &piece->job);
        return;
    }
    piece->payload->is_consumed = true;
    if (copy_run(&piece->job.copy, &err) != GPUC_OK)
        transfer_fail(transfer, &err);
}

static bool piece_is_copied(struct transfer *transfer, struct transfer_piece *piece)
{
    struct error err;

    if (has_failed(transfer) || !stager_job_is_done(&piece->job))
        return false;
    if (transfer->staging && stager_status(transfer->stager, &err) != GPUC_OK)
        transfer_fail(transfer, &err);
    return !has_failed(transfer);
}

/* Queue the `piece` or `read` message that moves it between the host and the device. */
static void piece_send(struct transfer *transfer, struct transfer_piece *piece)
{
    struct channel *channel = &transfer->link->channel;
    const struct copy *copy = &piece->job.copy;
    struct payload *payload = piece->payload;
    bool goes_up = transfer->state == TRANSFER_UP;
    struct pack_map params =
        channel_begin(channel, FOR_PIECE, goes_up ? METHOD_PIECE : METHOD_READ);
    struct error err;

    pack_u64(pack_key(&params, goes_up ? "upload" : "handle"), payload->lease);
    pack_u64(pack_key(&params, "offset"),
             payload->lease_offset + copy->offset_bytes - payload->skipped_bytes);
    if (transfer->staging) {
        pack_u64(pack_key(&params, "buffer"), transfer->staging_lease);
        pack_u64(pack_key(&params, "buffer_offset"), (uint64_t)(copy->bytes - transfer->staging));
    }
    if (transfer->staging || !goes_up) {
        pack_u64(pack_key(&params, "size"), copy->size_bytes);
    } else if (payload_pack(payload, &params, copy->offset_bytes, copy->size_bytes, &err)) {
        channel_abort(channel);
        transfer_fail(transfer, &err);
        return;
    }
    send_message(transfer);
}

/* End the oldest piece, which frees its slot. */
static void piece_end(struct transfer *transfer)
{
    struct transfer_piece *piece = piece_at(transfer, transfer->n_ended++);
    const struct copy *copy = &piece->job.copy;

    /* Time an upload of memory from its third lap of the slots, when the caches have settled. */
    if (transfer->state == TRANSFER_UP && transfer->staging && copy->io->kind == GPUC_IO_MEMORY) {
        if (transfer->n_ended == 2 * transfer->n_slots) {
            transfer->timed_from_ns = clock_now_ns();
        } else if (transfer->timed_from_ns) {
            transfer->timed_bytes += copy->size_bytes;
            if (transfer_is_over(transfer))
                tuning_learn(&transfer->tuning, transfer->work, transfer->caching,
                             (double)transfer->timed_bytes /
                                 (double)(clock_now_ns() - transfer->timed_from_ns + 1));
        }
    }
    piece->payload->done_bytes += copy->size_bytes;
    progress_add(transfer->progress, copy->size_bytes);
}

/* Going up and going down */

static void upload_advance(struct transfer *transfer)
{
    /* Fill the free slots. */
    while (may_begin_piece(transfer)) {
        bool is_sequential = io_is_sequential(transfer->next_payload->io);

        /* A sequential source cannot be read twice, so leave it until its upload is granted. */
        if (is_sequential && !transfer->next_payload->lease)
            break;

        struct transfer_piece *piece = piece_begin(transfer);
        if (transfer->staging)
            piece_copy(transfer, piece);
        if (is_sequential)
            break; /* Send this piece first, so that the device works while the next is read. */
    }

    /* Send the full ones, in order. Inline pieces enter the outbox one at a time. */
    while (transfer->n_halfway < transfer->n_begun) {
        struct transfer_piece *piece = piece_at(transfer, transfer->n_halfway);

        if (!piece_is_copied(transfer, piece) || !piece->payload->lease ||
            (!transfer->staging && channel_unsent(&transfer->link->channel)))
            break;
        piece_send(transfer, piece);
        transfer->n_halfway += !has_failed(transfer);
    }
}

static void download_end_copied_pieces(struct transfer *transfer)
{
    while (transfer->n_ended < transfer->n_halfway &&
           piece_is_copied(transfer, piece_at(transfer, transfer->n_ended)))
        piece_end(transfer);
}

bool transfer_advance(struct transfer *transfer)
{
    size_t before = transfer->n_begun + transfer->n_halfway + transfer->n_ended;
    bool had_failed = has_failed(transfer);

    if (transfer->staging)
        stager_limit(transfer->stager, link_copying_threads(transfer->link));
    if (transfer->state == TRANSFER_UP) {
        upload_advance(transfer);
    } else {
        download_end_copied_pieces(transfer);
        while (may_begin_piece(transfer))
            piece_send(transfer, piece_begin(transfer));
    }
    return transfer->n_begun + transfer->n_halfway + transfer->n_ended != before ||
           has_failed(transfer) != had_failed;
}

/* Take the reply to a `piece` or a `read`. False if no piece is with the daemon. */
static bool receive_piece(struct transfer *transfer, const struct reply *reply)
{
    bool goes_up = transfer->state == TRANSFER_UP;
    struct error err;

    if (has_failed(transfer))
        return true;
    if (transfer->n_halfway == (goes_up ? transfer->n_ended : transfer->n_begun))
        return false;
    if (reply_status(reply, &err) != GPUC_OK) {
        transfer_fail(transfer, &err);
    } else if (goes_up) {
        piece_end(transfer);
    } else {
        struct transfer_piece *piece = piece_at(transfer, transfer->n_halfway++);

        if (transfer->staging)
            piece_copy(transfer, piece);
        else if (payload_unpack(piece->payload, reply->result, piece->job.copy.size_bytes, &err))
            transfer_fail(transfer, &err);
        /* Count what a sequential sink has had at once, in case the read has to be resumed. */
        download_end_copied_pieces(transfer);
    }
    return true;
}

bool transfer_receive(struct transfer *transfer, const struct reply *reply)
{
    if (reply->purpose == FOR_STAGING && transfer->awaits_staging) {
        transfer->awaits_staging = false;
        if (!receive_staging(transfer, reply))
            do_without_staging(transfer);
    } else if (reply->purpose == FOR_UPLOAD && transfer->next_upload) {
        receive_upload(transfer, reply);
    } else if (reply->purpose != FOR_PIECE || !receive_piece(transfer, reply)) {
        return false;
    }
    transfer->n_unanswered--;
    return true;
}

bool transfer_is_sent(const struct transfer *transfer)
{
    return !transfer->next_payload && transfer->n_halfway == transfer->n_begun;
}

bool transfer_is_over(const struct transfer *transfer)
{
    return has_failed(transfer) ||
           (!transfer->next_payload && transfer->n_ended == transfer->n_begun);
}

bool transfer_is_copying(const struct transfer *transfer)
{
    if (transfer->state == TRANSFER_IDLE || !transfer->staging || has_failed(transfer))
        return false;
    if (transfer->state == TRANSFER_DOWN)
        return transfer->n_ended < transfer->n_halfway;
    return transfer->n_halfway < transfer->n_begun &&
           transfer->pieces[transfer->n_halfway % STAGER_MAX_JOBS].payload->lease;
}

void transfer_return_staging(struct transfer *transfer)
{
    link_release(transfer->link, transfer->link->epoch, transfer->staging_lease, true);
    transfer->staging_lease = 0;
}

void transfer_end(struct transfer *transfer)
{
    if (transfer->state == TRANSFER_IDLE)
        return;
    cancel_copies(transfer);
    transfer_return_staging(transfer);
    transfer->state = TRANSFER_IDLE;
    transfer->n_unanswered = 0;
    transfer->err.code = GPUC_OK;
}
