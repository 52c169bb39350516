/*
 * The host tier, which holds images in pinned host memory. Loop thread.
 *
 * Its files are all of one size, and everyone's images share them. An image is a list of parts, so
 * any free bytes will do for it, and a full tier takes at most an eighth of the descriptor store.
 * No client can map a file, and only an image's own bytes are ever read, so none is cleared.
 *
 * The image of a block that is back on the device is clean. It is charged to no one, and is kept
 * until its room is needed, so that evicting the block again copies nothing.
 */
#pragma once

#include "store/memory/heap.h"
#include "store/memory/host_file.h"

struct host_image {
    struct image image;
    struct host *host;
    struct block *clean_for; /* NULL unless it is clean. */
    TAILQ_ENTRY(host_image) link;
    uint64_t size_bytes; /* Of all its parts. */
    size_t n_parts;
    struct extent **parts;
};

struct host_request {
    struct range range;
    struct host_image **image; /* With NULL, the request only waits until all files are pinned. */
    struct error *err;
    /* Called once, perhaps before host_acquire returns. It must not call the tier. */
    void (*done)(struct host_request *request, gpuc_status status);

    TAILQ_ENTRY(host_request) link;
};

struct host {
    struct heap *heap; /* It gives out the ids, and counts the descriptors. */
    uint64_t limit_bytes, file_bytes;

    uint64_t reserved_bytes; /* In files. */
    uint64_t used_bytes;     /* In images, the clean ones too. */
    uint64_t clean_bytes;
    size_t n_files, n_images, n_clean;
    struct size_class {
        uint64_t n_images, most_bytes; /* The largest since there was none. */
    } by_size[64];                     /* By the highest bit of the size. */

    struct extents free, free_in_lost;
    uint64_t free_bytes;
    TAILQ_HEAD(, host_image) clean;  /* Oldest first. */
    LIST_HEAD(, host_file) unpinned; /* Those of an earlier daemon. */
    TAILQ_HEAD(, host_request) waiting;

    struct recycler recycler;
    struct recyclable batch; /* It stands for these files, which the slow call prepares. */
    struct host_file *batch_files[HOST_FILES_AT_ONCE];
    size_t n_batch_files;
    bool pins_ahead; /* A failure to pin turns this off. */
    bool closing;    /* Files that are destroyed stay in the descriptor store. */
};

void host_init(struct host *host, struct heap *heap, uint64_t limit_bytes);
void host_deinit(struct host *host); /* With no image left, after the loop has ended. */

/* Begin to pin the files of an earlier daemon, in the background. */
void host_start(struct host *host);

/* The most descriptors that the tier takes. */
size_t host_file_limit(const struct host *host);

/* How much more it can take, if every clean image goes. */
uint64_t host_room_bytes(const struct host *host);

/*
 * A vector can come back only if others have room to leave first. This is how much new data has to
 * leave free for that, once an image of `size_bytes` has been added.
 */
uint64_t host_swap_bytes(const struct host *host, uint64_t size_bytes);

/* Refuse new data on the device, if the two tiers together would then lack that room. */
gpuc_status host_check_new_data(const struct host *host, uint64_t size_bytes, struct error *err);

/* Drop the oldest clean image, if that helps to make room for `size_bytes`. False if not. */
bool host_drop_one_clean(struct host *host, uint64_t size_bytes);

/* The new image's bytes are arbitrary. */
void host_acquire(struct host *host, struct host_request *request);

/* NULL if the image is NULL, or of another tier. */
struct host_image *host_image_of(struct image *image);

static inline struct host_file *host_part_file(const struct extent *part)
{
    return CONTAINER_OF(part->region, struct host_file, region);
}

/*
 * How many bytes at the start of `part` lie in one window, and where. The address is known only
 * once the files are pinned, so ask for it only then.
 */
uint64_t host_image_find(const struct host_image *image, struct range part, char **bytes,
                         uint64_t *address);

/*
 * For recovery: take over a file, place its parts in order of offset, and add each to its image in
 * the image's order. They give NULL or false if memory runs out.
 */
struct host_file *host_recover_file(struct host *host, uint64_t id, uint64_t size_bytes);
struct extent *host_place(struct host *host, struct host_file *file, struct range range);
struct host_image *host_image_new(struct host *host, struct range range);
bool host_image_add(struct host_image *image, struct extent *part);

/* Give back a part that no image has taken. */
void host_give(struct host *host, struct extent *part);
