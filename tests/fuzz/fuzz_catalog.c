/*
 * Feeds bytes to the catalog's reader. What it accepts must be safe to place in device memory.
 *
 * An input that starts as a catalog does is taken as the whole file. Any other is a series of
 * commits, which get their checksums here, since no fuzzer would guess those.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "store/persist/catalog.h"
#include "store/persist/journal.h"
#include "wire/scan.h"

static int file_of_bytes(const char *bytes, size_t size)
{
    int fd = memfd_create("catalog", 0);

    REQUIRE(write(fd, bytes, size) == (ssize_t)size);
    return fd;
}

static int file_of_commits(const char *bytes, size_t size)
{
    struct journal journal;
    struct pack commit = { 0 };
    struct error err;

    REQUIRE(journal_create(&journal, "cpu", "cpu", &err) == GPUC_OK);
    while (size) {
        struct scan scan = { 0 };
        scan_resume(&scan, bytes, size, (struct scan_limits){ size, size }, &err);

        size_t taken = scan.complete ? scan.size : size;
        journal_begin(&commit);
        pack_raw(&commit, bytes, taken);
        REQUIRE(journal_append(&journal, &commit, &err) == GPUC_OK);
        bytes += taken;
        size -= taken;
    }
    pack_deinit(&commit);
    return journal.fd;
}

static void places_check(struct catalog_place **places)
{
    for (struct catalog_place last = { 0 }; *places; last = **places++) {
        const struct catalog_place *place = *places;

        REQUIRE(place->offset + place->size_bytes >= place->offset);
        REQUIRE(place->offset + place->size_bytes <= place->allocation_bytes);
        REQUIRE(place->allocation != last.allocation ||
                place->offset >= last.offset + last.size_bytes);
    }
}

/* Every row that the vector has room for must have memory mapped behind it. */
static void memory_check(const struct catalog_entry *entry)
{
    const struct vector *vector = entry->vector;
    uint64_t size_bytes = entry->away_bytes, last_bytes = 0;

    for (const struct catalog_place *place = entry->place; place; place = place->next_piece) {
        last_bytes = place->size_bytes;
        REQUIRE(!__builtin_add_overflow(size_bytes, last_bytes, &size_bytes));
        if (entry->is_ring || entry->place->next_piece)
            REQUIRE(place->kind == ALLOCATION_WHOLE && last_bytes == place->allocation_bytes);
    }
    REQUIRE(size_bytes || !entry->is_ring);

    uint64_t start = entry->is_ring ? 0 : entry->offset;
    REQUIRE(start <= size_bytes && vector_capacity_bytes(vector) <= size_bytes - start);
    REQUIRE(type_bytes(&vector->type) + vector->spare_bytes <= size_bytes - start);
    REQUIRE(!vector->spare_bytes ||
            (entry->place && entry->place->next_piece && vector->spare_bytes < last_bytes));
}

/* An image on the host must have the vector's rows, and parts for all its bytes. */
static void image_check(const struct catalog_entry *entry)
{
    struct range rows = { entry->offset, type_bytes(&entry->vector->type) };
    uint64_t left_bytes = entry->image_range.size_bytes;

    REQUIRE(!entry->place && left_bytes <= entry->away_bytes);
    REQUIRE(range_overlap(rows, entry->image_range).size_bytes == rows.size_bytes);
    for (const struct catalog_place *part = entry->image; part; part = part->next_piece)
        left_bytes -= min_u64(part->size_bytes, left_bytes);
    REQUIRE(left_bytes == 0);
}

static void entry_check(const struct catalog_entry *entry)
{
    memory_check(entry);
    if (entry->is_on_host)
        image_check(entry);
    for (const struct catalog_undo *undo = entry->undo; undo; undo = undo->older) {
        struct job job = undo_job(&undo->layout, 0, vector_range(entry->vector), 0);
        uint64_t read_bytes = job.n_pieces ? job.n_pieces * job.piece_bytes : job.size_bytes;

        REQUIRE(!job.size_bytes || job.to + job.size_bytes <= type_bytes(&entry->vector->type));
        REQUIRE(!job.size_bytes || job.from + read_bytes <= undo->copy->size_bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    bool whole = size >= 8 && memcmp(bytes, "gpustage", 8) == 0;
    struct quotas quotas = { 0 };
    struct catalog catalog = { .quotas = &quotas };
    struct catalog_place **places = NULL;
    struct catalog_entry *entry = NULL;
    struct journal journal;
    struct error err;

    gpuc_status st = journal_open(&journal, (whole ? file_of_bytes : file_of_commits)(bytes, size),
                                  "cpu", "cpu", &err);
    if (st == GPUC_OK)
        st = journal_replay(&journal, catalog_apply, &catalog, &err);
    if (st == GPUC_OK)
        st = catalog_sort(&catalog, &places, &err);
    if (st == GPUC_OK)
        places_check(places);
    while (st == GPUC_OK && (entry = catalog_next(&catalog, entry)))
        entry_check(entry);
    REQUIRE(st == GPUC_OK || st == GPUC_E_UNAVAILABLE);

    free(places);
    catalog_deinit(&catalog);
    quotas_deinit(&quotas);
    journal_close(&journal);
    return 0;
}
