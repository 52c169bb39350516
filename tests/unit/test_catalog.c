/* Every later release must read what this one stored. Keep one file here for each format. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "store/persist/catalog.h"
#include "store/persist/journal.h"

static void a_catalog_of_format_1_opens_whole(void **state)
{
    static const struct {
        const char *name, *type;
        uid_t uid;
        unsigned mode;
        uint64_t capacity, version;
        bool torn;
        struct catalog_place place;
    } expected[] = {
        { "empty", "bool[0, 2]", 0, 0600, 0, 4, false, { 0 } },
        { "mapped", "i64[]", 0, 0600, 1, 6, false, { 3, 4096, ALLOCATION_EXPOSED, 0, 4096 } },
        { "rows", "f32[2, 3]", 0, 0640, 100, 1, false, { 1, 8 << 20, ALLOCATION_SLAB, 0, 1280 } },
        { "whole",
          "u8[3000000]",
          0,
          0600,
          3000000,
          5,
          true,
          { 2, 3002368, ALLOCATION_WHOLE, 0, 3000064 } },
        { "récord",
          "record[2]",
          1234,
          0600,
          2,
          3,
          false,
          { 1, 8 << 20, ALLOCATION_SLAB, 1280, 256 } },
    };
    struct quotas quotas = { 0 };
    struct catalog catalog = { .quotas = &quotas };
    struct catalog_place **places;
    struct catalog_entry *entry = NULL;
    struct journal journal;
    struct error err;

    (void)state;
    assert_int_equal(
        journal_open(&journal, open(CATALOGS "/format-1", O_RDONLY), "cpu", "cpu", &err), GPUC_OK);
    assert_int_equal(journal_replay(&journal, catalog_apply, &catalog, &err), GPUC_OK);
    assert_int_equal(catalog_sort(&catalog, &places, &err), GPUC_OK);
    assert_int_equal(catalog.n_entries, ARRAY_LEN(expected));
    assert_int_equal(catalog.counters.version, 7);

    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        entry = catalog_next(&catalog, entry);

        const struct vector *vector = entry->vector;
        struct type_text type = type_text(&vector->type);

        assert_string_equal(vector->name.text, expected[i].name);
        assert_string_equal(type.text, expected[i].type);
        assert_int_equal(vector->name.uid, expected[i].uid);
        assert_int_equal(vector->mode, expected[i].mode);
        assert_int_equal(vector->capacity, expected[i].capacity);
        assert_int_equal(vector->version, expected[i].version);
        assert_int_equal(vector->torn, expected[i].torn);
        assert_memory_equal(entry->place ? entry->place : &(struct catalog_place){ 0 },
                            &expected[i].place, offsetof(struct catalog_place, hold));
    }

    const gpuc_field *fit = &entry->vector->type.record->fields[1];
    assert_string_equal(fit->name, "fit");
    assert_int_equal(fit->offset_bytes, 12);
    assert_int_equal(fit->dtype, GPUC_F64);

    free(places);
    catalog_deinit(&catalog);
    quotas_deinit(&quotas);
    journal_close(&journal);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_catalog_of_format_1_opens_whole) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
