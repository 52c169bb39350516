/* Lets a small machine try the ways of a large one. The linker sends the library's call here. */
#include <sched.h>

#include "case.h"

int __real_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus);
int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus);

static bool pretends;

int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus)
{
    if (!pretends)
        return __real_sched_getaffinity(pid, size, cpus);
    CPU_ZERO_S(size, cpus);
    for (size_t cpu = 0; cpu < 16; cpu++)
        CPU_SET_S(cpu, size, cpus);
    return 0;
}

gpuc_conn *connect_as_if_large(void)
{
    pretends = true;

    gpuc_conn *conn = connect_with(NULL);
    pretends = false;
    return conn;
}
