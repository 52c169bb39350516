/* The operations that read elements: by name, and from a handle. Loop thread. */
#pragma once

#include "engine/transfer.h"

/* Where some bytes are, for the client. With neither `data` nor `handle`: in its buffer. */
struct portion {
    uint64_t size_bytes;
    const void *data;
    uint64_t handle;
};

struct reading {
    struct name name;
    struct maybe handle, if_version, offset, size, max_inline;
    struct pinned pinned;
};

/* `vector` is NULL for a read from a handle. */
typedef gpuc_status reading_answer(struct task *task, const struct vector *vector,
                                   struct portion portion);

gpuc_status get_start(struct task *task, const struct reading *reading, reading_answer *answer);
gpuc_status read_start(struct task *task, const struct reading *reading, reading_answer *answer);
