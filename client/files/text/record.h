/* The record that a table's rows are read as, with a field for each column. The caller's thread. */
#pragma once

#include "files/text/layout.h"
#include "wire/limits.h"

/* It must not move. */
struct table_record {
    gpuc_record record;
    gpuc_field fields[WIRE_RECORD_FIELDS];
    char names[WIRE_RECORD_FIELDS][WIRE_NAME_BYTES + 1];
};

/*
 * Name a field for each picked column, in the order of the picks' places, from the header in the
 * sample. If none is picked, this picks them all. A field has the type of the one with its name in
 * `like`, unless that is NULL, and then that record's layout. Otherwise they lie side by side.
 */
gpuc_status table_record_init(struct table_record *record, struct table_layout *layout,
                              const struct input *in, const gpuc_file *file, const gpuc_type *like,
                              struct error *err);
