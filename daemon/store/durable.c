#include "store/durable.h"

#include <stdlib.h>

#include "store/disk/copy.h"
#include "store/disk/file_image.h"

static void store_set_lost(struct store *store, struct block *block, bool is_lost)
{
    store->n_lost += (size_t)is_lost - block->is_lost;
    block->is_lost = is_lost;
}

static void store_lose(struct store *store, struct vector *vector, const char *reason)
{
    log_error("'%s' of user %u is lost: %s", vector->name.text, vector->name.uid, reason);
    store_set_lost(store, vector->hold.block, true);
}

void store_lose_image(struct store *store, struct image *image, const char *reason)
{
    struct vector *vector = file_image_of(image)->file->vector;

    if (vector && vector->hold.block && vector->hold.block->image == image &&
        !vector_is_lost(vector))
        store_lose(store, vector, reason);
}

/* Give a vector that is not committed yet a block whose bytes are in its file. */
static gpuc_status vector_place_on_disk(struct vector *vector, struct error *err)
{
    uint64_t size_bytes = round_up(type_bytes(&vector->type), IR_BUFFER_ALIGN);
    struct image *image = size_bytes ? file_image_new(vector->file, 0) : NULL;
    struct block *block = image ? block_new_away(size_bytes, image) : NULL;

    if (size_bytes && !block) {
        image_unref(image);
        return error_no_memory(err);
    }
    vector->capacity = type_rows(&vector->type);
    vector->torn = vector->awaits_commit = false;
    return vector_set_block(vector, block, err);
}

/* A vector that only the disk has. */
static gpuc_status store_adopt(struct store *store, struct vector *listed, struct error *err)
{
    gpuc_status st = vector_place_on_disk(listed, err);
    if (st != GPUC_OK)
        return st;

    store_link(store, listed);
    return store_restate(store, listed, err);
}

/* The device has lost or torn a version that the disk has whole. */
static gpuc_status store_mend(struct store *store, struct vector *vector, struct error *err)
{
    struct update update = { vector_ref(vector), vector_derive(vector, &vector->name) };
    gpuc_status st = update.after ? vector_place_on_disk(update.after, err) : error_no_memory(err);

    if (st == GPUC_OK)
        st = store_commit(store, &update, err);
    if (st == GPUC_OK)
        log_info("'%s' of user %u is taken from the disk again", vector->text, vector->name.uid);
    vector_unref(update.before);
    vector_unref(update.after);
    return st;
}

/* Give the catalog's vector its bytes, if it has none but those in its file. */
static gpuc_status store_reconnect(struct store *store, struct vector *vector, struct error *err)
{
    struct block *block = vector->hold.block;
    struct disk_file *file = vector->file;

    if (!disk_copy_has_rows_of(file->copy, vector))
        return GPUC_OK;
    if (block && block_tier(block) == TIER_DISK) {
        if (!(block->image = file_image_new(file, vector->hold.offset)))
            return error_no_memory(err);
        store_set_lost(store, block, false);
    } else if (vector_is_damaged(vector) && file->copy->version == vector->version) {
        return store_mend(store, vector, err);
    }
    return GPUC_OK;
}

/* `listed` is what the index says of its file. */
static gpuc_status store_reconcile(struct store *store, struct vector *listed, bool is_ours,
                                   struct error *err)
{
    struct disk_file *file = listed->file;
    gpuc_status st = GPUC_OK;

    if (file->vector)
        st = store_reconnect(store, file->vector, err);
    else if (!is_ours)
        st = store_adopt(store, listed, err);
    if (st != GPUC_OK)
        return st;

    struct vector *vector = file->vector;
    bool is_only_here = vector && block_tier(vector->hold.block) == TIER_DISK;
    bool is_missing = disk_file_has_chunks(file) && !file->is_on_disk;
    if (is_missing && is_only_here)
        store_lose(store, vector, "its file is missing from the state folder");
    else if (is_missing)
        disk_file_set_copy(file, NULL);

    /* Nobody knows what a later version has overwritten, so the chunks' checksums have to tell. */
    if (vector && !is_only_here && (is_missing || vector->version != listed->version))
        backlog_add(&store->backlog, file, RANGE_ALL);
    else if (!vector || !vectors_match_on_disk(vector, listed))
        backlog_add(&store->backlog, file, (struct range){ 0 });
    return GPUC_OK;
}

/* Neither another store's vector nor this one's may take the other's place unasked. */
static gpuc_status store_check_conflict(struct store *store, const struct vector *listed,
                                        struct error *err)
{
    const struct vector *same_file = listed->file->vector;

    if (same_file ? same_file->version >= listed->version : !store_find(store, &listed->name))
        return GPUC_OK;
    log_error("'%s' of user %u is both in the state folder and on the device", listed->name.text,
              listed->name.uid);
    return error_set(err, GPUC_E_UNAVAILABLE,
                     "it has a vector whose name is in use, which the log names; remove the one on "
                     "the device, and restart the daemon");
}

/* Unpack the whole index into `listed`, before anything is changed on the strength of it. */
static gpuc_status store_list_disk(struct store *store, struct vector **listed, bool is_ours,
                                   struct error *err)
{
    struct index *index = &store->disk.index;
    struct index_reading reading = { &store->disk.manifest, &store->quotas, &store->files };
    gpuc_status st = GPUC_OK;

    for (struct index_entry *entry = NULL; st == GPUC_OK && (entry = index_next(index, entry));
         listed++) {
        st = index_unpack(index, entry, &reading, listed, err);
        if (st == GPUC_OK && !is_ours)
            st = store_check_conflict(store, *listed, err);
    }
    creator_unref(reading.latest_creator);
    return st;
}

static gpuc_status store_refuse_disk(struct store *store, struct error *err)
{
    if (err->code == GPUC_E_NO_MEMORY)
        return err->code;
    error_set(&store->disk_refusal, GPUC_E_IO, "the state folder %s is not being used: %s",
              store->disk.folder.path, err->message);
    log_error("%s", store->disk_refusal.message);
    return GPUC_OK;
}

/* `listed` has room for a vector of each entry. */
static gpuc_status store_take_disk(struct store *store, struct vector **listed, struct error *err)
{
    struct disk *disk = &store->disk;
    const char *store_id = store->journal.header.identity.store;
    bool is_ours = strncmp(disk->manifest.store, store_id, sizeof disk->manifest.store) == 0;

    gpuc_status st = store_list_disk(store, listed, is_ours, err);
    if (st == GPUC_OK)
        st = disk_sweep(disk, &store->files, err);
    if (st != GPUC_OK)
        return store_refuse_disk(store, err);

    /* The counters start at the time, but a clock can be set back. */
    store->last_version = max_u64(store->last_version, disk->manifest.last_number);
    store->heap.last_id = max_u64(store->heap.last_id, disk->manifest.last_number);
    for (; st == GPUC_OK && *listed; listed++)
        st = store_reconcile(store, *listed, is_ours, err);
    if (st != GPUC_OK)
        return st;

    for (struct disk_file *file = NULL; (file = disk_files_next(&store->files, file));)
        if (file->vector && !file->entry)
            backlog_add(&store->backlog, file, RANGE_ALL);
    if (!is_ours)
        disk_claim(disk, store_id);
    store->disk_refusal.code = GPUC_OK;
    return GPUC_OK;
}

gpuc_status store_open_disk(struct store *store, const char *path, struct error *err)
{
    struct disk *disk = &store->disk;

    if (!path)
        return GPUC_OK;

    /* A disk that has failed must not keep the vectors on the device from being served. */
    gpuc_status st = folder_open(&disk->folder, path, err);
    if (st != GPUC_OK && (disk->folder.fd >= 0 || !store->journal.header.n_runs))
        return st;
    if (st != GPUC_OK || disk_read(disk, err) != GPUC_OK)
        return store_refuse_disk(store, err);

    struct vector **listed = calloc(disk->index.n_entries + 1, sizeof(struct vector *));
    st = listed ? store_take_disk(store, listed, err) : error_no_memory(err);
    for (size_t i = 0; listed && listed[i]; i++)
        vector_unref(listed[i]);
    free(listed);
    if (st == GPUC_OK && store->disk_refusal.code == GPUC_OK && store->n_durable)
        log_info("%zu vectors are durable, in %s", store->n_durable, path);
    return st;
}
