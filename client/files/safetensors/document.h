/* Reads one JSON object, with jansson. Any thread. */
#pragma once

#include <jansson.h>

#include "files/io/input.h"

/* The safetensors format allows no larger header. An index may need to list millions of names. */
enum { DOCUMENT_MAX_BYTES = 100000000, INDEX_MAX_BYTES = 2000000000 };

/*
 * Parse `size_bytes` of text, or of the input, as one object with no duplicate key. Messages call
 * the text `what`. The caller decrefs `*object`, which is NULL after a failure.
 */
gpuc_status document_parse(json_t **object, const char *text, size_t size_bytes, const char *what,
                           struct error *err);
gpuc_status document_read(json_t **object, struct input *in, uint64_t size_bytes,
                          unsigned max_bytes, const char *what, struct error *err);

/* Turn a failure of jansson to parse or unpack `what` into an error. */
gpuc_status document_failed(const json_error_t *cause, const char *what, struct error *err);
