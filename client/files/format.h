/* Which format a file has, by its options, its first bytes and its name. Any thread. */
#pragma once

#include "files/io/input.h"
#include "gpuclient_files.h"

/* For reading: npy, raw or text. If the input is compressed, this switches it to what is inside. */
gpuc_status format_to_read(const gpuc_file *file, struct input *in, gpuc_format *format,
                           struct error *err);

/* For writing. `*format` is never gzip, which shows in `*is_compressed`. */
gpuc_status format_to_write(const gpuc_file *file, gpuc_format *format, bool *is_compressed,
                            struct error *err);

char format_delimiter(const gpuc_file *file); /* For text that is written. */

/* Once a file has been written as `written`: a note, if its name stands for another format. */
void format_note_name(const gpuc_file *file, const char *written);
