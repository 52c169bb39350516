/* gpuctl eval and query: bind what the options name, run the program, and give its values. */
#include "gpuctl/eval.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/attributes.h"
#include "gpuctl/transfer.h"

struct cli_bindings {
    gpuc_binding *items; /* These own their identifiers. */
    size_t n_items;
};

/*
 * Find or add the binding of the identifier before the '=' of `text`. One identifier may have both
 * -b and --if-version.
 */
static gpuc_binding *binding_of(struct cli_bindings *bindings, const char *text)
{
    size_t length = strcspn(text, "=");

    for (gpuc_binding *old = bindings->items; old < bindings->items + bindings->n_items; old++)
        if (strlen(old->ident) == length && memcmp(old->ident, text, length) == 0)
            return old;

    char *ident = memcpy(allocate(length + 1), text, length);
    bindings->items[bindings->n_items] = gpuc_bind_vector(ident, NULL);
    return &bindings->items[bindings->n_items++];
}

/*
 * Bind an integer, a bool, a float, or else a vector's name. Returns false for an integer that 64
 * bits cannot hold.
 */
static bool bind_value(gpuc_binding *binding, const char *value)
{
    bool negative = strchr(value, '-');
    int base = strpbrk(value, "xX") ? 16 : 10; /* Base 0 would read "010" as 8. */
    char *real_end, *integer_end;

    binding->data = NULL;
    binding->real = strtod(value, &real_end);
    errno = 0;
    binding->integer = negative ? strtoll(value, &integer_end, base)
                                : (int64_t)strtoull(value, &integer_end, base);
    if (!*integer_end) {
        binding->kind = !negative && binding->integer < 0 ? GPUC_BIND_UINT : GPUC_BIND_INT;
        return errno == 0;
    }
    if (strcmp(value, "True") == 0 || strcmp(value, "False") == 0) {
        binding->integer = value[0] == 'T';
        binding->kind = GPUC_BIND_BOOL;
    } else if (!*real_end) {
        binding->kind = GPUC_BIND_FLOAT;
    } else {
        binding->data = value + (value[0] == '@');
        binding->kind = GPUC_BIND_VECTOR;
    }
    return true;
}

static int take_binding(const struct cli_call *call, struct cli_bindings *bindings,
                        const struct given_option *option)
{
    const char *equals = strchr(option->value, '=');

    if (!equals || equals == option->value || !equals[1])
        return fail_usage(call, "'%s' is not IDENT=%s", option->value,
                          option->id == OPT_BIND ? "VALUE" : "VERSION");

    gpuc_binding *binding = binding_of(bindings, option->value);

    if (option->id == OPT_BIND && !bind_value(binding, equals + 1))
        return fail_usage(call, "%s does not fit 64 bits; add .0 for a float", equals + 1);
    if (option->id == OPT_IF_VERSION && !parse_version(equals + 1, &binding->if_version))
        return fail_usage(call, "'%s' is no version", equals + 1);
    return 0;
}

/* Write each value to its -o file, in order, or print them all if there is none. */
static int write_values(struct cli_call *call, struct file_transfer *transfer,
                        const gpuc_result *result)
{
    const struct given_option *output = call->given;
    size_t n_outputs = 0;
    int status = 0;

    for (int i = 0; i < call->n_given; i++)
        n_outputs += call->given[i].id == OPT_OUTPUT;
    if (n_outputs && n_outputs != result->n_values)
        return fail("the program ran, but its values (%zu) do not match the -o files (%zu)",
                    result->n_values, n_outputs);

    for (size_t i = 0; !status && i < result->n_values; i++) {
        while (n_outputs && output->id != OPT_OUTPUT)
            output++;
        /* People need to see where an array ends; scripts would trip over the blank line. */
        if (!n_outputs && i && (result->values[i]->type.ndim || result->values[i - 1]->type.ndim) &&
            isatty(STDOUT_FILENO))
            putchar('\n');

        const char *path = n_outputs ? output++->value : NULL;
        if ((status = transfer_set_path(transfer, call, path, STDOUT_FILENO)))
            break;

        gpuc_status st = gpuc_file_write(call->conn, result->values[i], &transfer->file);
        status = transfer_finish(transfer, call, st);
    }
    return status;
}

static int run_program(struct cli_call *call, gpuc_method method)
{
    struct cli_bindings bindings = { allocate(((size_t)call->n_given + 1) * sizeof(gpuc_binding)) };
    gpuc_request request = GPUC_REQUEST(method, .program = call->operands[0]);
    gpuc_result *result = NULL;
    struct file_transfer transfer;
    int status = 0;

    for (int i = 0; !status && i < call->n_given; i++)
        if (call->given[i].id == OPT_BIND || call->given[i].id == OPT_IF_VERSION)
            status = take_binding(call, &bindings, &call->given[i]);
    if (status || (status = transfer_init(&transfer, call)) ||
        (status = call_attributes(call, &request)))
        goto done;

    request.bindings = bindings.items;
    request.n_bindings = bindings.n_items;
    gpuc_status st = call_connect(call);
    if (st == GPUC_OK)
        st = gpuc_call(call->conn, &request, &result);
    status = st == GPUC_OK ? write_values(call, &transfer, result) : call_report(call, st);
    /* Without this note, the user might run `x = x + 1; x` a second time. */
    if (status && st == GPUC_OK && result->n_assigned)
        fail("the program's assignments were made all the same");

done:
    gpuc_result_free(result);
    for (size_t i = 0; i < bindings.n_items; i++)
        free((void *)bindings.items[i].ident);
    free(bindings.items);
    return status;
}

int run_eval(struct cli_call *call)
{
    return run_program(call, GPUC_EVAL);
}

int run_query(struct cli_call *call)
{
    return run_program(call, GPUC_QUERY);
}
