/* The keys of a catalog entry that tell a vector's history and its lifetime. Loop thread. */
#pragma once

#include "store/names/life.h"
#include "wire/message.h"
#include "wire/pack.h"

void life_pack(struct pack_map *entry, const struct life *life);

/* An entry only names its lifeline, which recovery then finds. */
struct lifeline_key {
    bool given;
    struct lifeline_id id;
};

/*
 * `*latest` is a reference to the creator that was unpacked last, or NULL. Neighbouring entries
 * mostly have the same one, and then share it.
 */
gpuc_status life_unpack(struct life *life, struct lifeline_key *lifeline, struct creator **latest,
                        const msgpack_object *entry, struct error *err);
