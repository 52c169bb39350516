#include "engine/names.h"

#include <stdlib.h>

static int name_use_compare(const struct name_use *a, const struct name_use *b)
{
    return name_compare(&a->name, &b->name);
}

TREE_DEFINE(names, name_use, node, name_use_compare)

struct name_use *names_ref(struct names *names, const struct name *name)
{
    struct name_use *use = RB_FIND(names, names, &(struct name_use){ .name = *name });
    if (use) {
        use->n_refs++;
        return use;
    }

    size_t text_size = strlen(name->text) + 1;
    use = malloc(sizeof *use + text_size);
    if (!use)
        return NULL;
    *use = (struct name_use){ .name = { name->uid, use->text, use->text }, .n_refs = 1 };
    memcpy(use->text, name->text, text_size);
    lock_init(&use->lock);
    RB_INSERT(names, names, use);
    return use;
}

void names_unref(struct names *names, struct name_use *use)
{
    if (use && --use->n_refs == 0) {
        RB_REMOVE(names, names, use);
        free(use);
    }
}

bool names_has(struct names *names, const struct name *name)
{
    return RB_FIND(names, names, &(struct name_use){ .name = *name });
}
