/*
 * Splits text into the cells of a table, one at a time, so that a line may have any length. The
 * caller's thread.
 */
#pragma once

#include "files/io/hint.h"
#include "files/io/input.h"
#include "files/text/number.h"

/* As a delimiter: each line is one cell. */
#define CELLS_WHOLE_LINES '\n'

struct cell {
    uint64_t line;   /* The line on which its row starts, from 1. */
    uint64_t column; /* From 1. */
    bool last;       /* It ends its row. */
    bool comment;    /* Its row is a comment, or one of the lines to skip. */
    bool quoted, spans_lines;
    bool padded; /* White space came before it. */
    size_t size;
    char text[NUMBER_MAX_CHARS + 2]; /* Trimmed and unquoted. A cut one is too long for a number. */
};

/* A CSV writer marks a missing value in a lone column with "", to tell it from a blank line. */
static inline bool cell_is_lone_gap(const struct cell *cell)
{
    return !cell->size && cell->quoted && cell->last && cell->column == 1;
}

/* Whether the options pick columns, so that a cell which is no number may be a row's label. */
static inline bool rows_may_have_labels(const gpuc_file *file)
{
    return file->columns || file->flags & GPUC_NUMERIC_COLUMNS;
}

struct cells {
    struct input *in;
    char delimiter; /* ' ' stands for any run of spaces and tabs. */
    const gpuc_file *file;
    uint64_t line;
    bool may_have_number; /* Some cell of this row starts with no letter, unlike a header's. */
    gpuc_status status;
    struct error *err;
    struct cell cell; /* The current one. */
};

/* The input is at the start of line number `line`. `file` is borrowed. */
void cells_init(struct cells *cells, struct input *in, char delimiter, uint64_t line,
                const gpuc_file *file, struct error *err);

/* Consume the blank lines, comments and skipped lines that come before the next row. */
gpuc_status cells_pass_comments(struct cells *cells);

/* Move to the next cell. Returns false at the end and on a failure, which `status` tells apart. */
bool cells_next(struct cells *cells);
