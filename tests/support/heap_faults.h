/*
 * Stands between a program and its heap, so that a test can fail each allocation in turn. Any
 * thread.
 */
#pragma once

#include <stdbool.h>

/* The test defines it, and must not allocate there. `call` is "malloc" or one of its kin. */
bool heap_fault_fires(const char *call);
