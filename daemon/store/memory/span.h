/*
 * A span is a range of device addresses that is reserved, or a part of one at which an allocation
 * is mapped. That is besides the address that each allocation has by itself. The functions enter
 * the driver, so they run on a worker, or before or after the loop.
 *
 * CUDA makes a write through one mapping visible through another once its job has ended, and no
 * job here reads through one mapping what it writes through another.
 */
#pragma once

#include "store/memory/recycler.h"

struct span {
    enum { SPAN_RESERVED, SPAN_MAPPED } kind;
    uint64_t address; /* span_open fills it in for a range that it reserves. */
    /* A copy, since an allocation may be freed before its span is. A range has only the size. */
    struct memory memory;

    /* On the loop thread. */
    uint64_t start; /* Its offset in its range. */
    struct recyclable recyclable;
    LIST_ENTRY(span) link;
};

gpuc_status span_open(struct span *span, struct backend *be, struct error *err);
void span_close(const struct span *span, struct backend *be); /* A range goes after its parts. */
