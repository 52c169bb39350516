/*
 * A reader is a range of one version of a value, which stays as it was through writes in place. It
 * takes no lock between reads. Instead, each write that commits gives the readers of its block the
 * old bytes that they lack, as patches, and a read takes each byte from a patch or else from the
 * block. A reader pays for its patches as for a held version. One that cannot have them is
 * overtaken, and its reads fail with CHANGED. Loop thread.
 */
#pragma once

#include "engine/engine.h"

struct reader {
    struct hold hold; /* Empty if the range is. */
    struct range range;
    uint64_t generation;     /* It has what it needs of the block's writes up to this one. */
    struct patches *patches; /* NULL until it needs one. Clones may share them. */
    LIST_ENTRY(reader) link;
};

/* Read a committed vector, even one that is being written in place. `quota` pays. */
void reader_open(struct reader *reader, const struct vector *vector, struct quota *quota);

/* Read what a block holds now. The task has locked the block, or owns it. */
void reader_open_block(struct reader *reader, struct block *block, struct range range,
                       struct quota *quota);

void reader_clone(struct reader *reader, struct reader *from);
void reader_close(struct reader *reader); /* Takes a zeroed struct. */

/* Waits. Copies `part`, which counts from the start of the reader's range, from any tier. */
gpuc_status reader_read(struct task *task, const struct reader *reader, struct range part,
                        struct sink to);

/* Whether some of the bytes of its version are gone. */
bool reader_is_overtaken(const struct reader *reader);

/* Waits for the block's lock, which reader_read needs. Release the claim even after a failure. */
gpuc_status reader_lock(struct task *task, const struct reader *reader, struct claim *claim);

/* Overtake the readers that start before `offset`. The task has locked the block exclusively. */
void readers_overtake(struct block *block, uint64_t offset);

/*
 * Waits. A write in place has taken effect, and its block is still locked: gives each reader what
 * it needs of the old bytes. Call it for a transaction's writes in their order. It may take the
 * task's slice. `round` counts for task_pace.
 */
void readers_patch(struct task *task, const struct undo *undo, size_t *round);
