/* A vector's own memory, mapped into this process. Runs on the thread that uses the connection. */
#pragma once

#include "lib/link/link.h"

/* One allocation of the daemon's, which the mappings of a pack's vectors share. */
struct attachment;

struct vector_mapping {
    gpuc_mapping public;
    struct handout handout;
    struct attachment *attachment;
    bool is_in_pack;
    char name[]; /* As the caller spelt it. */
};

static inline const struct vector_mapping *mapping_of(const gpuc_mapping *public)
{
    return (const struct vector_mapping *)public;
}

/*
 * Map the memory in a reply to `map` or `map_prefix`, and take over the reply's message, which
 * holds the infos. A failure releases the lease. `name` is for messages.
 */
gpuc_status attachment_new(struct attachment **out, const struct handout *origin,
                           struct reply *reply, const char *name, uint32_t flags,
                           struct error *err);
void attachment_unref(struct attachment *attachment); /* Takes NULL. */

/* `offset` is the vector's place in a pack, as the reply has it; or NULL if it is alone. */
gpuc_status mapping_new(gpuc_mapping **out, struct attachment *attachment, const gpuc_info *info,
                        const char *name, const msgpack_object *offset, struct error *err);

/* Add the parameters by which a commit finds the mapping's memory. */
void mapping_describe(const gpuc_mapping *public, struct pack_map *params);

/* Wait for the kernels that may be writing through it. */
gpuc_status mapping_synchronize(const gpuc_mapping *mapping, struct error *err);
