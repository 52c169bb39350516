/*
 * The sample is the first 256 KiB of a table. It stays in the input's buffer, and can be walked
 * many times, by cell or by row. The caller's thread.
 */
#pragma once

#include "files/text/cells.h"
#include "files/text/columns.h"

enum { SAMPLE_BYTES = 256 << 10 };

/* One pass over the sample, on a copy of the input, so that nothing is consumed. */
struct sample_walk {
    struct input in;
    struct cells cells;
    bool ends_within_row;
    struct error ignored; /* The reader will meet the same fault, and report it. */
};

/* What the cells of one row look like. A filled cell is one that is not empty. */
struct row_summary {
    uint64_t line;
    bool comment;
    bool is_cut;  /* It goes on past the sample. */
    bool padded;  /* Some cell has white space before it. */
    bool letters; /* Some cell has a letter. */
    bool starts_with_number;
    bool starts_a_count; /* Its first filled cell is 0 or 1. */
    uint64_t n_cells, n_filled;
    uint64_t first, last; /* The columns of the outermost cells that are filled. */
    uint64_t n_numbers, n_picked_numbers;
    uint64_t n_missing, n_picked_missing; /* The second counts empty cells too. */
    uint64_t n_stars;
    uint64_t n_counted; /* How many of its first filled cells are 0, 1, 2 and so on. */
    uint64_t n_mangled; /* Cells that have digits, but are not numbers. */
    uint64_t n_values;  /* Numbers, and cells that look more like a bad number than a name. */
};

/* The input is at the start of line number `line`. */
void sample_walk_start(struct sample_walk *walk, const struct input *in, char delimiter,
                       uint64_t line, const gpuc_file *file);

/* Make `to` a walk of its own that goes on from where `from` is. */
void sample_walk_fork(struct sample_walk *to, const struct sample_walk *from);

/* Summarize the next row. Until the picked names are found, its cells are offered as those. */
bool row_next(struct sample_walk *walk, struct columns *columns, struct row_summary *row);
