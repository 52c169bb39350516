#include "expr/parse/body.h"

#include "expr/parse/expression.h"
#include "expr/parse/names.h"
#include "expr/parse/statement.h"

/* Jumps whose destination is not yet known form a list, linked through their `destination`. */
enum { NO_JUMPS = INT32_MAX };

static uint32_t add_jump(struct parser *p, enum opcode opcode, uint32_t jumps)
{
    parser_emit(p, (struct instruction){ opcode, p->token->position, opcode != CODE_JUMP,
                                         .destination = jumps });
    return (uint32_t)p->program->n_instructions - 1;
}

static void land_jumps(struct parser *p, uint32_t jumps)
{
    while (jumps != NO_JUMPS) {
        struct instruction *jump = &p->program->code[jumps];

        jumps = jump->destination;
        jump->destination = (uint32_t)p->program->n_instructions;
    }
}

/* What stands between `and` and `or`. It adds the jump that is taken if that is false. */
static uint32_t parse_test(struct parser *p, uint32_t if_false)
{
    bool negated = parse_accept(p, "not");

    parse_expression(p);
    if (parse_accept(p, "is")) {
        negated ^= parse_accept(p, "not");
        parse_expression(p);
        parser_emit_call(p, p->token, name_find_function(p, "_is", FORM_CALL), 2);
    }
    return add_jump(p, negated ? CODE_JUMP_IF : CODE_JUMP_UNLESS, if_false);
}

/* Returns the jumps that are taken if it is false. */
static uint32_t parse_condition(struct parser *p)
{
    for (uint32_t if_true = NO_JUMPS;;) {
        uint32_t if_false = parse_test(p, NO_JUMPS);

        while (parse_accept(p, "and"))
            if_false = parse_test(p, if_false);
        if (!parse_accept(p, "or")) {
            land_jumps(p, if_true);
            return if_false;
        }
        if_true = add_jump(p, CODE_JUMP, if_true);
        land_jumps(p, if_false);
    }
}

/* Steps to the first token of the next line, and returns its indentation. The end has none. */
static size_t next_line(struct parser *p)
{
    size_t indent = 0;

    while (p->token->kind == TOKEN_BREAK)
        p->token++;
    while (p->token->kind != TOKEN_END && p->program->text[p->token->position - indent - 1] == ' ')
        indent++;
    return indent;
}

static void parse_block(struct parser *p);

/* The next token follows the `if` or the `elif`. */
static void parse_if(struct parser *p, size_t indent)
{
    uint32_t if_false = parse_condition(p);

    parse_block(p);

    uint32_t to_end = add_jump(p, CODE_JUMP, NO_JUMPS);
    land_jumps(p, if_false);
    if (next_line(p) == indent && parse_accept(p, "elif"))
        parse_if(p, indent);
    else if (next_line(p) == indent && parse_accept(p, "else"))
        parse_block(p);
    land_jumps(p, to_end);
}

static void parse_simple_statement(struct parser *p)
{
    const struct token *start = p->token;
    bool single;

    if (!parse_accept(p, "return") && !parse_accept(p, "raise")) {
        parse_statement(p);
        return;
    }

    uint32_t n = parse_items(p, parse_expression, &single);
    if (!single)
        parser_emit_collect(p, start, VALUE_TUPLE, n);
    parser_emit(p, (struct instruction){ CODE_LEAVE, start->position, 1 });
}

/* A colon, and then one statement on the same line, or else indented lines. */
static void parse_block(struct parser *p)
{
    parse_expect(p, ":");
    if (p->token->kind != TOKEN_BREAK) {
        parse_simple_statement(p);
        return;
    }
    for (size_t indent = next_line(p); next_line(p) == indent;) {
        if (parse_accept(p, "if"))
            parse_if(p, indent);
        else
            parse_simple_statement(p);
    }
}

/* A starred parameter is an empty tuple by default. */
static void parse_parameter(struct parser *p)
{
    bool starred = parse_accept(p, "*");
    const struct token *name = p->token;

    if (name->kind != TOKEN_NAME)
        return;

    uint32_t variable = parser_add_parameter(p, p->token++);
    if (starred)
        parser_emit_collect(p, name, VALUE_TUPLE, 0);
    else if (parse_accept(p, "="))
        parse_expression(p);
    else
        return;
    parser_emit(p, (struct instruction){ CODE_DEFAULT, name->position, 1, .variable = variable });
}

void parse_body(struct parser *p)
{
    bool single;

    parse_items(p, parse_parameter, &single);
    parse_expect(p, ")");
    parse_block(p);
    next_line(p);
    if (p->token->kind != TOKEN_END)
        parse_fail_expected(p, "", "the end of the function");
}
