/* Infers from the start of a text file how its table is laid out. The caller's thread. */
#pragma once

#include "files/io/input.h"
#include "files/text/columns.h"
#include "files/text/notation.h"
#include "gpuclient_files.h"

struct table_layout {
    char delimiter;
    char rival_delimiter; /* Another that gives as many rows of numbers, or 0. */
    struct notation notation;
    struct columns columns;
    uint64_t input_line; /* The line at which layout_find left the input. */
    uint64_t first_line; /* The first line of data. Titles and headers come before it. */
    /* The first and last column with a name, or 0. A spreadsheet may add empty ones around them. */
    uint64_t first_column, last_column;
    uint64_t n_cells; /* In the first row of data. */

    /* Lines above the data, or 0 for none. */
    uint64_t header_line;
    uint64_t names_line; /* A comment that has a word for each column, as np.savetxt writes. */
    uint64_t short_header_line; /* Words that are one too few, above what may count the rows. */
    uint64_t stars_line; /* Nothing but stars, as Fortran prints for numbers that do not fit. */
    uint64_t title_line; /* A title that may be a row whose picked cells are damaged. */
    uint64_t rival_header_line; /* It could be the header too, and would give another result. */
    bool may_start_with_header; /* The first row is 0, 1, 2 and so on, as pandas names columns. */
};

/*
 * The input must be UTF-8. Nothing is consumed but leading comments and skipped lines. Deinit
 * `layout->columns` even after a failure.
 */
gpuc_status layout_find(struct table_layout *layout, struct input *in, const gpuc_file *file,
                        struct error *err);
