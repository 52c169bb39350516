#include "files/text/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "files/io/hint.h"
#include "files/text/sample.h"
#include "wire/type.h"

static gpuc_status read_names(struct table_record *record, const struct table_layout *layout,
                              const struct input *in, const gpuc_file *file, struct error *err)
{
    uint64_t line = layout->header_line ? layout->header_line : layout->names_line;
    const struct columns *columns = &layout->columns;
    struct sample_walk walk;
    const struct cell *cell = &walk.cells.cell;

    sample_walk_start(&walk, in, layout->delimiter, layout->input_line, file);
    while (cells_next(&walk.cells) && cell->line <= line) {
        const struct column_pick *pick =
            cell->line == line ? columns_find(columns, cell->column) : NULL;

        if (pick && cell->size > WIRE_NAME_BYTES)
            return error_set(err, GPUC_E_LIMIT, "a field's name has at most %d bytes",
                             WIRE_NAME_BYTES);
        if (pick)
            memcpy(record->names[pick->place], cell->text, cell->size + 1);
    }
    for (size_t i = 0; i < columns->n_picks; i++)
        if (!record->names[columns->picks[i].place][0])
            return error_set(err, GPUC_E_FORMAT,
                             "column %" PRIu64 " has no name of its own; leave it out with %s",
                             columns->picks[i].column, hint(file, HINT_COLUMNS));
    return GPUC_OK;
}

static gpuc_status follow_record(struct table_record *record, const gpuc_record *like,
                                 struct error *err)
{
    for (uint32_t i = 0; i < record->record.n_fields; i++) {
        const gpuc_field *field = like->fields, *end = field + like->n_fields;

        while (field < end && strcmp(field->name, record->names[i]) != 0)
            field++;
        if (field == end || field->ndim)
            return error_set(err, GPUC_E_TYPE, "the vector has no single number named '%s'",
                             record->names[i]);
        record->fields[i].dtype = field->dtype;
        record->fields[i].offset_bytes = field->offset_bytes;
    }
    if (record->record.n_fields != like->n_fields)
        return error_set(err, GPUC_E_TYPE, "it has %" PRIu32 " of the vector's %" PRIu32 " fields",
                         record->record.n_fields, like->n_fields);
    record->record.item_bytes = like->item_bytes;
    return GPUC_OK;
}

gpuc_status table_record_init(struct table_record *record, struct table_layout *layout,
                              const struct input *in, const gpuc_file *file, const gpuc_type *like,
                              struct error *err)
{
    struct columns *columns = &layout->columns;
    uint64_t field_bytes = dtype_bytes(file->dtype ? file->dtype : GPUC_I64);
    gpuc_status st = GPUC_OK;

    if (!layout->header_line && !layout->names_line)
        return error_set(
            err, GPUC_E_FORMAT,
            "%s needs a header that names the columns; one that looks like values needs %s1",
            hint(file, HINT_RECORDS), hint(file, HINT_SKIP));

    uint64_t first = layout->first_column ? layout->first_column : 1;
    uint64_t last = columns->n_picks       ? 0
                    : layout->first_column ? layout->last_column
                                           : layout->n_cells;
    for (uint64_t column = first; st == GPUC_OK && column <= last; column++)
        st = columns_add(columns, column, err);
    if (st == GPUC_OK && columns->n_picks > WIRE_RECORD_FIELDS)
        return error_set(err, GPUC_E_LIMIT, "a record has at most %d fields", WIRE_RECORD_FIELDS);
    if (st != GPUC_OK || (st = read_names(record, layout, in, file, err)) != GPUC_OK)
        return st;

    record->record =
        (gpuc_record){ columns->n_picks * field_bytes, (uint32_t)columns->n_picks, record->fields };
    for (size_t i = 0; i < columns->n_picks; i++)
        record->fields[i] =
            (gpuc_field){ record->names[i], i * field_bytes, file->dtype ? file->dtype : GPUC_I64 };
    if (like && (st = follow_record(record, like->record, err)) != GPUC_OK)
        return st;
    return type_check(&(gpuc_type){ GPUC_RECORD, .record = &record->record }, err);
}
