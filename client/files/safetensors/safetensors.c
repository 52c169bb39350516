/*
 * Reads and makes the header of a safetensors file. Any thread.
 *
 * A file is an 8-byte length, a JSON object of that length, and the elements. The object gives each
 * tensor's type, shape and range of bytes. What the format cannot say (a vector's group, mode and
 * record type, here its "extras") goes in the metadata under "gpustage", as JSON within a string. A
 * record is stored as U8, with its bytes as a last axis. docs/files.md has an example.
 */
#include "files/safetensors/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/safetensors/document.h"
#include "wire/limits.h"
#include "wire/type.h"

enum { METADATA_VERSION = 1, DATA_ALIGNMENT = 8 };

static const char metadata_key[] = "__metadata__";

/* Read the first `n` items of a JSON array as a shape. */
static gpuc_status read_shape(const json_t *array, size_t n, uint64_t *shape, uint32_t *ndim,
                              struct error *err)
{
    if (!json_is_array(array))
        return error_set(err, GPUC_E_FORMAT, "its shape is not a list");
    if (n > GPUC_MAX_DIMS)
        return error_set(err, GPUC_E_LIMIT, "a shape has at most %d dimensions", GPUC_MAX_DIMS);
    for (*ndim = 0; *ndim < n; (*ndim)++) {
        const json_t *length = json_array_get(array, *ndim);

        if (!json_is_integer(length) || json_integer_value(length) < 0)
            return error_set(err, GPUC_E_FORMAT, "its shape holds what is not a length");
        shape[*ndim] = (uint64_t)json_integer_value(length);
    }
    return GPUC_OK;
}

/* Make `type`, whose shape is set, a record type. It owns the record until type_deinit. */
static gpuc_status read_record(json_t *entry, gpuc_type *type, struct error *err)
{
    gpuc_field fields[WIRE_RECORD_FIELDS] = { 0 };
    json_int_t size;
    json_error_t cause;
    json_t *list;

    if (json_unpack_ex(entry, &cause, 0, "{sI so}", "size", &size, "fields", &list) != 0)
        return document_failed(&cause, "its record type", err);

    size_t n_fields = json_array_size(list);
    gpuc_record record = { (uint64_t)size, (uint32_t)n_fields, fields };
    gpuc_type borrowed = *type;
    gpuc_status st = GPUC_OK;

    /* type_check refuses a record with more fields than are read here. */
    for (size_t i = 0; st == GPUC_OK && i < min_u64(n_fields, WIRE_RECORD_FIELDS); i++) {
        const char *dtype;
        json_int_t offset;
        json_t *shape;

        if (json_unpack_ex(json_array_get(list, i), &cause, 0, "{ss ss sI so}", "name",
                           &fields[i].name, "dtype", &dtype, "offset", &offset, "shape",
                           &shape) != 0)
            return document_failed(&cause, "a field", err);
        fields[i].dtype = dtype_from_name(dtype);
        fields[i].offset_bytes = (uint64_t)offset;
        st = read_shape(shape, json_array_size(shape), fields[i].shape, &fields[i].ndim, err);
    }
    borrowed.dtype = GPUC_RECORD;
    borrowed.record = &record;
    if (st == GPUC_OK)
        st = type_check(&borrowed, err);
    return st != GPUC_OK || type_copy(type, &borrowed) ? st : error_no_memory(err);
}

static gpuc_status read_type(const char *code, const json_t *shape, json_t *record, gpuc_type *type,
                             struct error *err)
{
    size_t n_lengths = json_array_size(shape);

    type->dtype = dtype_next(0);
    while (type->dtype && strcmp(code, dtype_info(type->dtype)->safetensors) != 0)
        type->dtype = dtype_next(type->dtype);
    if (!type->dtype)
        return error_set(err, GPUC_E_UNSUPPORTED, "a vector cannot hold its type, %s", code);
    if (record &&
        (type->dtype != GPUC_U8 || !n_lengths ||
         !json_equal(json_array_get(shape, --n_lengths), json_object_get(record, "size"))))
        return error_set(err, GPUC_E_FORMAT, "it does not fit the record type in the metadata");

    gpuc_status st = read_shape(shape, n_lengths, type->shape, &type->ndim, err);
    if (st != GPUC_OK)
        return st;
    return record ? read_record(record, type, err) : type_check(type, err);
}

static gpuc_status read_tensor(struct tensor *tensor, json_t *entry, json_t *extras,
                               const struct input *in, struct error *err)
{
    const char *code;
    json_t *shape, *record = NULL;
    json_int_t begin, end, mode = -1;
    json_error_t cause;

    if (json_unpack_ex(entry, &cause, 0, "{ss so s[II!]}", "dtype", &code, "shape", &shape,
                       "data_offsets", &begin, &end) != 0)
        return document_failed(&cause, "its entry", err);
    if (extras && json_unpack_ex(extras, &cause, 0, "{s?s s?I s?o}", "group", &tensor->group,
                                 "mode", &mode, "record", &record) != 0)
        return document_failed(&cause, "its metadata", err);
    if (mode != -1 && (mode & ~(json_int_t)0666))
        return error_set(err, GPUC_E_FORMAT, "its mode is not within 0666");
    tensor->has_mode = mode != -1;
    tensor->mode = tensor->has_mode ? (uint32_t)mode : 0;

    gpuc_status st = read_type(code, shape, record, &tensor->type, err);
    if (st != GPUC_OK)
        return st;
    if (begin < 0 || end < begin)
        return error_set(err, GPUC_E_FORMAT, "its offsets, %lld and %lld, are out of order", begin,
                         end);
    if ((uint64_t)end > input_left_bytes(in))
        return error_set(err, GPUC_E_FORMAT,
                         "it ends at %lld, past the end of the file's %" PRIu64 " bytes of data",
                         end, input_left_bytes(in));
    if ((uint64_t)(end - begin) != type_bytes(&tensor->type))
        return error_set(err, GPUC_E_FORMAT,
                         "%s takes %" PRIu64 " bytes, but its offsets span %lld",
                         type_text(&tensor->type).text, type_bytes(&tensor->type), end - begin);
    tensor->offset_bytes = input_position(in) + (uint64_t)begin;
    return GPUC_OK;
}

gpuc_status safetensors_read_header(struct safetensors *file, struct input *in, struct error *err)
{
    uint64_t size_bytes = 0;
    gpuc_status st = input_peek(in, 64, err);

    *file = (struct safetensors){ 0 };
    if (st == GPUC_OK && input_starts_with(in, "version https://git-lfs", 23))
        return error_set(err, GPUC_E_FORMAT, "it is a Git LFS pointer; fetch it with git lfs pull");
    if (st == GPUC_OK)
        st = input_read(in, &size_bytes, sizeof size_bytes, err);
    if (st != GPUC_OK)
        return st;
    if (size_bytes > (in->regular ? input_left_bytes(in) : DOCUMENT_MAX_BYTES))
        return error_set(err, GPUC_E_FORMAT,
                         "it is not a safetensors file, or was cut short: its header would "
                         "run past its end");
    if ((st = document_read(&file->header, in, size_bytes, DOCUMENT_MAX_BYTES, "the header",
                            err)) != GPUC_OK)
        return st;

    const json_t *metadata = json_object_get(file->header, metadata_key);
    const char *text = json_string_value(json_object_get(metadata, "gpustage"));
    if (!text)
        return GPUC_OK;

    st = document_parse(&file->metadata, text, strlen(text), "gpustage's metadata", err);
    if (st != GPUC_OK)
        return st;
    if (json_integer_value(json_object_get(file->metadata, "version")) != METADATA_VERSION)
        return error_set(err, GPUC_E_UNSUPPORTED,
                         "its metadata is from a later release of gpustage");
    return GPUC_OK;
}

uint64_t safetensors_declared_bytes(const struct safetensors *file)
{
    uint64_t total_bytes = 0;
    const char *name;
    json_t *entry;

    json_object_foreach(file->header, name, entry) {
        const json_t *offsets = json_object_get(entry, "data_offsets");
        json_int_t begin = json_integer_value(json_array_get(offsets, 0));
        json_int_t end = json_integer_value(json_array_get(offsets, 1));

        if (begin >= 0 && end > begin)
            total_bytes = min_u64(total_bytes + (uint64_t)(end - begin), INT64_MAX);
    }
    return total_bytes;
}

static int tensor_compare(const void *a, const void *b)
{
    const struct tensor *x = a, *y = b;

    return compare_u64(x->offset_bytes, y->offset_bytes);
}

gpuc_status safetensors_read_tensors(struct safetensors *file, struct input *in, struct error *err)
{
    gpuc_status st = input_make_regular(in, UINT64_MAX, err);
    if (st != GPUC_OK)
        return st;

    json_object_del(file->header, metadata_key);
    file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
    if (!file->tensors)
        return error_no_memory(err);

    const json_t *extras = json_object_get(file->metadata, "vectors");
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        struct tensor *tensor = &file->tensors[file->n_tensors++];

        tensor->name = name;
        st = read_tensor(tensor, entry, json_object_get(extras, name), in, err);
        if (st != GPUC_OK)
            return error_set(err, st, "tensor '%.255s': %s", name, err->message);
    }

    /* Gaps between tensors do no harm, but overlaps mean a damaged file. */
    const struct tensor *before = NULL;
    qsort(file->tensors, file->n_tensors, sizeof *file->tensors, tensor_compare);
    for (const struct tensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        if (!type_bytes(&t->type))
            continue;
        if (before && t->offset_bytes < before->offset_bytes + type_bytes(&before->type))
            return error_set(err, GPUC_E_FORMAT, "tensors '%s' and '%s' overlap", before->name,
                             t->name);
        before = t;
    }
    return GPUC_OK;
}

gpuc_status safetensors_read(struct safetensors *file, struct input *in, struct error *err)
{
    gpuc_status st = safetensors_read_header(file, in, err);

    return st == GPUC_OK ? safetensors_read_tensors(file, in, err) : st;
}

void safetensors_drop_names(struct safetensors *file)
{
    json_decref(file->header);
    json_decref(file->metadata);
    file->header = file->metadata = NULL;
}

void safetensors_deinit(struct safetensors *file)
{
    for (size_t i = 0; i < file->n_tensors; i++)
        type_deinit(&file->tensors[i].type);
    free(file->tensors);
    safetensors_drop_names(file);
}

gpuc_status safetensors_read_index(json_t **weight_map, bool *is_saved, struct input *in,
                                   struct error *err)
{
    json_t *index = NULL, *shard;
    const char *name;
    gpuc_status st = input_make_regular(in, INDEX_MAX_BYTES, err);

    if (st == GPUC_OK)
        st = document_read(&index, in, input_left_bytes(in), INDEX_MAX_BYTES, "the index", err);
    *weight_map = json_incref(json_object_get(index, "weight_map"));
    *is_saved = json_object_get(json_object_get(index, "metadata"), "gpustage");
    json_decref(index);
    if (st != GPUC_OK)
        return st;
    if (!json_is_object(*weight_map))
        return error_set(err, GPUC_E_FORMAT, "it has no weight_map, so it is no model's index");

    json_object_foreach(*weight_map, name, shard)
        if (!json_is_string(shard) || strchr(json_string_value(shard), '/'))
            return error_set(err, GPUC_E_FORMAT,
                             "tensor '%.255s' is not in a file beside the index", name);
    return GPUC_OK;
}

/*
 * The builders from here on return NULL if memory runs out. jansson's own builders fail when they
 * are given NULL, so only the last result needs a check.
 */
static json_t *array_add(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *shape_json(const uint64_t *shape, uint32_t ndim)
{
    json_t *array = json_array();

    for (uint32_t i = 0; i < ndim; i++)
        array = array_add(array, json_integer((json_int_t)shape[i]));
    return array;
}

static json_t *extras_json(const struct tensor *tensor)
{
    const gpuc_record *record = tensor->type.record;

    if (tensor->type.dtype != GPUC_RECORD)
        return json_pack("{ss si}", "group", tensor->group, "mode", (int)tensor->mode);

    json_t *fields = json_array();
    for (const gpuc_field *f = record->fields; f < record->fields + record->n_fields; f++)
        fields =
            array_add(fields, json_pack("{ss ss sI so}", "name", f->name, "dtype",
                                        dtype_name(f->dtype), "offset", (json_int_t)f->offset_bytes,
                                        "shape", shape_json(f->shape, f->ndim)));
    return json_pack("{ss si s{sI so}}", "group", tensor->group, "mode", (int)tensor->mode,
                     "record", "size", (json_int_t)record->item_bytes, "fields", fields);
}

static json_t *entry_json(const gpuc_type *type, uint64_t offset_bytes)
{
    json_t *shape = shape_json(type->shape, type->ndim);
    uint64_t end_bytes = offset_bytes + type_bytes(type);

    if (type->dtype == GPUC_RECORD)
        shape = array_add(shape, json_integer((json_int_t)type_item_bytes(type)));
    return json_pack("{ss so s[II]}", "dtype",
                     dtype_info(type->dtype == GPUC_RECORD ? GPUC_U8 : type->dtype)->safetensors,
                     "shape", shape, "data_offsets", (json_int_t)offset_bytes,
                     (json_int_t)end_bytes);
}

/* json_dumps is avoided because it silently drops a key if its buffer cannot grow. */
static char *json_text(const json_t *json)
{
    size_t size = json_dumpb(json, NULL, 0, JSON_COMPACT);
    char *text = size ? calloc(size + 1, 1) : NULL;

    if (text && json_dumpb(json, text, size, JSON_COMPACT) != size) {
        free(text);
        return NULL;
    }
    return text;
}

static char *header_text(const struct tensor *tensors, size_t n_tensors)
{
    json_t *header = json_object(),
           *ours = json_pack("{si s{}}", "version", METADATA_VERSION, "vectors");
    json_t *extras = json_object_get(ours, "vectors");
    uint64_t offset_bytes = 0;
    int failed = 0;

    for (const struct tensor *t = tensors; !failed && t < tensors + n_tensors; t++) {
        failed = json_object_set_new(header, t->name, entry_json(&t->type, offset_bytes)) ||
                 json_object_set_new(extras, t->name, extras_json(t));
        offset_bytes += type_bytes(&t->type);
    }

    /* Hugging Face's transformers refuses a file that has metadata but no "format". */
    char *inner = failed ? NULL : json_text(ours);
    failed = !inner || json_object_set_new(header, metadata_key,
                                           json_pack("{ss ss}", "format", "pt", "gpustage", inner));

    char *text = failed ? NULL : json_text(header);
    free(inner);
    json_decref(ours);
    json_decref(header);
    return text;
}

gpuc_status safetensors_make_header(char **bytes, size_t *size, const struct tensor *tensors,
                                    size_t n_tensors, struct error *err)
{
    for (size_t i = 0; i < n_tensors; i++)
        if (strcmp(tensors[i].name, metadata_key) == 0)
            return error_set(err, GPUC_E_INVALID, "the format reserves the name %s", metadata_key);

    char *text = header_text(tensors, n_tensors);
    if (!text)
        return error_no_memory(err);

    /* The length of the text comes first. Spaces after the text align the elements. */
    uint64_t length = round_up(strlen(text), DATA_ALIGNMENT);
    gpuc_status st = GPUC_OK;

    *size = sizeof length + length;
    if (length > DOCUMENT_MAX_BYTES)
        st = error_set(err, GPUC_E_LIMIT, "the header would pass %d bytes", DOCUMENT_MAX_BYTES);
    else if (!(*bytes = malloc(*size + 1)))
        st = error_no_memory(err);
    else
        snprintf(mempcpy(*bytes, &length, sizeof length), length + 1, "%-*s", (int)length, text);
    free(text);
    return st;
}
