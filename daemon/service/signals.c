#include "service/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A preloaded tool, such as compute-sanitizer, may have started threads that block no signal. */
static void pass_to_main_thread(int number)
{
    tgkill(getpid(), getpid(), number);
}

int signals_open(const int *numbers, size_t n_numbers)
{
    const struct sigaction pass = { .sa_handler = pass_to_main_thread, .sa_flags = SA_RESTART };
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < n_numbers; i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    for (size_t i = 0; i < n_numbers; i++)
        sigaction(numbers[i], &pass, NULL);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}
