/*
 * Writes msgpack into a growing buffer. Running out of memory sets `failed` and drops all that
 * follows, so a writer checks once, at the end. A zeroed struct is an empty buffer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pack {
    char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

void pack_deinit(struct pack *pack);

/* Make sure that `size` more bytes can be written with no allocation. */
bool pack_reserve(struct pack *pack, size_t size);

/* Drop all but the first `size` bytes, and forget a failure. */
void pack_truncate(struct pack *pack, size_t size);

/* Empty the buffer, and give back what it has grown past `capacity`. */
void pack_shrink(struct pack *pack, size_t capacity);

void pack_raw(struct pack *pack, const void *bytes, size_t size);
void pack_nil(struct pack *pack);
void pack_bool(struct pack *pack, bool value);
void pack_u64(struct pack *pack, uint64_t value);
void pack_i64(struct pack *pack, int64_t value);
void pack_f64(struct pack *pack, double value);
void pack_str(struct pack *pack, const char *text); /* NULL is nil. */
void pack_bin(struct pack *pack, const void *bytes, size_t size);
void pack_bin_header(struct pack *pack, size_t size); /* The caller supplies the bytes. */
void pack_array(struct pack *pack, size_t n_items);

/* A map that counts its own keys, up to 65,535. It is well-formed after each key's value. */
struct pack_map {
    struct pack *pack;
    size_t start;
    uint16_t n_keys;
};

struct pack_map pack_map(struct pack *pack);

/* Add a key, and return the buffer for its value: `pack_u64(pack_key(&map, "size"), 8)`. */
struct pack *pack_key(struct pack_map *map, const char *key);

/* An array that counts its own items, in the same way. */
struct pack_list {
    struct pack *pack;
    size_t start;
    uint16_t n_items;
};

struct pack_list pack_list(struct pack *pack);
struct pack *pack_item(struct pack_list *list);
