/*
 * gpuc_file_put, append, overwrite, get and write: one vector from or to an .npy, raw or text file.
 * The connection's thread.
 */
#include "files/array.h"
#include "files/file.h"
#include "files/io/path.h"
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

static char text_delimiter(const gpuc_file *file)
{
    if (file->delimiter)
        return file->delimiter;
    if (path_has_extension(file->path, ".csv"))
        return ',';
    return path_has_extension(file->path, ".tsv") ? '\t' : ' ';
}

static gpuc_status download(gpuc_conn *conn, const gpuc_value *value, const gpuc_file *file)
{
    struct error *err = conn_error(conn), text_failure = { 0 };
    gpuc_request read =
        GPUC_REQUEST(GPUC_READ, .value = value, .progress = file->progress, .tag = file->tag);
    struct table_writer writer = { 0 };
    struct output out;
    gpuc_format format;
    gpuc_status st = array_format(file, &format, err);
    if (st != GPUC_OK)
        return file_blame(file, st, err);

    /* Text is printed by a callback. The library writes the other formats' elements itself. */
    st = output_open(&out, file->path, file->fd, err);
    if (st == GPUC_OK && format == GPUC_FORMAT_NPY)
        st = npy_write_header(&value->type, &out, err);
    if (st == GPUC_OK && format == GPUC_FORMAT_TEXT) {
        st = table_writer_init(&writer, &value->type, text_delimiter(file), &out, &text_failure);
        read.io = gpuc_io_callback(table_write, &writer, value->size_bytes);
    } else if (st == GPUC_OK) {
        st = output_reserve(&out, value->size_bytes, &read.io, err);
    }
    if (st == GPUC_OK)
        st = gpuc_call(conn, &read, NULL);
    if (text_failure.code != GPUC_OK)
        *err = text_failure;
    if (st == GPUC_OK)
        st = output_commit(&out, err);
    table_writer_deinit(&writer);
    output_close(&out);
    return file_blame_io(file, st, err);
}

gpuc_status gpuc_file_write(gpuc_conn *conn, const gpuc_value *value, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    gpuc_status st = file_adopt(&file, given, __func__, FILE_FORMAT, conn_error(conn));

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
    gpuc_status st =
        file_adopt(&file, given, __func__, FILE_FORMAT | FILE_CONDITION | FILE_ROW | FILE_END_ROW,
                   conn_error(conn));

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
