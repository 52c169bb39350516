/*
 * The lexer follows Python's rules, in ASCII whatever the locale. A NUL follows the text, so it may
 * look one byte ahead anywhere. `byte | 0x20` is a letter in lower case. Loop thread.
 */
#include "expr/parse/lexer.h"

#include <stdlib.h>
#include <string.h>

#include "wire/limits.h"
#include "wire/text.h"

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_letter(char byte)
{
    return byte == '_' || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static size_t name_length(const char *text)
{
    size_t length = 0;

    while (is_letter(text[length]) || is_digit(text[length]))
        length++;
    return length;
}

bool identifier_can_be_bound(const char *text)
{
    return is_letter(*text) && *text != '_' && !text[name_length(text)];
}

/* Takes all that could belong to a number, so that `1x` and `1.2.3` are each one bad number. */
static size_t number_length(const char *text)
{
    bool decimal = text[0] != '0' || (text[1] | 0x20) != 'x';

    for (size_t length = name_length(text);; length += 1 + name_length(text + length + 1)) {
        bool sign = text[length] == '+' || text[length] == '-';

        if (text[length] != '.' && !(decimal && sign && (text[length - 1] | 0x20) == 'e'))
            return length;
    }
}

static size_t string_length(struct parser *p, size_t position)
{
    const char *text = p->program->text + position;
    size_t length = 1;

    for (; text[length] != text[0]; length++) {
        if (!text[length] || text[length] == '\n')
            parser_fail(p, position, GPUC_E_SYNTAX, "this string is not closed");
        if (text[length] != '\\')
            continue;
        length++;
        if (!text[length] || !strchr("\\'\"", text[length]))
            parser_fail(p, position + length - 1, GPUC_E_UNSUPPORTED,
                        "a string's only escapes are \\\\, \\' and \\\"");
    }
    if (!text_is_printable(text, length))
        parser_fail(p, position, GPUC_E_SYNTAX, "a string is UTF-8 with no control character");
    return length + 1;
}

static size_t sign_length(const char *text)
{
    static const char *const signs[] = {
        "...", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=",
        "==",  "!=",  "+=",  "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "@=",
    };

    for (size_t i = 0; i < ARRAY_LEN(signs); i++)
        if (text[0] == signs[i][0] && strncmp(text, signs[i], strlen(signs[i])) == 0)
            return strlen(signs[i]);
    return text[0] && strchr("+-*/%@&|^~<>=()[],:.", text[0]);
}

static struct token scan_token(struct parser *p, size_t position)
{
    const char *text = p->program->text + position;
    enum token_kind kind = TOKEN_SIGN;
    size_t length;

    if (position == p->program->text_bytes) {
        kind = TOKEN_END;
        length = 0;
    } else if (*text == '\n' || *text == ';') {
        kind = TOKEN_BREAK;
        length = 1;
    } else if (is_letter(*text)) {
        kind = TOKEN_NAME;
        length = name_length(text);
    } else if (is_digit(text[*text == '.'])) {
        kind = TOKEN_NUMBER;
        length = number_length(text);
    } else if (*text == '\'' || *text == '"') {
        kind = TOKEN_STRING;
        length = string_length(p, position);
    } else {
        length = sign_length(text);
    }

    if (kind == TOKEN_SIGN && !length)
        parser_fail(p, position, GPUC_E_SYNTAX, "unexpected character%s",
                    *text & 0x80 ? "; to use a name that is no ASCII identifier, bind it" : "");
    if ((kind == TOKEN_NAME || kind == TOKEN_NUMBER) && length > WIRE_NAME_BYTES)
        parser_fail(p, position, GPUC_E_LIMIT, "an identifier or a number has at most %d bytes",
                    WIRE_NAME_BYTES);
    return (struct token){ kind, (uint32_t)position, (uint32_t)length };
}

/* Skips spaces, comments and escaped line ends. Within brackets, it skips all line ends. */
static size_t skip_blanks(const struct program *program, size_t at, bool in_brackets)
{
    for (const char *text = program->text;;) {
        if (text[at] == '#')
            while (at < program->text_bytes && text[at] != '\n')
                at++;
        else if (text[at] && strchr(in_brackets ? " \t\r\n" : " \t\r", text[at]))
            at++;
        else if (text[at] == '\\' && text[at + 1 + (text[at + 1] == '\r')] == '\n')
            at += 2U + (text[at + 1] == '\r');
        else
            return at;
    }
}

void lexer_scan(struct parser *p)
{
    struct token token = { TOKEN_BREAK };
    size_t n_open = 0;

    for (size_t n = 0; token.kind != TOKEN_END; n++) {
        size_t end = token.position + token.size_bytes;

        token = scan_token(p, skip_blanks(p->program, end, n_open > 0));
        if (token.kind == TOKEN_END)
            token.position = (uint32_t)end; /* So that a caret points just past the last token. */
        else if (token_is(p, &token, "(") || token_is(p, &token, "["))
            n_open++;
        else if (n_open && (token_is(p, &token, ")") || token_is(p, &token, "]")))
            n_open--;
        p->tokens = parser_grow(p, p->tokens, n, sizeof token);
        p->tokens[n] = token;
    }
    p->token = p->tokens;
}

/* A byte that is a digit in no base gives 36. */
static int digit_value(char byte)
{
    if (is_digit(byte))
        return byte - '0';
    return is_letter(byte) && byte != '_' ? (byte | 0x20) - 'a' + 10 : 36;
}

static _Noreturn void fail_number(struct parser *p, const struct token *token)
{
    const char *text = p->program->text + token->position;

    if ((text[token->size_bytes - 1] | 0x20) == 'j')
        parser_fail(p, token->position, GPUC_E_UNSUPPORTED, "complex numbers are not supported");
    parser_fail(p, token->position, GPUC_E_SYNTAX, "'%.*s' is not a number", (int)token->size_bytes,
                text);
}

static wide_int read_integer(struct parser *p, const struct token *token, const char *digits,
                             int base)
{
    wide_int integer = 0;

    if (!*digits)
        fail_number(p, token);
    for (const char *at = digits; *at; at++) {
        if (digit_value(*at) >= base)
            fail_number(p, token);
        if (integer >= ((wide_int)1 << 126) / base)
            parser_fail(p, token->position, GPUC_E_RANGE, "this integer is too large");
        integer = integer * base + digit_value(*at);
    }
    if (base == 10 && digits[0] == '0' && integer) /* Python refuses what C reads as octal. */
        fail_number(p, token);
    return integer;
}

struct value token_number(struct parser *p, const struct token *token)
{
    const char *text = p->program->text + token->position;
    int prefix = text[0] == '0' ? text[1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    char digits[WIRE_NAME_BYTES + 1];
    size_t n = 0;

    /* Drop the prefix and underscores. One needs a digit after it, and a digit or the prefix
     * before. */
    for (size_t i = base == 10 ? 0 : 2; i < token->size_bytes; i++) {
        if (text[i] != '_')
            digits[n++] = text[i];
        else if ((n && digit_value(text[i - 1]) >= base) || digit_value(text[i + 1]) >= base)
            fail_number(p, token);
    }
    digits[n] = '\0';
    if (base != 10 || !strpbrk(digits, ".eE"))
        return value_of_int(read_integer(p, token, digits, base));

    char *end;
    double real = strtod(digits, &end); /* The daemon keeps the C locale. */
    if (end != digits + n)
        fail_number(p, token);
    return value_of_float(real);
}
