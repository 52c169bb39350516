/* Builds the table of functions from the two .def files. Any thread. */
#include "expr/functions/table.h"

#include <assert.h>
#include <string.h>

#include "expr/functions/calls.h"
#include "wire/util.h"

#define CALL FORM_CALL
#define METHOD FORM_METHOD
#define ATTRIBUTE FORM_ATTRIBUTE
#define SIGNATURE_1 "x"
#define SIGNATURE_2 "x1, x2"

/* The first row with a name wins, so `round` here can add a parameter to the operation. */
static const struct function functions[] = {
#define FUNCTION(name, planner, forms, signature) { name, planner, signature, forms },
#include "expr/functions.def"
#define IR_OP(id, name, n_args, ...) { #name, NULL, SIGNATURE_##n_args, CALL, IR_##id },
#include "ir/ops.def"
};

const struct function *function_find(const char *name, enum function_form form)
{
    for (size_t i = 0; i < ARRAY_LEN(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return functions[i].forms & form ? &functions[i] : NULL;
    return NULL;
}

size_t function_parameters(const struct function *function,
                           struct parameter parameters[FUNCTION_MAX_PARAMETERS])
{
    bool keyword_only = false;
    size_t n = 0;

    for (const char *at = function->signature; *at; at += strspn(at, ", ")) {
        bool starred = *at == '*';
        const char *name = at + starred;
        size_t name_bytes = strcspn(name, "=,");

        if (name_bytes) {
            assert(n < FUNCTION_MAX_PARAMETERS);
            bool required = name[name_bytes] != '=' && !(starred && function->body);

            parameters[n++] =
                (struct parameter){ name, name_bytes, required, keyword_only, starred };
        }
        keyword_only |= starred;
        at += strcspn(at, ",");
    }
    return n;
}
