/*
 * Recursive descent, with Python's precedence. Calls come first in this file, then the operands
 * that may be calls, then the operators. A call's arguments are matched to its function's
 * parameters here, so the planner sees no keywords. Loop thread.
 */
#include "expr/parse/expression.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "expr/functions/table.h"
#include "expr/limits.h"
#include "expr/parse/lexer.h"
#include "expr/parse/names.h"
#include "wire/dtype.h"

enum { COMPARISON = 1 }; /* The lowest precedence. */

static const struct infix {
    const char *sign;
    int precedence;
    enum ir_op op;
    const char *function; /* For an operator that is not elementwise. */
} infixes[] = {
    { "==", COMPARISON, IR_EQUAL },
    { "!=", COMPARISON, IR_NOT_EQUAL },
    { "<", COMPARISON, IR_LESS },
    { "<=", COMPARISON, IR_LESS_EQUAL },
    { ">", COMPARISON, IR_GREATER },
    { ">=", COMPARISON, IR_GREATER_EQUAL },
    { "|", 2, IR_OR },
    { "^", 3, IR_XOR },
    { "&", 4, IR_AND },
    { "<<", 5, IR_LEFT_SHIFT },
    { ">>", 5, IR_RIGHT_SHIFT },
    { "+", 6, IR_ADD },
    { "-", 6, IR_SUBTRACT },
    { "*", 7, IR_MULTIPLY },
    { "/", 7, IR_DIVIDE },
    { "//", 7, IR_FLOOR_DIVIDE },
    { "%", 7, IR_REMAINDER },
    { "@", 7, .function = "matmul" },
};

static const struct named_constant {
    const char *name;
    struct value value;
} named_constants[] = {
    { "True", { VALUE_BOOL, .integer = 1 } },     { "False", { VALUE_BOOL, .integer = 0 } },
    { "inf", { VALUE_FLOAT, .real = INFINITY } }, { "nan", { VALUE_FLOAT, .real = NAN } },
    { "None", { .kind = VALUE_NONE } },           { "...", { .kind = VALUE_ELLIPSIS } },
};

/* These are not reserved, but a syntax error beside one of them is reported by its name. */
static const struct keyword {
    const char *name, *advice;
} keywords[] = {
    { "and", "; use &" }, { "or", "; use |" }, { "not", "; use ~" }, { "if", "; use where" },
    { "in", "" },         { "is", "" },        { "for", "" },        { "while", "" },
    { "lambda", "" },     { "def", "" },       { "import", "" },     { "from", "" },
    { "del", "" },        { "return", "" },
};

static const struct named_constant *find_constant(const struct parser *p, const struct token *token)
{
    for (size_t i = 0; i < ARRAY_LEN(named_constants); i++)
        if (token_is(p, token, named_constants[i].name))
            return &named_constants[i];
    return NULL;
}

bool token_is_identifier(const struct parser *p, const struct token *token)
{
    return token->kind == TOKEN_NAME && !find_constant(p, token);
}

bool token_ends_statement(const struct token *token)
{
    return token->kind == TOKEN_END || token->kind == TOKEN_BREAK;
}

static void refuse_keyword(struct parser *p, const struct token *token)
{
    for (size_t i = 0; i < ARRAY_LEN(keywords); i++)
        if (token_is(p, token, keywords[i].name))
            parser_fail(p, token->position, GPUC_E_UNSUPPORTED, "'%s' is not supported%s",
                        keywords[i].name, keywords[i].advice);
}

_Noreturn void parse_fail_expected(struct parser *p, const char *quote, const char *wanted)
{
    const struct token *token = p->token;
    const char *text = p->program->text + token->position;
    int size = (int)min_u64(token->size_bytes, 40);

    /* Before calling it a syntax error, look for Python that the language lacks. */
    refuse_keyword(p, token);
    if (token > p->tokens)
        refuse_keyword(p, token - 1);
    if (token_ends_statement(token))
        parser_fail(p, token->position, GPUC_E_SYNTAX, "expected %s%s%s, but the statement ends",
                    quote, wanted, quote);
    parser_fail(p, token->position, GPUC_E_SYNTAX, "expected %s%s%s, not '%.*s'", quote, wanted,
                quote, size, text);
}

bool parse_accept(struct parser *p, const char *text)
{
    bool there = token_is(p, p->token, text);

    p->token += there;
    return there;
}

void parse_expect(struct parser *p, const char *text)
{
    if (!parse_accept(p, text))
        parse_fail_expected(p, "'", text);
}

/* For a sign such as +=, its operator. For any other token, NULL. */
static const struct infix *find_update(const struct parser *p, const struct token *token)
{
    static const struct infix power = { "**", .op = IR_POWER };
    const char *text = p->program->text + token->position;

    if (token->kind != TOKEN_SIGN || text[token->size_bytes - 1] != '=')
        return NULL;

    struct token sign = { TOKEN_SIGN, token->position, token->size_bytes - 1 };
    for (size_t i = 0; i < ARRAY_LEN(infixes); i++)
        if (infixes[i].precedence != COMPARISON && token_is(p, &sign, infixes[i].sign))
            return &infixes[i];
    return token_is(p, &sign, power.sign) ? &power : NULL;
}

bool token_is_update(const struct parser *p, const struct token *token)
{
    return find_update(p, token);
}

static bool ends_items(const struct parser *p)
{
    return token_ends_statement(p->token) || token_is(p, p->token, ")") ||
           token_is(p, p->token, "]") || token_is(p, p->token, "=");
}

uint32_t parse_items(struct parser *p, void (*parse_item)(struct parser *), bool *single)
{
    uint32_t n = 0;
    bool comma;

    do {
        parse_item(p);
        n++;
        comma = parse_accept(p, ",");
    } while (comma && !ends_items(p));
    *single = n == 1 && !comma;
    return n;
}

/* A call whose arguments are being read. */
struct call_site {
    struct instruction instruction;
    struct parameter parameters[FUNCTION_MAX_PARAMETERS];
    size_t n_parameters;
    bool given[FUNCTION_MAX_PARAMETERS];
    bool keywords_began;
};

static bool parameter_is(const struct parameter *parameter, const char *name)
{
    return strncmp(parameter->name, name, parameter->name_bytes) == 0 &&
           !name[parameter->name_bytes];
}

/* Notes that the value on top of the stack is the argument for this parameter. */
static void call_give(struct call_site *call, size_t parameter)
{
    call->given[parameter] = true;
    call->instruction.parameters[call->instruction.n_inputs++] = (uint8_t)parameter;
}

/* Whether a keyword argument starts at this token. */
static bool starts_keyword(const struct parser *p, const struct token *token)
{
    return token->kind == TOKEN_NAME && token_is(p, token + 1, "=");
}

/* Returns the parameter that the next argument is for, and steps past its keyword if it has one. */
static size_t match_parameter(struct parser *p, struct call_site *call)
{
    const struct function *function = call->instruction.function;
    const struct token *first = p->token;

    if (!starts_keyword(p, first)) {
        size_t next = call->instruction.n_inputs;

        if (call->keywords_began)
            parser_fail(p, first->position, GPUC_E_SYNTAX,
                        "a positional argument follows a keyword argument");
        if (next == call->n_parameters || call->parameters[next].keyword_only)
            parser_fail(p, first->position, GPUC_E_TYPE, "too many arguments for %s(%s)",
                        function->name, function->signature);
        return next;
    }

    const char *name = token_text(p, first);
    p->token += 2;
    call->keywords_began = true;
    for (size_t i = 0; i < call->n_parameters; i++) {
        if (!parameter_is(&call->parameters[i], name))
            continue;
        if (call->given[i])
            parser_fail(p, first->position, GPUC_E_TYPE, "'%s' is given twice", name);
        return i;
    }

    const char *meant = name_suggest_keyword(function, name);
    parser_fail(p, first->position, GPUC_E_UNSUPPORTED,
                "the argument '%s' is not supported by %s(%s)%s%s", name, function->name,
                function->signature, meant ? "; use " : "", meant ? meant : "");
}

static void parse_argument(struct parser *p, struct call_site *call)
{
    size_t index = match_parameter(p, call);
    const struct token *first = p->token;
    bool variadic = call->parameters[index].variadic && !call->keywords_began;
    bool bare_name = first->kind == TOKEN_NAME && p->program->text[first->position] != '_' &&
                     !token_is(p, first, "None") &&
                     !(parser_in_prelude(p) && parser_has_variable(p, first)) &&
                     (token_is(p, first + 1, ",") || token_is(p, first + 1, ")"));

    /* A bare name is a type's here and nowhere else, so types and vectors never hide each other. */
    if (bare_name && parameter_is(&call->parameters[index], "dtype"))
        parser_emit_constant(p, p->token++,
                             (struct value){ VALUE_STRING, .string = token_text(p, first) });
    else
        parse_expression(p);

    /* A starred parameter takes all the positional arguments that are left, as one tuple. */
    uint32_t n = 1;
    for (; variadic && token_is(p, p->token, ",") && !token_is(p, p->token + 1, ")") &&
           !starts_keyword(p, p->token + 1);
         n++) {
        p->token++;
        parse_expression(p);
    }
    if (call->parameters[index].variadic)
        parser_emit_collect(p, first, VALUE_TUPLE, n);
    call_give(call, index);
}

/* For a method or an attribute, the first argument is on the stack already. */
static void parse_arguments(struct parser *p, const struct token *name,
                            const struct function *function, enum function_form form)
{
    struct call_site call = { .instruction = { CODE_CALL, name->position, .function = function } };

    call.instruction.may_be_of_np = form == FORM_CALL && name_may_be_method(p, name, function);
    call.n_parameters = function_parameters(function, call.parameters);
    if (form != FORM_CALL)
        call_give(&call, 0);
    if (form != FORM_ATTRIBUTE) {
        parse_expect(p, "(");
        while (!token_is(p, p->token, ")")) {
            parse_argument(p, &call);
            if (!parse_accept(p, ","))
                break;
        }
        parse_expect(p, ")");
    }
    for (size_t i = 0; i < call.n_parameters; i++)
        if (call.parameters[i].required && !call.given[i])
            parser_fail(p, name->position, GPUC_E_TYPE, "%s(%s) needs '%.*s'", function->name,
                        function->signature, (int)call.parameters[i].name_bytes,
                        call.parameters[i].name);
    parser_emit(p, call.instruction);
}

void parse_member(struct parser *p)
{
    const struct token *token = p->token++;
    enum function_form form = token_is(p, p->token, "(") ? FORM_METHOD : FORM_ATTRIBUTE;

    parse_arguments(p, token, name_need_member(p, token, form), form);
}

static void parse_name(struct parser *p)
{
    const struct token *start = p->token;
    const struct function *function = name_read_function(p);
    struct value constant;

    if (function)
        parse_arguments(p, start, function, FORM_CALL);
    else if (name_read_constant(p, &constant))
        parser_emit_constant(p, start, constant);
    else
        parser_emit_variable(p, p->token++, CODE_LOAD);
}

/* A list, a tuple, or an expression in parentheses. */
static void parse_brackets(struct parser *p, enum value_kind kind, const char *closer)
{
    const struct token *opener = p->token++;
    bool single = false;
    uint32_t n = token_is(p, p->token, closer) ? 0 : parse_items(p, parse_expression, &single);

    parse_expect(p, closer);
    if (!single || kind == VALUE_LIST)
        parser_emit_collect(p, opener, kind, n);
}

static void parse_atom(struct parser *p)
{
    const struct token *token = p->token;
    const struct named_constant *constant = find_constant(p, token);

    /* In the prelude, a parameter may be named nan. */
    if (constant && !(parser_in_prelude(p) && parser_has_variable(p, token)))
        parser_emit_constant(p, p->token++, constant->value);
    else if (token->kind == TOKEN_NUMBER)
        parser_emit_constant(p, p->token++, token_number(p, token));
    else if (token->kind == TOKEN_STRING)
        parser_emit_constant(p, p->token++,
                             (struct value){ VALUE_STRING, .string = token_text(p, token) });
    else if (token_is(p, token, "("))
        parse_brackets(p, VALUE_TUPLE, ")");
    else if (token_is(p, token, "["))
        parse_brackets(p, VALUE_LIST, "]");
    else if (token->kind != TOKEN_NAME)
        parse_fail_expected(p, "", "a value");
    else
        parse_name(p);
}

/* One part of a slice, which is None if it is left out. */
static void parse_bound(struct parser *p)
{
    if (token_is(p, p->token, ":") || token_is(p, p->token, ",") || token_is(p, p->token, "]"))
        parser_emit_constant(p, p->token, (struct value){ .kind = VALUE_NONE });
    else
        parse_expression(p);
}

static void parse_index(struct parser *p)
{
    const struct token *start = p->token;

    if (token_is(p, start, ":"))
        parse_bound(p);
    else
        parse_expression(p);
    if (!parse_accept(p, ":"))
        return;
    parse_bound(p);
    if (parse_accept(p, ":"))
        parse_bound(p);
    else
        parser_emit_constant(p, start, (struct value){ .kind = VALUE_NONE });
    parser_emit_collect(p, start, VALUE_SLICE, 3);
}

void parse_subscript(struct parser *p, enum opcode opcode)
{
    const struct token *opener = p->token++;
    bool single;
    uint32_t n = parse_items(p, parse_index, &single);

    parse_expect(p, "]");
    parser_emit(p, (struct instruction){ opcode, opener->position, 1 + n });
}

static void parse_postfix(struct parser *p)
{
    parse_atom(p);
    for (;;) {
        if (token_is(p, p->token, "["))
            parse_subscript(p, CODE_INDEX);
        else if (!parse_accept(p, "."))
            return;
        else if (p->token->kind == TOKEN_NAME)
            parse_member(p);
        else
            parse_fail_expected(p, "", "a name");
    }
}

static void emit_operator(struct parser *p, const struct token *sign, enum ir_op op, uint32_t n)
{
    parser_emit(p, (struct instruction){ CODE_OPERATOR, sign->position, n, .op = op });
}

static void emit_infix(struct parser *p, const struct token *sign, const struct infix *infix)
{
    if (infix->function)
        parser_emit_call(p, sign, name_find_function(p, infix->function, FORM_CALL), 2);
    else
        emit_operator(p, sign, infix->op, 2);
}

/* Every recursion of the parser passes through here, so this is where its depth is bounded. */
static void parse_unary(struct parser *p)
{
    const struct token *sign = p->token;

    if (p->nesting++ > EXPR_MAX_NESTING)
        parser_fail(p, sign->position, GPUC_E_LIMIT, "an expression nests at most %d deep",
                    EXPR_MAX_NESTING);
    if (parse_accept(p, "-") || parse_accept(p, "~")) {
        parse_unary(p);
        emit_operator(p, sign, token_is(p, sign, "-") ? IR_NEGATIVE : IR_INVERT, 1);
    } else if (parse_accept(p, "+")) {
        parse_unary(p);
    } else {
        parse_postfix(p);
        sign = p->token;
        if (parse_accept(p, "**")) {
            parse_unary(p);
            emit_operator(p, sign, IR_POWER, 2);
        }
    }
    p->nesting--;
}

static const struct infix *next_infix(const struct parser *p, int least_precedence)
{
    for (size_t i = 0; i < ARRAY_LEN(infixes); i++)
        if (infixes[i].precedence >= least_precedence && token_is(p, p->token, infixes[i].sign))
            return &infixes[i];
    return NULL;
}

/* Precedence climbing: the right operand takes only operators that bind more tightly. */
static void parse_binary(struct parser *p, int least_precedence)
{
    parse_unary(p);
    for (const struct infix *infix; (infix = next_infix(p, least_precedence));) {
        const struct token *sign = p->token++;

        parse_binary(p, infix->precedence + 1);
        emit_infix(p, sign, infix);
        if (infix->precedence == COMPARISON && next_infix(p, COMPARISON))
            parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED,
                        "chained comparisons are not supported; write (a < b) & (b < c)");
    }
}

void parse_expression(struct parser *p)
{
    parse_binary(p, COMPARISON);
}

void parse_update(struct parser *p)
{
    const struct token *sign = p->token++;

    parse_expression(p);
    emit_infix(p, sign, find_update(p, sign));
}
