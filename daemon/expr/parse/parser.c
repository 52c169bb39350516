/* Parses statements, and from them a whole program, in one pass over its tokens. Loop thread. */
#include "expr/parse/parser.h"

#include <stdlib.h>
#include <string.h>

#include "expr/parse/expression.h"
#include "expr/parse/lexer.h"
#include "wire/limits.h"

#define SEVERAL_TARGETS "a write through a subscript needs a statement of its own"

static void parse_name_target(struct parser *p)
{
    if (!token_is_identifier(p, p->token))
        parse_fail_expected(p, "", "a name to assign to");
    parser_emit_variable(p, p->token++, CODE_STORE);
    if (token_is(p, p->token, "["))
        parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED, SEVERAL_TARGETS);
}

/* The left side of `y = a` or `y, z = a`. */
static void parse_name_targets(struct parser *p, const struct token *equals)
{
    bool bracketed = parse_accept(p, "(");
    bool single = !token_is(p, p->token + 1, ",");
    uint32_t n_names = 0;

    for (const struct token *token = p->token; token < equals; token++)
        n_names += token->kind == TOKEN_NAME;
    if (p->token < equals && !single)
        parser_emit(p,
                    (struct instruction){ CODE_UNPACK, equals->position, 1, .n_outputs = n_names });
    parse_items(p, parse_name_target, &single);
    if (bracketed)
        parse_expect(p, ")");
}

static bool starts_view_target(const struct parser *p)
{
    return token_is_identifier(p, p->token) &&
           (token_is(p, p->token + 1, "[") || token_is(p, p->token + 1, "."));
}

/* The left side of `y[i] = a`. Returns the number of y. */
static uint32_t parse_view_target(struct parser *p)
{
    uint32_t variable = parser_emit_variable(p, p->token++, CODE_TARGET);

    for (;;) {
        if (token_is(p, p->token, "["))
            parse_subscript(p, CODE_TARGET_VIEW);
        else if (!parse_accept(p, "."))
            break;
        else if (token_is(p, p->token, "T"))
            parse_member(p);
        else
            parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED,
                        "an assignment in place goes through subscripts and .T alone");
    }
    if (token_is(p, p->token, ","))
        parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED, SEVERAL_TARGETS);
    return variable;
}

/* Returns the `=`, `+=` or the like that makes this statement an assignment, or NULL. */
static const struct token *find_equals(const struct parser *p)
{
    int depth = 0;

    for (const struct token *token = p->token; !token_ends_statement(token); token++) {
        depth += token_is(p, token, "(") || token_is(p, token, "[");
        depth -= token_is(p, token, ")") || token_is(p, token, "]");
        if (depth == 0 && (token_is(p, token, "=") || token_is_update(p, token)))
            return token;
    }
    return NULL;
}

/* The right side is evaluated first, so it is parsed first, and then the parser goes back. */
static void parse_assignment(struct parser *p, const struct token *equals)
{
    const struct token *target = p->token;
    bool single;

    p->token = equals + 1;
    uint32_t n = parse_items(p, parse_expression, &single);
    if (!single)
        parser_emit_collect(p, equals + 1, VALUE_TUPLE, n);
    if (token_is(p, p->token, "="))
        parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED,
                    "chained assignments are not supported");

    const struct token *end = p->token;
    p->token = target;
    if (starts_view_target(p))
        parser_emit_write(p, (struct instruction){ CODE_WRITE, equals->position, 2,
                                                   .variable = parse_view_target(p) });
    else
        parse_name_targets(p, equals);
    parse_expect(p, "=");
    p->token = end;
}

/* `y += a` or `y[i] += a`. The subscripts are evaluated once, for both the read and the write. */
static void parse_updating(struct parser *p, const struct token *sign)
{
    struct instruction write = { CODE_UPDATE_WHOLE, sign->position, 1 };

    if (starts_view_target(p)) {
        write = (struct instruction){ CODE_UPDATE, sign->position, 2,
                                      .variable = parse_view_target(p) };
        parser_emit(p, (struct instruction){ CODE_TARGET_READ, sign->position, 1 });
    } else if (token_is_identifier(p, p->token)) {
        write.variable = parser_emit_variable(p, p->token++, CODE_LOAD);
    } else {
        parse_fail_expected(p, "", "a name to assign to");
    }
    if (p->token != sign)
        parse_fail_expected(p, "'", token_text(p, sign));
    parse_update(p);
    parser_emit_write(p, write);
}

static void parse_statement(struct parser *p)
{
    const struct token *start = p->token;
    const struct token *equals = find_equals(p);
    bool single;

    if (equals && token_is_update(p, equals)) {
        parse_updating(p, equals);
    } else if (equals) {
        parse_assignment(p, equals);
    } else {
        uint32_t n = parse_items(p, parse_expression, &single);
        parser_emit(p, (struct instruction){ CODE_RETURN, start->position, n });
    }
    if (!token_ends_statement(p->token))
        parse_fail_expected(p, "", "an operator or the end of the statement");
}

/*
 * Only now is it known which writes are in place. One to a variable that is also assigned changes
 * the program's own value, and a query changes no vector at all.
 */
static void list_symbols(struct parser *p)
{
    struct program *program = p->program;

    program->symbols = parser_alloc(p, program->n_symbols * sizeof *program->symbols);
    for (size_t i = 0; i < program->n_variables; i++) {
        struct variable *variable = &program->variables[i];

        variable->use.in_place &= !variable->use.assigned && !program->is_query;
        variable->use.assigned &= !program->is_query;
        if (variable->symbol != NO_SYMBOL)
            program->symbols[variable->symbol] = variable->use;
    }
}

/* A failure lands here, and leaves the program fit to be freed. */
static gpuc_status parse_program(struct parser *p, const char *text, size_t size)
{
    struct program *program = p->program;

    if (setjmp(p->escape))
        return p->err->code;

    char *copy = parser_alloc(p, size + 1);
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    program->text = copy;
    program->text_bytes = size;

    lexer_scan(p);
    while (p->token->kind != TOKEN_END) {
        if (p->token->kind == TOKEN_BREAK)
            p->token++;
        else
            parse_statement(p);
    }
    list_symbols(p);
    return GPUC_OK;
}

gpuc_status program_parse(const char *text, size_t size, bool is_query, struct program **program,
                          struct error *err)
{
    if (size > WIRE_PROGRAM_BYTES)
        return error_set(err, GPUC_E_LIMIT, "a program has at most %d bytes, not %zu",
                         WIRE_PROGRAM_BYTES, size);

    struct parser parser = { calloc(1, sizeof(struct program)), err };
    if (!parser.program)
        return error_no_memory(err);
    program_ref(parser.program);
    parser.program->is_query = is_query;

    gpuc_status st = parse_program(&parser, text, size);
    free(parser.tokens);
    if (st == GPUC_OK)
        *program = parser.program;
    else
        program_unref(parser.program);
    return st;
}
