/* What every command shares: messages, options' values, and the connection. */
#include "gpuctl/call.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/show.h"
#include "gpuctl/terminal.h"

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list args)
{
    char message[512];

    vsnprintf(message, sizeof message, format, args);
    fputs("gpuctl: ", stderr);
    show_text(stderr, message);
    fputc('\n', stderr);
}

int fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    return EXIT_FAILURE;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory) {
        terminal_leave();
        _exit(fail("out of memory"));
    }
    return memory;
}

int fail_usage(const struct cli_call *call, const char *format, ...)
{
    const struct cli_command *command = call->command;
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    if (command)
        fprintf(stderr, "Usage: gpuctl %s %s\n", command->name, command->operands);
    fprintf(stderr, "Try 'gpuctl help%s%s'.\n", command ? " " : "", command ? command->name : "");
    return EXIT_USAGE;
}

int call_report(const struct cli_call *call, gpuc_status st)
{
    struct pollfd out = { .fd = STDOUT_FILENO };
    char message[2048];

    if (st == GPUC_OK)
        return 0;
    /* The library raises no signal, but `gpuctl get x | head` should end as quietly as cat does. */
    if (st == GPUC_E_IO && poll(&out, 1, 0) == 1 && (out.revents & POLLERR))
        raise(SIGPIPE);

    /* The message may have several lines, as one that points into a program does. */
    fflush(stdout);
    snprintf(message, sizeof message, "gpuctl: %s", gpuc_message(call->conn));
    for (char *rest = message; rest; fputc('\n', stderr))
        show_text(stderr, strsep(&rest, "\n"));
    if (st == GPUC_E_DISCONNECTED)
        fputs("Try 'gpuctl doctor'.\n", stderr);
    return EXIT_FAILURE;
}

bool parse_count(const char *text, uint64_t *count)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return text[0] && !text[strspn(text, "0123456789")] && errno == 0;
}

bool parse_seconds(const char *text, uint32_t *ms)
{
    char *end;
    double seconds = strtod(text, &end);

    if (*end || !(seconds > 0 && seconds <= 4e6))
        return false;
    *ms = seconds < 0.001 ? 1 : (uint32_t)(seconds * 1000 + 0.5);
    return true;
}

bool parse_version(const char *text, uint64_t *if_version)
{
    if (!parse_count(text, if_version) || *if_version == GPUC_ABSENT)
        return false;
    if (!*if_version)
        *if_version = GPUC_ABSENT;
    return true;
}

int call_condition(const struct cli_call *call, gpuc_request *request)
{
    const char *version = call->options[OPT_IF_VERSION];

    if (version && !parse_version(version, &request->if_version))
        return fail_usage(call, "'%s' is no version", version);
    return 0;
}

gpuc_options call_options(const struct cli_call *call)
{
    gpuc_options options =
        GPUC_OPTIONS(.socket_path = call->options[OPT_SOCKET], .gpu = call->options[OPT_GPU],
                     .timeout_ms = call->command->timeout_ms);

    if (call->options[OPT_TIMEOUT])
        parse_seconds(call->options[OPT_TIMEOUT], &options.timeout_ms);
    return options;
}

gpuc_status call_connect(struct cli_call *call)
{
    gpuc_options options = call_options(call);

    return gpuc_connect(&options, &call->conn);
}

gpuc_status call_each_page(struct cli_call *call, const char *prefix, page_fn *visit, void *context)
{
    gpuc_result *page = NULL;
    gpuc_status st;

    do {
        gpuc_result *before = page;
        const char *after = before ? before->vectors[before->n_vectors - 1]->name : NULL;

        st = gpuc_call(call->conn,
                       &GPUC_REQUEST(GPUC_LS, .limit = 10000, .prefix = prefix, .after = after),
                       &page);
        gpuc_result_free(before);
        if (st == GPUC_OK)
            st = visit(call, page, context);
    } while (st == GPUC_OK && page->more && page->n_vectors);
    gpuc_result_free(page);
    return st;
}
