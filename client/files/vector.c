/*
 * gpuc_file_put, append, overwrite, get and write: one vector from or to an .npy, raw or text file.
 * The connection's thread.
 */
#include "files/array.h"
#include "files/file.h"
#include "files/format.h"
#include "files/io/hint.h"
#include "files/io/path.h"
#include "files/npz.h"
#include "files/packed/gzip.h"
#include "files/text/writer.h"
#include "lib/connection/hold.h"

enum { UPLOAD_FIELDS = FILE_FORMAT | FILE_READING | FILE_SHARING | FILE_CONDITION };

static gpuc_status upload(gpuc_conn *conn, gpuc_method method, const char *name,
                          const gpuc_file *file, const gpuc_type *like)
{
    struct error *err = conn_error(conn);
    struct array_file array;
    gpuc_status st = file_blame(file, array_open(&array, conn, file, like, err), err);

    if (st == GPUC_OK) {
        st = gpuc_call(conn,
                       &GPUC_REQUEST(method, .flags = file->flags & FILE_REQUEST_FLAGS,
                                     .name = name, .if_version = file->if_version,
                                     .type = &array.type, .io = array.io, .group = file->group,
                                     .mode = file->mode, .ttl_ms = file->ttl_ms, .row = file->row,
                                     .progress = file->progress, .tag = file->tag,
                                     .keep = file->keep),
                       NULL);
        /* The library's message says only that the callback failed. The array knows why. */
        if (array.failure.code != GPUC_OK)
            *err = array.failure;
        file_blame_io(file, st, err);
    }
    array_close(&array);
    return st;
}

gpuc_status gpuc_file_put(gpuc_conn *conn, const char *name, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    gpuc_status st = file_adopt(&file, given, __func__, UPLOAD_FIELDS, conn_error(conn));

    return conn_unhold(conn, st == GPUC_OK ? upload(conn, GPUC_PUT, name, &file, NULL) : st);
}

/* Send a file's rows, reading text and raw files as the vector's own type and row. */
static gpuc_status upload_rows(gpuc_conn *conn, gpuc_method method, const char *name,
                               const gpuc_file *file)
{
    gpuc_result *old = NULL;

    /* The type is only a hint. If this fails, an append makes the vector or reports the cause. */
    gpuc_status st = gpuc_stat(conn, name, &old);
    if (st == GPUC_OK || method == GPUC_APPEND)
        st = upload(conn, method, name, file, old ? &old->info->type : NULL);
    gpuc_result_free(old);
    return st;
}

gpuc_status gpuc_file_append(gpuc_conn *conn, const char *name, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    gpuc_status st =
        file_adopt(&file, given, __func__, UPLOAD_FIELDS | FILE_WINDOW, conn_error(conn));

    return conn_unhold(conn, st == GPUC_OK ? upload_rows(conn, GPUC_APPEND, name, &file) : st);
}

gpuc_status gpuc_file_overwrite(gpuc_conn *conn, const char *name, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    gpuc_status st =
        file_adopt(&file, given, __func__, FILE_FORMAT | FILE_READING | FILE_CONDITION | FILE_ROW,
                   conn_error(conn));

    return conn_unhold(conn, st == GPUC_OK ? upload_rows(conn, GPUC_WRITE, name, &file) : st);
}

static gpuc_status write_text(gpuc_conn *conn, gpuc_request read, const gpuc_file *file,
                              struct output *out)
{
    struct error *err = conn_error(conn), failure = { 0 };
    struct table_writer writer;

    gpuc_status st =
        table_writer_init(&writer, &read.value->type, format_delimiter(file), out, &failure);
    read.io = gpuc_io_callback(table_write, &writer, read.value->size_bytes);
    if (st == GPUC_OK && file->flags & GPUC_HEADER)
        st = table_write_header(&writer);
    if (st == GPUC_OK)
        st = gpuc_call(conn, &read, NULL);
    if (failure.code != GPUC_OK)
        *err = failure;
    table_writer_deinit(&writer);
    return st;
}

/* The array has the name that np.savez would give it. */
static gpuc_status write_npz(gpuc_conn *conn, gpuc_request read, struct output *out)
{
    struct error *err = conn_error(conn);
    struct zip_writer writer;

    gpuc_status st = zip_writer_open(&writer, out, err);
    if (st == GPUC_OK)
        st = npz_write(&writer, conn, "arr_0", read, err);
    if (st == GPUC_OK)
        st = zip_writer_finish(&writer, err);
    zip_writer_close(&writer);
    return st;
}

static gpuc_status write_as(gpuc_conn *conn, const gpuc_value *value, const gpuc_file *file,
                            gpuc_format format, struct output *out)
{
    struct error *err = conn_error(conn);
    gpuc_request read =
        GPUC_REQUEST(GPUC_READ, .value = value, .progress = file->progress, .tag = file->tag);

    if (format == GPUC_FORMAT_TEXT)
        return write_text(conn, read, file, out);
    if (format == GPUC_FORMAT_NPZ)
        return write_npz(conn, read, out);

    /* The library writes these elements itself. */
    gpuc_status st = format == GPUC_FORMAT_NPY ? npy_write_header(&value->type, out, err) : GPUC_OK;
    if (st == GPUC_OK)
        st = output_reserve(out, value->size_bytes, &read.io, err);
    return st == GPUC_OK ? gpuc_call(conn, &read, NULL) : st;
}

static gpuc_status download(gpuc_conn *conn, const gpuc_value *value, const gpuc_file *file)
{
    struct error *err = conn_error(conn);
    struct output out, spool = { .fd = -1 };
    gpuc_format format;
    bool is_compressed;

    gpuc_status st = format_to_write(file, &format, &is_compressed, err);
    if (st == GPUC_OK && file->flags & GPUC_HEADER &&
        (format != GPUC_FORMAT_TEXT || value->type.dtype != GPUC_RECORD || value->type.ndim > 1))
        st = error_set(err, GPUC_E_INVALID, "%s is for one axis of records, written as text",
                       hint(file, HINT_HEADER));
    if (st != GPUC_OK)
        return file_blame(file, st, err);

    st = output_open(&out, file->path, file->fd, err);
    if (st == GPUC_OK && is_compressed)
        st = output_open_spool(&spool, err);
    if (st == GPUC_OK)
        st = write_as(conn, value, file, format, is_compressed ? &spool : &out);
    if (st == GPUC_OK && is_compressed)
        st = gzip_pack(&spool, &out, err);
    if (st == GPUC_OK)
        st = output_commit(&out, err);
    if (st == GPUC_OK && !is_compressed && format != GPUC_FORMAT_NPZ &&
        (!file->format || path_has_extension(file->path, ".gz")))
        format_note_name(file, format == GPUC_FORMAT_TEXT  ? "text"
                               : format == GPUC_FORMAT_NPY ? "npy"
                                                           : "raw");
    output_close(&spool);
    output_close(&out);
    return file_blame_io(file, st, err);
}

gpuc_status gpuc_file_write(gpuc_conn *conn, const gpuc_value *value, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    gpuc_status st =
        file_adopt(&file, given, __func__, FILE_FORMAT | FILE_WRITING, conn_error(conn));

    if (st == GPUC_OK && !value)
        st = error_set(conn_error(conn), GPUC_E_INVALID, "no value is given");
    return conn_unhold(conn, st == GPUC_OK ? download(conn, value, &file) : st);
}

gpuc_status gpuc_file_get(gpuc_conn *conn, const char *name, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_result *got = NULL;
    gpuc_file file;
    gpuc_status st = file_adopt(
        &file, given, __func__,
        FILE_FORMAT | FILE_WRITING | FILE_CONDITION | FILE_ROW | FILE_END_ROW, conn_error(conn));

    if (st == GPUC_OK)
        st = gpuc_call(conn,
                       &GPUC_REQUEST(GPUC_GET, .flags = file.flags & GPUC_SET_END_ROW, .name = name,
                                     .if_version = file.if_version, .row = file.row,
                                     .end_row = file.end_row),
                       &got);
    if (st == GPUC_OK)
        st = download(conn, got->values[0], &file);
    gpuc_result_free(got);
    return conn_unhold(conn, st);
}
