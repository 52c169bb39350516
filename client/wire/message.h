/* A decoded msgpack message, and ways to look into it. One thread uses each message. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "wire/error.h"

struct message {
    msgpack_object root;
    msgpack_zone zone; /* Owns all that `root` points to. */
};

/* Decode a copy of one whole message that has passed the scan. NULL if memory runs out. */
struct message *message_new(const char *bytes, size_t size);
void message_free(struct message *message);

/* Zeroed memory, aligned for pointers and 64-bit numbers, that lives as long as the message. */
void *message_alloc(struct message *message, size_t size);

/* The same, but not zeroed, and aligned to a cache line. */
void *message_alloc_elements(struct message *message, size_t size);

/* A copy of the bytes, followed by a NUL, that lives as long as the message. */
char *message_copy(struct message *message, const char *bytes, size_t size);

/* Each of these takes NULL, so that they chain: `object_u64(object_get(map, "size"), &size)`. */
const msgpack_object *object_get(const msgpack_object *map, const char *key); /* NULL for nil. */
bool object_is(const msgpack_object *object, msgpack_object_type type);
bool object_is_text(const msgpack_object *object, const char *text);
bool object_u64(const msgpack_object *object, uint64_t *value);

/* Copy a string and terminate it. False if it is not a string, holds a NUL or does not fit. */
bool object_text(const msgpack_object *object, char *out, size_t out_size);

/* Require a map whose keys are distinct and in `keys`, a list of up to 64 that ends with NULL. */
gpuc_status object_check_keys(const msgpack_object *map, const char *what, const char *const *keys,
                              struct error *err);
