#include "store/memory/host.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "wire/text.h"

enum {
    IDLE_MS = 3000,
    DESCRIPTOR_SHARE = 8,
    SMALL_FILE_BYTES = 32 << 20,
    FILE_ALIGN = 64 << 10, /* A whole number of pages on any machine. */
    MAX_PARTS = 4096,      /* Each takes a place in the vector's catalog entry. */
};

#define HOST_OF(pointer) CONTAINER_OF(pointer, struct host, recycler)
#define FILE_OF(item) CONTAINER_OF(item, struct host_file, recyclable)

/* Files */

static void host_count_file(struct host *host, struct host_file *file)
{
    file->host = host;
    host->reserved_bytes += file->size_bytes;
    host->n_files++;
    host->heap->n_other_descriptors++;
}

/* The file has been counted. It is destroyed if memory runs out. */
static bool host_adopt(struct host *host, struct host_file *file)
{
    if (!region_init(&file->region, file->bytes ? &host->free : &host->free_in_lost, file->id,
                     file->size_bytes)) {
        recycler_discard(&host->recycler, &file->recyclable);
        return false;
    }
    host->free_bytes += file->bytes ? file->size_bytes : 0;
    recycler_keep(&host->recycler, &file->recyclable, true);
    return true;
}

struct host_file *host_recover_file(struct host *host, uint64_t id, uint64_t size_bytes)
{
    struct host_file *file = host_file_new(id, size_bytes);
    struct error err;
    if (!file)
        return NULL;

    file->fd = supervisor_take(host->heap->supervisor, allocation_name(id).text);
    if (host_file_import(file, &err) != GPUC_OK)
        log_error("host memory %" PRIu64 " is lost, and the vectors in it: %s", id, err.message);
    host_count_file(host, file);
    if (!host_adopt(host, file))
        return NULL;

    file->awaits_pinning = file->bytes;
    if (file->awaits_pinning)
        LIST_INSERT_HEAD(&host->unpinned, file, link);
    return file;
}

static void file_leave_unpinned(struct host_file *file)
{
    if (file->awaits_pinning)
        LIST_REMOVE(file, link);
    file->awaits_pinning = false;
}

/* Parts */

static struct extent *host_take(struct host *host, struct extent *room, struct range range)
{
    struct host_file *file = host_part_file(room);
    bool was_idle = region_is_empty(room->region);
    struct extent *part = extent_take(room, range.offset, range.size_bytes);
    if (!part)
        return NULL;

    if (was_idle)
        recycler_reuse(&host->recycler, &file->recyclable);
    host->used_bytes += range.size_bytes;
    host->free_bytes -= file->bytes ? range.size_bytes : 0;
    return part;
}

struct extent *host_place(struct host *host, struct host_file *file, struct range range)
{
    return host_take(host, region_last(&file->region), range);
}

void host_give(struct host *host, struct extent *part)
{
    struct host_file *file = host_part_file(part);

    host->used_bytes -= part->size_bytes;
    host->free_bytes += file->bytes ? part->size_bytes : 0;
    extent_give(part);
    if (region_is_empty(&file->region))
        recycler_keep(&host->recycler, &file->recyclable, true);
}

/* Images */

struct host_image *host_image_of(struct image *image)
{
    return image && image->tier == TIER_HOST ? CONTAINER_OF(image, struct host_image, image) : NULL;
}

static struct size_class *image_size_class(const struct host_image *image)
{
    return &image->host->by_size[63 - __builtin_clzll(image->image.range.size_bytes | 1)];
}

static void on_image_set_clean(struct image *base, struct block *block)
{
    struct host_image *image = CONTAINER_OF(base, struct host_image, image);
    struct host *host = image->host;

    if (block && !image->clean_for) {
        TAILQ_INSERT_TAIL(&host->clean, image, link);
        host->clean_bytes += image->size_bytes;
        host->n_clean++;
    } else if (!block && image->clean_for) {
        TAILQ_REMOVE(&host->clean, image, link);
        host->clean_bytes -= image->size_bytes;
        host->n_clean--;
    }
    image->clean_for = block;
}

static void on_image_free(struct image *base)
{
    struct host_image *image = CONTAINER_OF(base, struct host_image, image);
    struct size_class *peers = image_size_class(image);

    for (size_t i = 0; i < image->n_parts; i++)
        host_give(image->host, image->parts[i]);
    image->host->n_images--;
    if (--peers->n_images == 0)
        peers->most_bytes = 0;
    free(image->parts);
    free(image);
}

struct host_image *host_image_new(struct host *host, struct range range)
{
    struct host_image *image = malloc(sizeof *image);
    if (!image)
        return NULL;

    *image =
        (struct host_image){ { TIER_HOST, range, 1, on_image_free, on_image_set_clean }, host };

    struct size_class *peers = image_size_class(image);
    peers->n_images++;
    peers->most_bytes = max_u64(peers->most_bytes, range.size_bytes);
    host->n_images++;
    return image;
}

bool host_image_add(struct host_image *image, struct extent *part)
{
    struct extent **parts = reallocarray(image->parts, image->n_parts + 1, sizeof(struct extent *));
    if (!parts)
        return false;

    image->parts = parts;
    parts[image->n_parts++] = part;
    image->size_bytes += part->size_bytes;
    return true;
}

uint64_t host_image_find(const struct host_image *image, struct range part, char **bytes,
                         uint64_t *address)
{
    uint64_t offset = part.offset - image->image.range.offset;
    struct extent *const *extent = image->parts;

    assert(range_overlap(part, image->image.range).size_bytes == part.size_bytes);
    for (; offset >= (*extent)->size_bytes; extent++)
        offset -= (*extent)->size_bytes;

    const struct host_file *file = host_part_file(*extent);
    uint64_t at = (*extent)->offset + offset, in_window = at % HOST_WINDOW_BYTES;
    if (bytes)
        *bytes = file->bytes + at;
    if (address)
        *address = file->addresses[at / HOST_WINDOW_BYTES] + in_window;
    return min_u64(part.size_bytes,
                   min_u64((*extent)->size_bytes - offset, HOST_WINDOW_BYTES - in_window));
}

/* Requests */

uint64_t host_room_bytes(const struct host *host)
{
    return host->limit_bytes - min_u64(host->used_bytes - host->clean_bytes, host->limit_bytes);
}

uint64_t host_swap_bytes(const struct host *host, uint64_t size_bytes)
{
    uint64_t most_bytes = host->limit_bytes / 2; /* It would take the whole tier to swap more. */
    uint64_t largest_bytes = size_bytes <= most_bytes ? size_bytes : 0;

    for (size_t i = 0; i < ARRAY_LEN(host->by_size); i++)
        if (host->by_size[i].most_bytes <= most_bytes)
            largest_bytes = max_u64(largest_bytes, host->by_size[i].most_bytes);

    /* Small values give memory back only by the slab, so a little more of them may have to go. */
    uint64_t slack_bytes = min_u64(host->heap->slab_bytes, host->limit_bytes / 8);
    return largest_bytes ? min_u64(largest_bytes + slack_bytes, most_bytes) : 0;
}

gpuc_status host_check_new_data(const struct host *host, uint64_t size_bytes, struct error *err)
{
    const struct heap *heap = host->heap;
    uint64_t away_bytes = host->used_bytes - host->clean_bytes;

    if (!away_bytes || !host->limit_bytes || size_bytes > heap->limit_bytes)
        return GPUC_OK;

    uint64_t swap_bytes = host_swap_bytes(host, 0);
    if (heap->used_bytes + size_bytes + swap_bytes <= heap->limit_bytes + host_room_bytes(host))
        return GPUC_OK;
    return error_set(err, GPUC_E_NO_MEMORY,
                     "out of device memory, and the host tier is full: %s is needed; the device "
                     "holds %s of %s, and the host %s of %s, with %s kept free for vectors to "
                     "trade places; remove some vectors, or raise --spill-limit",
                     size_text(size_bytes).text, size_text(heap->used_bytes).text,
                     size_text(heap->limit_bytes).text, size_text(away_bytes).text,
                     size_text(host->limit_bytes).text, size_text(swap_bytes).text);
}

bool host_drop_one_clean(struct host *host, uint64_t size_bytes)
{
    bool helps = host->used_bytes + size_bytes > host->limit_bytes &&
                 size_bytes <= host_room_bytes(host) && !TAILQ_EMPTY(&host->clean);

    if (helps)
        block_drop_image(TAILQ_FIRST(&host->clean)->clean_for);
    return helps;
}

/* Drop clean images, the oldest first, until no more than `used_bytes` are in use. */
static void host_drop_clean(struct host *host, uint64_t used_bytes)
{
    while (host->used_bytes > used_bytes && !TAILQ_EMPTY(&host->clean))
        block_drop_image(TAILQ_FIRST(&host->clean)->clean_for);
}

/* Cut an image from the free bytes, which are enough, in as few parts as they allow. */
static gpuc_status host_cut(struct host *host, struct host_request *request, uint64_t size_bytes)
{
    struct host_image *image = host_image_new(host, request->range);
    gpuc_status st = image ? GPUC_OK : error_no_memory(request->err);

    while (st == GPUC_OK && image->size_bytes < size_bytes) {
        uint64_t left_bytes = size_bytes - image->size_bytes;
        struct extent *room = extents_find(&host->free, left_bytes);

        room = room ? room : extents_largest(&host->free);

        struct extent *part = host_take(
            host, room, (struct range){ room->offset, min_u64(room->size_bytes, left_bytes) });
        if (!part || !host_image_add(image, part)) {
            if (part)
                host_give(host, part);
            st = error_no_memory(request->err);
        } else if (image->n_parts > MAX_PARTS) {
            st = error_set(request->err, GPUC_E_NO_MEMORY,
                           "the host tier's free bytes are too scattered to hold %s",
                           size_text(size_bytes).text);
        }
    }
    if (st == GPUC_OK)
        *request->image = image;
    else if (image)
        image_unref(&image->image);
    return st;
}

/*
 * Start making files for `size_bytes` more. False if the limits allow none. Several take no longer
 * than one, so a growing tier doubles, and what stays unused soon expires.
 */
static bool host_grow(struct host *host, uint64_t size_bytes)
{
    size_t n_wanted = max_u64((size_bytes - 1) / host->file_bytes + 1, host->n_files);

    n_wanted = min_u64(min_u64(n_wanted, host_files_at_once()), heap_descriptors_left(host->heap));
    host->n_batch_files = 0;
    while (host->n_batch_files < n_wanted && host->reserved_bytes < host->limit_bytes) {
        struct host_file *file =
            host_file_new(++host->heap->last_id,
                          min_u64(host->file_bytes, host->limit_bytes - host->reserved_bytes));
        if (!file)
            break;
        host_count_file(host, file);
        host->batch_files[host->n_batch_files++] = file;
    }
    if (host->n_batch_files)
        recycler_start_call(&host->recycler, &host->batch);
    return host->n_batch_files;
}

static void host_pin_some(struct host *host)
{
    struct host_file *file;
    size_t n_wanted = host_files_at_once();

    host->n_batch_files = 0;
    LIST_FOREACH(file, &host->unpinned, link)
        if (host->n_batch_files < n_wanted)
            host->batch_files[host->n_batch_files++] = file;
    recycler_start_call(&host->recycler, &host->batch);
}

static uint64_t request_bytes(const struct host_request *request)
{
    return round_up(request->range.size_bytes, IR_BUFFER_ALIGN);
}

static gpuc_status host_refuse(const struct host *host, struct host_request *request)
{
    return error_set(request->err, GPUC_E_NO_MEMORY,
                     "the host tier is full: %s is needed, and %s of --spill-limit %s is taken",
                     size_text(request_bytes(request)).text,
                     size_text(host->used_bytes - host->clean_bytes).text,
                     size_text(host->limit_bytes).text);
}

/* Serve or refuse a request, and set `status`. Returns false if it needs a slow call. */
static bool host_try(struct host *host, struct host_request *request, gpuc_status *status)
{
    uint64_t size_bytes = request_bytes(request);

    *status = GPUC_OK;
    if (!LIST_EMPTY(&host->unpinned) || !request->image)
        return LIST_EMPTY(&host->unpinned);
    if (size_bytes > host_room_bytes(host)) {
        *status = host_refuse(host, request);
        return true;
    }
    host_drop_clean(host, host->limit_bytes - size_bytes);
    if (size_bytes > host->free_bytes)
        return false;
    *status = host_cut(host, request, size_bytes);
    return true;
}

static void host_finish(struct host *host, struct host_request *request, gpuc_status status)
{
    TAILQ_REMOVE(&host->waiting, request, link);
    request->done(request, status);
}

/* No more files can be had. Returns whether dropping clean images makes room for the request. */
static bool host_make_do(struct host *host, const struct host_request *request)
{
    uint64_t size_bytes = request_bytes(request);

    if (size_bytes > host->free_bytes && size_bytes - host->free_bytes <= host->clean_bytes)
        host_drop_clean(host, host->used_bytes - (size_bytes - host->free_bytes));
    return size_bytes <= host->free_bytes;
}

/* Serve the waiting requests in order, until one of them needs a slow call. */
static void host_advance(struct recycler *recycler)
{
    struct host *host = HOST_OF(recycler);
    struct host_request *request;
    gpuc_status status;

    while (!recycler->busy && (request = TAILQ_FIRST(&host->waiting))) {
        if (host_try(host, request, &status))
            host_finish(host, request, status);
        else if (!LIST_EMPTY(&host->unpinned))
            host_pin_some(host);
        else if (!TAILQ_EMPTY(&recycler->retired))
            recycler_start_call(recycler, NULL);
        else if (!host_grow(host, request_bytes(request) - host->free_bytes) &&
                 !host_make_do(host, request))
            host_finish(host, request, host_refuse(host, request));
    }
    if (recycler_sweep(recycler) && host->pins_ahead && !LIST_EMPTY(&host->unpinned))
        host_pin_some(host);
}

void host_acquire(struct host *host, struct host_request *request)
{
    gpuc_status status;

    if (host_try(host, request, &status)) {
        request->done(request, status);
    } else {
        TAILQ_INSERT_TAIL(&host->waiting, request, link);
        host_advance(&host->recycler);
    }
}

/* The recycler's operations */

/* A new file's descriptor is stored before any commit can name it. */
static gpuc_status host_create(struct recycler *recycler, struct recyclable *batch,
                               struct error *err)
{
    struct host *host = CONTAINER_OF(batch, struct host, batch);
    bool are_new = host->batch_files[0]->fd < 0;
    gpuc_status st = host_files_prepare(host->batch_files, host->n_batch_files, host->heap->backend,
                                        &recycler->call.progress, err);

    for (size_t i = 0; are_new && i < host->n_batch_files; i++) {
        struct host_file *file = host->batch_files[i];

        if (host_file_is_pinned(file) &&
            supervisor_store(host->heap->supervisor, allocation_name(file->id).text, file->fd,
                             err) == GPUC_OK)
            continue;
        host_file_close(file, host->heap->backend, true);
        st = err->code;
    }
    return st;
}

static void host_created(struct recycler *recycler, struct recyclable *batch,
                         const struct error *failure)
{
    struct host *host = CONTAINER_OF(batch, struct host, batch);
    struct host_request *request = TAILQ_FIRST(&host->waiting);
    struct error no_memory;

    for (size_t i = 0; i < host->n_batch_files; i++) {
        struct host_file *file = host->batch_files[i];

        if (file->region.extents) { /* It is an earlier daemon's. */
            if (host_file_is_pinned(file))
                file_leave_unpinned(file);
        } else if (!file->bytes) {
            recycler_discard(recycler, &file->recyclable);
        } else if (!host_adopt(host, file)) {
            error_no_memory(&no_memory);
            failure = &no_memory;
        }
    }
    if (!failure)
        return;

    host->pins_ahead = false;
    if (request && !(LIST_EMPTY(&host->unpinned) && host_make_do(host, request))) {
        *request->err = *failure;
        host_finish(host, request, failure->code);
    }
}

static void host_retiring(struct recyclable *item)
{
    struct host_file *file = FILE_OF(item);

    file->host->free_bytes -= file->bytes ? file->size_bytes : 0;
    file_leave_unpinned(file);
    region_deinit(&file->region);
}

static void host_destroy(struct recycler *recycler, struct recyclable *item)
{
    struct host *host = HOST_OF(recycler);

    host_file_close(FILE_OF(item), host->heap->backend, !host->closing);
    if (!host->closing)
        supervisor_forget(host->heap->supervisor, allocation_name(FILE_OF(item)->id).text);
}

static void host_destroyed(struct recycler *recycler, struct recyclable *item)
{
    struct host *host = HOST_OF(recycler);

    host->reserved_bytes -= FILE_OF(item)->size_bytes;
    host->n_files--;
    host->heap->n_other_descriptors--;
    free(FILE_OF(item));
}

static const struct recycler_ops host_ops = {
    .idle_ms = IDLE_MS,
    .create = host_create,
    .created = host_created,
    .retiring = host_retiring,
    .destroy = host_destroy,
    .destroyed = host_destroyed,
    .advance = host_advance,
};

/* Starting and stopping */

void host_init(struct host *host, struct heap *heap, uint64_t limit_bytes)
{
    uint64_t installed_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    /* Its memory cannot be swapped out, so the machine would stop before a shortage showed. */
    limit_bytes = min_u64(limit_bytes, installed_bytes - installed_bytes / 4);
    *host = (struct host){ heap, limit_bytes - limit_bytes % FILE_ALIGN, .pins_ahead = true };
    TAILQ_INIT(&host->clean);
    TAILQ_INIT(&host->waiting);
    recycler_init(&host->recycler, &host_ops, heap->recycler.device);

    size_t most_files = max_u64(heap->allocation_limit / DESCRIPTOR_SHARE, 1);
    host->file_bytes =
        round_up(max_u64(limit_bytes / most_files + 1, min_u64(SMALL_FILE_BYTES, limit_bytes / 8)),
                 FILE_ALIGN);
}

size_t host_file_limit(const struct host *host)
{
    return (host->limit_bytes + host->file_bytes - 1) / host->file_bytes;
}

void host_start(struct host *host)
{
    host_advance(&host->recycler);
}

void host_deinit(struct host *host)
{
    host->closing = true;
    recycler_deinit(&host->recycler);
    assert(host->n_files == 0);
}
