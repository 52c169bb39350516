#include "store/names/vector.h"

#include <stdlib.h>

struct vector *vector_new(const struct name *name, const gpuc_type *type, struct quota *owner)
{
    size_t text_size = strlen(name->text) + 1;
    struct vector *vector = malloc(sizeof *vector + text_size);
    if (!vector)
        return NULL;

    *vector = (struct vector){
        .name = { name->uid, vector->text, vector->text },
        .capacity = type_rows(type),
        .hold.quota = owner,
        .n_refs = 1,
    };
    memcpy(vector->text, name->text, text_size);
    if (!type_copy(&vector->type, type)) {
        free(vector);
        return NULL;
    }
    return vector;
}

struct vector *vector_derive(const struct vector *from, const struct name *name)
{
    struct vector *vector = vector_new(name, &from->type, from->hold.quota);
    if (!vector)
        return NULL;

    vector->capacity = from->capacity;
    vector->first_row = from->first_row;
    vector->spare_bytes = from->spare_bytes;
    vector->version = from->version;
    vector->gid = from->gid;
    vector->mode = from->mode;
    vector->torn = from->torn;
    life_inherit(&vector->life, &from->life);
    vector->file = disk_file_ref(from->file);
    vector->overwritten = from->overwritten;
    vector->awaits_commit = from->awaits_commit;
    hold_own(&vector->hold, from->hold.block, from->hold.quota);
    vector->hold.offset = from->hold.offset;
    return vector;
}

struct vector *vector_ref(struct vector *vector)
{
    if (vector)
        vector->n_refs++;
    return vector;
}

struct vector *vector_pin(struct vector *vector)
{
    vector->n_pins++;
    return vector;
}

void vector_unpin(struct vector *vector)
{
    if (--vector->n_pins || vector->n_refs)
        return;
    type_deinit(&vector->type);
    free(vector);
}

void vector_unref(struct vector *vector)
{
    if (!vector || --vector->n_refs)
        return;
    for (struct undo *undo = vector->undo, *older; undo; undo = older) {
        older = undo->older;
        undo_free(undo);
    }
    hold_release(&vector->hold);
    vector->undo = NULL;
    life_deinit(&vector->life);
    disk_file_unref(vector->file);
    vector->file = NULL;
    vector_unpin(vector_pin(vector)); /* That frees it, unless there is another pin. */
}

gpuc_status vector_set_block(struct vector *vector, struct block *block, struct error *err)
{
    struct quota *owner = vector->hold.quota;
    gpuc_status st = block_check_owner(block, owner, err);

    if (st == GPUC_OK) {
        hold_release(&vector->hold);
        hold_own(&vector->hold, block, owner);
        vector->spare_bytes = 0;
    }
    return st;
}

struct moment vector_last_use(const struct vector *vector)
{
    const struct block *block = vector->hold.block;

    if (block && block->n_mappings)
        return moment_now();
    if (block && block->unmapped.steady_ns > vector->life.used.steady_ns)
        return block->unmapped;
    return vector->life.used;
}

bool vector_is_lost(const struct vector *vector)
{
    return vector->hold.block && vector->hold.block->is_lost;
}

bool vector_is_exposed(const struct vector *vector)
{
    return vector_allocation(vector) && allocation_is_exposed(vector_allocation(vector));
}
