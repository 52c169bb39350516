/*
 * Reads one JSON object. Any thread.
 *
 * When an allocation fails within a token, jansson 2.14 drops a character and goes on, which would
 * put a tensor under the wrong name. So the text is parsed twice, and the two results must agree.
 * Only json_set_alloc_funcs could prevent the fault, and that is for the program to call, as gpuctl
 * does, since it affects the whole process.
 */
#include "files/safetensors/document.h"

#include <errno.h>
#include <stdlib.h>

gpuc_status document_failed(const json_error_t *cause, const char *what, struct error *err)
{
    /* jansson may give no text when it runs out of memory. */
    if (!cause->text[0] || json_error_code(cause) == json_error_out_of_memory)
        return error_no_memory(err);
    return error_set(err, GPUC_E_FORMAT, "%s is malformed: %s", what, cause->text);
}

/* Whether the text failed because it ends within a value, or goes on to a second one. */
static bool is_part_or_list(const char *text, size_t size_bytes, const json_error_t *cause)
{
    enum json_error_code code = json_error_code(cause);

    return cause->position > 0 &&
           ((code == json_error_premature_end_of_input && (size_t)cause->position == size_bytes) ||
            (code == json_error_end_of_input_expected && text[cause->position - 1] == ','));
}

gpuc_status document_parse(json_t **object, const char *text, size_t size_bytes, const char *what,
                           struct error *err)
{
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_DECODE_ANY;
    json_error_t cause = { 0 };
    gpuc_status st = GPUC_OK;

    errno = 0;
    json_t *value = json_loadb(text, size_bytes, flags, &cause);
    bool out_of_memory = !value && errno == ENOMEM;
    json_t *again = out_of_memory ? NULL : json_loadb(text, size_bytes, flags, NULL);

    if (out_of_memory || ((value || again) && !json_equal(value, again)))
        st = error_no_memory(err);
    else if (!value && !is_part_or_list(text, size_bytes, &cause))
        st = document_failed(&cause, what, err);
    else if (!json_is_object(value))
        st = error_set(err, GPUC_E_FORMAT, "%s is not one JSON object", what);
    *object = st == GPUC_OK ? json_incref(value) : NULL;
    json_decref(value);
    json_decref(again);
    return st;
}

gpuc_status document_read(json_t **object, struct input *in, uint64_t size_bytes,
                          unsigned max_bytes, const char *what, struct error *err)
{
    *object = NULL;
    if (size_bytes > max_bytes)
        return error_set(err, GPUC_E_LIMIT, "%s has more than %u bytes", what, max_bytes);

    char *text = malloc(size_bytes + 1);
    gpuc_status st = text ? input_read(in, text, size_bytes, err) : error_no_memory(err);
    if (st == GPUC_OK)
        st = document_parse(object, text, size_bytes, what, err);
    free(text);
    return st;
}
