/* The interpreter's steps on dense items: scans, sorts, selections and searches. Any thread. */
#include <assert.h>
#include <string.h>

#include "backend/cpu/fold.h"
#include "backend/cpu/step.h"
#include "ir/scalar.h"

enum { SHORT_ROW = 48, RADIX = 256, PROGRESS_ITEMS = 1 << 16 };

/* An item that is being sorted, and where it came from in its row. */
struct sort_entry {
    uint64_t key, place;
};

/* Dense items of one type. */
struct dense_items {
    unsigned char *bytes; /* NULL for an output that is absent. */
    gpuc_dtype dtype;
    size_t item_bytes;
};

/* The items of a span, from number `first` on. */
static struct dense_items items_at(const struct job *job, struct ir_span span, uint64_t first)
{
    struct dense_items items = { NULL, span.dtype, dtype_bytes(span.dtype) };

    if (span.n_items)
        items.bytes =
            pointer_at(job->buffers[span.buffer] + span.offset + first * items.item_bytes);
    return items;
}

static uint64_t items_get(struct dense_items items, uint64_t place)
{
    uint64_t bits = 0;

    assert(items.bytes);
    memcpy(&bits, items.bytes + place * items.item_bytes, items.item_bytes);
    return bits;
}

static void items_set(struct dense_items items, uint64_t place, uint64_t bits)
{
    if (items.bytes)
        memcpy(items.bytes + place * items.item_bytes, &bits, items.item_bytes);
}

/* Called for every item of a long loop. */
static void tick(struct job *job, uint64_t place)
{
    if (place % PROGRESS_ITEMS == 0)
        job_note_progress(job);
}

/* An unsigned number of the item's width, which sorts as the item should. */
static uint64_t items_key(struct dense_items items, uint64_t place, bool descending)
{
    uint64_t ones = UINT64_MAX >> (64 - 8 * items.item_bytes);
    uint64_t sign = ones ^ ones >> 1;
    uint64_t key = items_get(items, place);

    if (dtype_is_float(items.dtype)) {
        uint64_t size = key & ~sign;

        if (size > float_overflow(dtype_info(items.dtype)->format))
            return ones;
        key = key & sign ? sign - size : sign + size;
    } else if (dtype_is_signed(items.dtype)) {
        key ^= sign;
    } else if (items.dtype == GPUC_BOOL) {
        key = key != 0;
    }
    return descending ? key ^ ones : key;
}

static void insertion_sort(struct sort_entry *entries, uint64_t n)
{
    for (uint64_t i = 1; i < n; i++) {
        struct sort_entry entry = entries[i];
        uint64_t at = i;

        for (; at > 0 && entries[at - 1].key > entry.key; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* A stable sort by one byte of the key. */
static void radix_pass(struct job *job, const struct sort_entry *from, struct sort_entry *to,
                       uint64_t n, size_t shift)
{
    uint64_t starts[RADIX + 1] = { 0 };

    for (uint64_t i = 0; i < n; i++) {
        starts[(from[i].key >> shift) % RADIX + 1]++;
        tick(job, i);
    }
    for (size_t digit = 1; digit < RADIX; digit++)
        starts[digit] += starts[digit - 1];
    for (uint64_t i = 0; i < n; i++) {
        to[starts[(from[i].key >> shift) % RADIX]++] = from[i];
        tick(job, i);
    }
}

static void sort_row(struct job *job, const struct ir_step *step, uint64_t row,
                     struct sort_entry *entries)
{
    uint64_t n = ir_row_length(step);
    uint64_t n_kept = ir_row_results(step);
    struct dense_items in = items_at(job, step->inputs[0], row * n);
    struct dense_items values = items_at(job, step->outputs[0], row * n_kept);
    struct dense_items indices = items_at(job, step->outputs[1], row * n_kept);
    struct sort_entry *spare = entries + n;

    for (uint64_t i = 0; i < n; i++) {
        entries[i].key = items_key(in, i, step->rows.descending);
        entries[i].place = i;
        tick(job, i);
    }
    if (n <= SHORT_ROW)
        insertion_sort(entries, n);
    for (size_t byte = 0; n > SHORT_ROW && byte < in.item_bytes; byte++) {
        struct sort_entry *sorted = spare;

        radix_pass(job, entries, sorted, n, 8 * byte);
        spare = entries;
        entries = sorted;
    }
    for (uint64_t i = 0; i < n_kept; i++) {
        items_set(values, i, items_get(in, entries[i].place));
        items_set(indices, i, entries[i].place);
        tick(job, i);
    }
}

static void run_sort(struct job *job, const struct ir_step *step, void *memory)
{
    for (uint64_t row = 0; row < step->rows.n_rows; row++)
        sort_row(job, step, row, memory);
}

/* The radix sort moves a row's entries back and forth between two arrays. */
static uint64_t sort_memory_bytes(const struct ir_step *step)
{
    const uint64_t per_item = 2 * sizeof(struct sort_entry);

    return min_u64(ir_row_length(step), INT64_MAX / per_item) * per_item;
}

const struct interp_kind interp_sort = { run_sort, sort_memory_bytes };
const struct interp_kind interp_topk = { run_sort, sort_memory_bytes };

/* Minimum and maximum pass NaN on. */
static union ir_scalar scan_join(enum ir_reducer scan, gpuc_dtype dtype, union ir_scalar so_far,
                                 union ir_scalar item)
{
    bool floats = dtype_is_float(dtype);

    if (scan == IR_MIN || scan == IR_MAX)
        return fold_prefers(dtype, scan == IR_MAX, item, so_far) ? item : so_far;
    if (floats)
        return (union ir_scalar){ .f = scan == IR_SUM ? so_far.f + item.f : so_far.f * item.f };
    return (union ir_scalar){ .u = scan == IR_SUM ? so_far.u + item.u : so_far.u * item.u };
}

static void run_scan(struct job *job, const struct ir_step *step, void *memory)
{
    struct dense_items in = items_at(job, step->inputs[0], 0);
    struct dense_items heads = items_at(job, step->inputs[1], 0);
    struct dense_items out = items_at(job, step->outputs[0], 0);
    uint64_t length = heads.bytes ? step->inputs[0].n_items : ir_row_length(step);

    (void)memory;
    for (uint64_t start = 0; start < step->inputs[0].n_items; start += length) {
        union ir_scalar so_far = { 0 };

        for (uint64_t i = start; i < start + length; i++) {
            union ir_scalar item = ir_scalar_from_bits(in.dtype, items_get(in, i));
            bool afresh = i == start || (heads.bytes && items_get(heads, i));

            so_far = afresh ? item : scan_join(step->rows.scan, in.dtype, so_far, item);
            items_set(out, i, ir_scalar_to_bits(in.dtype, so_far));
            tick(job, i);
        }
    }
}

const struct interp_kind interp_scan = { run_scan };

static void run_nonzero(struct job *job, const struct ir_step *step, void *memory)
{
    struct dense_items in = items_at(job, step->inputs[0], 0);
    struct dense_items out = items_at(job, step->outputs[1], 0);
    uint64_t n_found = 0;

    (void)memory;
    for (uint64_t i = 0; i < step->inputs[0].n_items && n_found < step->outputs[1].n_items; i++) {
        if (items_get(in, i))
            items_set(out, n_found++, i);
        tick(job, i);
    }
}

const struct interp_kind interp_nonzero = { run_nonzero };

static void run_search(struct job *job, const struct ir_step *step, void *memory)
{
    struct dense_items sorted = items_at(job, step->inputs[0], 0);
    struct dense_items needles = items_at(job, step->inputs[1], 0);
    struct dense_items out = items_at(job, step->outputs[0], 0);

    (void)memory;
    for (uint64_t i = 0; i < step->inputs[1].n_items; i++) {
        uint64_t needle = items_key(needles, i, false);
        uint64_t low = 0;

        for (uint64_t high = step->inputs[0].n_items; low < high;) {
            uint64_t middle = low + (high - low) / 2;
            uint64_t key = items_key(sorted, middle, false);

            if (key < needle || (step->search_right && key == needle))
                low = middle + 1;
            else
                high = middle;
        }
        items_set(out, i, low);
        tick(job, i);
    }
}

const struct interp_kind interp_search = { run_search };
