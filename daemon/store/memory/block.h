/*
 * A block is the device memory of one value. It lives as long as anything holds it. Loop thread.
 *
 * The first hold in a block's list pays for it. A vector's hold goes to the front and a reader's to
 * the back, so the owner pays while the value has a name, and after that whoever keeps it from
 * being freed. A reader therefore cannot use up another user's quota by holding old versions.
 *
 * A block can move: it then keeps its size, its offsets and its holds, and trades only its memory.
 * One that is away has no device memory at all, and its bytes are in its image.
 */
#pragma once

#include "store/base/lock.h"
#include "store/base/moment.h"
#include "store/base/quota.h"
#include "store/memory/allocation.h"
#include "store/memory/image.h"

struct hold {
    struct block *block; /* NULL for a value of no bytes. */
    struct quota *quota; /* NULL if nobody pays through this hold. */
    /* Where the holder's bytes start. A window reuses no byte from here on while the hold lasts. */
    uint64_t offset;
    /* The block as the holder knows it. A write may have grown it since, and may yet fail. */
    uint64_t block_bytes;
    bool is_ring;
    TAILQ_ENTRY(hold) link;
};

/* What a block's payer has been charged for it. */
struct charge {
    struct quota *quota;
    enum block_role role;
    uint64_t device_bytes, host_bytes;
};

struct block {
    struct allocation *allocation; /* The first, if it has grown by pieces. NULL if it is away. */
    struct extent *extent;
    uint64_t address;
    uint64_t size_bytes;       /* What is charged, and may be used. */
    struct block_range *range; /* NULL until it grows: see pieces.h. */
    bool is_ring;              /* Offsets go on counting past its size, and wrap round. */
    bool is_lost;              /* Some of its memory failed to survive a restart. */

    TAILQ_HEAD(, hold) holds;
    struct lock lock;    /* Shared by readers; exclusive for a write in place. */
    uint64_t generation; /* Counts the writes in place. */
    LIST_HEAD(, reader) readers;
    size_t n_mappings, n_writable_mappings;
    struct moment unmapped;              /* When a mapping last ended. */
    void (*unheld)(struct block *block); /* Gives it back to the heap, after its last hold. */

    struct image *image;     /* While the block is on the device, a clean copy or NULL. */
    struct lock returning;   /* Held by the task that is bringing it back. */
    struct vector *vector;   /* The committed vector that has it, or NULL. */
    unsigned n_staged;       /* The updates of a large commit in progress that name it. */
    bool is_resident;        /* Its vector has been set to stay on the device. */
    bool is_parked;          /* It has no name yet, and a client keeps it between requests. */
    const struct move *move; /* The one that is copying it. Setting this to NULL calls that off. */

    struct charge charge;
    uint64_t used_ns;             /* These two are kept while it is movable. */
    TAILQ_ENTRY(block) used_link; /* In its payer's list. */
};

/* A block that is away from the start. It takes over `image`. NULL if memory runs out. */
struct block *block_new_away(uint64_t size_bytes, struct image *image);

static inline bool block_is_away(const struct block *block)
{
    return !block->allocation;
}

/* `block` may be NULL. One that is away with no image was on a disk that this daemon lacks. */
static inline enum tier block_tier(const struct block *block)
{
    if (!block || !block_is_away(block))
        return TIER_DEVICE;
    return block->image ? block->image->tier : TIER_DISK;
}

/* Whether it is on the device, and no client relies on its staying where it is. */
bool block_may_move(const struct block *block);

/* The two have the same size. Either may be away. */
void block_exchange_memory(struct block *block, struct block *other);

/* The block takes a reference to `image`. With NULL, it must be on the device. */
void block_set_image(struct block *block, struct image *image);

static inline void block_drop_image(struct block *block)
{
    block_set_image(block, NULL);
}

/* A parked block may move whenever it is not locked. `block` may be NULL. */
void block_set_parked(struct block *block, bool is_parked);

/* Put it last in line for eviction. `block` may be NULL. */
void block_note_use(struct block *block, uint64_t now_ns);

/* Bring its charge up to date, after a change to its vector or to whether it may move. */
void block_refile(struct block *block);

/* Who is charged for it. NULL if nobody is. */
struct quota *block_payer(const struct block *block);

/* Hold a block, which may be NULL, and pay for it from now on. This checks no limit. */
void hold_own(struct hold *hold, struct block *block, struct quota *quota);

/* Refuse if `hold_own` would take the user past the limit. */
gpuc_status block_check_owner(const struct block *block, const struct quota *quota,
                              struct error *err);

/*
 * Call it before `hold_borrow`. It refuses a user who is already past the limit, as happens when
 * the owners of the blocks that it borrowed let go of them.
 */
gpuc_status block_check_borrower(const struct block *block, const struct quota *quota,
                                 struct error *err);

/* Hold a block, and pay only once the earlier holders have gone. */
void hold_borrow(struct hold *hold, struct block *block, struct quota *quota);

/* Bring the holder's knowledge of its block up to date. */
void hold_note_growth(struct hold *hold);

/* Does nothing to an empty hold. Releasing a block's last hold frees the block. */
void hold_release(struct hold *hold);

/* Change the size, and the payer's charge with it. This checks no limit. */
void block_set_size(struct block *block, uint64_t size_bytes);

/* The lowest offset of any hold. No one can see the bytes before it. */
uint64_t block_first_held(const struct block *block);

/* The address of the bytes from `offset` on. `block` may be NULL. */
static inline uint64_t block_address(const struct block *block, uint64_t offset)
{
    if (!block)
        return 0;
    return block->address + (block->is_ring ? offset % block->size_bytes : offset);
}

static inline uint64_t hold_address(const struct hold *hold)
{
    return block_address(hold->block, hold->offset);
}
