/*
 * Parses and prints the header of an .npy file. Any thread.
 *
 * After the magic bytes, a version and a length comes a Python dictionary, such as {'descr': '<f4',
 * 'fortran_order': False, 'shape': (3, 4)}. For a record, 'descr' is a list of fields, in the order
 * of their bytes, with unnamed void fields as padding.
 */
#include "files/npy/npy.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/npy/literal.h"
#include "wire/type.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, DATA_ALIGNMENT = 64 };

struct npy_parser {
    struct literal lit;
    struct npy_header *header;
    struct error *err;
};

static gpuc_status expected(const struct npy_parser *p, const char *what)
{
    int shown = (int)min_u64((uint64_t)(p->lit.end - p->lit.at), 24);

    return error_set(p->err, GPUC_E_FORMAT, "the .npy header is malformed: expected %s at \"%.*s\"",
                     what, shown, p->lit.at);
}

/* What a message calls the elements whose type code starts with `kind`. */
static const char *kind_name(char kind)
{
    static const char *const names[UCHAR_MAX + 1] = {
        ['O'] = "pickled Python objects",
        ['c'] = "complex numbers",
        ['U'] = "strings",
        ['S'] = "strings",
        ['a'] = "strings",
        ['M'] = "datetime64 values",
        ['m'] = "timedelta64 values",
        ['V'] = "void bytes",
        ['f'] = "floats of this width",
    };
    const char *name = names[(unsigned char)kind];

    return name ? name : "elements of an unknown kind";
}

static gpuc_status scalar_from_code(const struct npy_parser *p, const char *text, gpuc_dtype *dtype)
{
    const char *code = text + (text[0] && strchr("<>|=", text[0]));

    /* A type from ml_dtypes is saved as '<V' and its size, where plain void bytes have '|V'. */
    for (*dtype = 0; (*dtype = dtype_next(*dtype));)
        if (strcmp(code, dtype_info(*dtype)->npy + 1) == 0 && (code[0] != 'V' || text[0] == '<'))
            return GPUC_OK;
    return error_set(p->err, GPUC_E_UNSUPPORTED, "it holds %s ('%s'), which a vector cannot",
                     kind_name(code[0]), text);
}

static gpuc_status parse_shape(struct npy_parser *p, uint64_t shape[GPUC_MAX_DIMS], uint32_t *ndim)
{
    if (!literal_take(&p->lit, "("))
        return expected(p, "a shape");
    for (*ndim = 0; !literal_take(&p->lit, ")"); (*ndim)++) {
        if (*ndim == GPUC_MAX_DIMS)
            return error_set(p->err, GPUC_E_LIMIT, "a shape has at most %d dimensions",
                             GPUC_MAX_DIMS);
        if (!literal_integer(&p->lit, &shape[*ndim]) || !literal_item_end(&p->lit, ')'))
            return expected(p, "a length");
    }
    return GPUC_OK;
}

/* Remember a run of scalars that needs its bytes swapped, if `code` says that it is big-endian. */
static void note_order(struct npy_header *header, const char *code, struct npy_swap run)
{
    if (code[0] == '>' && run.scalar_bytes > 1)
        header->swaps[header->n_swaps++] = run;
}

static gpuc_status record_grow(struct npy_parser *p, uint64_t size_bytes)
{
    gpuc_record *record = &p->header->record;

    if (size_bytes > WIRE_RECORD_BYTES - record->item_bytes)
        return error_set(p->err, GPUC_E_LIMIT, "a record has at most %d bytes", WIRE_RECORD_BYTES);
    record->item_bytes += size_bytes;
    return GPUC_OK;
}

static gpuc_status add_field(struct npy_parser *p, const char *name, const char *code,
                             gpuc_type *type)
{
    struct npy_header *header = p->header;
    uint32_t index = header->record.n_fields;

    if (!name[0] && strncmp(code, "|V", 2) == 0 && !type->ndim) /* Padding. */
        return record_grow(p, strtoull(code + 2, NULL, 10));
    if (index == WIRE_RECORD_FIELDS)
        return error_set(p->err, GPUC_E_LIMIT, "a record has at most %d fields",
                         WIRE_RECORD_FIELDS);

    gpuc_status st = scalar_from_code(p, code, &type->dtype);
    if (st == GPUC_OK)
        st = type_check(type, p->err);
    if (st != GPUC_OK)
        return error_set(p->err, st, "field '%s': %s", name, p->err->message);

    gpuc_field *field = &header->fields[index];
    *field = (gpuc_field){ memcpy(header->names[index], name, strlen(name) + 1),
                           header->record.item_bytes, type->dtype, type->ndim };
    memcpy(field->shape, type->shape, sizeof field->shape);
    header->record.n_fields++;
    note_order(header, code,
               (struct npy_swap){ field->offset_bytes, type_bytes(type), type_item_bytes(type) });
    return record_grow(p, type_bytes(type));
}

/* A name may come as (title, name). The title is dropped. */
static bool parse_field_name(struct literal *lit, char name[WIRE_NAME_BYTES + 1])
{
    char title[4096];

    if (!literal_take(lit, "("))
        return literal_string(lit, name, WIRE_NAME_BYTES + 1);
    return literal_string(lit, title, sizeof title) && literal_take(lit, ",") &&
           literal_string(lit, name, WIRE_NAME_BYTES + 1) && literal_take(lit, ")");
}

/* A field is (name, code) or (name, code, shape). */
static gpuc_status parse_field(struct npy_parser *p)
{
    char name[WIRE_NAME_BYTES + 1], code[32];
    gpuc_type type = { 0 };

    if (!literal_take(&p->lit, "(") || !parse_field_name(&p->lit, name) ||
        !literal_take(&p->lit, ","))
        return expected(p, "a field's name, of at most 255 printable bytes,");
    if (literal_peek(&p->lit, '[') || literal_peek(&p->lit, '('))
        return error_set(p->err, GPUC_E_UNSUPPORTED,
                         "field '%s' has a nested type; a record's fields are scalars or arrays "
                         "of scalars",
                         name);
    if (!literal_string(&p->lit, code, sizeof code) || !literal_item_end(&p->lit, ')'))
        return expected(p, "a field's type");
    if (literal_peek(&p->lit, '(')) {
        gpuc_status st = parse_shape(p, type.shape, &type.ndim);
        if (st != GPUC_OK)
            return st;
    }
    if (!literal_item_end(&p->lit, ')') || !literal_take(&p->lit, ")"))
        return expected(p, "the end of a field");
    return add_field(p, name, code, &type);
}

static gpuc_status parse_descr(struct npy_parser *p)
{
    struct npy_header *header = p->header;
    gpuc_status st = GPUC_OK;
    char code[32];

    if (literal_take(&p->lit, "[")) {
        header->type.dtype = GPUC_RECORD;
        header->type.record = &header->record;
        header->record.fields = header->fields;
        while (st == GPUC_OK && !literal_take(&p->lit, "]"))
            if ((st = parse_field(p)) == GPUC_OK && !literal_item_end(&p->lit, ']'))
                st = expected(p, "a comma");
        return st;
    }
    if (!literal_string(&p->lit, code, sizeof code))
        return expected(p, "a type");

    st = scalar_from_code(p, code, &header->type.dtype);
    if (st == GPUC_OK) {
        size_t size = dtype_bytes(header->type.dtype);
        note_order(header, code, (struct npy_swap){ 0, size, size });
    }
    return st;
}

static gpuc_status parse_header(struct npy_parser *p)
{
    struct npy_header *header = p->header;
    bool has_descr = false, has_order = false, has_shape = false;

    if (!literal_take(&p->lit, "{"))
        return expected(p, "a dictionary");
    while (!has_descr || !has_order || !has_shape) {
        gpuc_status st = GPUC_OK;
        char key[16];

        if (!literal_string(&p->lit, key, sizeof key))
            key[0] = '\0';
        if (!has_descr && strcmp(key, "descr") == 0 && literal_take(&p->lit, ":")) {
            has_descr = true;
            st = parse_descr(p);
        } else if (!has_shape && strcmp(key, "shape") == 0 && literal_take(&p->lit, ":")) {
            has_shape = true;
            st = parse_shape(p, header->type.shape, &header->type.ndim);
        } else if (!has_order && strcmp(key, "fortran_order") == 0 && literal_take(&p->lit, ":")) {
            has_order = true;
            header->fortran_order = literal_take(&p->lit, "True");
            if (!header->fortran_order && !literal_take(&p->lit, "False"))
                st = expected(p, "True or False");
        } else {
            st = expected(p, "one each of descr, fortran_order and shape");
        }
        if (st != GPUC_OK)
            return st;
        if (!literal_item_end(&p->lit, '}'))
            return expected(p, "a comma");
    }
    if (!literal_take(&p->lit, "}") || !literal_at_end(&p->lit))
        return expected(p, "its end");
    return type_check(&header->type, p->err);
}

gpuc_status npy_read_header(struct npy_header *header, struct input *in, struct error *err)
{
    unsigned char version[2];
    uint32_t length = 0;
    gpuc_status st = input_peek(in, MAGIC_BYTES, err);

    if (st != GPUC_OK)
        return st;
    if (!input_starts_with(in, NPY_MAGIC, MAGIC_BYTES))
        return error_set(err, GPUC_E_FORMAT, "it does not start as an .npy file does");
    in->start += MAGIC_BYTES;
    if ((st = input_read(in, version, sizeof version, err)) != GPUC_OK)
        return st;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return error_set(err, GPUC_E_UNSUPPORTED, "it is .npy version %u.%u; 1.0 to 3.0 are known",
                         version[0], version[1]);
    if ((st = input_read(in, &length, version[0] == 1 ? 2 : 4, err)) != GPUC_OK)
        return st;
    if (length > INPUT_BUFFER_BYTES)
        return error_set(err, GPUC_E_LIMIT, "the .npy header has %" PRIu32 " bytes; at most %d",
                         length, INPUT_BUFFER_BYTES);
    if ((st = input_peek(in, length, err)) != GPUC_OK)
        return st;
    if (input_ahead(in) < length)
        return error_set(err, GPUC_E_FORMAT, "the file ends within its .npy header");

    struct npy_parser p = { { input_bytes(in), input_bytes(in) + length, version[0] < 3 },
                            header,
                            err };
    in->start += length;
    return parse_header(&p);
}

static void print_shape(FILE *text, const uint64_t *shape, uint32_t ndim)
{
    fputc('(', text);
    for (uint32_t i = 0; i < ndim; i++)
        fprintf(text, "%s%" PRIu64, i ? ", " : "", shape[i]);
    fputs(ndim == 1 ? ",)" : ")", text);
}

/* Returns the field's size in bytes. */
static uint64_t print_field(FILE *text, const gpuc_field *field)
{
    uint64_t size_bytes = dtype_bytes(field->dtype);

    fputs("('", text);
    for (const char *c = field->name; *c; c++)
        fprintf(text, "%s%c", *c == '\\' || *c == '\'' ? "\\" : "", *c);
    fputs("', ", text);
    fprintf(text, "'%s'", dtype_info(field->dtype)->npy);
    if (field->ndim) {
        fputs(", ", text);
        print_shape(text, field->shape, field->ndim);
    }
    fputs("), ", text);
    for (uint32_t i = 0; i < field->ndim; i++)
        size_bytes *= field->shape[i];
    return size_bytes;
}

static int field_compare(const void *a, const void *b)
{
    const gpuc_field *x = *(const gpuc_field *const *)a, *y = *(const gpuc_field *const *)b;

    int order = compare_u64(x->offset_bytes, y->offset_bytes);

    return order ? order : (x > y) - (x < y);
}

/* The format has no offsets: fields come in the order of their bytes, with padding between. */
static void print_record(FILE *text, const gpuc_record *record)
{
    const gpuc_field *sorted[WIRE_RECORD_FIELDS];
    uint64_t end_bytes = 0;

    for (uint32_t i = 0; i < record->n_fields; i++)
        sorted[i] = &record->fields[i];
    qsort(sorted, record->n_fields, sizeof(const gpuc_field *), field_compare);

    fputc('[', text);
    for (uint32_t i = 0; i <= record->n_fields; i++) {
        uint64_t next_bytes = i < record->n_fields ? sorted[i]->offset_bytes : record->item_bytes;

        if (next_bytes > end_bytes)
            fprintf(text, "('', '|V%" PRIu64 "'), ", next_bytes - end_bytes);
        end_bytes = max_u64(end_bytes, next_bytes);
        if (i < record->n_fields)
            end_bytes += print_field(text, sorted[i]);
    }
    fputc(']', text);
}

gpuc_status npy_make_header(const gpuc_type *type, char **bytes, size_t *size_bytes,
                            struct error *err)
{
    char *dictionary = NULL;
    size_t size;
    FILE *text = open_memstream(&dictionary, &size);
    if (!text)
        return error_no_memory(err);

    fputs("{'descr': ", text);
    if (type->dtype == GPUC_RECORD)
        print_record(text, type->record);
    else
        fprintf(text, "'%s'", dtype_info(type->dtype)->npy);
    fputs(", 'fortran_order': False, 'shape': ", text);
    print_shape(text, type->shape, type->ndim);
    fputs(", }", text);

    bool failed = ferror(text);
    if (fclose(text) != 0 || failed || !dictionary) {
        free(dictionary);
        return error_no_memory(err);
    }

    /* Like NumPy, write the oldest version that will do: 2 has a longer length, and 3 has UTF-8. */
    char lead[MAGIC_BYTES + 6] = NPY_MAGIC;
    lead[MAGIC_BYTES] = size + DATA_ALIGNMENT > UINT16_MAX ? 2 : 1;
    for (const char *c = dictionary; *c; c++)
        if (*c & 0x80)
            lead[MAGIC_BYTES] = 3;

    size_t lead_size = MAGIC_BYTES + (lead[MAGIC_BYTES] == 1 ? 4 : 6);
    size_t padding_size = DATA_ALIGNMENT - (lead_size + size) % DATA_ALIGNMENT;
    uint32_t length = (uint32_t)(size + padding_size);
    memcpy(lead + MAGIC_BYTES + 2, &length, sizeof length);

    *size_bytes = lead_size + length;
    if ((*bytes = malloc(*size_bytes))) {
        memset(mempcpy(mempcpy(*bytes, lead, lead_size), dictionary, size), ' ', padding_size);
        (*bytes)[*size_bytes - 1] = '\n';
    }
    free(dictionary);
    return *bytes ? GPUC_OK : error_no_memory(err);
}

gpuc_status npy_write_header(const gpuc_type *type, struct output *out, struct error *err)
{
    char *header = NULL;
    size_t size_bytes = 0;
    gpuc_status st = npy_make_header(type, &header, &size_bytes, err);

    if (st == GPUC_OK)
        st = output_write(out, header, size_bytes, err);
    free(header);
    return st;
}
