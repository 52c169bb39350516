/* NumPy's .npz, which is a zip of .npy files. The connection's thread. */
#pragma once

#include "files/packed/zip.h"
#include "files/safetensors/safetensors.h"
#include "gpuclient_files.h"

/* Whether a load takes the tensor of this name. */
bool tensor_is_wanted(const gpuc_file *file, const char *name);

/*
 * Unpack the arrays that are wanted into one spool, and switch the input to that. `contents` then
 * describes the spool as it would a safetensors file. Deinit it even after a failure.
 */
gpuc_status npz_read(struct safetensors *contents, struct input *in, const gpuc_file *file,
                     struct error *err);

/* Add a value as the array `name`. `read` is a request for it that lacks only its `io`. */
gpuc_status npz_write(struct zip_writer *writer, gpuc_conn *conn, const char *name,
                      gpuc_request read, struct error *err);
