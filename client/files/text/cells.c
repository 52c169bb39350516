/*
 * The tokenizer for tables: line ends, delimiters, quotes and comments. The caller's thread.
 *
 * A failure is kept in `status`, and the text then seems to end, so that the helpers need no error
 * paths.
 */
#include "files/text/cells.h"

#include <inttypes.h>
#include <string.h>

#include "files/io/ascii.h"

enum { END = -1, DOS_END = 0x1a, REFILL_BYTES = 1 << 16 }; /* DOS ended a text with Ctrl-Z. */

void cells_init(struct cells *cells, struct input *in, char delimiter, uint64_t line,
                const gpuc_file *file, struct error *err)
{
    *cells = (struct cells){ in, delimiter, file, line, .err = err, .cell.last = true };
}

/* The raw byte that is `ahead` bytes from here, or END. */
static int look(struct cells *cells, size_t ahead)
{
    struct input *in = cells->in;

    if (input_ahead(in) <= ahead && cells->status == GPUC_OK)
        cells->status = input_peek(in, REFILL_BYTES, cells->err);
    return input_ahead(in) > ahead ? (unsigned char)input_bytes(in)[ahead] : END;
}

/* The next character, with each kind of line ending as '\n'. */
static int peek(struct cells *cells)
{
    int c = look(cells, 0);

    return c == '\r' ? '\n' : c == DOS_END && look(cells, 1) == END ? END : c;
}

static void advance(struct cells *cells)
{
    int c = look(cells, 0);

    cells->in->start += c == '\r' && look(cells, 1) == '\n' ? 2 : c != END;
    cells->line += c == '\r' || c == '\n';
}

/* Whether `c` is padding. A tab is not, in a table that tabs delimit. */
static bool is_blank(const struct cells *cells, int c)
{
    return (c == ' ' || c == '\t' || c == '\f') &&
           (c != cells->delimiter || cells->delimiter == ' ');
}

static bool skip_blanks(struct cells *cells)
{
    bool any = false;

    for (; is_blank(cells, peek(cells)); any = true)
        advance(cells);
    return any;
}

static bool ends_cell(const struct cells *cells, int c)
{
    return c == END || c == '\n' ||
           (cells->delimiter == ' ' ? is_blank(cells, c) : c == (unsigned char)cells->delimiter);
}

/* Add `c` to the cell, if there is room, and move past it. */
static void keep(struct cells *cells, int c)
{
    struct cell *cell = &cells->cell;

    if (c == '\0' && !cell->comment && cells->status == GPUC_OK)
        cells->status =
            error_set(cells->err, GPUC_E_FORMAT,
                      "line %" PRIu64 " has a zero byte, so this is not text; for bare "
                      "elements give %s and %s",
                      cells->line, hint(cells->file, HINT_RAW), hint(cells->file, HINT_DTYPE));
    if (cell->size < sizeof cell->text - 1)
        cell->text[cell->size++] = (char)c;
    if (cell->size == 1)
        cells->may_have_number |= !ascii_is_letter(c) && c < 0x80;
    advance(cells);
}

/* Whether this is a spreadsheet's "#N/A" or "#DIV/0!", or its "###" for a narrow column. */
static bool at_spreadsheet_error(struct cells *cells, size_t n_marks)
{
    size_t n = n_marks;

    while (n < n_marks + 8 && look(cells, n) >= 'A' && look(cells, n) <= 'Z')
        n++;

    int after = look(cells, n);
    if (n > n_marks)
        return after == '/' || after == '!' || after == '?';
    return n_marks >= 3 && (after == '\r' || ends_cell(cells, after));
}

/*
 * A '#' and a space always start a comment. So does any other '#', or a '%', where every column is
 * wanted, since no number starts so. Where columns are picked, such a cell may be a row's label.
 */
static bool take_comment_mark(struct cells *cells, bool starts_row)
{
    int mark = look(cells, 0);
    size_t n = 0;

    if ((mark != '#' && (mark != '%' || !starts_row)) || cells->file->flags & GPUC_LITERAL)
        return false;
    while (n < 256 && look(cells, n) == mark)
        n++;

    int after = look(cells, n);
    bool is_plain = starts_row && mark == '#' &&
                    (after == ' ' || after == '\n' || after == '\r' || after == END);
    bool has_labels = rows_may_have_labels(cells->file);
    if (!is_plain && (has_labels || (mark == '#' && at_spreadsheet_error(cells, n))))
        return false;
    cells->in->start += n;
    return true;
}

/* Skip a comment that ends a row, if one starts here. A header's name may have a '#' in it. */
static bool skip_late_comment(struct cells *cells)
{
    const struct cell *cell = &cells->cell;

    if (cell->comment || peek(cells) != '#' || !cells->may_have_number ||
        !take_comment_mark(cells, false))
        return false;
    while (peek(cells) != '\n' && peek(cells) != END)
        advance(cells);
    return true;
}

/* Skip blank lines, and find out whether the next row is a comment. Returns false at the end. */
static bool start_row(struct cells *cells)
{
    for (skip_blanks(cells); peek(cells) == '\n'; skip_blanks(cells))
        advance(cells);
    cells->cell.line = cells->line;
    cells->cell.column = 0;
    cells->may_have_number = false;
    cells->cell.comment = take_comment_mark(cells, true) || cells->line <= cells->file->skip_lines;
    return peek(cells) != END;
}

gpuc_status cells_pass_comments(struct cells *cells)
{
    while (start_row(cells) && cells->cell.comment)
        while (peek(cells) != '\n' && peek(cells) != END)
            advance(cells);
    return cells->status;
}

/* As in CSV, "" stands for a quote, and a cell may span lines, though not in a comment. */
static void read_quoted(struct cells *cells)
{
    uint64_t first_line = cells->line;
    bool closed = false;

    advance(cells);
    for (int c; !closed && (c = peek(cells)) != END && (c != '\n' || !cells->cell.comment);) {
        if (c == '"') {
            advance(cells);
            closed = peek(cells) != '"';
        }
        if (!closed)
            keep(cells, c);
    }
    if (cells->delimiter != ' ')
        skip_blanks(cells);
    if (cells->cell.comment || (closed && ends_cell(cells, peek(cells))))
        return;

    /*
     * Text follows the closing quote. Within one line that is harmless: the quote is kept, so the
     * cell is no number. Across lines it means that a stray quote has swallowed rows.
     */
    if (closed && cells->line == first_line && cells->cell.size < sizeof cells->cell.text - 1)
        cells->cell.text[cells->cell.size++] = '"';
    else if (cells->status == GPUC_OK)
        cells->status =
            error_set(cells->err, GPUC_E_FORMAT,
                      "line %" PRIu64 ": a quote is not closed; if it is part of a label, give %s",
                      first_line, hint(cells->file, HINT_LITERAL));
}

/*
 * The bytes in the space at the start or the end of `text`, or 0. The no-break space counts, since
 * text copied from a web page has it.
 */
static size_t space_length(const char *text, size_t size, bool at_end)
{
    if (size >= 1 && strchr(" \t\f", text[at_end ? size - 1 : 0]))
        return 1;
    return size >= 2 && memcmp(text + (at_end ? size - 2 : 0), "\xc2\xa0", 2) == 0 ? 2 : 0;
}

/* A cell that is too long for a number is not trimmed, since it may have been cut. */
static void trim(struct cell *cell)
{
    size_t start = 0, n;

    if (cell->size <= NUMBER_MAX_CHARS) {
        while ((n = space_length(cell->text, cell->size, true)))
            cell->size -= n;
        while ((n = space_length(cell->text + start, cell->size - start, false)))
            start += n;
    }
    cell->size -= start;
    memmove(cell->text, cell->text + start, cell->size);
    cell->text[cell->size] = '\0';
}

bool cells_next(struct cells *cells)
{
    struct cell *cell = &cells->cell;

    if (cells->status != GPUC_OK || (cell->last && !start_row(cells)))
        return false;

    uint64_t first_line = cells->line;
    cell->column++;
    cell->size = 0;
    cell->padded = skip_blanks(cells);
    cell->quoted = peek(cells) == '"' && !(cells->file->flags & GPUC_LITERAL);
    if (cell->quoted)
        read_quoted(cells);
    for (int c, before = cell->padded ? ' ' : 0;
         cells->status == GPUC_OK && !ends_cell(cells, c = peek(cells)); before = c)
        if ((before != ' ' && before != '\t') || !skip_late_comment(cells))
            keep(cells, c);
    trim(cell);

    if (skip_blanks(cells))
        skip_late_comment(cells);
    cell->spans_lines = cells->line > first_line;
    cell->last = peek(cells) == '\n' || peek(cells) == END;
    if (cell->last || cells->delimiter != ' ')
        advance(cells);
    return cells->status == GPUC_OK;
}
