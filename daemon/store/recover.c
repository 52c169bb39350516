#include "store/recover.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/durable.h"
#include "store/memory/pieces.h"
#include "store/persist/catalog.h"
#include "store/rollback.h"

#define CATALOG_NAME "catalog"

/*
 * An allocation that cannot be imported is lost, but keeps its descriptor, since a later daemon may
 * be able to import it. Returns NULL if host memory runs out.
 */
static struct allocation *recover_allocation(struct store *store, const struct catalog_place *place)
{
    struct backend *be = store->device->backend;
    struct allocation *allocation = calloc(1, sizeof *allocation);
    struct error err = { .message = "its descriptor is missing" };

    if (!allocation)
        return NULL;
    allocation->id = place->allocation;
    allocation->kind = (enum allocation_kind)place->kind;
    allocation->memory.size_bytes = place->allocation_bytes;
    allocation->memory.fd =
        supervisor_take(store->supervisor, allocation_name(allocation->id).text);
    if (allocation->memory.fd < 0 || be->ops->import(be, &allocation->memory, &err) != GPUC_OK) {
        log_error("allocation %" PRIu64 " is lost, and the vectors in it: %s", allocation->id,
                  err.message);
        allocation->memory.address = 0;
    }
    return heap_adopt(&store->heap, allocation) ? allocation : NULL;
}

/* Give each place its block, which nobody pays for yet. They come by allocation, then by offset. */
static gpuc_status recover_places(struct store *store, struct catalog_place **places,
                                  struct error *err)
{
    struct allocation *allocation = NULL;
    struct host_file *file = NULL;

    for (; *places; places++) {
        struct catalog_place *place = *places;

        if (place->kind == CATALOG_HOST_FILE) {
            if (!file || file->id != place->allocation)
                file = host_recover_file(&store->host, place->allocation, place->allocation_bytes);
            if (!file ||
                !(place->part = host_place(&store->host, file,
                                           (struct range){ place->offset, place->size_bytes })))
                return error_no_memory(err);
            continue;
        }
        if (!allocation || allocation->id != place->allocation)
            allocation = recover_allocation(store, place);

        struct block *block =
            allocation ? heap_place(allocation, place->offset, place->size_bytes) : NULL;
        if (!block)
            return error_no_memory(err);
        hold_own(&place->hold, block, NULL);
    }
    return GPUC_OK;
}

struct blocking_opener {
    struct span_opener opener;
    struct backend *backend;
    bool failed;
};

static gpuc_status open_span_now(struct span_opener *opener, struct span *span)
{
    struct blocking_opener *blocking = CONTAINER_OF(opener, struct blocking_opener, opener);
    gpuc_status st = span_open(span, blocking->backend, opener->err);

    blocking->failed = st != GPUC_OK;
    return st;
}

/*
 * Map a block's pieces as one array again. If any cannot be imported or mapped, the block is lost.
 */
static gpuc_status recover_range(struct store *store, const struct catalog_entry *entry,
                                 struct error *err)
{
    struct blocking_opener blocking = { { open_span_now, err }, store->device->backend };
    struct block *block = entry->place->hold.block;
    struct quota *owner = entry->vector->hold.quota;
    const struct catalog_place *piece;

    for (piece = entry->place->next_piece; piece; piece = piece->next_piece)
        block->is_lost |= piece->hold.block->is_lost;

    for (piece = entry->place->next_piece; piece || block->is_ring != entry->is_ring;) {
        gpuc_status st = piece ? block_add_piece(block, piece->hold.block, owner, &blocking.opener)
                               : block_close_ring(block, owner, &blocking.opener);
        if (blocking.failed) {
            log_error("'%s' of user %u is lost: %s", entry->vector->text, owner->uid, err->message);
            block->is_lost = true;
            blocking.failed = false;
        } else if (st != GPUC_OK) {
            return st;
        } else if (piece) {
            piece = piece->next_piece;
        }
    }
    return GPUC_OK;
}

/* Give a vector that is not on the device its block, which is lost until it has an image. */
static gpuc_status recover_away(struct catalog_entry *entry, struct error *err)
{
    struct vector *vector = entry->vector;
    struct block *block = block_new_away(entry->away_bytes, NULL);
    if (!block)
        return error_no_memory(err);

    block->is_ring = entry->is_ring;
    block->is_lost = true;
    hold_own(&vector->hold, block, vector->hold.quota);
    vector->hold.offset = entry->offset;
    return GPUC_OK;
}

/* Mapping a pack writes all its entries, but unmapping only one, so the fewest mappers count. */
static void recover_exposure(struct store *store, const struct catalog_entry *entry)
{
    struct allocation *allocation = vector_allocation(entry->vector);
    struct exposure *exposure = &allocation->exposure;
    struct mappers mappers = entry->mappers;

    if (exposure->owner) {
        mappers.n_all = min_u64(mappers.n_all, exposure->mappers.n_all);
        mappers.n_writers = min_u64(mappers.n_writers, exposure->mappers.n_writers);
    }
    exposure->n_members = allocation->kind == ALLOCATION_PACK ? entry->n_members : 0;
    exposure_open(&store->heap.exposures, allocation, entry->vector->hold.quota);
    exposure_set_mappers(allocation, mappers);
}

/* Give a block that is away its image on the host. It stays lost if any part's file is. */
static gpuc_status recover_image(struct store *store, struct catalog_entry *entry,
                                 struct error *err)
{
    struct block *block = entry->vector->hold.block;
    struct host_image *image = host_image_new(&store->host, entry->image_range);
    struct catalog_place *place = entry->image;
    if (!image)
        return error_no_memory(err);

    block->is_lost = false;
    for (; place && host_image_add(image, place->part); place = place->next_piece) {
        block->is_lost |= !host_part_file(place->part)->bytes;
        place->part = NULL;
    }
    block_set_image(block, &image->image);
    image_unref(&image->image);
    return place ? error_no_memory(err) : GPUC_OK;
}

/* Give an entry's vector its block and its name. */
static gpuc_status recover_vector(struct store *store, struct catalog_entry *entry,
                                  struct error *err)
{
    struct vector *vector = entry->vector;

    if (entry->lifeline.given &&
        !(vector->life.lifeline = lifeline_recover(&store->lifelines, entry->lifeline.id)))
        return error_no_memory(err);
    if (entry->file_id && !(vector->file = disk_files_get(&store->files, entry->file_id)))
        return error_no_memory(err);
    if (vector->file && vector->file->vector)
        return journal_damaged(err, "two vectors share a file");
    if (entry->place) {
        gpuc_status st = recover_range(store, entry, err);
        if (st != GPUC_OK)
            return st;
        hold_own(&vector->hold, entry->place->hold.block, vector->hold.quota);
        vector->hold.offset = entry->offset;
    } else if (entry->away_bytes && recover_away(entry, err) != GPUC_OK) {
        return err->code;
    }
    if (entry->is_on_host && recover_image(store, entry, err) != GPUC_OK)
        return err->code;
    if (vector_is_exposed(vector))
        recover_exposure(store, entry);
    store_link(store, vector);
    return GPUC_OK;
}

static gpuc_status recover_catalog(struct store *store, int fd, struct error *err)
{
    const struct backend *be = store->device->backend;
    struct catalog catalog = { .quotas = &store->quotas };
    struct catalog_place **places = NULL;
    struct catalog_entry *entry = NULL;

    gpuc_status st = journal_open(&store->journal, fd, be->name, be->uuid, err);
    if (st == GPUC_OK)
        st = journal_replay(&store->journal, catalog_apply, &catalog, err);
    if (st == GPUC_OK)
        st = catalog_sort(&catalog, &places, err);
    if (st == GPUC_OK)
        st = recover_places(store, places, err);
    while (st == GPUC_OK && (entry = catalog_next(&catalog, entry)))
        st = recover_vector(store, entry, err);

    store->last_version = catalog.counters.version;
    store->heap.last_id = catalog.counters.allocation;
    while (st == GPUC_OK && (entry = catalog_next(&catalog, entry)))
        st = store_roll_back(store, entry, err);
    /* Dropping the catalog's vectors frees their memory, which must stay with the supervisor. */
    if (st != GPUC_OK)
        store_stop(store);
    free(places);
    catalog_deinit(&catalog);
    return st;
}

static gpuc_status start_catalog(struct store *store, struct error *err)
{
    const struct backend *be = store->device->backend;
    gpuc_status st = journal_create(&store->journal, be->name, be->uuid, err);

    return st == GPUC_OK ? supervisor_store(store->supervisor, CATALOG_NAME, store->journal.fd, err)
                         : st;
}

/*
 * Clients may still hold versions and allocation ids from an earlier store, which must neither
 * match anything in this one nor be waited for. So both counters start at the time in microseconds.
 * No store counts that fast, and a double holds such a number exactly, as readers of JSON need.
 */
static void store_start_counters(struct store *store)
{
    store->last_version = calendar_now_us();
    store->heap.last_id = store->last_version;
}

gpuc_status store_recover(struct store *store, const char *state_dir, struct error *err)
{
    int fd = supervisor_take(store->supervisor, CATALOG_NAME);
    gpuc_status st = fd >= 0 ? recover_catalog(store, fd, err) : start_catalog(store, err);

    if (st == GPUC_E_UNAVAILABLE) {
        store->unavailable = *err;
        return GPUC_OK;
    }
    if (st != GPUC_OK)
        return st;

    /* The other allocations were idle, or were made for writes that never committed. */
    supervisor_forget_untaken(store->supervisor);
    if (!store->last_version) /* The store is new, or has had no commit yet. */
        store_start_counters(store);
    st = store_open_disk(store, state_dir, err);
    if (st != GPUC_OK)
        return st;
    /* The last daemon may have given out stamps that no commit records, and its log has gone. */
    store->last_version = max_u64(store->last_version + 1, calendar_now_us());
    store->changes.last_stamp = store->changes.forgotten_stamp = store->last_version;

    /* The last daemon knew best why it ended, if it had the time to say. */
    const char *reason = store->journal.header.exit_reason;
    if (!*reason)
        reason = supervisor_last_exit(store->supervisor);
    if (store->journal.header.n_runs) {
        snprintf(store->last_restart, sizeof store->last_restart, "%s",
                 *reason ? reason : "killed or crashed");
        log_info("recovered %zu vectors (%zu torn, %zu lost); the last daemon: %s",
                 store->n_vectors, store->n_torn, store->n_lost, store->last_restart);
    }
    journal_count_run(&store->journal);
    return GPUC_OK;
}
