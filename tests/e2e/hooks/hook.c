#include "hook.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct control {
    _Atomic int64_t kind, countdown, sabotage, fired;
    char site[64];
    _Atomic int64_t is_tidying;
} * control;

__attribute__((constructor)) static void control_map(void)
{
    const char *path = getenv("GPUSTAGE_HOOKS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED) {
        perror("cannot map $GPUSTAGE_HOOKS");
        _exit(EXIT_FAILURE);
    }
    close(fd);
}

bool hook_is_armed(enum hook_kind kind)
{
    return control && control->kind == kind;
}

bool hook_fires(enum hook_kind kind, const char *site)
{
    if (!hook_is_armed(kind) || --control->countdown != 0)
        return false;
    snprintf(control->site, sizeof control->site, "%s", site);
    control->fired = true;
    return true;
}

bool hook_sabotages(enum sabotage sabotage)
{
    return control->sabotage == sabotage;
}

void hook_note_tidying(bool is_tidying)
{
    control->is_tidying = is_tidying;
}

void hook_maybe_kill(const char *site)
{
    if (hook_fires(HOOK_KILL, site))
        raise(SIGKILL);
}

void hook_maybe_hang(const char *site)
{
    bool only_jobs = hook_is_armed(HOOK_HANG_JOB) && strcmp(site, "job") == 0;
    enum hook_kind kind = only_jobs ? HOOK_HANG_JOB : HOOK_HANG;

    if (hook_fires(kind, site))
        while (hook_is_armed(kind))
            usleep(1000);
}
