/* A parse's failures and memory, and the writing of its code. Loop thread. */
#include "expr/parse/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expr/limits.h"

_Noreturn void parser_fail(struct parser *p, size_t position, gpuc_status status,
                           const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(p->err->message, sizeof p->err->message, format, args);
    va_end(args);
    program_show_position(p->program, position, p->err);
    p->err->code = status;
    longjmp(p->escape, 1);
}

static void *need_memory(struct parser *p, void *memory)
{
    if (!memory) {
        error_no_memory(p->err);
        longjmp(p->escape, 1);
    }
    return memory;
}

void *parser_alloc(struct parser *p, size_t size_bytes)
{
    return need_memory(p, arena_alloc(&p->owner->arena, size_bytes));
}

void *parser_grow(struct parser *p, void *items, size_t n, size_t item_bytes)
{
    bool full = (n & (n - 1)) == 0;

    return full ? need_memory(p, realloc(items, max_u64(2 * n, 1) * item_bytes)) : items;
}

void parser_set_text(struct parser *p, struct program *program, const char *text, size_t size)
{
    char *copy = parser_alloc(p, size + 1);

    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    program->text = copy;
    program->text_bytes = size;
}

struct program *parser_add_body(struct parser *p, const char *text, size_t size)
{
    struct program **end = &p->program->next_body;

    while (*end)
        end = &(*end)->next_body;
    *end = need_memory(p, calloc(1, sizeof **end));
    parser_set_text(p, *end, text, size);
    return *end;
}

bool token_is(const struct parser *p, const struct token *token, const char *text)
{
    const char *own = p->program->text + token->position;

    return own[0] == text[0] && strncmp(own, text, token->size_bytes) == 0 &&
           !text[token->size_bytes];
}

const char *token_text(struct parser *p, const struct token *token)
{
    bool quoted = token->kind == TOKEN_STRING;
    const char *start = p->program->text + token->position;
    char *text = parser_alloc(p, token->size_bytes + 1);
    char *out = text;

    for (size_t i = quoted; i < token->size_bytes - quoted; i++) {
        i += start[i] == '\\';
        *out++ = start[i];
    }
    *out = '\0';
    return text;
}

void parser_emit(struct parser *p, struct instruction instruction)
{
    struct program *program = p->program;

    if (program->n_instructions == EXPR_MAX_INSTRUCTIONS)
        parser_fail(p, instruction.position, GPUC_E_LIMIT,
                    "a program has at most %d operands and operations", EXPR_MAX_INSTRUCTIONS);
    program->code = parser_grow(p, program->code, program->n_instructions, sizeof instruction);
    program->code[program->n_instructions++] = instruction;

    p->stack_depth = p->stack_depth - instruction.n_inputs + instruction_outputs(&instruction);
    program->stack_depth = max_u64(program->stack_depth, p->stack_depth);
}

void parser_emit_constant(struct parser *p, const struct token *token, struct value constant)
{
    parser_emit(p, (struct instruction){ CODE_CONSTANT, token->position, .constant = constant });
}

void parser_emit_collect(struct parser *p, const struct token *token, enum value_kind kind,
                         uint32_t n_items)
{
    parser_emit(p,
                (struct instruction){ CODE_COLLECT, token->position, n_items, .collection = kind });
}

void parser_emit_call(struct parser *p, const struct token *token, const struct function *function,
                      uint32_t n_arguments)
{
    struct instruction call = { CODE_CALL, token->position, n_arguments, .function = function };

    for (uint32_t i = 0; i < n_arguments; i++)
        call.parameters[i] = (uint8_t)i;
    parser_emit(p, call);
}

bool parser_has_variable(const struct parser *p, const struct token *name)
{
    for (size_t i = 0; i < p->program->n_variables; i++)
        if (token_is(p, name, p->program->variables[i].use.identifier))
            return true;
    return false;
}

/* Returns the variable's number, which it gets at its first use. */
static uint32_t find_variable(struct parser *p, const struct token *name, bool stores)
{
    struct program *program = p->program;
    size_t low = 0;

    for (size_t high = program->n_variables; low < high;) {
        size_t middle = (low + high) / 2;
        const char *identifier = program->variables[p->by_name[middle]].use.identifier;
        int order = strncmp(identifier, program->text + name->position, name->size_bytes);

        if (order == 0 && !identifier[name->size_bytes])
            return p->by_name[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }

    if (program->n_variables == EXPR_MAX_NAMES)
        parser_fail(p, name->position, GPUC_E_LIMIT, "a program has at most %d identifiers",
                    EXPR_MAX_NAMES);
    program->variables =
        parser_grow(p, program->variables, program->n_variables, sizeof *program->variables);

    const char *text = token_text(p, name);
    bool is_temporary =
        text[0] == '_' || parser_in_prelude(p) || (program->reading & PROGRAM_IS_QUERY && stores);
    uint16_t symbol = is_temporary ? NO_SYMBOL : (uint16_t)program->n_symbols++;
    program->variables[program->n_variables] =
        (struct variable){ { text }, symbol, name->position };
    memmove(&p->by_name[low + 1], &p->by_name[low],
            (program->n_variables - low) * sizeof p->by_name[0]);
    p->by_name[low] = (uint16_t)program->n_variables;
    return (uint32_t)program->n_variables++;
}

uint32_t parser_add_parameter(struct parser *p, const struct token *name)
{
    uint32_t number = find_variable(p, name, true);

    p->program->variables[number].use.assigned = true;
    return number;
}

uint32_t parser_emit_variable(struct parser *p, const struct token *name, enum opcode opcode)
{
    bool stores = opcode == CODE_STORE;
    uint32_t number = find_variable(p, name, stores);
    struct variable *variable = &p->program->variables[number];

    if (variable->symbol == NO_SYMBOL && !stores && !variable->use.assigned)
        parser_fail(p, name->position, GPUC_E_NOT_FOUND,
                    "the temporary '%s' is read before it is assigned", variable->use.identifier);

    variable->use.assigned |= stores;
    variable->use.read |= !variable->use.assigned;
    *(stores ? &variable->last_store : &variable->last_load) = (uint32_t)p->program->n_instructions;
    parser_emit(p, (struct instruction){ opcode, name->position, stores, .variable = number });
    return number;
}

void parser_emit_write(struct parser *p, struct instruction write)
{
    struct variable *variable = &p->program->variables[write.variable];

    variable->use.in_place = true;
    variable->last_load = variable->last_store = (uint32_t)p->program->n_instructions;
    parser_emit(p, write);
}
