/* gpuctl eval: binds what the options name, runs the program, and prints or writes its values. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transfer.h"

struct bindings {
    gpuc_binding *items; /* These own their identifiers. */
    size_t n_items;
};

/* The binding of what stands before the '=' of `text`, made if it is new. NULL without memory. */
static gpuc_binding *binding_of(struct bindings *bindings, const char *text)
{
    size_t length = strcspn(text, "=");

    for (gpuc_binding *old = bindings->items; old < bindings->items + bindings->n_items; old++)
        if (strlen(old->ident) == length && memcmp(old->ident, text, length) == 0)
            return old;

    char *ident = strndup(text, length);
    if (!ident)
        return NULL;
    bindings->items[bindings->n_items] = gpuc_bind_vector(ident, NULL);
    return &bindings->items[bindings->n_items++];
}

/* False for a whole number that 64 bits cannot hold. */
static bool bind_value(gpuc_binding *binding, const char *value)
{
    bool negative = strchr(value, '-');
    int base = strpbrk(value, "xX") ? 16 : 10; /* With 0, "010" would be 8. */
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

static int take_binding(const struct call *call, struct bindings *bindings,
                        const struct given_option *option)
{
    const char *equals = strchr(option->value, '=');

    if (!equals || equals == option->value || !equals[1])
        return fail_usage(call, "'%s' is not IDENT=%s", option->value,
                          option->id == OPT_BIND ? "VALUE" : "VERSION");

    gpuc_binding *binding = binding_of(bindings, option->value);
    if (!binding)
        return fail("out of memory");
    if (option->id == OPT_BIND && !bind_value(binding, equals + 1))
        return fail_usage(call, "%s does not fit 64 bits; add .0 for a float", equals + 1);
    if (option->id == OPT_IF_VERSION && !parse_version(equals + 1, &binding->if_version))
        return fail_usage(call, "'%s' is no version", equals + 1);
    return 0;
}

static int write_value(struct call *call, struct transfer *transfer, const gpuc_value *value,
                       const char *path)
{
    transfer_aim(transfer, path, STDOUT_FILENO);

    int status = transfer_check_terminal(transfer, call);
    if (status)
        return status;

    gpuc_status st = gpuc_file_write(call->conn, value, &transfer->file);
    progress_finish(&transfer->progress);
    return call_report(call, st);
}

static int write_values(struct call *call, struct transfer *transfer, const gpuc_result *result)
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
        status = write_value(call, transfer, result->values[i], n_outputs ? output++->value : NULL);
    }
    return status;
}

static int evaluate(struct call *call, const struct bindings *bindings)
{
    gpuc_request request =
        GPUC_REQUEST(GPUC_EVAL, .program = call->operands[0], .bindings = bindings->items,
                     .n_bindings = bindings->n_items);
    gpuc_result *result = NULL;
    struct transfer transfer;
    int status;

    if ((status = transfer_init(&transfer, call)) || (status = call_sharing(call, &request)))
        return status;

    gpuc_status st = call_connect(call);
    if (st == GPUC_OK)
        st = gpuc_call(call->conn, &request, &result);
    status = st == GPUC_OK ? write_values(call, &transfer, result) : call_report(call, st);
    /* Or a failure would invite a second run of `x = x + 1; x`. */
    if (status && st == GPUC_OK && result->n_assigned)
        fail("the program's assignments were made all the same");
    gpuc_result_free(result);
    return status;
}

int run_eval(struct call *call)
{
    struct bindings bindings = { calloc((size_t)call->n_given + 1, sizeof(gpuc_binding)) };
    int status = 0;

    if (!bindings.items)
        return fail("out of memory");
    for (int i = 0; !status && i < call->n_given; i++)
        if (call->given[i].id == OPT_BIND || call->given[i].id == OPT_IF_VERSION)
            status = take_binding(call, &bindings, &call->given[i]);
    if (!status)
        status = evaluate(call, &bindings);

    for (size_t i = 0; i < bindings.n_items; i++)
        free((void *)bindings.items[i].ident);
    free(bindings.items);
    return status;
}
