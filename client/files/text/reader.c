/*
 * Turns the cells of a table into elements. The caller's thread.
 *
 * After layout.c has looked at the start of the text, one pass writes the elements to a spool, so
 * the shape is known before the upload starts and a bad cell changes no vector. Every row must have
 * the same columns as the first. With no type given, the elements are i64 until a fraction appears,
 * and the spool is then rewritten as f64. Among records, that goes for each field by itself.
 */
#include "files/text/reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/io/ascii.h"
#include "files/text/cells.h"
#include "files/text/doubts.h"
#include "files/text/missing.h"
#include "wire/type.h"

enum { PROGRESS_CELLS = 1 << 16 };

/*
 * Detects a spreadsheet's last row of totals. With its label in a column that was not picked, it
 * would pass for data. Such a row has a label like "Total", and no value or one within 1% of the
 * sum above.
 */
struct totals_row {
    double sum;    /* Of the first picked column, above this row. */
    double latest; /* Its value in this row, if `has_value`. */
    bool has_value;
    uint64_t label_line; /* The last line that had such a label. */
    uint64_t line;       /* The line of the last finished row if it is a row of totals, else 0. */
};

struct table_reader {
    struct totals_row totals;
    struct table_layout layout;
    struct cells cells;
    struct output spool;
    const gpuc_file *file;
    struct error *err;
    gpuc_dtype dtype; /* If the file's options give none, i64 until a number needs f64. */
    struct table_record *record; /* If the rows are records. Each field has its own type. */
    bool is_inferring;
    bool has_more_than_truths[WIRE_RECORD_FIELDS]; /* For each field: it is no column of bools. */
    struct table_doubts doubts;
    uint64_t n_rows;
    uint64_t n_columns;                 /* In the file, as the first row has them. */
    uint64_t first_filled, last_filled; /* This row's outermost columns with text so far, or 0. */
    uint64_t *picked;                   /* This row's elements, where columns are picked. */
    char *item;                         /* Room for one record. */
    uint64_t next_line;                 /* The line after the last row, or header. */
    bool has_text;                      /* This row has a filled cell so far. */
    struct doubt waiting;               /* Empty rows since the last filled one. */
};

/* Report the current cell. `format` says what is wrong with it, as in "is not a number". */
PRINTF_LIKE(2, 3)
static gpuc_status cell_failed(const struct table_reader *r, const char *format, ...)
{
    const struct cell *cell = &r->cells.cell;
    size_t n_shown = min_u64(strcspn(cell->text, "\n"), 40);
    char fault[128];
    va_list args;

    va_start(args, format);
    vsnprintf(fault, sizeof fault, format, args);
    va_end(args);
    error_format(r->err, "line %" PRIu64 ", column %" PRIu64 ": '%.*s%s' %s", cell->line,
                 cell->column, (int)n_shown, cell->text, cell->size > n_shown ? "..." : "", fault);
    /* A word in the first row is more likely a header or a label than a damaged number. */
    if (!r->n_rows && !notation_fits_any(cell->text))
        error_format(r->err,
                     "%s; leave the line out with %s%" PRIu64
                     ", or the column with %s, or all such with %s",
                     r->err->message, hint(r->file, HINT_SKIP), cell->line,
                     hint(r->file, HINT_COLUMNS), hint(r->file, HINT_NUMERIC_COLUMNS));
    return r->err->code = GPUC_E_FORMAT;
}

/* Turn an i64 into an f64, in place. Returns false if that changed its value. */
static bool widen(uint64_t *element)
{
    double real = (double)(int64_t)*element;
    bool exact = real < 0x1p63 && (int64_t)real == (int64_t)*element;

    memcpy(element, &real, sizeof real);
    return exact;
}

/* The type of the elements that have this place among the picks. */
static gpuc_dtype *dtype_at(struct table_reader *r, size_t place)
{
    return r->record ? &r->record->fields[place].dtype : &r->dtype;
}

/* The first fraction has appeared: convert the earlier elements from i64 to f64, or one field's. */
static gpuc_status widen_earlier(struct table_reader *r, size_t place)
{
    const struct input spooled = { .fd = r->spool.fd };
    size_t n_picks = r->layout.columns.n_picks, step = r->record && n_picks ? n_picks : 1,
           first = place % step;
    uint64_t elements[4096];
    bool exact = true;
    gpuc_status st = output_flush(&r->spool, r->err);

    for (uint64_t at = 0, size; st == GPUC_OK && at < r->spool.size_bytes; at += size) {
        size = min_u64(ARRAY_LEN(elements) / step * step * sizeof elements[0],
                       r->spool.size_bytes - at);
        if ((st = input_read_at(&spooled, at, elements, size, r->err)) != GPUC_OK)
            return st;
        for (size_t i = first; i < size / sizeof elements[0]; i += step)
            exact &= widen(&elements[i]);
        st = output_write_at(&r->spool, at, elements, size, r->err);
    }
    for (size_t i = first; i < n_picks; i += step)
        exact &= widen(&r->picked[i]);
    *dtype_at(r, place) = GPUC_F64;
    if (st == GPUC_OK && !exact)
        return cell_failed(r,
                           "needs f64, which would round an earlier whole number; "
                           "give %s to allow that",
                           hint(r->file, HINT_F64));
    return st;
}

static gpuc_status store_inferred(struct table_reader *r, const struct number *number, size_t place,
                                  uint64_t *element)
{
    if (r->record)
        r->has_more_than_truths[place] |= number->kind != NUMBER_TRUTH;
    if (number->kind == NUMBER_INTEGER || number->kind == NUMBER_TRUTH) {
        if (number_store(number, GPUC_I64, element))
            return cell_failed(r, "is out of range for i64; give %s",
                               hint(r->file, HINT_U64_OR_F64));
        if (*dtype_at(r, place) == GPUC_F64 && !widen(element))
            return cell_failed(r, "would be rounded in f64; give %s to allow that",
                               hint(r->file, HINT_F64));
        return GPUC_OK;
    }
    if (number_store(number, GPUC_F64, element))
        return cell_failed(r, "is out of range for f64");
    return *dtype_at(r, place) == GPUC_I64 ? widen_earlier(r, place) : GPUC_OK;
}

static gpuc_status missing_value(struct table_reader *r, uint64_t line, uint64_t column,
                                 size_t place, uint64_t *element)
{
    static const struct number nan = { NUMBER_NAN };

    *element = 0;
    doubt_add(&r->doubts.missing, line, 1);
    if (r->is_inferring)
        return store_inferred(r, &nan, place, element);
    if (!number_store(&nan, *dtype_at(r, place), element))
        return GPUC_OK;
    return error_set(r->err, GPUC_E_FORMAT,
                     "line %" PRIu64 ", column %" PRIu64
                     ": the value is missing, and %s has no NaN",
                     line, column, dtype_name(*dtype_at(r, place)));
}

/* For the current cell, which is filled. */
static gpuc_status cell_value(struct table_reader *r, size_t place, uint64_t *element)
{
    const struct cell *cell = &r->cells.cell;
    struct number number;

    *element = 0;
    switch (notation_read(&r->layout.notation, cell->text, &number)) {
    case NOTATION_FITS:
        break;
    case NOTATION_NOT_A_NUMBER:
        if (cell_is_missing(cell) || cell_is_stars(cell))
            return missing_value(r, cell->line, cell->column, place, element);
        return cell_failed(r, "is not a number");
    case NOTATION_AMBIGUOUS:
        return cell_failed(r, "is ambiguous; name the decimal mark with %s or %s",
                           hint(r->file, HINT_POINT_DECIMAL), hint(r->file, HINT_COMMA_DECIMAL));
    case NOTATION_OTHER_MARK:
        return cell_failed(r, "does not fit the file's decimal %s",
                           r->layout.notation.decimal == ',' ? "comma" : "point");
    }
    if (r->layout.columns.n_picks && cell->column == r->layout.columns.picks[0].column) {
        number_store(&number, GPUC_F64, &r->totals.latest);
        r->totals.has_value = true;
    }
    if (r->is_inferring)
        return store_inferred(r, &number, place, element);

    const char *fault = number_store(&number, *dtype_at(r, place), element);
    return fault ? cell_failed(r, "%s %s", fault, dtype_name(*dtype_at(r, place))) : GPUC_OK;
}

/* The columns from `from` and below `to` are empty on this line. */
static gpuc_status take_gap(struct table_reader *r, uint64_t line, uint64_t from, uint64_t to)
{
    const struct columns *columns = &r->layout.columns;
    gpuc_status st = GPUC_OK;
    uint64_t element;

    for (size_t i = 0; st == GPUC_OK && from < to && i < columns->n_picks; i++) {
        const struct column_pick *pick = &columns->picks[i];

        if (pick->column >= from && pick->column < to &&
            (st = missing_value(r, line, pick->column, pick->place, &element)) == GPUC_OK)
            r->picked[pick->place] = element;
    }
    for (; st == GPUC_OK && !columns->n_picks && from < to; from++)
        if ((st = missing_value(r, line, from, 0, &element)) == GPUC_OK)
            st = output_write(&r->spool, &element, dtype_bytes(r->dtype), r->err);
    return st;
}

/* Take a filled cell when columns are picked. The elements wait in `picked` for the row's end. */
static gpuc_status take_picked(struct table_reader *r, const struct cell *cell)
{
    static const char *const labels[] = {
        "total", "totals", "grand total", "sum", "summe", "gesamt"
    };
    const struct columns *columns = &r->layout.columns;
    const struct column_pick *pick = columns_find(columns, cell->column);
    uint64_t element = 0;

    gpuc_status st = take_gap(r, cell->line, r->last_filled + 1, cell->column);
    if (st == GPUC_OK && pick)
        st = cell_value(r, pick->place, &element);
    if (!pick)
        doubts_see_left_out(&r->doubts, cell);
    for (size_t i = 0; !pick && i < ARRAY_LEN(labels); i++)
        if (ascii_equal(cell->text, strcspn(cell->text, ":"), labels[i]))
            r->totals.label_line = cell->line;
    for (; pick && pick < columns->picks + columns->n_picks && pick->column == cell->column; pick++)
        r->picked[pick->place] = element;
    return st;
}

/* Take a filled cell when all columns are wanted. */
static gpuc_status take_next(struct table_reader *r, const struct cell *cell)
{
    uint64_t expected = r->last_filled ? r->last_filled + 1 : r->layout.first_column;
    uint64_t element;

    gpuc_status st = expected ? take_gap(r, cell->line, expected, cell->column) : GPUC_OK;
    if (st == GPUC_OK)
        st = cell_value(r, 0, &element);
    return st == GPUC_OK ? output_write(&r->spool, &element, dtype_bytes(r->dtype), r->err) : st;
}

static gpuc_status row_uneven(const struct table_reader *r, uint64_t n_here, uint64_t n_before)
{
    return error_set(r->err, GPUC_E_FORMAT,
                     "line %" PRIu64 " has %" PRIu64 " column%s, but the lines above have %" PRIu64,
                     r->cells.cell.line, n_here, n_here == 1 ? "" : "s", n_before);
}

static gpuc_status write_picked(struct table_reader *r)
{
    size_t n_picks = r->layout.columns.n_picks;
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < n_picks; i++) {
        if (r->record)
            memcpy(r->item + r->record->fields[i].offset_bytes, &r->picked[i],
                   dtype_bytes(*dtype_at(r, i)));
        else
            st = output_write(&r->spool, &r->picked[i], dtype_bytes(r->dtype), r->err);
    }
    memset(r->picked, 0, n_picks * sizeof *r->picked);
    return r->record ? output_write(&r->spool, r->item, r->record->record.item_bytes, r->err) : st;
}

static gpuc_status end_picked_row(struct table_reader *r, const struct cell *cell)
{
    const struct columns *columns = &r->layout.columns;
    const struct column_pick *beyond = columns->picks;

    /* A row with more or fewer cells than the others has its columns in the wrong places. */
    if (r->n_columns && cell->column != r->n_columns)
        return row_uneven(r, cell->column, r->n_columns);
    if (columns->picks[columns->n_picks - 1].column > cell->column) {
        while (beyond->column <= cell->column)
            beyond++;
        return error_set(r->err, GPUC_E_FORMAT, "line %" PRIu64 " has no column %" PRIu64,
                         cell->line, beyond->column);
    }

    struct totals_row *totals = &r->totals;
    bool adds_up =
        !totals->has_value || fabs(totals->latest - totals->sum) <= 0.01 * fabs(totals->sum);
    totals->line = totals->label_line == cell->line && adds_up ? cell->line : 0;
    totals->sum += isfinite(totals->latest) ? totals->latest : 0;
    totals->latest = 0;
    totals->has_value = false;

    r->n_columns = cell->column;
    gpuc_status st = take_gap(r, cell->line, r->last_filled + 1, UINT64_MAX);
    return st == GPUC_OK ? write_picked(r) : st;
}

static gpuc_status end_whole_row(struct table_reader *r, const struct cell *cell)
{
    struct table_layout *layout = &r->layout;

    /* If the sample has not shown which columns there are, the first row decides. */
    if (!layout->first_column) {
        layout->first_column = r->first_filled;
        layout->last_column = r->last_filled;
    }
    r->n_columns = layout->last_column - layout->first_column + 1;
    if (r->first_filled < layout->first_column || r->last_filled > layout->last_column ||
        cell->column < layout->last_column)
        return row_uneven(r, r->last_filled - min_u64(r->first_filled, layout->first_column) + 1,
                          r->n_columns);
    return take_gap(r, cell->line, r->last_filled + 1, layout->last_column + 1);
}

static gpuc_status add_empty_row(struct table_reader *r, uint64_t line)
{
    struct table_layout *layout = &r->layout;

    r->n_rows++;
    if (layout->columns.n_picks) {
        gpuc_status st = take_gap(r, line, 1, UINT64_MAX);
        return st == GPUC_OK ? write_picked(r) : st;
    }
    if (!layout->first_column) { /* As the first row, it decides which columns there are. */
        layout->first_column = 1;
        layout->last_column = max_u64(layout->n_cells, 1);
    }
    r->n_columns = layout->last_column - layout->first_column + 1;
    return take_gap(r, line, layout->first_column, layout->last_column + 1);
}

/* A filled row has begun, so the empty ones before it are not just the end of the file. */
static gpuc_status settle_empty_rows(struct table_reader *r, bool are_kept)
{
    gpuc_status st = GPUC_OK;

    if (r->waiting.count && !are_kept)
        doubt_add(&r->doubts.empty_rows, r->waiting.first_line, r->waiting.count);
    for (uint64_t i = 0; st == GPUC_OK && are_kept && i < r->waiting.count; i++)
        st = add_empty_row(r, r->waiting.first_line);
    r->waiting.count = 0;
    return st;
}

static gpuc_status take_cell(struct table_reader *r, const struct cell *cell)
{
    bool picking = r->layout.columns.n_picks > 0, keeps = r->file->flags & GPUC_KEEP_EMPTY_ROWS;
    gpuc_status st = GPUC_OK;

    /* Among picked columns, a mark that stands alone on its line cannot be a label. */
    if (picking && cell->column == 1 && cell->last && r->layout.n_cells > 1 && cell->size &&
        strchr("#%", cell->text[0]) && !(r->file->flags & GPUC_LITERAL))
        return GPUC_OK;
    if (cell_is_lone_gap(cell) && r->layout.n_cells <= 1)
        return (st = settle_empty_rows(r, keeps)) == GPUC_OK ? add_empty_row(r, cell->line) : st;

    if (cell->size && !r->last_filled) {
        st = settle_empty_rows(r, keeps);
        r->first_filled = cell->column;
        r->doubts.counts_on |= r->n_rows == 1 && strtoull(cell->text, NULL, 10) == r->n_columns;
    }
    if (st == GPUC_OK && cell->size) {
        st = picking ? take_picked(r, cell) : take_next(r, cell);
        r->last_filled = cell->column;
    }
    if (st != GPUC_OK || !cell->last)
        return st;
    if (!r->last_filled) {
        doubt_add(&r->waiting, cell->line, 1);
        return GPUC_OK;
    }

    st = picking ? end_picked_row(r, cell) : end_whole_row(r, cell);
    r->n_rows++;
    r->first_filled = r->last_filled = 0;
    return st;
}

/* Where rows may start, empty ones too. Blank lines at the top of a lone column are no rows. */
static uint64_t start_line(const struct table_reader *r)
{
    const struct table_layout *layout = &r->layout;

    if (layout->header_line)
        return layout->header_line + 1;
    return layout->n_cells > 1 || r->file->skip_lines ? r->file->skip_lines + 1
                                                      : layout->first_line;
}

/* In a lone column, a blank line is an empty row. */
static gpuc_status take_cells(struct table_reader *r, struct input *in)
{
    const struct table_layout *layout = &r->layout;
    const struct cell *cell = &r->cells.cell;
    uint64_t start = start_line(r);
    gpuc_status st = GPUC_OK;

    cells_init(&r->cells, in, layout->delimiter, layout->input_line, r->file, r->err);
    for (uint64_t n = 1; st == GPUC_OK && cells_next(&r->cells); n++) {
        bool is_row = !cell->comment && cell->line >= layout->first_line;
        uint64_t after_last = max_u64(r->next_line, start);

        if (cell->line != layout->header_line)
            doubts_see_cell(&r->doubts, cell);
        if (cell->column == 1 && layout->n_cells == 1 && cell->line > after_last)
            doubt_add(&r->waiting, after_last, cell->line - after_last);
        if (is_row)
            st = take_cell(r, cell);
        else if (cell->line >= start && !cell->comment && cell->size)
            r->waiting.count = 0; /* Those were above a title. */
        else if (cell->line >= start && !cell->comment && cell->last && !r->has_text)
            doubt_add(&r->waiting, cell->line, 1);
        r->has_text = !cell->last && (r->has_text || cell->size);
        r->next_line = r->cells.line;
        if (n % PROGRESS_CELLS == 0 && r->file->progress && in->regular)
            r->file->progress(r->file->tag, in->size_bytes - input_left_bytes(in), in->size_bytes);
    }
    if (st == GPUC_OK && r->file->flags & GPUC_KEEP_EMPTY_ROWS && layout->n_cells > 1)
        st = settle_empty_rows(r, true);
    return st == GPUC_OK ? r->cells.status : st;
}

/* Text has no control characters but white space, escapes, and the mark that ended DOS's files. */
static bool looks_binary(const struct input *in)
{
    for (size_t i = 0; i < input_ahead(in); i++) {
        unsigned char c = (unsigned char)input_bytes(in)[i];

        if (c < ' ' && (!c || !strchr("\t\n\v\f\r\x1a\x1b", c)))
            return true;
    }
    return false;
}

/* Reads the whole table into the spool. The reader has its options, and needs reader_deinit. */
static gpuc_status reader_run(struct table_reader *r, struct input *in, const gpuc_type *like)
{
    gpuc_status st = input_make_utf8(in, r->err);
    bool is_binary = looks_binary(in);

    if (st == GPUC_OK)
        st = layout_find(&r->layout, in, r->file, r->err);
    if (st == GPUC_OK && r->record)
        st = table_record_init(r->record, &r->layout, in, r->file, like, r->err);
    if (st == GPUC_OK)
        st = output_open_spool(&r->spool, r->err);
    if (st == GPUC_OK)
        st = doubts_init(&r->doubts, &r->layout, r->file, r->err);
    if (st == GPUC_OK) {
        r->picked = calloc(r->layout.columns.n_picks + 1, sizeof *r->picked);
        r->item = calloc(r->record ? r->record->record.item_bytes : 1, 1);
        st = r->picked && r->item ? take_cells(r, in) : error_no_memory(r->err);
    }

    if (is_binary && (st == GPUC_E_FORMAT || (st == GPUC_OK && !r->n_rows)))
        return error_set(r->err, GPUC_E_FORMAT,
                         "it has a zero byte or a control character, so this is not text; for bare "
                         "elements give %s and %s",
                         hint(r->file, HINT_RAW), hint(r->file, HINT_DTYPE));
    if (st == GPUC_OK && r->totals.line && r->n_rows > 1)
        st = error_set(r->err, GPUC_E_FORMAT,
                       "line %" PRIu64 " is the total of the lines above; take it out",
                       r->totals.line);
    if (st == GPUC_OK && (st = input_switch(in, &r->spool, r->err)) == GPUC_OK)
        doubts_report(&r->doubts);
    return st;
}

static void reader_deinit(struct table_reader *r)
{
    output_close(&r->spool);
    free(r->picked);
    free(r->item);
    doubts_deinit(&r->doubts);
    columns_deinit(&r->layout.columns);
}

gpuc_status table_read(struct input *in, const gpuc_file *file, gpuc_type *type, struct error *err)
{
    struct table_reader r = { .file = file,
                              .err = err,
                              .dtype = file->dtype ? file->dtype : GPUC_I64,
                              .is_inferring = !file->dtype };
    gpuc_status st = reader_run(&r, in, NULL);
    size_t n_picks = r.layout.columns.n_picks;

    *type = GPUC_TYPE(r.dtype, r.n_rows, n_picks ? n_picks : r.n_columns);
    reader_deinit(&r);
    return st;
}

gpuc_status table_read_records(struct input *in, const gpuc_file *file, const gpuc_type *like,
                               struct table_record *record, gpuc_type *type, struct error *err)
{
    like = like && like->record && !file->dtype ? like : NULL;

    struct table_reader r = {
        .file = file, .err = err, .record = record, .is_inferring = !file->dtype && !like
    };
    gpuc_status st = reader_run(&r, in, like);

    /* A bool is the first byte of the i64 that it was read as. */
    for (uint32_t i = 0; r.is_inferring && i < record->record.n_fields; i++)
        if (!r.has_more_than_truths[i])
            record->fields[i].dtype = GPUC_BOOL;
    *type = (gpuc_type){ GPUC_RECORD, 1, { r.n_rows }, like ? like->record : &record->record };
    reader_deinit(&r);
    return st;
}
