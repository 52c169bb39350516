/* Packs the parts that replies are made of. Loop thread. */
#pragma once

#include "engine/transfer.h"
#include "server/request/request.h"

/* All of a reply that comes before its result. */
void reply_begin_result(struct pack *reply, uint32_t id);

/* All of a reply but for the nil that is its result. The error's map is still open. */
struct pack_map reply_begin_error(struct pack *reply, uint32_t id, const struct error *err);

/*
 * Waits for the names of the owner and the group, and returns whether it had to. Then it adds the
 * keys of the protocol's "info" to an open map.
 */
bool reply_vector(struct pack_map *map, struct request *request, struct vector *vector);

/*
 * Waits for the names that the info of `params->name` is likely to show. Call it before taking any
 * lock, so that reply_vector seldom waits under one.
 */
void reply_prepare_vector(struct request *request, const struct params *params);

/* Adds the keys that describe a mapping to the request's result, and passes the descriptor. */
gpuc_status reply_mapping(struct pack_map *map, struct request *request,
                          const struct lease *mapping);

/* These add keys to an open map. */
void reply_type(struct pack_map *map, const struct request *request, const gpuc_type *type);
void reply_delivery(struct pack_map *map, struct delivery delivery);
void reply_device_time(struct pack_map *map, struct device_time time);
