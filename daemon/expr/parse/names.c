#include "expr/parse/names.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "expr/functions/prelude.h"
#include "expr/functions/table.h"
#include "wire/type.h"

/* What other libraries call a thing, or NumPy used to, and its spelling here. */
struct near_miss {
    const char *name, *spelling;
};

static const struct near_miss function_misses[] = {
    { "add.reduce", "sum" },
    { "amax", "max" },
    { "amin", "min" },
    { "around", "round" },
    { "average", "mean" },
    { "bmm", "matmul" },
    { "bucketize", "digitize" },
    { "cat", "concatenate" },
    { "clamp", "clip" },
    { "cummax", "maximum.accumulate" },
    { "cummin", "minimum.accumulate" },
    { "default_rng", "random.default_rng" },
    { "gather", "take_along_axis" },
    { "in1d", "isin" },
    { "linalg.vector_norm", "linalg.norm" },
    { "ln", "log" },
    { "mm", "matmul" },
    { "norm", "linalg.norm" },
    { "normal", "random.normal" },
    { "permute", "transpose" },
    { "rand", "random.random" },
    { "randn", "random.normal" },
    { "random", "random.random" },
    { "random.rand", "random.random" },
    { "random.randint", "random.integers" },
    { "random.randn", "random.normal" },
    { "random.seed", "random.default_rng" },
    { "randperm", "random.permutation" },
    { "range", "arange" },
    { "repeat_interleave", "repeat" },
    { "rint", "round" },
    { "sorted", "sort" },
    { "uniform", "random.uniform" },
    { "unsqueeze", "expand_dims" },
};

static const struct near_miss keyword_misses[] = {
    { "dim", "axis" },   { "dims", "axis" },          { "axes", "axis" },
    { "axis", "axes" },  { "keepdim", "keepdims" },   { "shape", "size" },
    { "size", "shape" }, { "reverse", "descending" }, { "unbiased", "ddof" },
    { "a_min", "min" },  { "a_max", "max" },          { "keys", "by" },
};

/* Names that functions stand under. A vector may have one of them too. */
static const char *const modules[] = {
    "add", "multiply", "minimum", "maximum", "linalg", "random"
};
enum { N_OPERATOR_MODULES = 4 };

static const char *spelling_of(const struct near_miss *misses, size_t n, const char *name)
{
    for (size_t i = 0; i < n; i++)
        if (strcmp(misses[i].name, name) == 0)
            return misses[i].spelling;
    return NULL;
}

const char *name_suggest_keyword(const struct function *function, const char *keyword)
{
    const char *spelling = spelling_of(keyword_misses, ARRAY_LEN(keyword_misses), keyword);

    return spelling && strstr(function->signature, spelling) ? spelling : NULL;
}

const struct function *name_find_function(struct parser *p, const char *name,
                                          enum function_form form)
{
    const struct function *primitive = function_find(name, form);

    if (primitive)
        return primitive;
    for (const struct program *body = p->owner; (body = body->next_body);)
        if (body->function->forms == form && strcmp(body->function->name, name) == 0)
            return body->function;

    struct definition definition = prelude_find(name, form);
    if (!definition.signature)
        return NULL;

    struct function *function = parser_alloc(p, sizeof *function);
    char *signature = parser_alloc(p, definition.signature_bytes + 1);
    struct program *body = parser_add_body(p, definition.signature, definition.size_bytes);

    *(char *)mempcpy(signature, definition.signature, definition.signature_bytes) = '\0';
    *function = (struct function){ name, NULL, signature, form, .body = body };
    return body->function = function;
}

/* As name_find_function, for a name in the text. */
static const struct function *find_written(struct parser *p, const char *name,
                                           enum function_form form)
{
    return name[0] == '_' && !parser_in_prelude(p) ? NULL : name_find_function(p, name, form);
}

static bool starts_dotted_name(const struct parser *p, const struct token *token)
{
    return token->kind == TOKEN_NAME && token_is(p, token + 1, ".") && token[2].kind == TOKEN_NAME;
}

/* The next token, or the one after `np.`. */
static const struct token *past_prefix(const struct parser *p)
{
    bool prefixed = p->has_prefix && token_is(p, p->token, "np") && starts_dotted_name(p, p->token);

    return p->token + (prefixed ? 2 : 0);
}

/* Whether the tokens are `module.name(`, for one of the first `n_modules`. */
static bool starts_module_call(const struct parser *p, const struct token *first, size_t n_modules)
{
    if (!starts_dotted_name(p, first) || !token_is(p, first + 3, "("))
        return false;
    for (size_t i = 0; i < n_modules; i++)
        if (token_is(p, first, modules[i]))
            return true;
    return false;
}

static const char *join_names(struct parser *p, const struct token *first)
{
    size_t size = first->size_bytes + first[2].size_bytes + sizeof ".";
    char *name = parser_alloc(p, size);

    snprintf(name, size, "%s.%s", token_text(p, first), token_text(p, first + 2));
    return name;
}

static _Noreturn void fail_function(struct parser *p, const char *name)
{
    const char *spelling = spelling_of(function_misses, ARRAY_LEN(function_misses), name);

    if (dtype_from_any_name(name))
        spelling = "astype";
    if (find_written(p, name, FORM_METHOD) && !spelling)
        parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED, "'%s' is a method: write a.%s(...)",
                    name, name);
    parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED, "the function '%s' is not supported%s%s",
                name, spelling ? "; use " : "", spelling ? spelling : "");
}

const struct function *name_read_function(struct parser *p)
{
    const struct token *first = past_prefix(p);
    bool dotted = starts_module_call(p, first, ARRAY_LEN(modules));

    if (!dotted && !token_is(p, first + 1, "("))
        return NULL;
    if (starts_module_call(p, first, N_OPERATOR_MODULES) && token_is(p, first + 2, "at"))
        parser_fail(p, p->token->position, GPUC_E_TYPE,
                    "%s has no value, and is a statement of its own", join_names(p, first));

    const char *name = dotted ? join_names(p, first) : token_text(p, first);
    const struct function *function = find_written(p, name, FORM_CALL);
    if (function)
        p->token = first + (dotted ? 3 : 1);
    else if (!dotted || first != p->token ||
             !find_written(p, token_text(p, first + 2), FORM_METHOD))
        fail_function(p, name);
    return function;
}

bool name_may_be_method(struct parser *p, const struct token *start,
                        const struct function *function)
{
    return token_is(p, start, "np") && (function_find(function->name, FORM_METHOD) ||
                                        prelude_find(function->name, FORM_METHOD).signature);
}

const char *name_read_at(struct parser *p)
{
    const struct token *first = past_prefix(p);

    if (!starts_module_call(p, first, N_OPERATOR_MODULES) || !token_is(p, first + 2, "at"))
        return NULL;
    p->token = first + 3;
    return token_text(p, first);
}

bool name_read_constant(struct parser *p, struct value *constant)
{
    static const struct {
        const char *name;
        struct value value;
    } constants[] = {
        { "pi", { VALUE_FLOAT, .real = M_PI } },      { "e", { VALUE_FLOAT, .real = M_E } },
        { "inf", { VALUE_FLOAT, .real = INFINITY } }, { "nan", { VALUE_FLOAT, .real = NAN } },
        { "newaxis", { .kind = VALUE_NONE } },
    };
    const struct token *token = past_prefix(p);

    if (token == p->token)
        return false;

    const char *name = token_text(p, token);
    *constant =
        (struct value){ dtype_from_any_name(name) ? VALUE_STRING : VALUE_ABSENT, .string = name };
    for (size_t i = 0; i < ARRAY_LEN(constants); i++)
        if (strcmp(constants[i].name, name) == 0)
            *constant = constants[i].value;

    /* Then np is a vector that is missing, which is reported as any other is. */
    if (constant->kind == VALUE_ABSENT && find_written(p, name, FORM_ATTRIBUTE))
        return false;
    if (constant->kind == VALUE_ABSENT)
        parser_fail(p, p->token->position, GPUC_E_UNSUPPORTED, "'np.%s' is not supported", name);
    p->token = token + 1;
    return true;
}

const struct function *name_need_member(struct parser *p, const struct token *token,
                                        enum function_form form)
{
    const char *name = token_text(p, token);
    const struct function *function = find_written(p, name, form);
    const char *advice = "";

    if (function)
        return function;
    if (token_is(p, token - 2, "np"))
        advice = "; np is no prefix where a vector, a binding or the program has that name";
    else if (find_written(p, name, FORM_CALL))
        advice = "; call it as a function, with no prefix";
    parser_fail(p, token->position, GPUC_E_UNSUPPORTED, "the %s '%s' is not supported%s",
                form == FORM_METHOD ? "method" : "attribute", name, advice);
}
