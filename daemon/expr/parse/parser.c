/*
 * Parses a program in one pass over its tokens, and then the functions that it calls. Loop thread.
 */
#include "expr/parse/parser.h"

#include <stdlib.h>
#include <string.h>

#include "expr/parse/body.h"
#include "expr/parse/lexer.h"
#include "expr/parse/statement.h"
#include "wire/limits.h"

/*
 * Only now is it known which writes are in place. One to a variable that is also assigned changes
 * the program's own value, and a query changes no vector at all.
 */
static void list_symbols(struct parser *p)
{
    struct program *program = p->program;
    bool changes_vectors = !(program->reading & PROGRAM_IS_QUERY) && !parser_in_prelude(p);

    program->symbols = parser_alloc(p, program->n_symbols * sizeof *program->symbols);
    for (size_t i = 0; i < program->n_variables; i++) {
        struct variable *variable = &program->variables[i];

        variable->use.in_place &= !variable->use.assigned && changes_vectors;
        variable->use.assigned &= changes_vectors;
        if (variable->symbol != NO_SYMBOL)
            program->symbols[variable->symbol] = variable->use;
    }
}

/* Whether `np` stands anywhere as a name of its own, as in `np = x` or `np[0]`. */
static bool has_bare_np(const struct parser *p)
{
    for (const struct token *token = p->tokens; token->kind != TOKEN_END; token++)
        if (token_is(p, token, "np") && !token_is(p, token + 1, "."))
            return true;
    return false;
}

/* A failure lands here, and leaves the program fit to be freed. */
static gpuc_status parse_program(struct parser *p, const char *text, size_t size)
{
    if (setjmp(p->escape))
        return p->err->code;

    parser_set_text(p, p->program, text, size);
    lexer_scan(p);
    p->has_prefix = !(p->program->reading & PROGRAM_NP_IS_TAKEN) && !has_bare_np(p);
    while (p->token->kind != TOKEN_END) {
        if (p->token->kind == TOKEN_BREAK)
            p->token++;
        else
            parse_statement(p);
    }
    list_symbols(p);

    /* A body may add more to the end of the list. */
    p->has_prefix = true;
    while ((p->program = p->program->next_body)) {
        lexer_scan(p);
        parse_body(p);
        list_symbols(p);
    }
    return GPUC_OK;
}

gpuc_status program_parse(const char *text, size_t size, unsigned reading, struct program **program,
                          struct error *err)
{
    if (size > WIRE_PROGRAM_BYTES)
        return error_set(err, GPUC_E_LIMIT, "a program has at most %d bytes, not %zu",
                         WIRE_PROGRAM_BYTES, size);

    struct program *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return error_no_memory(err);
    program_ref(parsed)->reading = reading;

    struct parser parser = { parsed, parsed, err };
    gpuc_status st = parse_program(&parser, text, size);
    free(parser.tokens);
    if (st == GPUC_OK)
        *program = parsed;
    else
        program_unref(parsed);
    return st;
}

bool program_may_have_prefix(const char *text, size_t size)
{
    for (size_t i = 2; i < size; i++)
        if (text[i - 2] == 'n' && text[i - 1] == 'p' && strchr(". \t\r\n\\#", text[i]))
            return true;
    return false;
}
