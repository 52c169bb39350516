#include "store/memory/span.h"

gpuc_status span_open(struct span *span, struct backend *be, struct error *err)
{
    if (span->kind == SPAN_RESERVED)
        return be->ops->reserve(be, span->memory.size_bytes, &span->address, err);
    return be->ops->map_at(be, span->address, &span->memory, err);
}

void span_close(const struct span *span, struct backend *be)
{
    if (span->kind == SPAN_RESERVED)
        be->ops->unreserve(be, span->address, span->memory.size_bytes);
    else
        be->ops->unmap_at(be, span->address, span->memory.size_bytes);
}
