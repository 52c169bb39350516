/*
 * libgpuclient, which is loaded when the module is imported, so that $GPUCLIENT_LIBRARY can choose
 * it. It may be of an earlier release than the headers. Any thread.
 */
#pragma once

#include <stdbool.h>

#include "gpuclient_files.h"

/* clang-format off */
#define LIBRARY_FUNCTIONS(X)                                                                  \
    X(buffer_free) X(buffer_new) X(cancel) X(close) X(connect) X(fd) X(file_append)           \
    X(file_load) X(file_put) X(file_save) X(file_write) X(map) X(message) X(next)             \
    X(result_free) X(socket_path) X(submit) X(type_bytes) X(unmap) X(version)

/* Release 0.1.0 lacks these, so they may be NULL. */
#define LIBRARY_LATER_FUNCTIONS(X)                                                            \
    X(connect_with_dtypes) X(copy) X(map_prefix) X(set_store) X(store) X(unmap_all) X(withdraw)
/* clang-format on */

/* `library.submit` is gpuc_submit, and so on. */
extern struct library {
#define MEMBER(name) __typeof__(gpuc_##name) *name;
    LIBRARY_FUNCTIONS(MEMBER)
    LIBRARY_LATER_FUNCTIONS(MEMBER)
#undef MEMBER
    const char *path;
} library;

/* It takes $GPUCLIENT_LIBRARY, else the one beside the module. False with ImportError set. */
bool library_load(void);

/* If so, its structs end where that release's did, and it refuses any later field or flag. */
static inline bool library_is_first_release(void)
{
    return !library.connect_with_dtypes;
}
