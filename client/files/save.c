/*
 * gpuc_file_save: vectors to a safetensors file, to shards with an index, or to an .npz. The
 * connection's thread.
 *
 * A selection holds the vectors as they were at one instant, so that each header stays true
 * whatever happens to the names. They are cut into parts, and each part is a header and then its
 * elements.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/archive.h"
#include "files/file.h"
#include "files/format.h"
#include "files/io/hint.h"
#include "files/io/path.h"
#include "files/message_room.h"
#include "files/npz.h"
#include "files/selection.h"
#include "lib/connection/hold.h"
#include "wire/type.h"

enum { MAX_TRIES = 4 };

struct save {
    gpuc_conn *conn;
    const gpuc_file *file;
    struct error *err;
    struct selection selection;
    struct archive archive;
    struct zip_writer *zip; /* While an .npz is being written. */

    struct save_part {
        struct selected *vectors;
        size_t n_vectors;
        char *header;
        size_t header_bytes;
    } * parts;
    size_t n_parts;
    uint64_t done_bytes, total_bytes;
};

/* Planning */

static gpuc_status begin_part(struct save *save, struct selected *first)
{
    struct save_part *parts = reallocarray(save->parts, save->n_parts + 1, sizeof *parts);
    if (!parts)
        return error_no_memory(save->err);

    save->parts = parts;
    parts[save->n_parts++] = (struct save_part){ first };
    return GPUC_OK;
}

/* Each part is what one message can load, so that release 0.1.0 reads it too. A stream has one. */
static gpuc_status cut_parts(struct save *save)
{
    const struct selection *selection = &save->selection;
    struct message_room room = { 0 };
    gpuc_status st = begin_part(save, selection->vectors);

    for (size_t i = 0; st == GPUC_OK && i < selection->n_whole;) {
        struct selected *vector = &selection->vectors[i];
        bool fits;

        st = message_room_add(&room, &vector->type, vector->group, 1, &fits, save->err);
        if (st == GPUC_OK && !fits && !selection->has_snapshot)
            return error_set(save->err, GPUC_E_LIMIT,
                             "this daemon could load only %zu of these %zu vectors; upgrade it, "
                             "or save them in parts, by prefix",
                             i, selection->n_whole);
        if (st == GPUC_OK && !fits && save->archive.file_path) {
            room = (struct message_room){ 0 };
            st = begin_part(save, vector);
        } else {
            save->parts[save->n_parts - 1].n_vectors++;
            save->total_bytes += type_bytes(&vector->type);
            i++;
        }
    }
    return st;
}

/* The widest elements go first, so that every tensor is aligned without padding. */
static int width_order(const void *a, const void *b)
{
    const struct selected *x = a, *y = b;
    int order = compare_u64(dtype_bytes(y->type.dtype), dtype_bytes(x->type.dtype));

    return order ? order : strcmp(x->name, y->name);
}

static gpuc_status make_header(struct save *save, struct save_part *part)
{
    struct tensor *tensors = calloc(part->n_vectors + 1, sizeof *tensors);
    if (!tensors)
        return error_no_memory(save->err);

    qsort(part->vectors, part->n_vectors, sizeof *part->vectors, width_order);
    for (size_t i = 0; i < part->n_vectors; i++) {
        const struct selected *vector = &part->vectors[i];

        tensors[i] =
            (struct tensor){ selected_name(&save->selection, vector), vector->type,
                             .group = vector->group, .has_mode = true, .mode = vector->mode };
    }

    gpuc_status st = safetensors_make_header(&part->header, &part->header_bytes, tensors,
                                             part->n_vectors, save->err);
    free(tensors);
    if (st == GPUC_E_LIMIT && !save->archive.file_path)
        error_format(save->err, "%s; save to a path, so that there can be shards",
                     save->err->message);
    return st;
}

/* Torn and lost vectors */

/* They are left out only if the caller will hear of it, and never at the cost of a good copy. */
static gpuc_status prepare_to_leave_out(struct save *save)
{
    const struct selection *selection = &save->selection;
    const struct selected *damaged = selection->vectors + selection->n_whole;
    size_t n_damaged = selection->n_vectors - selection->n_whole;
    uint64_t latest_version = 0;

    if (!n_damaged)
        return GPUC_OK;
    if (!save->file->left_out || !selection->n_whole) {
        gpuc_status st = selected_describe_damage(damaged, save->err);
        return error_set(save->err, st, "%s; replace or remove it", save->err->message);
    }

    const char **names = calloc(n_damaged, sizeof *names);
    if (!names)
        return error_no_memory(save->err);
    for (size_t i = 0; i < n_damaged; i++) {
        names[i] = selected_name(selection, &damaged[i]);
        latest_version = max_u64(latest_version, damaged[i].version);
    }

    gpuc_status st = archive_keep_old(&save->archive, names, n_damaged, latest_version, save->err);
    free(names);
    return st;
}

static void report_left_out(const struct save *save)
{
    const struct selection *selection = &save->selection;
    const char *kept = save->archive.kept_path;
    struct error why;

    for (size_t i = selection->n_whole; i < selection->n_vectors; i++) {
        selected_describe_damage(&selection->vectors[i], &why);
        error_format(&why, "%s, so it is not saved%s%s", why.message,
                     kept ? "; the last save is kept as " : "", kept ? kept : "");
        save->file->left_out(save->file->tag, selection->vectors[i].name, why.message);
    }
}

/* Writing */

/* Turn the progress of one vector's read into that of the whole save. */
static void report_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    const struct save *save = context;

    (void)total_bytes;
    if (save->file->progress)
        save->file->progress(save->file->tag, save->done_bytes + done_bytes, save->total_bytes);
}

static gpuc_status write_value(struct save *save, struct output *out, const char *name,
                               const gpuc_value *value)
{
    gpuc_request read =
        GPUC_REQUEST(GPUC_READ, .value = value, .progress = report_progress, .tag = save);
    gpuc_status st;

    if (save->zip) {
        st = npz_write(save->zip, save->conn, name, read, save->err);
    } else if (value->data) {
        st = output_write(out, value->data, value->size_bytes, save->err);
        report_progress(save, value->size_bytes, 0);
    } else if ((st = output_reserve(out, value->size_bytes, &read.io, save->err)) == GPUC_OK) {
        st = gpuc_call(save->conn, &read, NULL);
    }
    save->done_bytes += value->size_bytes;
    return st;
}

static gpuc_status write_vectors(struct save *save, size_t index, struct output *out)
{
    const struct save_part *part = &save->parts[index];
    gpuc_status st = GPUC_OK;

    for (size_t at = 0, n; st == GPUC_OK && at < part->n_vectors; at += n) {
        const struct selected *vectors = part->vectors + at;
        gpuc_result *fetched;

        n = selection_count_fetch(vectors, part->n_vectors - at);
        st = selection_fetch(&save->selection, vectors, n, &fetched);
        for (size_t i = 0; st == GPUC_OK && i < n; i++) {
            const char *name = selected_name(&save->selection, &vectors[i]);

            st = write_value(save, out, name,
                             fetched ? fetched->results[i]->values[0] : vectors[i].value);
            if (st == GPUC_OK)
                st = archive_note(&save->archive, index, name, save->err);
        }
        gpuc_result_free(fetched);
    }
    return st;
}

static gpuc_status write_part(struct save *save, size_t index)
{
    const struct save_part *part = &save->parts[index];
    struct output *out = &save->archive.parts[index].out;
    gpuc_status st = output_write(out, part->header, part->header_bytes, save->err);

    return st == GPUC_OK ? write_vectors(save, index, out) : st;
}

/* It is one file, with no groups or modes. It could not keep a damaged vector's last good copy. */
static gpuc_status write_npz(struct save *save)
{
    const struct selection *selection = &save->selection;
    struct output out = { .fd = -1 };
    struct zip_writer zip = { .spool.fd = -1 };

    if (selection->n_whole < selection->n_vectors)
        return selected_describe_damage(&selection->vectors[selection->n_whole], save->err);
    if (selection->n_vectors > ZIP_MAX_MEMBERS)
        return error_set(save->err, GPUC_E_LIMIT,
                         "an .npz is written with at most %d vectors, not %zu; safetensors takes "
                         "any number",
                         ZIP_MAX_MEMBERS, selection->n_vectors);

    gpuc_status st = begin_part(save, selection->vectors);
    for (size_t i = 0; st == GPUC_OK && i < selection->n_whole; i++, save->parts->n_vectors++)
        save->total_bytes += type_bytes(&selection->vectors[i].type);
    if (st == GPUC_OK)
        st = output_open(&out, save->file->path, save->file->fd, save->err);
    if (st == GPUC_OK)
        st = zip_writer_open(save->zip = &zip, &out, save->err);
    if (st == GPUC_OK)
        st = write_vectors(save, 0, &out);
    if (st == GPUC_OK)
        st = zip_writer_finish(&zip, save->err);
    if (st == GPUC_OK)
        st = output_commit(&out, save->err);
    save->zip = NULL;
    zip_writer_close(&zip);
    output_close(&out);
    return file_blame_io(save->file, st, save->err);
}

static gpuc_status write_archive(struct save *save)
{
    const gpuc_file *file = save->file;

    gpuc_status st = archive_init(&save->archive, file->path, save->err);
    if (st == GPUC_OK)
        st = cut_parts(save);
    /* The files are opened after this, so that no draft is left if jansson's allocator exits. */
    for (size_t i = 0; st == GPUC_OK && i < save->n_parts; i++)
        st = make_header(save, &save->parts[i]);
    if (st == GPUC_OK)
        st = prepare_to_leave_out(save);
    if (st == GPUC_OK)
        st = archive_open(&save->archive, file->path, file->fd, save->n_parts, save->total_bytes,
                          save->err);
    for (size_t i = 0; st == GPUC_OK && i < save->n_parts; i++)
        st = write_part(save, i);
    if (st == GPUC_OK)
        st = archive_commit(&save->archive, save->err);
    if (st == GPUC_OK)
        report_left_out(save);
    if (st == GPUC_OK && !(save->archive.is_sharded && path_has_extension(file->path, ".json")))
        format_note_name(file, "safetensors");
    return file_blame_io(file, st, save->err);
}

/* One try. Once a stream has been given any bytes, there can be no other. */
static gpuc_status save_once(gpuc_conn *conn, const gpuc_file *file, const char *const *names,
                             size_t n_names, bool *may_repeat)
{
    struct save save = { conn, file, conn_error(conn) };

    gpuc_status st = selection_take(&save.selection, conn, file, names, n_names, "save");
    *may_repeat = true;
    if (st == GPUC_OK && file->format == GPUC_FORMAT_NPZ) {
        st = write_npz(&save); /* A stream gets nothing until the end, so it can be repeated. */
    } else if (st == GPUC_OK) {
        st = write_archive(&save);
        *may_repeat = save.archive.file_path != NULL;
        archive_close(&save.archive);
    }
    for (size_t i = 0; i < save.n_parts; i++)
        free(save.parts[i].header);
    free(save.parts);
    selection_deinit(&save.selection);
    return st;
}

static gpuc_status save_vectors(gpuc_conn *conn, const char *const *names, size_t n_names,
                                const gpuc_file *given)
{
    struct error *err = conn_error(conn);
    gpuc_file file;

    gpuc_status st = file_adopt(&file, given, "gpuc_file_save",
                                FILE_NAMES | FILE_LEAVING_OUT | FILE_ARCHIVE, err);
    if (st != GPUC_OK)
        return st;

    /* The instant is lost to a restart, or to a write in place with no room for its old bytes. */
    for (unsigned n_tries = 1;; n_tries++) {
        bool may_repeat;

        st = save_once(conn, &file, names, n_names, &may_repeat);
        if (st != GPUC_E_CHANGED || !may_repeat || n_tries == MAX_TRIES)
            return st;
    }
}

gpuc_status gpuc_file_save(gpuc_conn *conn, const char *const *names, size_t n_names,
                           const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;
    return conn_unhold(conn, save_vectors(conn, names, n_names, given));
}
