/*
 * Writes the CUDA source for a form. A tree becomes straight-line code in three functions: fetch()
 * loads its inputs, compute() evaluates its nodes, and store() writes its results. The files of
 * kernels/ supply the loops that call them. A step with no tree needs only the types of its items.
 * No text that a client wrote gets into the source. Any thread.
 */
#pragma once

#include "compile/form.h"

enum { KERNEL_SET_MAX = 6 };

/* What a kind of step is compiled from, and the kernels that this defines. NULL ends each list. */
struct kernel_set {
    const char *files[2]; /* In kernels/. They are included after the generated code. */
    const char *names[KERNEL_SET_MAX];
};

/* The caller frees it. NULL means that there was no memory. */
char *source_generate(const struct form *form, const struct kernel_set *set);

/* The files of kernels/, which the build embeds. */
extern const char *const source_file_names[];
extern const char *const source_file_texts[];
extern const int source_file_count;
