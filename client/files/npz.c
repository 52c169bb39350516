#include "files/npz.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files/array.h"
#include "files/io/hint.h"
#include "files/io/path.h"
#include "wire/type.h"

#define EXTENSION ".npy"

bool tensor_is_wanted(const gpuc_file *file, const char *name)
{
    return !file->only || fnmatch(file->only, name, FNM_EXTMATCH) == 0;
}

/* Elements that are big-endian, or in Fortran order, are converted at the end of the spool. */
static gpuc_status place_elements(struct array_file *array, struct output *spool,
                                  uint64_t *offset_bytes, struct error *err)
{
    char piece[16 << 10];
    gpuc_status st = GPUC_OK;

    *offset_bytes = array->io.offset_bytes;
    if (array->io.kind == GPUC_IO_FILE && array->io.fd == spool->fd)
        return GPUC_OK;

    *offset_bytes = spool->size_bytes;
    for (uint64_t done = 0, size; st == GPUC_OK && done < array->io.size_bytes; done += size) {
        size = min_u64(sizeof piece, array->io.size_bytes - done);
        if (array_read(array, done, piece, size) != GPUC_OK)
            return (*err = array->failure).code;
        st = output_write(spool, piece, size, err);
    }
    return st == GPUC_OK ? output_flush(spool, err) : st;
}

/* The contents' `header` keeps the names, which also shows one that comes twice. */
static gpuc_status add_tensor(struct safetensors *contents, const char *name, const gpuc_type *type,
                              uint64_t offset_bytes, struct error *err)
{
    struct tensor *tensors =
        reallocarray(contents->tensors, contents->n_tensors + 1, sizeof *tensors);

    if (!tensors)
        return error_no_memory(err);
    contents->tensors = tensors;
    if (json_object_get(contents->header, name))
        return error_set(err, GPUC_E_FORMAT, "two arrays have this name");

    struct tensor *tensor = &tensors[contents->n_tensors];
    *tensor = (struct tensor){ .offset_bytes = offset_bytes };
    if (json_object_set_new_nocheck(contents->header, name, json_null()) ||
        !type_copy(&tensor->type, type))
        return error_no_memory(err);
    tensor->name = json_object_iter_key(json_object_iter_at(contents->header, name));
    contents->n_tensors++;
    return GPUC_OK;
}

static gpuc_status read_member(struct safetensors *contents, struct zip_reader *reader,
                               struct output *spool, const char *name, struct error *err)
{
    uint64_t offset_bytes = spool->size_bytes;
    struct array_file array;

    gpuc_status st = zip_reader_unpack(reader, spool, err);
    if (st != GPUC_OK)
        return st;

    lseek(spool->fd, (off_t)offset_bytes, SEEK_SET);
    st = array_open_npy(&array, spool->fd, err);
    if (st == GPUC_OK)
        st = place_elements(&array, spool, &offset_bytes, err);
    if (st == GPUC_OK)
        st = add_tensor(contents, name, &array.type, offset_bytes, err);
    array_close(&array);
    return st;
}

gpuc_status npz_read(struct safetensors *contents, struct input *in, const gpuc_file *file,
                     struct error *err)
{
    struct output spool = { .fd = -1 };
    struct zip_reader reader;
    bool found = false;

    *contents = (struct safetensors){ .header = json_object() };
    gpuc_status st = zip_reader_open(&reader, in, err);
    if (st == GPUC_OK)
        st = contents->header ? output_open_spool(&spool, err) : error_no_memory(err);

    while (st == GPUC_OK && (st = zip_reader_next(&reader, &found, err)) == GPUC_OK && found) {
        char name[sizeof reader.name];
        size_t length = strlen(reader.name) -
                        (path_has_extension(reader.name, EXTENSION) ? strlen(EXTENSION) : 0);

        snprintf(name, sizeof name, "%.*s", (int)length, reader.name);
        if (!tensor_is_wanted(file, name) ||
            (st = read_member(contents, &reader, &spool, name, err)) == GPUC_OK)
            continue;
        error_format(err, "'%.255s': %s", name, err->message);
        if (st == GPUC_E_UNSUPPORTED)
            error_format(err, "%s; pick the others with %s", err->message, hint(file, HINT_ONLY));
    }
    zip_reader_close(&reader);
    if (st == GPUC_OK)
        st = input_switch(in, &spool, err);
    output_close(&spool);
    return st;
}

gpuc_status npz_write(struct zip_writer *writer, gpuc_conn *conn, const char *name,
                      gpuc_request read, struct error *err)
{
    char member[2 * WIRE_NAME_BYTES + sizeof EXTENSION], *header = NULL;
    size_t header_bytes = 0;

    snprintf(member, sizeof member, "%s" EXTENSION, name);
    read.io = gpuc_io_callback(zip_write, writer, read.value->size_bytes);

    gpuc_status st = npy_make_header(&read.value->type, &header, &header_bytes, err);
    if (st == GPUC_OK)
        st = zip_writer_add(writer, member, err);
    if (st == GPUC_OK)
        st = zip_write(writer, 0, header, header_bytes);
    if (st == GPUC_OK)
        st = gpuc_call(conn, &read, NULL);
    if (writer->stream.failure.code != GPUC_OK)
        *err = writer->stream.failure;
    free(header);
    return st;
}
