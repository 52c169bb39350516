/*
 * A parsed program. It is immutable and has no types yet, so one program serves every request that
 * has its text. Loop thread.
 *
 * The folders below use one another in one direction: parse/ looks names up in functions/, which
 * builds on plan/. The planner calls a function through the pointer that the parser put in the
 * code.
 *
 * A function that can be derived from others is written in the language itself, in prelude/. Each
 * one that a program calls is parsed along with it, into a `struct program` of its own.
 */
#pragma once

#include <stdbool.h>

#include "expr/arena.h"
#include "wire/error.h"

/* An identifier that stands for a vector or a binding, which the caller must supply or store. */
struct symbol {
    const char *identifier;
    bool read;     /* The program needs the value that it had before. */
    bool assigned; /* It gets a new value. */
    bool in_place; /* It is written in place; then it is also `read`, and not `assigned`. */
};

enum { NO_SYMBOL = UINT16_MAX };

/* Any identifier of the program. */
struct variable {
    struct symbol use;
    uint16_t symbol;                /* Its place in `symbols`, or NO_SYMBOL for a temporary. */
    uint32_t position;              /* Where the text first uses it. */
    uint32_t last_load, last_store; /* Places in `code`. */
};

/* The ways to read a text. */
enum {
    PROGRAM_IS_QUERY = 1,    /* Its assignments and writes are all to temporaries. */
    PROGRAM_NP_IS_TAKEN = 2, /* A vector or a binding is named np, so `np.` is no prefix. */
};

struct program {
    size_t n_refs;
    struct arena arena; /* Holds the text, the strings and the symbols, its bodies' too. */
    const char *text;   /* A NUL follows it. */
    size_t text_bytes;
    unsigned reading; /* A set of the ways above. */
    struct instruction *code;
    struct variable *variables;
    struct symbol *symbols;
    size_t n_instructions, n_variables, n_symbols;
    size_t stack_depth; /* The most values that are on the stack at once. */

    struct program *next_body;       /* A program owns a list of the bodies that it can reach. */
    const struct function *function; /* For a body, whose it is. */
};

struct program *program_ref(struct program *program);
void program_unref(struct program *program); /* Takes NULL. */

const char *program_text(const struct program *program, size_t *size);
const struct symbol *program_symbols(const struct program *program, size_t *n_symbols);

/* Append a line of the text to an error, with a caret at a byte or at a symbol's first use. */
void program_show_position(const struct program *program, size_t position, struct error *err);
void program_point_at(const struct program *program, size_t symbol, struct error *err);
