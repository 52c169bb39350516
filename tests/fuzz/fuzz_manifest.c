/*
 * Feeds bytes to the reader of the state folder's manifest and index. What it accepts must be safe
 * to read chunks by.
 *
 * An input that starts as a manifest does is taken as one. Any other is an index, which gets its
 * checksum here, since no fuzzer would guess that.
 */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "store/disk/copy.h"
#include "store/disk/manifest.h"

static void vector_check(const struct vector *vector)
{
    const struct disk_copy *copy = vector->file->copy;
    struct range chunks = disk_copy_run_positions(copy, 0, copy->n_chunks);
    struct disk_plan plan;

    REQUIRE(disk_copy_has_rows_of(copy, vector));
    REQUIRE(chunks.size_bytes == copy->skip_bytes + type_bytes(&vector->type));
    REQUIRE(range_end(chunks) == range_end(vector_positions(vector)));

    /* Writing it all again must touch no slot that it has now. */
    REQUIRE(disk_copy_plan(&plan, copy, vector, RANGE_ALL));
    for (size_t i = 0; i < plan.copy->n_chunks; i++)
        for (size_t k = 0; k < copy->n_chunks; k++)
            REQUIRE(plan.copy->chunks[i].slot != copy->chunks[k].slot);
    disk_copy_unref(plan.copy);
}

static gpuc_status index_read(const struct manifest *manifest, const char *pages)
{
    struct quotas quotas = { 0 };
    struct disk_files files;
    struct index index = { 0 };
    struct index_reading reading = { manifest, &quotas, &files };
    struct index_entry *entry = NULL;
    struct error err;

    disk_files_init(&files);

    gpuc_status st = index_replay(&index, manifest, pages, &err);
    while (st == GPUC_OK && (entry = index_next(&index, entry))) {
        struct vector *vector;

        st = index_unpack(&index, entry, &reading, &vector, &err);
        if (st == GPUC_OK)
            vector_check(vector);
        vector_unref(vector);
    }
    creator_unref(reading.latest_creator);
    index_deinit(&index);
    quotas_deinit(&quotas);
    return st;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct manifest manifest = { .index_bytes = round_up(size + 1, DISK_PAGE_BYTES),
                                 .last_number = INT64_MAX };
    struct error err;
    gpuc_status st;

    if (size >= 8 && memcmp(data, "gpustage", 8) == 0) {
        st = manifest_unpack(&manifest, (const char *)data, size, &err);
    } else {
        char *pages = malloc(manifest.index_bytes);

        REQUIRE(pages);
        memset(pages, INDEX_PADDING, manifest.index_bytes);
        memcpy(pages, data, size);
        manifest.index_checksum = index_checksum(0, pages, manifest.index_bytes);
        st = index_read(&manifest, pages);
        free(pages);
    }
    REQUIRE(st == GPUC_OK || st == GPUC_E_UNAVAILABLE);
    return 0;
}
