#include "terminal.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "show.h"

static struct termios saved;
static volatile sig_atomic_t has_screen, has_keys;

/* Safe in a signal handler. */
void terminal_leave(void)
{
    static const char leave[] = "\033[?7h\033[?25h\033[?1049l";

    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    if (has_screen)
        (void)!write(STDOUT_FILENO, leave, sizeof leave - 1);
    has_screen = has_keys = false;
}

static void leave_and_die(int signal_number)
{
    terminal_leave();
    raise(signal_number);
}

bool terminal_enter(void)
{
    static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
    struct sigaction action = { .sa_handler = leave_and_die, .sa_flags = (int)SA_RESETHAND };

    if (!isatty(STDOUT_FILENO))
        return false;
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++)
        sigaction(endings[i], &action, NULL);
    if (tcgetattr(STDIN_FILENO, &saved) == 0) {
        struct termios keys = saved;

        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        keys.c_cc[VSUSP] = _POSIX_VDISABLE; /* It would leave the shell on our screen. */
        has_keys = true;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    has_screen = true;
    fputs("\033[?1049h\033[?25l\033[?7l", stdout); /* Own screen, no cursor, no wrapping. */
    fflush(stdout);
    return true;
}

bool terminal_wait(double deadline_s)
{
    struct pollfd keys = { .fd = has_keys ? STDIN_FILENO : -1, .events = POLLIN };

    for (double left_s; (left_s = deadline_s - seconds_now()) > 0;) {
        char key;

        if (poll(&keys, 1, left_s < 60 ? (int)(left_s * 1000) + 1 : 60000) == 1 &&
            (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q'))
            return false;
    }
    return true;
}
