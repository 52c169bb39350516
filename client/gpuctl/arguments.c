/*
 * Parses the command line with getopt_long, a word at a time, so that options may stand anywhere.
 *
 * The one difficulty is eval, whose program may start with a minus. While the program is still
 * missing, such a word is taken for it unless it can be one of eval's short options.
 */
#include "gpuctl/arguments.h"

#include <getopt.h>
#include <string.h>

enum { OPERAND = 1, FIRST_LONG_OPTION = 256 }; /* Codes that getopt_long returns. */

static int take_operand(struct cli_call *call, const char *word)
{
    if (call->command)
        call->operands[call->n_operands++] = word;
    else if (!(call->command = command_find(call->commands, word)))
        return fail_usage(call, "'%s' is no command", word);
    return 0;
}

/* Whether `word` is the value of an option that could do without one. It is NULL at the end. */
static bool is_answer(const struct cli_call *call, const struct option_spec *spec, const char *word)
{
    if (!word || word[0] == '-')
        return false;
    return option_takes_next_word(spec, call->command) ||
           ((strcmp(word, "yes") == 0 || strcmp(word, "no") == 0) &&
            (!call->command || call->n_operands >= call->command->min_operands));
}

static void take_option(struct cli_call *call, int code, char **argv)
{
    int id = code >= FIRST_LONG_OPTION ? code - FIRST_LONG_OPTION : 0;

    while (code < FIRST_LONG_OPTION && option_specs[id].letter != code)
        id++;
    if (option_specs[id].may_stand_alone && !optarg)
        optarg = is_answer(call, &option_specs[id], argv[optind]) ? argv[optind++] : "yes";
    call->options[id] = optarg ? optarg : "";
    call->given[call->n_given++] = (struct given_option){ (enum option_id)id, call->options[id] };
}

/*
 * getopt_long accepts any unique prefix of a name. gpuctl does not, since a new option could make
 * it ambiguous and break a script.
 */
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

static bool lacks_program(const struct cli_call *call)
{
    return call->command && call->command->takes_program && !call->n_operands;
}

/* Whether a word that starts with a minus is the program, as -bias and -height are. */
static bool is_program(const struct cli_call *call, const char *word)
{
    if (!lacks_program(call) || word[0] != '-' || strchr("-o", word[1]))
        return false;
    if (word[1] == 'b' && word[2]) {
        const char *end = word + strcspn(word, "=<>!(");

        return end[0] != '=' || end[1] == '='; /* Otherwise it is -bIDENT=VALUE. */
    }
    return strcmp(word, "-b") != 0 && strcmp(word, "-h") != 0;
}

static int take_words(struct cli_call *call, int argc, char **argv)
{
    struct option longs[N_OPTIONS + 1] = { 0 };
    /* "-" has operands returned in order, and ":" tells a missing value from an unknown option. */
    char shorts[2 * N_OPTIONS + 3] = "-:", *end = shorts + 2;
    int status = 0, joined_output = -1;

    for (int id = 0; id < N_OPTIONS; id++) {
        const struct option_spec *spec = &option_specs[id];
        int has_value = spec->may_stand_alone ? optional_argument : spec->value != NULL;

        longs[id] = (struct option){ spec->name, has_value, NULL, FIRST_LONG_OPTION + id };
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
            take_option(call, code, argv);
    }
    while (!status && optind < argc)
        status = take_operand(call, argv[optind++]);

    /* -ones(3) looks like -oFILE. It was the program if no other has turned up. */
    if (!status && joined_output >= 0 && lacks_program(call)) {
        struct given_option *output = &call->given[joined_output];

        call->operands[call->n_operands++] = output->value - strlen("-o");
        memmove(output, output + 1, (size_t)(--call->n_given - joined_output) * sizeof *output);
    }
    return status;
}

int arguments_parse(struct cli_call *call, const struct cli_command *commands, int argc,
                    char **argv)
{
    size_t n_bytes = 1; /* Each byte could be an option, as in -fn. */
    uint32_t timeout_ms;

    for (int i = 0; i < argc; i++)
        n_bytes += strlen(argv[i]);
    *call = (struct cli_call){ .commands = commands,
                               .operands = allocate(((size_t)argc + 1) * sizeof *call->operands),
                               .given = allocate(n_bytes * sizeof *call->given) };

    int status = take_words(call, argc, argv);
    const struct cli_command *command = call->command;
    if (status || !command || call->options[OPT_HELP])
        return status;

    for (int i = 0; i < call->n_given; i++) {
        enum option_id id = call->given[i].id;
        const char *name = option_specs[id].name, *value = call->given[i].value;

        if (!command_takes(command, id))
            return fail_usage(call, "%s has no --%s", command->name, name);
        if ((id == OPT_PREFIX || id == OPT_ONLY) && value != call->options[id])
            fail("only the last --%s counts, so '%s' does not", name, value);
    }
    if (call->n_operands < command->min_operands)
        return fail_usage(call, "%s needs %s", command->name, command->operands);
    if (call->n_operands > command->max_operands)
        return fail_usage(call, "'%s' is one argument too many",
                          call->operands[command->max_operands]);
    if (call->options[OPT_TIMEOUT] && !parse_seconds(call->options[OPT_TIMEOUT], &timeout_ms))
        return fail_usage(call, "'%s' is no number of seconds above 0", call->options[OPT_TIMEOUT]);
    return 0;
}
