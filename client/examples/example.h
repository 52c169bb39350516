/* How the examples end when something fails. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <gpuclient.h>

static inline _Noreturn void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static inline void must(gpuc_conn *conn, gpuc_status status)
{
    if (status != GPUC_OK)
        die(gpuc_message(conn));
}

static inline gpuc_conn *must_connect(void)
{
    gpuc_conn *conn;
    gpuc_status status = gpuc_connect(NULL, &conn);

    must(conn, status);
    return conn;
}

/* The only argument, which is a count. */
static inline uint32_t must_count(int argc, char **argv, const char *usage)
{
    char *end = NULL;
    unsigned long count = argc == 2 ? strtoul(argv[1], &end, 10) : 0;

    if (!count || count > INT32_MAX || *end)
        die(usage);
    return (uint32_t)count;
}
