/* A program's lifetime, and the errors that quote its text. Loop thread. */
#include "expr/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wire/text.h"

enum { SHOWN_BYTES = 80 }; /* A longer line is cut to this much around the caret. */

struct program *program_ref(struct program *program)
{
    program->n_refs++;
    return program;
}

void program_unref(struct program *program)
{
    if (!program || --program->n_refs)
        return;
    arena_deinit(&program->arena);
    for (struct program *next; program; program = next) {
        next = program->next_body;
        free(program->code);
        free(program->variables);
        free(program);
    }
}

const char *program_text(const struct program *program, size_t *size)
{
    *size = program->text_bytes;
    return program->text;
}

const struct symbol *program_symbols(const struct program *program, size_t *n_symbols)
{
    *n_symbols = program->n_symbols;
    return program->symbols;
}

/* Whether the byte is a UTF-8 character's second or later. */
static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

struct excerpt {
    char text[4 * SHOWN_BYTES + 1];
};

/* Makes text safe to print, with one column for each character, so that the caret lines up. */
static struct excerpt excerpt_of(const char *text, size_t size)
{
    struct excerpt excerpt;
    char spaced[SHOWN_BYTES];

    for (size_t i = 0; i < size; i++)
        spaced[i] = (char)(text[i] == '\t' || text[i] == '\r' ? ' ' : text[i]);
    text_escape(excerpt.text, sizeof excerpt.text, spaced, size, TEXT_ONE_LINE);
    return excerpt;
}

void program_show_position(const struct program *program, size_t position, struct error *err)
{
    const char *text = program->text;
    size_t line = 1;
    size_t line_start = 0;
    size_t line_end = position;

    for (size_t i = 0; i < position; i++) {
        if (text[i] == '\n') {
            line++;
            line_start = i + 1;
        }
    }
    while (line_end < program->text_bytes && text[line_end] != '\n')
        line_end++;

    size_t room_before = SHOWN_BYTES - min_u64(line_end - position, SHOWN_BYTES / 2);
    size_t start = position - min_u64(position - line_start, room_before);
    size_t end = min_u64(line_end, start + SHOWN_BYTES);
    while (start > line_start && start < position && continues_character(text[start]))
        start++;
    while (end < line_end && end > position && continues_character(text[end]))
        end--;

    struct excerpt before = excerpt_of(text + start, position - start);
    const char *cut = start > line_start ? "..." : "";
    int column = (int)strlen(cut);
    for (const char *at = before.text; *at; at++)
        column += !continues_character(*at);
    error_format(err, "%s\n%5zu | %s%s%s%s\n      | %*s^", err->message, line, cut, before.text,
                 excerpt_of(text + position, end - position).text, end < line_end ? "..." : "",
                 column, "");
}

/* NumPy's constants need their prefix, or a vector that is missing would become one. */
static void suggest_constant(const char *identifier, struct error *err)
{
    static const char *const constants[] = { "pi", "e", "newaxis" };

    for (size_t i = 0; i < ARRAY_LEN(constants); i++)
        if (err->code == GPUC_E_NOT_FOUND && strcmp(identifier, constants[i]) == 0)
            error_format(err, "%s; for the constant, write np.%s", err->message, identifier);
}

void program_point_at(const struct program *program, size_t symbol, struct error *err)
{
    suggest_constant(program->symbols[symbol].identifier, err);
    for (size_t i = 0; i < program->n_variables; i++)
        if (program->variables[i].symbol == symbol)
            program_show_position(program, program->variables[i].position, err);
}
