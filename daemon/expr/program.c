/* A program's lifetime, and the showing of places in its text. */
#include <stdlib.h>
#include <string.h>

#include "expr/code.h"
#include "wire/limits.h"
#include "wire/text.h"

enum { SHOWN_BYTES = 80 }; /* Of a longer line, this much around the caret. */

gpuc_status program_parse(const char *text, size_t size, struct program **program,
                          struct error *err)
{
    if (size > WIRE_PROGRAM_BYTES)
        return error_set(err, GPUC_E_LIMIT, "a program has at most %d bytes, not %zu",
                         WIRE_PROGRAM_BYTES, size);

    struct program *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(err);
    made->n_refs = 1;

    char *copy = arena_alloc(&made->arena, size + 1);
    if (!copy) {
        program_unref(made);
        return error_no_memory(err);
    }
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    made->text = copy;
    made->text_bytes = size;

    gpuc_status st = program_compile(made, err);
    if (st == GPUC_OK)
        *program = made;
    else
        program_unref(made);
    return st;
}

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
    free(program->code);
    free(program->variables);
    free(program);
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

void program_point_at(const struct program *program, size_t symbol, struct error *err)
{
    for (size_t i = 0; i < program->n_variables; i++)
        if (program->variables[i].symbol == symbol)
            program_show_position(program, program->variables[i].position, err);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

struct excerpt {
    char text[4 * SHOWN_BYTES + 1];
};

/* Text that is safe to print, in which a character takes one column. */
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
