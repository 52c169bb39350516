/*
 * What a table's reader has met that has another likely reading. Each kind becomes one note, once
 * the whole table has been read. The caller's thread.
 */
#pragma once

#include "files/text/layout.h"

struct doubt {
    uint64_t count, first_line;
};

struct table_doubts {
    struct doubt missing;     /* Values that have become NaN. */
    struct doubt empty_rows;  /* Among the others, and left out. */
    struct doubt quoted;      /* Cells whose quotes hold what look like rows. */
    struct doubt comments;    /* Comments that look like rows. */
    uint64_t left_out_column; /* The first that was not found to be numeric, but mostly is; or 0. */
    bool counts_on;           /* The second row goes on counting where the first has stopped. */
};

static inline void doubt_add(struct doubt *doubt, uint64_t line, uint64_t count)
{
    if (!doubt->count)
        doubt->first_line = line;
    doubt->count += count;
}

void doubts_report(const struct table_doubts *doubts, const struct table_layout *layout,
                   const gpuc_file *file);
