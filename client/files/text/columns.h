/* The columns that a user picks from a table, by name or by number. Any thread. */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

/* One column of the result. */
struct column_pick {
    const char *name; /* NULL if it was picked by number. */
    uint64_t column;  /* From 1; 0 while its name has not been found. */
    bool exact;   /* The header's name matches in case too, which wins over one that does not. */
    size_t place; /* Its index in the vector's row. */
};

/* With no picks, every column is wanted. */
struct columns {
    struct column_pick *picks; /* In the file's order, once resolved. */
    size_t n_picks;
    bool resolved;        /* Every pick has its column. */
    const char *repeated; /* A picked name that the header has twice. */
    char *names;          /* A copy of the user's list, into which the picks point. */
};

/* Parse a list such as "x,y,4-6", or NULL. Call columns_deinit even after a failure. */
gpuc_status columns_parse(struct columns *columns, const char *list, struct error *err);
/* Where the user gave no list: pick one more column, which comes after those so far. */
gpuc_status columns_add(struct columns *columns, uint64_t column, struct error *err);
void columns_deinit(struct columns *columns);

/*
 * To try a row as the header, offer each of its cells and then resolve. If that returns false, some
 * name was missing: forget the row's matches before trying the next.
 */
void columns_forget(struct columns *columns);
void columns_offer(struct columns *columns, const char *name, uint64_t column);
bool columns_resolve(struct columns *columns);

/* For one list, resolved by two rows: whether each pick has the same column in both. */
bool columns_agree(const struct columns *a, const struct columns *b);

/* For resolved columns: the first pick of `column`, or NULL. */
const struct column_pick *columns_find(const struct columns *columns, uint64_t column);
