/*
 * Prints each piece of a download as it arrives, so the vector is never in memory whole. The
 * caller's thread.
 */
#include "files/text/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/text/number.h"
#include "wire/limits.h"
#include "wire/type.h"

static uint64_t field_scalars(const gpuc_field *field)
{
    uint64_t n = 1;

    for (uint32_t i = 0; i < field->ndim; i++)
        n *= field->shape[i];
    return n;
}

gpuc_status table_writer_init(struct table_writer *writer, const gpuc_type *type, char delimiter,
                              struct output *out, struct error *err)
{
    uint64_t item_scalars = type->dtype != GPUC_RECORD;

    for (uint32_t i = 0; type->dtype == GPUC_RECORD && i < type->record->n_fields; i++)
        item_scalars += field_scalars(&type->record->fields[i]);
    *writer = (struct table_writer){ type, { delimiter }, out, err };
    writer->n_columns = item_scalars * (type_row_bytes(type) / type_item_bytes(type));
    /* Two columns are written as "1, 5", since "1,5" could be read back as one and a half. */
    if (delimiter == ',' && writer->n_columns == 2)
        writer->separator[1] = ' ';
    writer->partial = malloc(type_item_bytes(type));
    return writer->partial ? GPUC_OK : error_no_memory(err);
}

void table_writer_deinit(struct table_writer *writer)
{
    free(writer->partial);
}

static void write_scalars(struct table_writer *w, gpuc_dtype dtype, const char *bytes, uint64_t n)
{
    for (; n && w->status == GPUC_OK; n--, bytes += dtype_bytes(dtype)) {
        char text[NUMBER_TEXT_BYTES + sizeof w->separator];
        char *end = text + number_print(text, dtype, bytes);

        w->column = (w->column + 1) % w->n_columns;
        end = stpcpy(end, w->column ? w->separator : "\n");
        w->status = output_write(w->out, text, (size_t)(end - text), w->err);
    }
}

/* Quotes keep any name one cell, and keep it from starting a comment. */
static void write_name(struct table_writer *w, const char *name, const char *suffix)
{
    char text[2 * WIRE_NAME_BYTES + 32], *end = text;
    bool needs_quotes = strpbrk(name, " \t,;|:\"#%");

    if (needs_quotes)
        *end++ = '"';
    for (; *name; *end++ = *name++)
        if (*name == '"')
            *end++ = '"';
    end = stpcpy(stpcpy(end, suffix), needs_quotes ? "\"" : "");
    w->column = (w->column + 1) % w->n_columns;
    end = stpcpy(end, w->column ? w->separator : "\n");
    w->status = output_write(w->out, text, (size_t)(end - text), w->err);
}

gpuc_status table_write_header(struct table_writer *w)
{
    const gpuc_record *record = w->type->record;

    w->separator[1] = '\0'; /* Under two names, "1,5" is two numbers. */
    for (const gpuc_field *field = record->fields; field < record->fields + record->n_fields;
         field++) {
        for (uint64_t i = 0; w->status == GPUC_OK && i < field_scalars(field); i++) {
            char suffix[24] = "";

            if (field->ndim)
                snprintf(suffix, sizeof suffix, "_%" PRIu64, i);
            write_name(w, field->name, suffix);
        }
    }
    return w->status;
}

static void write_item(struct table_writer *w, const char *item)
{
    if (w->type->dtype != GPUC_RECORD) {
        write_scalars(w, w->type->dtype, item, 1);
        return;
    }
    for (uint32_t i = 0; i < w->type->record->n_fields; i++) {
        const gpuc_field *field = &w->type->record->fields[i];
        write_scalars(w, field->dtype, item + field->offset_bytes, field_scalars(field));
    }
}

gpuc_status table_write(void *context, uint64_t offset_bytes, void *bytes, size_t size_bytes)
{
    struct table_writer *w = context;
    size_t item_bytes = type_item_bytes(w->type);

    for (size_t done = 0; done < size_bytes && w->status == GPUC_OK;) {
        size_t have = (offset_bytes + done) % item_bytes;
        size_t size = min_u64(item_bytes - have, size_bytes - done);

        memcpy(w->partial + have, (char *)bytes + done, size);
        done += size;
        if (have + size == item_bytes)
            write_item(w, w->partial);
    }
    return w->status;
}
