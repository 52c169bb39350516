/*
 * What a table's reader has met that has another likely reading. Each kind becomes one note, once
 * the whole table has been read. The caller's thread.
 */
#pragma once

#include "files/text/cells.h"
#include "files/text/layout.h"

struct doubt {
    uint64_t count, first_line;
};

/* What this row has so far, if it is a comment. */
struct comment_row {
    bool may_be_row;
    uint64_t n_numbers, n_errors; /* An error is a later cell such as "#NV". */
};

struct table_doubts {
    const struct table_layout *layout;
    const gpuc_file *file;
    struct comment_row comment;
    int64_t *left_out; /* By column, if the numeric ones are picked: its numbers less its words. */

    struct doubt missing;    /* Values that have become NaN. */
    struct doubt empty_rows; /* Among the others, and left out. */
    struct doubt quoted;     /* Cells whose quotes hold what look like rows. */
    struct doubt comments;   /* Comments that look like rows. */
    bool counts_on;          /* The second row goes on counting where the first has stopped. */
};

static inline void doubt_add(struct doubt *doubt, uint64_t line, uint64_t count)
{
    if (!doubt->count)
        doubt->first_line = line;
    doubt->count += count;
}

/* It borrows both. A zeroed one may be given to doubts_deinit. */
gpuc_status doubts_init(struct table_doubts *doubts, const struct table_layout *layout,
                        const gpuc_file *file, struct error *err);
void doubts_deinit(struct table_doubts *doubts);

/* For every cell but the header's. */
void doubts_see_cell(struct table_doubts *doubts, const struct cell *cell);

/* For each filled cell of a row whose column is not picked. */
void doubts_see_left_out(struct table_doubts *doubts, const struct cell *cell);

void doubts_report(const struct table_doubts *doubts);
