#include "files/text/doubts.h"

#include <inttypes.h>

#include "files/io/hint.h"

#define LINE "line %" PRIu64

void doubts_report(const struct table_doubts *doubts, const struct table_layout *layout,
                   const gpuc_file *file)
{
    const char *keep = hint(file, HINT_KEEP_EMPTY_ROWS), *literal = hint(file, HINT_LITERAL);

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
        hint_note(file,
                  LINE " is left out as a comment; if it is a row with the label '#', give %s",
                  doubts->comments.first_line, literal);
    if (doubts->missing.count)
        hint_note(file, "%" PRIu64 " missing value%s read as NaN, the first on " LINE,
                  doubts->missing.count, doubts->missing.count == 1 ? " is" : "s are",
                  doubts->missing.first_line);
}
