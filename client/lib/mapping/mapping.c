/* A vector's own memory, mapped into this process. Runs on the thread that uses the connection. */
#include "lib/mapping/mapping.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "lib/mapping/driver.h"

struct attachment {
    gpuc_mapping whole;    /* What each of its mappings starts as. */
    struct handout origin; /* It has no reference to the link, but its mappings do. */
    size_t n_refs;
    struct message *message; /* The reply, which owns the mappings' infos. */
    uint64_t lease;
    uint64_t allocation; /* The daemon's id for the memory, by which a commit finds it. */
    uint64_t size_bytes;
    struct import *import; /* NULL for host memory. */
};

/* The descriptor stays with the reply and is closed with it, so a mapping costs none. */
static gpuc_status attachment_map(struct attachment *attachment, const struct reply *reply,
                                  const char *name, struct error *err)
{
    const struct greeting *greeting = &attachment->origin.link->greeting;
    gpuc_mapping *whole = &attachment->whole;

    if (!attachment->lease ||
        !object_u64(object_get(reply->result, "allocation"), &attachment->allocation) ||
        !object_u64(object_get(reply->result, "allocation_bytes"), &attachment->size_bytes))
        return error_set(err, GPUC_E_PROTOCOL, "the daemon's reply describes no mapping");

    gpuc_status st = reply_check_fd(reply, err);
    if (st != GPUC_OK)
        return st;
    if (strcmp(greeting->backend, "cpu") != 0)
        return import_new(&attachment->import, whole, greeting->uuid, reply->fd,
                          attachment->size_bytes, err);

    int protection = whole->flags & GPUC_MAP_WRITE ? PROT_READ | PROT_WRITE : PROT_READ;
    whole->data = mmap(NULL, attachment->size_bytes, protection, MAP_SHARED, reply->fd, 0);
    if (whole->data == MAP_FAILED)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot map '%s': %m", name);
    return GPUC_OK;
}

gpuc_status attachment_new(struct attachment **out, const struct handout *origin,
                           struct reply *reply, const char *name, uint32_t flags, struct error *err)
{
    struct attachment *attachment = malloc(sizeof *attachment);
    gpuc_status st = attachment ? GPUC_OK : error_no_memory(err);
    uint64_t lease = 0;

    object_u64(object_get(reply->result, "mapping"), &lease);
    if (attachment) {
        *attachment = (struct attachment){
            { .device = -1, .flags = flags }, *origin, .n_refs = 1, .lease = lease
        };
        st = attachment_map(attachment, reply, name, err);
    }
    if (st != GPUC_OK) {
        handout_release(origin, lease);
        free(attachment);
        return st;
    }

    attachment->message = reply->message;
    *reply = (struct reply){ .fd = reply->fd };
    *out = attachment;
    return GPUC_OK;
}

/* The release tells the daemon that it may move the vectors, so the memory is unmapped first. */
void attachment_unref(struct attachment *attachment)
{
    if (!attachment || --attachment->n_refs)
        return;
    if (attachment->import)
        import_free(attachment->import);
    else
        munmap(attachment->whole.data, attachment->size_bytes);
    handout_release(&attachment->origin, attachment->lease);
    message_free(attachment->message);
    free(attachment);
}

static void mapping_free(struct handout *handout)
{
    struct vector_mapping *mapping = CONTAINER_OF(handout, struct vector_mapping, handout);

    attachment_unref(mapping->attachment);
    free(mapping);
}

gpuc_status mapping_new(gpuc_mapping **out, struct attachment *attachment, const gpuc_info *info,
                        const char *name, const msgpack_object *offset, struct error *err)
{
    size_t name_bytes = strlen(name) + 1;
    uint64_t offset_bytes = 0;

    if (offset && (!object_u64(offset, &offset_bytes) || offset_bytes > attachment->size_bytes ||
                   info->size_bytes > attachment->size_bytes - offset_bytes))
        return error_set(err, GPUC_E_PROTOCOL, "the daemon puts '%s' outside its pack", name);

    struct vector_mapping *mapping = malloc(sizeof *mapping + name_bytes);
    if (!mapping)
        return error_no_memory(err);

    *mapping = (struct vector_mapping){ attachment->whole, .attachment = attachment,
                                        .is_in_pack = offset != NULL };
    mapping->public.data = (char *)attachment->whole.data + offset_bytes;
    mapping->public.info = info;
    mapping->public.suffix = memcpy(mapping->name, name, name_bytes);
    handout_init(&mapping->handout, &attachment->origin, mapping_free);
    attachment->n_refs++;
    *out = &mapping->public;
    return GPUC_OK;
}

void mapping_describe(const gpuc_mapping *public, struct pack_map *params)
{
    const struct vector_mapping *mapping = mapping_of(public);
    const struct attachment *attachment = mapping->attachment;

    pack_str(pack_key(params, "name"), mapping->name);
    pack_u64(pack_key(params, "allocation"), attachment->allocation);
    if (mapping->is_in_pack) /* Another of its vectors may have been given the name. */
        pack_u64(pack_key(params, "offset"),
                 (uint64_t)((char *)public->data - (char *)attachment->whole.data));
}

gpuc_status mapping_synchronize(const gpuc_mapping *mapping, struct error *err)
{
    const struct import *import = mapping_of(mapping)->attachment->import;

    return import ? import_synchronize(import, err) : GPUC_OK;
}
