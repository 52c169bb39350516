#include "call.h"

#include <errno.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "show.h"

enum { OPERAND = 1, FIRST_LONG_OPTION = 256 }; /* From getopt_long. */

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list args)
{
    char message[512];

    vsnprintf(message, sizeof message, format, args);
    fputs("gpuctl: ", stderr);
    show_text(stderr, message);
    fputc('\n', stderr);
}

/* The library's message may have several lines, as one that points into a program does. */
static void complain_of(const gpuc_conn *conn)
{
    char message[2048];

    snprintf(message, sizeof message, "gpuctl: %s", gpuc_message(conn));
    for (char *rest = message; rest; fputc('\n', stderr))
        show_text(stderr, strsep(&rest, "\n"));
}

int fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    return EXIT_FAILURE;
}

int fail_usage(const struct call *call, const char *format, ...)
{
    const struct command *command = call->command;
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    if (command)
        fprintf(stderr, "Usage: gpuctl %s %s\n", command->name, command->operands);
    fprintf(stderr, "Try 'gpuctl help%s%s'.\n", command ? " " : "", command ? command->name : "");
    return EXIT_USAGE;
}

int call_report(const struct call *call, gpuc_status st)
{
    struct pollfd out = { .fd = STDOUT_FILENO };

    if (st == GPUC_OK)
        return 0;
    /* The library raises no signal, but `gpuctl get x | head` should end as quietly as cat does. */
    if (st == GPUC_E_IO && poll(&out, 1, 0) == 1 && (out.revents & POLLERR))
        raise(SIGPIPE);

    fflush(stdout);
    complain_of(call->conn);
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

bool parse_mode(const char *text, uint32_t *mode)
{
    unsigned long bits = strtoul(text, NULL, 8);

    *mode = (uint32_t)bits;
    return text[0] && !text[strspn(text, "01234567")] && !(bits & ~0666UL);
}

bool parse_version(const char *text, uint64_t *if_version)
{
    if (!parse_count(text, if_version) || *if_version == GPUC_ABSENT)
        return false;
    if (!*if_version)
        *if_version = GPUC_ABSENT;
    return true;
}

int call_sharing(const struct call *call, gpuc_request *request)
{
    const char *mode = call->options[OPT_MODE];

    request->group = call->options[OPT_GROUP];
    if (mode && !parse_mode(mode, &request->mode))
        return fail_usage(call, "'%s' is no mode: give octal digits within 666", mode);
    request->flags |= mode ? GPUC_SET_MODE : 0;
    return 0;
}

int call_condition(const struct call *call, gpuc_request *request)
{
    const char *version = call->options[OPT_IF_VERSION];

    if (version && !parse_version(version, &request->if_version))
        return fail_usage(call, "'%s' is no version", version);
    return 0;
}

static int take_operand(struct call *call, const char *word)
{
    if (call->command)
        call->operands[call->n_operands++] = word;
    else if (!(call->command = command_find(word)))
        return fail_usage(call, "'%s' is no command", word);
    return 0;
}

static void take_option(struct call *call, int code)
{
    int id = code >= FIRST_LONG_OPTION ? code - FIRST_LONG_OPTION : 0;

    while (code < FIRST_LONG_OPTION && option_specs[id].letter != code)
        id++;
    call->options[id] = optarg ? optarg : "";
    call->given[call->n_given++] = (struct given_option){ (enum option_id)id, call->options[id] };
}

/* getopt_long also takes the start of a name, which a later option could make ambiguous. */
static bool is_abbreviation(const char *word)
{
    if (strncmp(word, "--", 2) != 0)
        return false;

    size_t length = strcspn(word + 2, "=");
    for (const struct option_spec *spec = option_specs; spec < option_specs + N_OPTIONS; spec++)
        if (strlen(spec->name) == length && memcmp(spec->name, word + 2, length) == 0)
            return false;
    return true;
}

static bool lacks_program(const struct call *call)
{
    return call->command && call->command->run == run_eval && !call->n_operands;
}

/* A program may well start with a minus, even as -bias or -height does. */
static bool is_program(const struct call *call, const char *word)
{
    if (!lacks_program(call) || word[0] != '-' || strchr("-o", word[1]))
        return false;
    if (word[1] == 'b' && word[2]) {
        const char *end = word + strcspn(word, "=<>!(");

        return end[0] != '=' || end[1] == '='; /* Else it is -bIDENT=VALUE. */
    }
    return strcmp(word, "-b") != 0 && strcmp(word, "-h") != 0;
}

/* Only the lack of another program tells -ones(3) from -oFILE. */
static void take_output_as_program(struct call *call, int index)
{
    struct given_option *output = &call->given[index];

    call->operands[call->n_operands++] = output->value - strlen("-o");
    memmove(output, output + 1, (size_t)(--call->n_given - index) * sizeof *output);
}

static int take_words(struct call *call, int argc, char **argv)
{
    struct option longs[N_OPTIONS + 1] = { 0 };
    char shorts[2 * N_OPTIONS + 3] = "-:", *end = shorts + 2;
    int status = 0, joined_output = -1;

    for (int id = 0; id < N_OPTIONS; id++) {
        const struct option_spec *spec = &option_specs[id];

        longs[id] =
            (struct option){ spec->name, spec->value != NULL, NULL, FIRST_LONG_OPTION + id };
        if (spec->letter)
            *end++ = spec->letter;
        if (spec->letter && spec->value)
            *end++ = ':';
    }
    while (!status && optind < argc) {
        const char *word = argv[optind];
        bool program = is_program(call, word);
        int code = program ? OPERAND : getopt_long(argc, argv, shorts, longs, NULL);

        optind += program;
        if (code == -1)
            break;
        if (code == 'o' && strncmp(word, "-o", 2) == 0 && word[2])
            joined_output = call->n_given;
        if (code == OPERAND)
            status = take_operand(call, word);
        else if (code == '?' || is_abbreviation(word))
            status = fail_usage(call, "'%s' is no option; a name like it goes after --", word);
        else if (code == ':')
            status = fail_usage(call, "%s needs a value", word);
        else
            take_option(call, code);
    }
    while (!status && optind < argc)
        status = take_operand(call, argv[optind++]);
    if (!status && joined_output >= 0 && lacks_program(call))
        take_output_as_program(call, joined_output);
    return status;
}

static int check_usage(const struct call *call)
{
    const struct command *command = call->command;
    const char *timeout = call->options[OPT_TIMEOUT];
    uint32_t timeout_ms;

    for (int i = 0; i < call->n_given; i++)
        if (!command_takes(command, call->given[i].id))
            return fail_usage(call, "%s has no --%s", command->name,
                              option_specs[call->given[i].id].name);
    if (call->n_operands < command->min_operands)
        return fail_usage(call, "%s needs %s", command->name, command->operands);
    if (call->n_operands > command->max_operands)
        return fail_usage(call, "'%s' is one argument too many",
                          call->operands[command->max_operands]);
    if (timeout && !parse_seconds(timeout, &timeout_ms))
        return fail_usage(call, "'%s' is no number of seconds above 0", timeout);
    return 0;
}

int call_parse(struct call *call, int argc, char **argv)
{
    size_t n_bytes = 1; /* Each could be an option, as in -fn. */

    for (int i = 0; i < argc; i++)
        n_bytes += strlen(argv[i]);
    *call = (struct call){ .operands = calloc((size_t)argc + 1, sizeof *call->operands),
                           .given = calloc(n_bytes, sizeof *call->given) };
    if (!call->operands || !call->given)
        return fail("out of memory");

    int status = take_words(call, argc, argv);
    if (status || !call->command || call->options[OPT_HELP])
        return status;
    return check_usage(call);
}

void call_deinit(struct call *call)
{
    gpuc_close(call->conn);
    free(call->operands);
    free(call->given);
}

gpuc_status call_connect(struct call *call)
{
    gpuc_options options = GPUC_OPTIONS(.socket_path = call->options[OPT_SOCKET],
                                        .timeout_ms = call->command->timeout_ms);

    if (call->options[OPT_TIMEOUT])
        parse_seconds(call->options[OPT_TIMEOUT], &options.timeout_ms);
    return gpuc_connect(&options, &call->conn);
}

gpuc_status call_each_page(struct call *call, const char *prefix, page_fn *visit, void *context)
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
