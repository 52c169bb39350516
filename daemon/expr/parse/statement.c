#include "expr/parse/statement.h"

#include "expr/parse/expression.h"
#include "expr/parse/names.h"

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

/* A name and its subscripts, to be written. Returns the number of the variable. */
static uint32_t parse_target(struct parser *p)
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
    return variable;
}

/* The left side of `y[i] = a`. */
static uint32_t parse_view_target(struct parser *p)
{
    uint32_t variable = parse_target(p);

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

/*
 * `add.at(x, i, v)` and its kin. The prelude works out which places change, and their new values.
 * Then x is parsed again, for `x[places] = values`. Returns false if this is another statement.
 */
static bool parse_at(struct parser *p)
{
    const struct token *start = p->token;
    const char *op = name_read_at(p);

    if (!op)
        return false;
    parser_emit_constant(p, start, (struct value){ VALUE_STRING, .string = op });
    parse_expect(p, "(");

    const struct token *target = p->token;
    for (int i = 0; i < 3; i++) {
        parse_expression(p);
        if (i < 2)
            parse_expect(p, ",");
    }
    parse_expect(p, ")");
    parser_emit_call(p, start, name_find_function(p, "_at", FORM_CALL), 4);
    parser_emit(p, (struct instruction){ CODE_UNPACK, start->position, 1, .n_outputs = 2 });

    const struct token *end = p->token;
    p->token = target;
    if (!token_is_identifier(p, target) || token_is(p, target + 1, "("))
        parse_fail_expected(p, "", "a name to write to");

    uint32_t variable = parse_target(p);
    parse_expect(p, ",");
    parser_emit(p, (struct instruction){ CODE_SWAP, start->position, 2 });
    parser_emit(p, (struct instruction){ CODE_TARGET_VIEW, start->position, 2 });
    parser_emit_write(p,
                      (struct instruction){ CODE_WRITE, start->position, 2, .variable = variable });
    p->token = end;
    return true;
}

void parse_statement(struct parser *p)
{
    uint32_t position = p->token->position;
    const struct token *equals = find_equals(p);
    bool single;

    if (equals && token_is_update(p, equals)) {
        parse_updating(p, equals);
    } else if (equals) {
        parse_assignment(p, equals);
    } else if (!parse_at(p)) {
        uint32_t n = parse_items(p, parse_expression, &single);
        parser_emit(p, (struct instruction){ CODE_RETURN, position, n });
    }
    if (!token_ends_statement(p->token))
        parse_fail_expected(p, "", "an operator or the end of the statement");
}
