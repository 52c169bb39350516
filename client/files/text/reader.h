/* Reads a table of text as a vector's elements. The caller's thread. */
#pragma once

#include "files/io/input.h"
#include "files/text/record.h"
#include "gpuclient_files.h"

/*
 * Parse all of the text into a spool, and switch the input to that spool. `type` gets two
 * dimensions: the rows, and the columns that were kept.
 */
gpuc_status table_read(struct input *in, const gpuc_file *file, gpuc_type *type, struct error *err);

/*
 * The same as one dimension of records, whose layout `record` holds. If `like` is not NULL, and has
 * records, `type` borrows that one's instead.
 */
gpuc_status table_read_records(struct input *in, const gpuc_file *file, const gpuc_type *like,
                               struct table_record *record, gpuc_type *type, struct error *err);
