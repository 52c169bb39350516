/* A parsed program. It is immutable, and says which names it needs. Loop thread. */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

struct program;

/* An identifier that stands for something outside the program. Temporaries are not among them. */
struct symbol {
    const char *identifier;
    bool read;     /* The program needs the value that it had before. */
    bool assigned; /* It gets a new value. */
    bool in_place; /* It is written in place; then it is also `read`, and nothing is `assigned`. */
};

/* `text` is any bytes. The program keeps its own copy, and starts with one reference. */
gpuc_status program_parse(const char *text, size_t size, struct program **program,
                          struct error *err);
struct program *program_ref(struct program *program);
void program_unref(struct program *program); /* Takes NULL. */

/* Whether the text is an identifier, and not that of a temporary. */
bool identifier_can_be_bound(const char *text);

const char *program_text(const struct program *program, size_t *size);
const struct symbol *program_symbols(const struct program *program, size_t *n_symbols);

/* Add the line of the symbol's first use, with a caret, to an error about it. */
void program_point_at(const struct program *program, size_t symbol, struct error *err);
