#include "files/text/sample.h"

#include <stdlib.h>
#include <string.h>

#include "files/io/ascii.h"
#include "files/text/missing.h"
#include "files/text/notation.h"

void sample_walk_start(struct sample_walk *walk, const struct input *in, char delimiter,
                       uint64_t line, const gpuc_file *file)
{
    /*
     * A cut line would mislead, so the walk ends with the last whole one. If that would lose half
     * of the sample, the lines are very long, and it ends with the last whole cell.
     */
    const char *bytes = input_bytes(in);
    size_t size = min_u64(input_ahead(in), SAMPLE_BYTES), whole = size;

    while (size == SAMPLE_BYTES && whole > 0 && !strchr("\n\r", bytes[whole - 1]))
        whole--;
    walk->ends_within_row = whole < size / 2;
    if (walk->ends_within_row)
        for (whole = size; whole > 0 && !strchr(" \t;|,", bytes[whole - 1]);)
            whole--;
    walk->in = *in;
    walk->in.end = walk->in.start + whole;
    walk->in.at_end = true;
    cells_init(&walk->cells, &walk->in, delimiter, line, file, &walk->ignored);
}

void sample_walk_fork(struct sample_walk *to, const struct sample_walk *from)
{
    *to = *from;
    to->cells.in = &to->in;
    to->cells.err = &to->ignored;
}

static bool has_letter(const char *text)
{
    while (*text && !ascii_is_letter(*text))
        text++;
    return *text;
}

/* Full-width and Arabic digits are not read as numbers, but a row of them is no title either. */
static bool starts_with_other_digit(const char *text)
{
    const unsigned char *b = (const unsigned char *)text;

    return (b[0] == 0xef && b[1] == 0xbc && b[2] >= 0x8b && b[2] <= 0x99) ||
           (b[0] == 0xd9 && b[1] >= 0xa0 && b[1] <= 0xa9) ||
           (b[0] == 0xdb && b[1] >= 0xb0 && b[1] <= 0xb9);
}

/* Whether a cell that is not a number looks like a missing or damaged one, and not like a name. */
static bool looks_like_value(const struct cell *cell)
{
    const char *text = cell->text;

    if (cell_is_missing(cell))
        return true;
    if (text[0] == '#' && strpbrk(text, "/!?")) /* A spreadsheet's error, such as #DIV/0! */
        return true;
    const char *body = text + strspn(text, "+-.<>~=('\"$");
    return ascii_is_digit(*body) || starts_with_other_digit(body) ||
           (strpbrk(text, "0123456789") && !has_letter(text));
}

bool row_next(struct sample_walk *walk, struct columns *columns, struct row_summary *row)
{
    const struct cell *cell = &walk->cells.cell;

    *row = (struct row_summary){ 0 };
    while (cells_next(&walk->cells)) {
        row->line = cell->line;
        row->comment = cell->comment;
        row->n_cells = cell->column;
        row->padded |= cell->padded;
        bool picked = columns->resolved && columns_find(columns, cell->column);
        row->n_picked_missing += picked && (!cell->size || cell_is_missing(cell));
        if (cell->size) {
            bool number = notation_fits_any(cell->text);
            bool is_digits = strspn(cell->text, "0123456789") == cell->size;
            uint64_t whole = is_digits ? strtoull(cell->text, NULL, 10) : UINT64_MAX;

            row->n_counted += row->n_counted == row->n_filled && whole == row->n_filled;
            if (row->n_filled++ == 0) {
                row->first = cell->column;
                row->starts_with_number = number;
                row->starts_a_count = whole <= 1;
            }
            row->last = cell->column;
            row->letters |= has_letter(cell->text);
            row->n_numbers += number;
            row->n_picked_numbers += number && picked;
            row->n_missing += !number && cell_is_missing(cell);
            row->n_stars += cell_is_stars(cell);
            row->n_mangled += !number && strpbrk(cell->text, "0123456789");
            row->n_values += number || looks_like_value(cell);
        }
        row->n_values += cell_is_lone_gap(cell);
        if (!columns->resolved)
            columns_offer(columns, cell->text, cell->column);
        row->is_cut = walk->ends_within_row && !input_ahead(&walk->in);
        if (cell->last)
            return true;
    }
    return false;
}
