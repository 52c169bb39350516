/* A type as msgpack: the `dtype` and `shape` keys of docs/protocol.md. */
#pragma once

#include "wire/message.h"
#include "wire/pack.h"

void type_pack(struct pack_map *map, const gpuc_type *type);

/* Read and check the two keys of `map`. A record lives as long as `message`. */
gpuc_status type_unpack(gpuc_type *type, struct message *message, const msgpack_object *map,
                        struct error *err);
