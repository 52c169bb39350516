/* Prints a vector's elements as a table of text. The caller's thread. */
#pragma once

#include "files/io/output.h"

/* Prints elements as their bytes arrive: a row a line, with a record's fields side by side. */
struct table_writer {
    const gpuc_type *type;
    char separator[3];
    struct output *out;
    struct error *err;
    gpuc_status status;
    uint64_t column;
    uint64_t n_columns;
    char *partial; /* Collects the current item, since a piece may end within one. */
};

/* `type` is borrowed. Deinit even after a failure. */
gpuc_status table_writer_init(struct table_writer *writer, const gpuc_type *type, char delimiter,
                              struct output *out, struct error *err);
void table_writer_deinit(struct table_writer *writer);

/* For records: a line with their fields' names. */
gpuc_status table_write_header(struct table_writer *writer);

/* A gpuc_io_fn whose context is the writer. The pieces must come in order. */
gpuc_status table_write(void *context, uint64_t offset_bytes, void *bytes, size_t size_bytes);
