/*
 * The state of one parse: the tokens that are being read, and the code that is being written.
 * Loop thread.
 *
 * Any function that takes the parser may fail, and then leaves by longjmp to program_parse. So all
 * memory must belong to the parser or to the program at every moment.
 */
#pragma once

#include <setjmp.h>

#include "expr/code.h"
#include "expr/limits.h"
#include "expr/program.h"

enum token_kind {
    TOKEN_END,
    TOKEN_BREAK, /* A semicolon or a new line between statements. */
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_SIGN, /* An operator, a bracket or other punctuation. */
};

struct token {
    enum token_kind kind;
    uint32_t position, size_bytes; /* In the program's text. */
};

struct parser {
    struct program *program;
    struct program *owner; /* The user's program. It is `program`, unless that is a body. */
    struct error *err;
    jmp_buf escape;
    struct token *tokens;             /* The last is TOKEN_END. */
    const struct token *token;        /* The next to be read. */
    bool has_prefix;                  /* Whether `np.` is NumPy's prefix, and no vector. */
    size_t nesting;                   /* How deep the parser has recursed. */
    size_t stack_depth;               /* The values that the code so far leaves on the stack. */
    uint16_t by_name[EXPR_MAX_NAMES]; /* The variables' numbers, in order of identifier. */
};

static inline bool parser_in_prelude(const struct parser *p)
{
    return p->program != p->owner;
}

_Noreturn void parser_fail(struct parser *p, size_t position, gpuc_status status,
                           const char *format, ...) PRINTF_LIKE(4, 5);
void *parser_alloc(struct parser *p, size_t size_bytes); /* It lives as long as the program. */

/* Make room for one more item in a malloc'ed array of `n`, whose capacity is a power of two. */
void *parser_grow(struct parser *p, void *items, size_t n, size_t item_bytes);

/* The first starts a body, which the owner frees. Both copy the text. */
struct program *parser_add_body(struct parser *p, const char *text, size_t size);
void parser_set_text(struct parser *p, struct program *program, const char *text, size_t size);

bool token_is(const struct parser *p, const struct token *token, const char *text);

/* A copy that lives as long as the program. A string loses its quotes and escapes. */
const char *token_text(struct parser *p, const struct token *token);

/* Append an instruction. The token gives its position. */
void parser_emit(struct parser *p, struct instruction instruction);
void parser_emit_constant(struct parser *p, const struct token *token, struct value constant);
void parser_emit_collect(struct parser *p, const struct token *token, enum value_kind kind,
                         uint32_t n_items);

/* For a call whose arguments are on the stack in order. */
void parser_emit_call(struct parser *p, const struct token *token, const struct function *function,
                      uint32_t n_arguments);

bool parser_has_variable(const struct parser *p, const struct token *name);
uint32_t parser_add_parameter(struct parser *p, const struct token *name); /* Gives its number. */

/*
 * These also note how the program uses the variable. The first is for CODE_LOAD, CODE_STORE and
 * CODE_TARGET, and returns the variable's number. The second is for CODE_WRITE and the updates.
 */
uint32_t parser_emit_variable(struct parser *p, const struct token *name, enum opcode opcode);
void parser_emit_write(struct parser *p, struct instruction write);
