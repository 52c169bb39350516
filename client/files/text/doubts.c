#include "files/text/doubts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files/io/hint.h"
#include "files/text/missing.h"

#define LINE "line %" PRIu64

gpuc_status doubts_init(struct table_doubts *doubts, const struct table_layout *layout,
                        const gpuc_file *file, struct error *err)
{
    *doubts = (struct table_doubts){ layout, file };
    if (!(file->flags & GPUC_NUMERIC_COLUMNS))
        return GPUC_OK;
    doubts->left_out = calloc(layout->n_cells + 1, sizeof *doubts->left_out);
    return doubts->left_out ? GPUC_OK : error_no_memory(err);
}

void doubts_deinit(struct table_doubts *doubts)
{
    free(doubts->left_out);
}

/*
 * A comment that has numbers after its first cell may be a row. That cell is then a label, or where
 * all columns are wanted, a spreadsheet's error such as "#NV". A long quote may hold rows too.
 */
void doubts_see_cell(struct table_doubts *doubts, const struct cell *cell)
{
    const struct table_layout *layout = doubts->layout;
    struct comment_row *row = &doubts->comment;
    bool has_labels = rows_may_have_labels(doubts->file);

    if (cell->spans_lines && strchr(cell->text, layout->delimiter) &&
        strpbrk(cell->text, "0123456789"))
        doubt_add(&doubts->quoted, cell->line, 1);
    if (!cell->comment || cell->line <= doubts->file->skip_lines)
        return;

    bool is_number = notation_fits_any(cell->text);
    if (cell->column == 1)
        *row = (struct comment_row){ has_labels ? layout->columns.picks[0].column > 1
                                                : cell->size && !cell->padded && !is_number };
    row->n_numbers += is_number;
    row->n_errors += cell->column > 1 && cell->text[0] == '#';

    bool is_in_table =
        cell->line > (layout->header_line ? layout->header_line : layout->first_line);
    if (cell->last && row->may_be_row && (row->n_numbers || is_in_table) &&
        row->n_numbers + row->n_errors + 1 == layout->n_cells &&
        (has_labels || cell->column == layout->n_cells))
        doubt_add(&doubts->comments, cell->line, 1);
}

/* Whether a cell is a number, or one with a unit of money or "%". */
static bool is_amount(const char *text)
{
    return notation_fits_any(text) ||
           (strpbrk(text, "0123456789") &&
            (strpbrk(text, "$%") || strstr(text, "\xe2\x82\xac") || strstr(text, "\xc2\xa3")));
}

void doubts_see_left_out(struct table_doubts *doubts, const struct cell *cell)
{
    if (doubts->left_out && cell->column <= doubts->layout->n_cells && !cell_is_missing(cell))
        doubts->left_out[cell->column - 1] += is_amount(cell->text) ? 1 : -1;
}

/* The first column that was left out though it has mostly amounts, or 0. */
static uint64_t find_left_out(const struct table_doubts *doubts)
{
    for (uint64_t i = 0; doubts->left_out && i < doubts->layout->n_cells; i++)
        if (doubts->left_out[i] > 0)
            return i + 1;
    return 0;
}

static const char *delimiter_name(char delimiter)
{
    static const char *const names[] = {
        ['\t'] = "tabs", [' '] = "spaces", [','] = "commas", [';'] = "semicolons", ['|'] = "bars"
    };

    return names[(unsigned char)delimiter];
}

void doubts_report(const struct table_doubts *doubts)
{
    const struct table_layout *layout = doubts->layout;
    const gpuc_file *file = doubts->file;
    uint64_t left_out = find_left_out(doubts);
    const char *keep = hint(file, HINT_KEEP_EMPTY_ROWS), *literal = hint(file, HINT_LITERAL);

    if (layout->rival_delimiter)
        hint_note(file, "its columns are split at %s; if %s separate them, give %s",
                  delimiter_name(layout->delimiter), delimiter_name(layout->rival_delimiter),
                  hint(file, HINT_DELIMITER));
    if (layout->rival_header_line)
        hint_note(file, LINE " is taken for the header; if " LINE " is, take the other out",
                  layout->header_line ? layout->header_line : layout->names_line,
                  layout->rival_header_line);
    if (left_out)
        hint_note(file,
                  "column %" PRIu64
                  " is left out, though it has mostly numbers or amounts; to choose, give %s",
                  left_out, hint(file, HINT_COLUMNS));
    if (layout->title_line && layout->title_line < layout->first_line)
        hint_note(file, LINE " is left out as a title; if it is a row, give %s", layout->title_line,
                  keep);
    if (layout->may_start_with_header && !doubts->counts_on)
        hint_note(file,
                  LINE
                  " is read as a row; if it numbers the columns, as pandas does, give %s%" PRIu64,
                  layout->first_line, hint(file, HINT_SKIP), layout->first_line);
    if (layout->short_header_line && !layout->header_line && !layout->columns.n_picks)
        hint_note(file,
                  LINE
                  " has one name fewer than there are columns; if the first only counts the rows, "
                  "as R's does, leave it out with %s, such as 2-%" PRIu64,
                  layout->short_header_line, hint(file, HINT_COLUMNS), layout->n_cells);
    if (layout->stars_line && layout->stars_line < layout->first_line)
        hint_note(
            file,
            LINE
            " has only stars, and is left out; if they stand for numbers, %s reads them as NaN",
            layout->stars_line, keep);
    if (doubts->empty_rows.count)
        hint_note(file,
                  LINE " is empty, and is left out (%" PRIu64
                       " in all); if it is a row, %s reads it as NaN",
                  doubts->empty_rows.first_line, doubts->empty_rows.count, keep);
    if (doubts->quoted.count)
        hint_note(file, LINE " opens a quote that takes in later lines; if those are rows, give %s",
                  doubts->quoted.first_line, literal);
    if (doubts->comments.count)
        hint_note(file, LINE " is left out as a comment; if it is a row, give %s",
                  doubts->comments.first_line, literal);
    if (doubts->missing.count)
        hint_note(file, "%" PRIu64 " missing value%s read as NaN, the first on " LINE,
                  doubts->missing.count, doubts->missing.count == 1 ? " is" : "s are",
                  doubts->missing.first_line);
}
