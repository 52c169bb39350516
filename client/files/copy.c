/*
 * gpuc_copy: vectors from one daemon to another, with no file between. The connection's thread.
 *
 * A selection holds them as they were at one instant. Each is prepared at the target, over a
 * connection of the copy's own, and all are then published; a failure just closes that connection.
 * A large vector's upload asks a relay for one piece at a time, while the pieces before it are
 * still going up.
 */
#include <stdlib.h>
#include <string.h>

#include "files/device_room.h"
#include "files/file.h"
#include "files/message_room.h"
#include "files/relay.h"
#include "files/selection.h"
#include "lib/connection/hold.h"
#include "wire/type.h"

struct copy_job {
    gpuc_conn *source, *target;
    const gpuc_file *file;
    struct error *err; /* The source's, which is the caller's. */
    struct selection selection;
    struct relay relay;
    bool source_failed; /* Within an upload. */
    uint64_t done_bytes, total_bytes;
};

/* The context of one vector's upload. */
struct upload {
    struct copy_job *copy;
    const gpuc_value *value;
};

static gpuc_status read_piece(void *context, uint64_t offset_bytes, void *bytes, size_t size_bytes)
{
    const struct upload *upload = context;
    gpuc_status st =
        relay_read(&upload->copy->relay, upload->value, offset_bytes, bytes, size_bytes);

    upload->copy->source_failed |= st != GPUC_OK;
    return st;
}

/* Turn the progress of one batch into that of the whole copy. */
static void report_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    const struct copy_job *copy = context;

    (void)total_bytes;
    if (copy->file->progress)
        copy->file->progress(copy->file->tag, copy->done_bytes + done_bytes, copy->total_bytes);
}

/* After a call on the target. A failure's message becomes the caller's. */
static gpuc_status blame_target(struct copy_job *copy, gpuc_status st)
{
    if (st == GPUC_OK || copy->source_failed)
        return st;
    return error_set(copy->err, st, "the target: %s", gpuc_message(copy->target));
}

/* How many vectors, from `first` on, one fetch and one batch both take. */
static gpuc_status count_batch(struct copy_job *copy, const struct selected *first, size_t *n)
{
    size_t most = selection_count_fetch(first, copy->selection.n_vectors -
                                                   (size_t)(first - copy->selection.vectors));
    struct message_room room = { 0 };
    gpuc_status st = GPUC_OK;
    bool fits = true;

    for (*n = 0; st == GPUC_OK && fits && *n < most; *n += fits || !*n)
        st = message_room_add(&room, &first[*n].type, first[*n].group, 2, &fits, copy->err);
    return st;
}

static gpuc_request prepare_request(const struct selected *vector, struct upload *upload)
{
    const gpuc_file *file = upload->copy->file;
    const gpuc_value *value = upload->value;
    bool own_mode = file->mode || (file->flags & GPUC_SET_MODE);

    return GPUC_REQUEST(GPUC_PREPARE, .flags = (file->flags & FILE_REQUEST_FLAGS) | GPUC_SET_MODE,
                        .name = vector->name, .type = &vector->type,
                        .io = value->data ? gpuc_io_memory(value->data, value->size_bytes)
                                          : gpuc_io_callback(read_piece, upload, value->size_bytes),
                        .group = file->group ? file->group : vector->group,
                        .mode = own_mode ? file->mode : vector->mode, .ttl_ms = file->ttl_ms);
}

static gpuc_status prepare_batch(struct copy_job *copy, const struct selected *vectors, size_t n)
{
    gpuc_request *puts = calloc(n, sizeof *puts);
    struct upload *uploads = calloc(n, sizeof *uploads);
    gpuc_result *fetched = NULL;
    uint64_t size_bytes = 0;

    gpuc_status st = puts && uploads ? selection_fetch(&copy->selection, vectors, n, &fetched)
                                     : error_no_memory(copy->err);
    for (size_t i = 0; st == GPUC_OK && i < n; i++) {
        uploads[i] =
            (struct upload){ copy, fetched ? fetched->results[i]->values[0] : vectors[i].value };
        puts[i] = prepare_request(&vectors[i], &uploads[i]);
        size_bytes += puts[i].io.size_bytes;
    }

    gpuc_request batch = GPUC_REQUEST(GPUC_BATCH, .requests = puts, .n_requests = n,
                                      .progress = report_progress, .tag = copy);
    if (st == GPUC_OK)
        st = blame_target(copy, gpuc_call(copy->target, &batch, NULL));
    relay_settle(&copy->relay);
    copy->done_bytes += size_bytes;
    gpuc_result_free(fetched);
    free(uploads);
    free(puts);
    return st;
}

static gpuc_status copy_selection(struct copy_job *copy)
{
    const struct selection *selection = &copy->selection;
    const struct selected *vectors = selection->vectors;

    if (selection->n_whole < selection->n_vectors)
        return selected_describe_damage(&vectors[selection->n_whole], copy->err);
    for (size_t i = 0; i < selection->n_vectors; i++)
        copy->total_bytes += type_bytes(&vectors[i].type);

    gpuc_status st =
        blame_target(copy, device_room_check_many(copy->target, copy->file, copy->total_bytes));
    for (size_t at = 0, n; st == GPUC_OK && at < selection->n_vectors; at += n)
        if ((st = count_batch(copy, vectors + at, &n)) == GPUC_OK)
            st = prepare_batch(copy, vectors + at, n);

    gpuc_request publish = GPUC_REQUEST(GPUC_PUBLISH, .count = selection->n_vectors);
    return st == GPUC_OK ? blame_target(copy, gpuc_call(copy->target, &publish, NULL)) : st;
}

static gpuc_status copy_connect(struct copy_job *copy)
{
    gpuc_options options = *conn_options(copy->source);

    if (!copy->file->path)
        return error_set(copy->err, GPUC_E_INVALID, "a copy needs the path of the target's socket");
    if (copy->file->flags & GPUC_TEMPORARY)
        return error_set(copy->err, GPUC_E_INVALID, "a copy cannot be temporary; give it a ttl");

    options.socket_path = copy->file->path;
    gpuc_status st = gpuc_connect(&options, &copy->target);
    if (st == GPUC_OK && strcmp(gpuc_store(copy->target), gpuc_store(copy->source)) == 0)
        return error_set(copy->err, GPUC_E_INVALID, "the source and the target are one daemon");
    return blame_target(copy, st);
}

gpuc_status gpuc_copy(gpuc_conn *conn, const char *const *names, size_t n_names,
                      const gpuc_file *target)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    struct copy_job copy = { conn, NULL, &file, conn_error(conn), .relay.conn = conn };
    gpuc_status st = file_adopt(&file, target, __func__, FILE_SHARING | FILE_NAMES, copy.err);

    if (st == GPUC_OK)
        st = copy_connect(&copy);
    if (st == GPUC_OK) {
        st = selection_take(&copy.selection, conn, &file, names, n_names, "copy");
        if (st == GPUC_OK)
            st = copy_selection(&copy);
        relay_deinit(&copy.relay);
        selection_deinit(&copy.selection);
    }
    gpuc_close(copy.target);
    return conn_unhold(conn, st);
}
