/*
 * Brings each format to the same end: a type, and an input that is at
 * the first element. The caller's thread.
 *
 * If that input is a regular file with nothing left to convert, the library's staging threads read
 * it directly. A pipe, or big-endian elements, go through the callback array_read.
 */
#include "files/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files/device_room.h"
#include "files/file.h"
#include "files/format.h"
#include "files/io/hint.h"
#include "files/npy/reorder.h"
#include "files/packed/gzip.h"
#include "files/packed/zip.h"
#include "files/text/reader.h"
#include "wire/type.h"

/* A pipe that is too long by less than this is read to its end, so that a refusal has its size. */
enum { SURPLUS_BYTES = 1 << 20 };

/* Give `type` the shape `wanted`, whose first length may be GPUC_ANY_ROWS. */
static gpuc_status reshape(gpuc_type *type, const uint64_t *wanted, uint32_t ndim,
                           struct error *err)
{
    uint64_t n_items = type_items(type);
    bool open = ndim && wanted[0] == GPUC_ANY_ROWS;

    type->ndim = ndim;
    memcpy(type->shape, wanted, ndim * sizeof *wanted);
    if (open)
        type->shape[0] = 1;

    gpuc_status st = type_check(type, err);
    if (st != GPUC_OK)
        return st;

    uint64_t n_wanted = type_items(type);
    if (open && (n_wanted ? n_items % n_wanted : n_items))
        return error_set(err, GPUC_E_FORMAT,
                         "its %" PRIu64 " elements do not make whole rows of %" PRIu64, n_items,
                         n_wanted);
    if (open)
        type->shape[0] = n_wanted ? n_items / n_wanted : 0;
    else if (n_items != n_wanted)
        return error_set(err, GPUC_E_FORMAT, "it has %" PRIu64 " elements, but %s takes %" PRIu64,
                         n_items, type_text(type).text, n_wanted);
    return GPUC_OK;
}

gpuc_status array_read(void *context, uint64_t offset_bytes, void *bytes, size_t size)
{
    struct array_file *array = context;
    struct input *in = &array->in;
    size_t item_bytes = type_item_bytes(&array->type);
    gpuc_status st = GPUC_OK;

    (void)offset_bytes;
    if (!array->header || !array->header->n_swaps)
        return input_read(in, bytes, size, &array->failure);

    /* The piece may end within an item, so whole items are swapped in the input's buffer. */
    for (size_t done = 0, n; st == GPUC_OK && done < size; done += n) {
        if (!array->swapped_bytes) {
            size_t wanted = max_u64(min_u64(size - done, INPUT_BUFFER_BYTES), item_bytes);

            if ((st = input_peek(in, wanted, &array->failure)) != GPUC_OK)
                return st;
            array->swapped_bytes = input_ahead(in) / item_bytes * item_bytes;
            reorder_bytes(array->header, in->buffer + in->start, array->swapped_bytes / item_bytes);
        }
        if (!array->swapped_bytes)
            return error_set(&array->failure, GPUC_E_FORMAT,
                             "the file ends early; it may have been cut short");
        n = min_u64(size - done, array->swapped_bytes);
        array->swapped_bytes -= n;
        st = input_read(in, (char *)bytes + done, n, &array->failure);
    }
    return st;
}

static gpuc_status open_npy(struct array_file *array, const gpuc_file *file, struct error *err)
{
    struct input *in = &array->in;
    struct npy_header *header = array->header = calloc(1, sizeof *header);
    gpuc_status st = header ? npy_read_header(header, in, err) : error_no_memory(err);
    if (st != GPUC_OK)
        return st;

    array->type = header->type;
    if (file->dtype && file->dtype != header->type.dtype)
        return error_set(err, GPUC_E_TYPE,
                         "it holds %s, not %s; upload it as it is, then use astype",
                         type_text(&header->type).text, dtype_name(file->dtype));

    bool needs_spool = reorder_axes_needed(header);
    if (needs_spool && !in->regular &&
        ((st = device_room_check(array->conn, type_bytes(&header->type))) != GPUC_OK ||
         (st = input_make_regular(in, type_bytes(&header->type), err)) != GPUC_OK))
        return st;
    if (in->regular && input_left_bytes(in) < type_bytes(&header->type))
        return error_set(err, GPUC_E_FORMAT,
                         "%s takes %" PRIu64 " bytes, but %" PRIu64
                         " follow the header; the file may have been cut short",
                         type_text(&header->type).text, type_bytes(&header->type),
                         input_left_bytes(in));
    /* A pipe is judged by what has come so far, since its writer may be waiting for us. */
    if ((in->regular ? input_left_bytes(in) : input_ahead(in)) > type_bytes(&header->type))
        hint_note(file, "only the first array is read, though more follows it; "
                        "np.savez keeps several in one file");
    if (!needs_spool)
        return GPUC_OK;
    st = device_room_check(array->conn, type_bytes(&header->type));
    return st == GPUC_OK ? reorder_axes(header, in, err) : st;
}

/*
 * Refuse a pipe that could not be stored, where its options give its size away. `type` has its
 * elements. Sets `*size_bytes` to that size, if there is one.
 */
static gpuc_status pipe_check_room(const struct array_file *array, const gpuc_file *file,
                                   gpuc_type type, uint64_t *size_bytes, struct error *err)
{
    if (array->in.regular || !file->shape || (file->ndim && file->shape[0] == GPUC_ANY_ROWS))
        return GPUC_OK;
    type.ndim = file->ndim;
    memcpy(type.shape, file->shape, file->ndim * sizeof *file->shape);

    gpuc_status st = type_check(&type, err);
    if (st != GPUC_OK)
        return st;
    *size_bytes = type_bytes(&type);
    return device_room_check(array->conn, *size_bytes);
}

static gpuc_status open_raw(struct array_file *array, const gpuc_file *file, const gpuc_type *like,
                            struct error *err)
{
    if (!file->dtype && !like)
        return error_set(err, GPUC_E_INVALID, "a raw file does not tell its type; give %s",
                         hint(file, HINT_DTYPE));
    array->type = file->dtype ? (gpuc_type){ .dtype = file->dtype } : *like;

    uint64_t wanted_bytes = INT64_MAX;
    gpuc_status st = pipe_check_room(array, file, array->type, &wanted_bytes, err);
    if (st == GPUC_OK)
        st = input_make_regular(&array->in, wanted_bytes + SURPLUS_BYTES, err);
    if (st != GPUC_OK)
        return st;

    uint64_t size_bytes = input_left_bytes(&array->in), item_bytes = type_item_bytes(&array->type);
    if (size_bytes > wanted_bytes + SURPLUS_BYTES)
        return error_set(err, GPUC_E_FORMAT,
                         "it has more than the %" PRIu64 " bytes that its shape takes",
                         wanted_bytes);
    if (size_bytes % item_bytes)
        return error_set(err, GPUC_E_FORMAT,
                         "its %" PRIu64 " bytes do not make whole elements of %" PRIu64, size_bytes,
                         item_bytes);
    array->type.ndim = 1;
    array->type.shape[0] = size_bytes / item_bytes;
    return GPUC_OK;
}

static gpuc_status open_text(struct array_file *array, const gpuc_file *given,
                             const gpuc_type *like, struct error *err)
{
    gpuc_type *type = &array->type;
    gpuc_file file = *given;

    if (gzip_starts(&array->in) || zip_starts(&array->in))
        return error_set(err, GPUC_E_UNSUPPORTED, "it is compressed twice; unpack it first");
    if (file.flags & GPUC_RECORDS) {
        array->record = calloc(1, sizeof *array->record);
        return array->record ? table_read_records(&array->in, &file, like, array->record, type, err)
                             : error_no_memory(err);
    }
    if (!file.dtype && like)
        file.dtype = like->dtype;
    if (file.dtype == GPUC_RECORD)
        return error_set(err, GPUC_E_UNSUPPORTED,
                         "records are read from text only with %s, by its header",
                         hint(&file, HINT_RECORDS));

    gpuc_status st = file.dtype ? pipe_check_room(array, &file, (gpuc_type){ .dtype = file.dtype },
                                                  &(uint64_t){ 0 }, err)
                                : GPUC_OK;
    if (st != GPUC_OK || (st = table_read(&array->in, &file, type, err)) != GPUC_OK)
        return st;

    uint64_t n_columns = type->shape[1], row_items = 1;
    if (type->shape[0] == 1 || n_columns == 1)
        *type = GPUC_TYPE(type->dtype, type_items(type));
    if (!file.shape || file.ndim < 2 || file.shape[0] != GPUC_ANY_ROWS || n_columns <= 1)
        return GPUC_OK;

    /*
     * With the number of rows left open, a table of the wrong width could be reshaped by accident.
     * So a line must hold exactly the last axes of the shape.
     */
    for (uint32_t i = file.ndim; i-- > 1;)
        if ((row_items *= file.shape[i]) == n_columns)
            return GPUC_OK;
    return error_set(err, GPUC_E_FORMAT, "it has %" PRIu64 " columns, but a row takes %" PRIu64,
                     n_columns, row_items);
}

static void choose_io(struct array_file *array)
{
    const struct input *in = &array->in;
    uint64_t size_bytes = type_bytes(&array->type);
    bool as_it_is = in->regular && !(array->header && array->header->n_swaps);

    array->io = as_it_is ? gpuc_io_file(in->fd, input_position(in), size_bytes)
                         : gpuc_io_callback(array_read, array, size_bytes);
}

gpuc_status array_open(struct array_file *array, gpuc_conn *conn, const gpuc_file *given,
                       const gpuc_type *like, struct error *err)
{
    struct input *in = &array->in;
    gpuc_format format = GPUC_FORMAT_NPY;
    gpuc_file file = *given;
    uint64_t rows_like[GPUC_MAX_DIMS];

    *array = (struct array_file){ .conn = conn };
    gpuc_status st = input_open(in, file.path, file.fd, err);
    if (st == GPUC_OK)
        st = format_to_read(&file, in, &format, err);
    if (st != GPUC_OK)
        return st;

    /* Text and raw files that are appended take the vector's row, unless a shape is given. */
    if (!file.shape && like && like->ndim > 1 && format != GPUC_FORMAT_NPY) {
        file.shape = memcpy(rows_like, like->shape, sizeof rows_like);
        file.ndim = like->ndim;
        rows_like[0] = GPUC_ANY_ROWS;
    }
    if (format == GPUC_FORMAT_TEXT)
        st = open_text(array, &file, like, err);
    else if (file.columns || file.skip_lines || file.delimiter || file.decimal ||
             file.flags & FILE_TABLE_FLAGS)
        st =
            error_set(err, GPUC_E_INVALID, "%s are for text files", hint(&file, HINT_TEXT_OPTIONS));
    else if (format == GPUC_FORMAT_NPY)
        st = open_npy(array, &file, err);
    else
        st = open_raw(array, &file, like, err);
    /* An empty file more often comes from a failed step of a pipeline than from an empty array. */
    if (st == GPUC_OK && format != GPUC_FORMAT_NPY && !given->shape && !type_items(&array->type))
        return error_set(err, GPUC_E_FORMAT, "it holds no numbers");
    if (st == GPUC_OK && file.shape)
        st = reshape(&array->type, file.shape, file.ndim, err);
    if (st == GPUC_OK)
        choose_io(array);
    return st;
}

gpuc_status array_open_npy(struct array_file *array, int fd, struct error *err)
{
    *array = (struct array_file){ 0 };

    gpuc_status st = input_open(&array->in, NULL, fd, err);
    if (st == GPUC_OK && (st = open_npy(array, &GPUC_FILE(.fd = fd), err)) == GPUC_OK)
        choose_io(array);
    return st;
}

void array_close(struct array_file *array)
{
    input_close(&array->in);
    free(array->header);
    free(array->record);
}
