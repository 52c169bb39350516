/* gpuctl: gpustaged from the shell. One thread, and only the library's public headers. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "call.h"

static int dispatch(struct call *call)
{
    if (call->options[OPT_VERSION]) {
        printf("gpuctl %s\n", gpuc_version());
        return 0;
    }
    if (call->options[OPT_HELP] || !call->command) {
        help_print(call->options[OPT_HELP] ? stdout : stderr, call->command);
        return call->options[OPT_HELP] ? 0 : EXIT_USAGE;
    }
    return call->command->run(call);
}

/* With a standard descriptor closed, the socket would take its number, and get the output. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
    struct call call;

    hold_standard_descriptors();

    int status = call_parse(&call, argc, argv);
    if (!status)
        status = dispatch(&call);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status)
        status = fail("standard output: cannot write: %s", strerror(errno));
    call_deinit(&call);
    return status;
}
