#include "store/names/changes.h"

/* How many bytes the two have in common at their start. */
static size_t watch_common_size(const struct watch *a, const struct watch *b)
{
    size_t size = 0;

    while (size < a->size && size < b->size && a->text[size] == b->text[size])
        size++;
    return size;
}

/* Backwards, so that a search finds the nearest watch before a name, where its prefixes lie. */
static int watch_compare(const struct watch *b, const struct watch *a)
{
    if (a->uid != b->uid)
        return compare_u64(a->uid, b->uid);

    int order = memcmp(a->text, b->text, min_u64(a->size, b->size));
    if (order)
        return order;
    return a->size != b->size ? compare_u64(a->size, b->size) : compare_u64(a->id, b->id);
}

TREE_DEFINE(watch_tree, watch, node, watch_compare)

void watch_start(struct changes *changes, struct watch *watch)
{
    watch->id = ++changes->last_watch_id;
    RB_INSERT(watch_tree, &changes->watches, watch);
}

void watch_stop(struct changes *changes, struct watch *watch)
{
    if (watch->id)
        RB_REMOVE(watch_tree, &changes->watches, watch);
    watch->id = 0;
}

/*
 * This visits the longest prefix first. When it meets a watch that is no prefix of the name, the
 * rest can be no longer than what those two share, so it skips all that lie between.
 */
static void watches_notify(struct changes *changes, const struct name *name, struct vector *before,
                           struct vector *after)
{
    struct watch key = { name->uid, name->text, strlen(name->text) + 1, .id = UINT64_MAX };
    struct watch *watch = RB_NFIND(watch_tree, &changes->watches, &key);

    while (watch && watch->uid == name->uid) {
        key.size = watch_common_size(watch, &key);
        if (key.size < watch->size) {
            watch = RB_NFIND(watch_tree, &changes->watches, &key);
            continue;
        }

        struct watch *next = RB_NEXT(watch_tree, NULL, watch);
        if (!watch->changed(watch, before, after))
            watch_stop(changes, watch);
        watch = next;
    }
}

void changes_note(struct changes *changes, struct vector *before, struct vector *after)
{
    const struct name *name = after ? &after->name : &before->name;
    struct logged_change *change = &changes->log[changes->n_logged++ % CHANGES_REMEMBERED];

    changes->forgotten_stamp = max_u64(changes->forgotten_stamp, change->stamp);
    change->stamp = changes->last_stamp;
    change->uid = name->uid;
    change->before = vector_sharing(before);
    change->after = vector_sharing(after);
    memcpy(change->text, name->text, strlen(name->text) + 1);
    watches_notify(changes, name, before, after);
}

bool changes_since(const struct changes *changes, const struct credentials *who,
                   const struct name *prefix, uint64_t stamp)
{
    size_t prefix_size = strlen(prefix->text);

    if (stamp < changes->forgotten_stamp)
        return true;
    for (uint64_t age = 1; age <= min_u64(changes->n_logged, CHANGES_REMEMBERED); age++) {
        const struct logged_change *change =
            &changes->log[(changes->n_logged - age) % CHANGES_REMEMBERED];

        if (change->stamp <= stamp)
            break;
        if (change->uid == prefix->uid && strncmp(change->text, prefix->text, prefix_size) == 0 &&
            access_may_see_change(who, change->uid, change->before, change->after))
            return true;
    }
    return false;
}
