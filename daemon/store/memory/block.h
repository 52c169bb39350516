/*
 * A block is the device memory of one value. It lives as long as anything holds it. Loop thread.
 *
 * The first hold in a block's list pays for it. A vector's hold goes to the front and a reader's to
 * the back, so the owner pays while the value has a name, and after that whoever keeps it from
 * being freed. A reader therefore cannot use up another user's quota by holding old versions.
 */
#pragma once

#include "store/base/lock.h"
#include "store/base/moment.h"
#include "store/base/quota.h"
#include "store/memory/allocation.h"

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

struct block {
    struct allocation *allocation; /* The first, if it has grown by pieces. */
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
};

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
