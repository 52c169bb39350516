/* gzip, by zlib. The caller's thread. */
#pragma once

#include "files/io/input.h"
#include "files/io/output.h"

bool gzip_starts(const struct input *in); /* It looks at the bytes ahead. */

/* Switch the input to a spool that has all of it, unpacked. */
gpuc_status gzip_unpack(struct input *in, struct error *err);

/* Write all that a spool holds to `out`, compressed. */
gpuc_status gzip_pack(struct output *spool, struct output *out, struct error *err);
