/* What the library's cases share. They use the public header alone. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuclient.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define BYTES(n) (&GPUC_TYPE(GPUC_U8, n))

/* Defines a case, which gets a connection with the default options. */
#define CASE(name)                                            \
    static void name(gpuc_conn *conn);                        \
    __attribute__((constructor)) static void name##_add(void) \
    {                                                         \
        case_add(#name, name);                                \
    }                                                         \
    static void name(gpuc_conn *conn)

#define CHECK(condition) ((condition) ? (void)0 : case_fail(__FILE__, __LINE__, #condition, ""))
#define EXPECT(status, call) case_expect(__FILE__, __LINE__, #call, status, call, conn)
#define OK(call) EXPECT(GPUC_OK, call)
#define CALL(...) gpuc_call(conn, &GPUC_REQUEST(__VA_ARGS__), NULL)

void case_add(const char *name, void (*run)(gpuc_conn *conn));
_Noreturn void case_fail(const char *file, int line, const char *what, const char *why);
void case_expect(const char *file, int line, const char *call, gpuc_status expected,
                 gpuc_status actual, const gpuc_conn *conn);

gpuc_conn *connect_with(const gpuc_options *options);

/* As on a machine with 16 CPUs, where the library polls. */
gpuc_conn *connect_as_if_large(void);

/* Bytes that differ by place and by seed. */
void pattern_fill(void *bytes, size_t size, unsigned seed);
unsigned char *pattern_new(size_t size, unsigned seed);
void check_vector(gpuc_conn *conn, const char *name, size_t size, unsigned seed);
void put_pattern(gpuc_conn *conn, const char *name, size_t size, unsigned seed);

/* A number from `stats`, by a path of up to three keys; the rest are NULL. */
uint64_t stats_number(gpuc_conn *conn, const char *first, const char *second, const char *third);
#define STATS(...) STATS_(__VA_ARGS__, NULL, NULL, NULL)
#define STATS_(first, second, third, ...) stats_number(conn, first, second, third)

/* Take the next result, which must have this status. */
void next_is(gpuc_conn *conn, gpuc_status status);
