/* What the public calls on files share. The connection's thread. */
#pragma once

#include "gpuclient_files.h"
#include "wire/error.h"

/* Check the caller's struct, and make it one of this release. */
gpuc_status file_adopt(gpuc_file *file, const gpuc_file *given, struct error *err);

/* Put the file's name before the message of a failure, and pass `st` on. */
gpuc_status file_blame(const gpuc_file *file, gpuc_status st, struct error *err);

/* The same for the failure of a request, if its file was the cause. */
static inline gpuc_status file_blame_io(const gpuc_file *file, gpuc_status st, struct error *err)
{
    return st == GPUC_E_IO || st == GPUC_E_FORMAT ? file_blame(file, st, err) : st;
}
