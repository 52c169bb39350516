#include "engine/spill.h"

#include "engine/await.h"

/* The copies between a part of an image and the device, one for each window. */
struct crossing {
    struct copy_series series;
    const struct host_image *image;
    struct range left;
    uint64_t device_address;
    enum job_kind kind;
};

static bool crossing_next(struct copy_series *series, struct job *job)
{
    struct crossing *crossing = CONTAINER_OF(series, struct crossing, series);
    uint64_t on_host, on_device = crossing->device_address;

    if (!crossing->left.size_bytes)
        return false;

    uint64_t size_bytes = host_image_find(crossing->image, crossing->left, NULL, &on_host);
    *job = (struct job){
        .kind = crossing->kind,
        .to = crossing->kind == JOB_UPLOAD ? on_device : on_host,
        .from = crossing->kind == JOB_UPLOAD ? on_host : on_device,
        .size_bytes = size_bytes,
    };
    crossing->left = range_after(crossing->left, size_bytes);
    crossing->device_address += size_bytes;
    return true;
}

gpuc_status spill_write(struct task *task, const struct block *block, struct range range,
                        struct image **image)
{
    struct host_image *fresh;
    gpuc_status st = await_host_image(task, range, &fresh);
    if (st != GPUC_OK)
        return st;

    struct crossing crossing = {
        { crossing_next }, fresh, range, block_address(block, range.offset), JOB_READBACK
    };
    st = await_series(task, &crossing.series);
    if (st == GPUC_OK)
        *image = &fresh->image;
    else
        image_unref(&fresh->image);
    return st;
}

gpuc_status spill_read(struct task *task, struct image *image, struct range part, struct sink to)
{
    const struct host_image *source = host_image_of(image);

    if (!to.host) {
        struct crossing crossing = { { crossing_next }, source, part, to.address, JOB_UPLOAD };
        gpuc_status st = await_host_image(task, (struct range){ 0 }, NULL);

        return st == GPUC_OK ? await_series(task, &crossing.series) : st;
    }

    while (part.size_bytes) {
        char *from;
        uint64_t size_bytes = host_image_find(source, part, &from, NULL);

        if (task_should_end(task))
            return task_refuse_cancelled(task);
        await_memcpy(task, to.host, from, size_bytes);
        to = sink_after(to, size_bytes);
        part = range_after(part, size_bytes);
    }
    return GPUC_OK;
}

void spill_fill(struct task *task, struct image *image, struct range part, const char *from)
{
    while (part.size_bytes) {
        char *to;
        uint64_t size_bytes = host_image_find(host_image_of(image), part, &to, NULL);

        await_memcpy(task, to, from, size_bytes);
        from += size_bytes;
        part = range_after(part, size_bytes);
    }
}
