/* A decoded msgpack message, and ways to look into it. One thread uses each message. */
#include "wire/message.h"

#include <stdlib.h>
#include <string.h>

/* A chunk holds an ordinary request's objects, and is small enough for malloc's fast path. */
enum { ZONE_CHUNK_BYTES = 1000 };

struct message *message_new(const char *bytes, size_t size)
{
    struct message *message = malloc(sizeof *message + size);
    if (!message)
        return NULL;
    if (!msgpack_zone_init(&message->zone, ZONE_CHUNK_BYTES)) {
        free(message);
        return NULL;
    }

    char *copy = memcpy(message + 1, bytes, size);
    if (msgpack_unpack(copy, size, NULL, &message->zone, &message->root) !=
        MSGPACK_UNPACK_SUCCESS) {
        message_free(message);
        return NULL;
    }
    return message;
}

void message_free(struct message *message)
{
    if (!message)
        return;
    msgpack_zone_destroy(&message->zone);
    free(message);
}

/* msgpack-c aligns to 4 bytes at best, so this takes more and aligns that, to a power of two. */
static char *alloc_aligned(struct message *message, size_t size, size_t alignment)
{
    char *memory = msgpack_zone_malloc_no_align(&message->zone, size + alignment - 1);

    return memory ? memory + (-(uintptr_t)memory & (alignment - 1)) : NULL;
}

void *message_alloc_elements(struct message *message, size_t size)
{
    return alloc_aligned(message, size, 64);
}

void *message_alloc(struct message *message, size_t size)
{
    char *memory = alloc_aligned(message, size, 8);

    return memory ? memset(memory, 0, size) : NULL;
}

char *message_copy(struct message *message, const char *bytes, size_t size)
{
    char *copy = alloc_aligned(message, size + 1, 8);

    if (copy)
        *(char *)mempcpy(copy, bytes, size) = '\0';
    return copy;
}

bool object_is(const msgpack_object *object, msgpack_object_type type)
{
    return object && object->type == type;
}

bool object_is_text(const msgpack_object *object, const char *text)
{
    if (!object_is(object, MSGPACK_OBJECT_STR))
        return false;

    /* Keys are short and mostly differ in the first byte, so this beats strlen and memcmp. */
    for (uint32_t i = 0; i < object->via.str.size; i++)
        if (!text[i] || text[i] != object->via.str.ptr[i])
            return false;
    return !text[object->via.str.size];
}

const msgpack_object *object_get(const msgpack_object *map, const char *key)
{
    if (!object_is(map, MSGPACK_OBJECT_MAP))
        return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (object_is_text(&pair->key, key))
            return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
    }
    return NULL;
}

bool object_u64(const msgpack_object *object, uint64_t *value)
{
    if (!object_is(object, MSGPACK_OBJECT_POSITIVE_INTEGER))
        return false;
    *value = object->via.u64;
    return true;
}

bool object_text(const msgpack_object *object, char *out, size_t out_size)
{
    if (!object_is(object, MSGPACK_OBJECT_STR))
        return false;

    const msgpack_object_str *str = &object->via.str;
    if (str->size >= out_size || memchr(str->ptr, '\0', str->size))
        return false;
    memcpy(out, str->ptr, str->size);
    out[str->size] = '\0';
    return true;
}

gpuc_status object_check_keys(const msgpack_object *map, const char *what, const char *const *keys,
                              struct error *err)
{
    uint64_t seen = 0;

    if (!object_is(map, MSGPACK_OBJECT_MAP))
        return error_set(err, GPUC_E_INVALID, "%s must be a map", what);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object *key = &map->via.map.ptr[i].key;
        size_t k = 0;

        if (key->type != MSGPACK_OBJECT_STR)
            return error_set(err, GPUC_E_INVALID, "%s has a key that is not a string", what);
        while (keys[k] && !object_is_text(key, keys[k]))
            k++;
        if (!keys[k])
            return error_set(err, GPUC_E_INVALID, "%s has no key '%.*s'", what,
                             (int)min_u64(key->via.str.size, 64), key->via.str.ptr);
        if (seen >> k & 1)
            return error_set(err, GPUC_E_INVALID, "%s has the key '%s' twice", what, keys[k]);
        seen |= UINT64_C(1) << k;
    }
    return GPUC_OK;
}
