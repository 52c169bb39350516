#include "files/text/doubts.h"

#include <inttypes.h>

#include "files/io/hint.h"

#define LINE "line %" PRIu64

static const char *delimiter_name(char delimiter)
{
    static const char *const names[] = {
        ['\t'] = "tabs", [' '] = "spaces", [','] = "commas", [';'] = "semicolons", ['|'] = "bars"
    };

    return names[(unsigned char)delimiter];
}

void doubts_report(const struct table_doubts *doubts, const struct table_layout *layout,
                   const gpuc_file *file)
{
    const char *keep = hint(file, HINT_KEEP_EMPTY_ROWS), *literal = hint(file, HINT_LITERAL);

    if (layout->rival_delimiter)
        hint_note(file, "its columns are split at %s; if %s part them, give %s",
                  delimiter_name(layout->delimiter), delimiter_name(layout->rival_delimiter),
                  hint(file, HINT_DELIMITER));
    if (layout->rival_header_line)
        hint_note(file, LINE " is taken for the header; if " LINE " is, take the other out",
                  layout->header_line ? layout->header_line : layout->names_line,
                  layout->rival_header_line);
    if (doubts->left_out_column)
        hint_note(file,
                  "column %" PRIu64
                  " is left out, though it has mostly numbers or amounts; to choose, give %s",
                  doubts->left_out_column, hint(file, HINT_COLUMNS));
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
