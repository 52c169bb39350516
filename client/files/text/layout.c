/*
 * Infers a table's layout from a sample, its first 256 KiB. The caller's thread.
 *
 * Once the delimiter is known, the first clean row of data is found, and the rows above it are
 * sorted into titles and a header. Last, the numbers settle the decimal mark.
 *
 * No row may be dropped silently. So a line that is neither clearly a title nor clearly data is
 * made the table's first line, where the reader will stop and say what is wrong with it.
 */
#include "files/text/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files/text/delimiter.h"
#include "files/text/missing.h"
#include "files/text/sample.h"

struct layout_finder {
    const struct input *in;
    const gpuc_file *file;
    struct table_layout *layout;
    struct error *err;
};

static void walk_start(struct sample_walk *walk, const struct layout_finder *f, char delimiter)
{
    sample_walk_start(walk, f->in, delimiter, f->layout->input_line, f->file);
}

/*
 * Comments and skipped lines normally stay in the sample, since one may be the header. If they fill
 * most of it and no column is picked by name, they are consumed, and the sample starts after them.
 * The delimiter here is a tab only so that leading tabs, which may be empty cells, are kept.
 */
static gpuc_status take_sample(struct layout_finder *f, struct input *in)
{
    struct sample_walk walk;
    struct cells cells;
    gpuc_status st = input_peek(in, SAMPLE_BYTES, f->err);
    if (st != GPUC_OK || !f->layout->columns.resolved)
        return st;

    walk_start(&walk, f, '\t');
    cells_pass_comments(&walk.cells);
    if (input_ahead(in) < SAMPLE_BYTES || input_ahead(&walk.in) > SAMPLE_BYTES / 4)
        return GPUC_OK;

    cells_init(&cells, in, '\t', 1, f->file, f->err);
    st = cells_pass_comments(&cells);
    f->layout->input_line = cells.line;
    return st == GPUC_OK ? input_peek(in, SAMPLE_BYTES, f->err) : st;
}

/*
 * If columns are picked by name, find the first row that has all of the names, and leave the walk
 * after it. Otherwise report a name that is missing from the row that came closest.
 */
static gpuc_status find_names(struct layout_finder *f, struct sample_walk *walk,
                              struct row_summary *header)
{
    struct columns *columns = &f->layout->columns;
    const char *lacking = NULL;
    size_t least_lacking = SIZE_MAX;
    uint64_t n_numbers = 0;

    while (!columns->resolved && row_next(walk, columns, header) && !columns_resolve(columns)) {
        size_t n_lacking = 0, first = 0;

        for (size_t i = columns->n_picks; i--;)
            if (!columns->picks[i].column && ++n_lacking)
                first = i;
        if (n_lacking < least_lacking) {
            least_lacking = n_lacking;
            lacking = columns->picks[first].name;
        }
        n_numbers += header->n_numbers;
        columns_forget(columns);
    }
    if (!columns->resolved && !n_numbers)
        return error_set(f->err, GPUC_E_FORMAT, "it has no rows of numbers");
    if (!columns->resolved)
        return error_set(f->err, GPUC_E_FORMAT, "no header has a column named '%s'",
                         lacking ? lacking : f->file->columns);
    if (columns->repeated)
        return error_set(f->err, GPUC_E_FORMAT,
                         "line %" PRIu64 ": two columns are named '%s'; pick by number",
                         header->line, columns->repeated);
    return GPUC_OK;
}

/* Whether `above` is only a title: it alone is a comment, or it has more empty cells than `row`. */
static bool row_outranks(const struct row_summary *row, const struct row_summary *above)
{
    if (row->comment != above->comment)
        return above->comment;
    return row->n_cells == above->n_cells && row->n_filled > above->n_filled;
}

/* A title may have the picked names too, so try the rows below it, on the copy `other`. */
static void reconsider_names(struct layout_finder *f, struct sample_walk *walk,
                             struct row_summary *header, struct columns *other)
{
    struct columns *columns = &f->layout->columns;
    struct sample_walk ahead;
    struct row_summary row;

    sample_walk_fork(&ahead, walk);
    while (row_next(&ahead, other, &row) && (row.comment || !row.n_values)) {
        if (!row.n_values && columns_resolve(other) && !other->repeated &&
            !columns_agree(columns, other)) {
            if (row_outranks(&row, header)) {
                struct columns former = *columns;

                *columns = *other;
                *other = former;
                *header = row;
                sample_walk_fork(walk, &ahead);
                f->layout->rival_header_line = 0;
            } else if (row.n_filled == header->n_filled) {
                f->layout->rival_header_line = row.line;
            }
        }
        columns_forget(other);
    }
}

/* Whether every wanted cell of the row is a number. A column that is picked twice counts once. */
static bool row_is_data(const struct row_summary *row, const struct columns *columns,
                        bool may_lack_some)
{
    uint64_t n_wanted = columns->n_picks ? 1 : row->n_filled;
    uint64_t n_good = columns->n_picks ? row->n_picked_numbers : row->n_numbers;

    if (may_lack_some && row->n_values)
        n_good += columns->n_picks ? row->n_picked_missing : row->n_missing;
    for (size_t i = 1; i < columns->n_picks; i++)
        n_wanted += columns->picks[i].column != columns->picks[i - 1].column;
    return !row->comment && n_wanted && n_good == n_wanted;
}

static bool row_is_as_wide(const struct row_summary *row, const struct row_summary *data)
{
    return row->n_cells == data->n_cells || row->last == data->last ||
           (data->is_cut && row->n_cells > data->n_cells);
}

/* A header has no values, and names every column of the data, or all but one. */
static bool row_is_header(const struct row_summary *row, const struct row_summary *data)
{
    return !row->n_values && row_is_as_wide(row, data) && row->last >= data->last &&
           row->n_filled + 1 >= data->n_filled;
}

/* Whether a row above the first clean one may be damaged data, and so must not pass as a title. */
static bool row_is_suspect(const struct row_summary *row, const struct row_summary *data)
{
    return row->n_values && (row_is_as_wide(row, data) || !row->letters ||
                             row->starts_with_number || 2 * row->n_numbers > row->n_filled);
}

/* Whether a title may be a row whose picked cells are empty, stars or out of their places. */
static bool row_may_lack_picks(const struct row_summary *row, const struct row_summary *data,
                               const struct columns *columns)
{
    bool has_gaps = row->n_cells == data->n_cells && (row->n_picked_missing || row->n_stars);

    return columns->n_picks && data->n_cells > 1 &&
           (has_gaps || row->n_numbers >= columns->n_picks);
}

/* Keep the first line that is passed over in doubt. With the option, it is a row. */
static void pass_in_doubt(struct layout_finder *f, uint64_t *first_passed, uint64_t line)
{
    if (!*first_passed)
        *first_passed = line;
    if (f->file->flags & GPUC_KEEP_EMPTY_ROWS)
        f->layout->first_line = min_u64(f->layout->first_line, line);
}

/*
 * Go through the rows from the walk's position down to `data`, the first clean row. Titles are
 * passed over, a header is put in `header`, and a suspect row becomes the first line.
 */
static void judge_preamble(struct layout_finder *f, struct sample_walk *walk,
                           const struct row_summary *data, struct row_summary *header)
{
    struct table_layout *layout = f->layout;
    struct row_summary row;

    layout->first_line = data->line;
    while (row_next(walk, &layout->columns, &row) && row.line < data->line) {
        if (row.comment && row.n_cells == data->n_cells && !row.n_numbers) {
            if (f->file->flags & GPUC_RECORDS && !header->line)
                layout->rival_header_line = layout->names_line;
            layout->names_line = row.line;
            if (!row.padded && data->n_cells > 1 && !header->line) /* "#id,x" ends the titles. */
                layout->first_line = data->line;
        }
        if (row.comment || (!row.n_filled && !row.n_values))
            continue;
        if (row.n_stars && row.n_stars == row.n_filled && row.n_cells == data->n_cells) {
            pass_in_doubt(f, &layout->stars_line, row.line);
            continue;
        }
        if (!row.n_values && row.n_cells + 1 == data->n_cells && data->starts_a_count)
            layout->short_header_line = row.line;

        /*
         * A row below the header is taken for data if it has a value. With picked columns it always
         * is, since a row of labels that lacks its numbers looks just like a line of units.
         */
        bool below_header = header->line && (layout->columns.n_picks || row.n_values);
        /* In a lone column any word looks like a header, so this holds only for the next line. */
        below_header &= data->n_cells > 1 || (row.n_values && row.line == header->line + 1);

        if (!below_header && row_is_header(&row, data) &&
            !(layout->columns.n_picks && row.n_stars)) {
            if (f->file->flags & GPUC_RECORDS)
                layout->rival_header_line = header->line;
            *header = row;
            layout->title_line = 0;
            layout->first_line = data->line;
        } else if (below_header || row_is_suspect(&row, data)) {
            layout->first_line = min_u64(layout->first_line, row.line);
        } else if (row_may_lack_picks(&row, data, &layout->columns)) {
            pass_in_doubt(f, &layout->title_line, row.line);
        }
    }
}

/* Refuse a header that does not match the data, and note which columns it names. */
static gpuc_status check_header(struct layout_finder *f, const struct row_summary *header,
                                const struct row_summary *data)
{
    if (!row_is_as_wide(header, data))
        return error_set(f->err, GPUC_E_FORMAT,
                         "line %" PRIu64 " names %" PRIu64 " columns, but line %" PRIu64
                         " has %" PRIu64 "; pick by number",
                         header->line, header->n_cells, data->line, data->n_cells);
    if (f->layout->columns.n_picks)
        return GPUC_OK;
    if (header->first > data->first)
        return error_set(f->err, GPUC_E_FORMAT,
                         "line %" PRIu64 ": column %" PRIu64 " has no name, so it may only count "
                         "the rows; choose with %s, such as %" PRIu64 "-%" PRIu64,
                         header->line, data->first, hint(f->file, HINT_COLUMNS), header->first,
                         header->last);
    f->layout->first_column = header->first;
    f->layout->last_column = header->last;
    return GPUC_OK;
}

/* The first rows of the sample that have each of these. A line of 0 is none. */
struct first_rows {
    struct row_summary clean, with_gaps; /* Rows of data, the second perhaps with missing values. */
    struct row_summary after_clean;
    uint64_t line_with_number, line_with_value;
};

static struct first_rows find_first_rows(struct sample_walk *walk, struct columns *columns)
{
    struct first_rows first = { 0 };
    struct row_summary row;

    while (!first.clean.line && row_next(walk, columns, &row)) {
        if (row_is_data(&row, columns, false))
            first.clean = row;
        if (!first.with_gaps.line && row_is_data(&row, columns, true))
            first.with_gaps = row;
        if (!first.line_with_number && !row.comment && row.n_numbers)
            first.line_with_number = row.line;
        if (!first.line_with_value && !row.comment && row.n_values)
            first.line_with_value = row.line;
    }
    row_next(walk, columns, &first.after_clean);
    return first;
}

static gpuc_status find_first_line(struct layout_finder *f)
{
    struct table_layout *layout = f->layout;
    struct row_summary header = { 0 };
    struct sample_walk walk;

    walk_start(&walk, f, layout->delimiter);
    struct columns other = { 0 };
    gpuc_status st = find_names(f, &walk, &header);
    if (st == GPUC_OK && header.line &&
        (st = columns_parse(&other, f->file->columns, f->err)) == GPUC_OK)
        reconsider_names(f, &walk, &header, &other);
    columns_deinit(&other);
    if (st != GPUC_OK)
        return st;

    struct first_rows first = find_first_rows(&walk, &layout->columns);
    struct row_summary data = first.clean.line ? first.clean : first.with_gaps;

    /* With no row of data, start where the reader's message will be of most use. */
    if (!data.line) {
        layout->first_line =
            first.line_with_number ? first.line_with_number : first.line_with_value;
        layout->first_line = max_u64(layout->first_line, header.line + 1);
        return GPUC_OK;
    }

    /* pandas numbers the columns that have no names, and leaves the cell above its index empty. */
    bool is_numbering = !header.line && data.n_counted == data.n_filled && first.after_clean.line;
    if (is_numbering && data.first == 2 && first.after_clean.first == 1 &&
        first.after_clean.starts_a_count) {
        header = data;
        data = first.after_clean;
        is_numbering = false;
    }

    struct row_summary skipped = { 0 };
    walk_start(&walk, f, layout->delimiter);
    while (skipped.line < header.line && row_next(&walk, &layout->columns, &skipped))
        continue;
    judge_preamble(f, &walk, &data, &header);
    layout->n_cells = data.n_cells;
    layout->header_line = header.line;
    layout->may_start_with_header = is_numbering && !header.line && data.n_filled > 1 &&
                                    layout->delimiter != ' ' && !f->file->skip_lines;
    return header.line ? check_header(f, &header, &data) : GPUC_OK;
}

/* With no header, the first row may lack its first or last values, which later ones then have. */
static void find_margins(struct layout_finder *f)
{
    struct table_layout *layout = f->layout;
    uint64_t first = UINT64_MAX, last = 0, n_rows = 0;
    struct sample_walk walk;
    struct row_summary row;

    walk_start(&walk, f, layout->delimiter);
    while (row_next(&walk, &layout->columns, &row)) {
        if (row.comment || row.line < layout->first_line || !row.n_filled ||
            row.n_cells != layout->n_cells)
            continue;
        first = min_u64(first, row.first);
        last = max_u64(last, row.last);
        n_rows++;
    }
    if (n_rows > 1) { /* One row alone may be longer than the sample. */
        layout->first_column = first;
        layout->last_column = last;
    }
}

/* A column is numeric unless most of it is words, so one damaged value is still an error. */
static gpuc_status pick_numeric_columns(struct layout_finder *f)
{
    struct sample_walk walk;
    const struct cell *cell = &walk.cells.cell;
    struct tally {
        uint32_t n_numbers, n_words;
    } *tallies = calloc(SAMPLE_BYTES + 1, sizeof *tallies);
    uint64_t n_columns = 0, first_line = 0;
    gpuc_status st = tallies ? GPUC_OK : error_no_memory(f->err);

    walk_start(&walk, f, f->layout->delimiter);
    while (tallies && cells_next(&walk.cells)) {
        if (cell->comment || !cell->size || cell_is_missing(cell))
            continue;
        n_columns = max_u64(n_columns, cell->column);

        /* Titles and headers come before the first number of all, and do not count. */
        bool is_number = notation_fits_any(cell->text);
        if (is_number && !first_line)
            first_line = cell->line;
        tallies[cell->column - 1].n_numbers += is_number;
        tallies[cell->column - 1].n_words += !is_number && first_line;
    }
    for (uint64_t i = 0; st == GPUC_OK && i < n_columns; i++)
        if (tallies[i].n_numbers && tallies[i].n_numbers >= tallies[i].n_words)
            st = columns_add(&f->layout->columns, i + 1, f->err);
    free(tallies);
    if (st == GPUC_OK && walk.ends_within_row && first_line == cell->line)
        return error_set(
            f->err, GPUC_E_LIMIT,
            "line %" PRIu64 " is too long for %s, which looks at the first 256 KiB; give %s",
            first_line, hint(f->file, HINT_NUMERIC_COLUMNS), hint(f->file, HINT_COLUMNS));
    if (st == GPUC_OK && !f->layout->columns.n_picks)
        return error_set(f->err, GPUC_E_FORMAT, "it has no column of numbers");
    return st;
}

/* Read all of the sample's numbers in advance, so that a later "0,5" settles an earlier "1,234". */
static void find_notation(struct layout_finder *f)
{
    struct table_layout *layout = f->layout;
    struct number number;
    struct sample_walk walk;
    const struct cell *cell = &walk.cells.cell;

    layout->notation = (struct notation){ f->file->decimal, .grouped = f->file->decimal != 0 };
    walk_start(&walk, f, layout->delimiter);
    while (cells_next(&walk.cells))
        if (cell->line >= layout->first_line && !cell->comment &&
            (!layout->columns.n_picks || columns_find(&layout->columns, cell->column)))
            notation_read(&layout->notation, cell->text, &number);
    /* Semicolons are usual where the decimal mark is a comma, and there "1.234" means 1234. */
    layout->notation.point_assumed = layout->delimiter != ';';
}

gpuc_status layout_find(struct table_layout *layout, struct input *in, const gpuc_file *file,
                        struct error *err)
{
    struct layout_finder f = { in, file, layout, err };

    *layout = (struct table_layout){ .input_line = 1 };
    gpuc_status st = columns_parse(&layout->columns, file->columns, err);
    if (st == GPUC_OK)
        st = take_sample(&f, in);
    if (st == GPUC_OK)
        st = delimiter_find(&layout->delimiter, &layout->rival_delimiter, in, layout->input_line,
                            file, err);
    if (st == GPUC_OK && file->flags & GPUC_NUMERIC_COLUMNS)
        st = file->columns ? error_set(err, GPUC_E_INVALID, "give %s or %s, not both",
                                       hint(file, HINT_COLUMNS), hint(file, HINT_NUMERIC_COLUMNS))
                           : pick_numeric_columns(&f);
    if (st == GPUC_OK)
        st = find_first_line(&f);
    if (st == GPUC_OK && !layout->first_column && !layout->columns.n_picks)
        find_margins(&f);
    if (st == GPUC_OK)
        find_notation(&f);
    return st;
}
