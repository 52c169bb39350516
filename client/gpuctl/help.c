/* Help, from the tables of commands and options. The man page is made of the same text. */
#include <string.h>

#include "call.h"

static void print_options(FILE *out, const struct command *command, int from, int to)
{
    for (int id = from; id < to; id++) {
        const struct option_spec *spec = &option_specs[id];
        char letter[8] = "", spelling[40];

        if (!command_takes(command, (enum option_id)id))
            continue;
        if (spec->letter)
            snprintf(letter, sizeof letter, "-%c, ", spec->letter);
        snprintf(spelling, sizeof spelling, "%s--%s %s", letter, spec->name,
                 spec->value ? spec->value : "");
        fprintf(out, "  %-24s%s\n", spelling, spec->summary);
    }
}

static void print_overview(FILE *out)
{
    fputs("Usage: gpuctl COMMAND [ARGUMENT...] [OPTION...]\n\n"
          "Upload, transform and read back named vectors on a GPU.\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command < commands + n_commands; command++)
        if (command->summary)
            fprintf(out, "  %-8s%s\n", command->name, command->summary);
    fputs("\nGeneral options:\n", out);
    print_options(out, NULL, OPT_SOCKET, N_OPTIONS);
    fputs("\nThe exit status is 0 on success, 1 on a failure and 2 on wrong usage.\n", out);
}

void help_print(FILE *out, const struct command *command)
{
    if (!command || !command->summary) {
        print_overview(out);
        return;
    }

    fprintf(out, "Usage: gpuctl %s%s%s%s\n\n%c%s.\n", command->name,
            command->operands[0] ? " " : "", command->operands,
            command->options ? " [OPTION...]" : "", command->summary[0] - 'a' + 'A',
            command->summary + 1);
    if (command->details)
        fprintf(out, "%s\n", command->details);
    if (command->options) {
        fputs("\nOptions:\n", out);
        print_options(out, command, 0, OPT_SOCKET);
    }
    fputs("\nExamples:\n", out);
    for (const char *line = command->examples; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");

        fprintf(out, "  %.*s\n", length, line);
        line += length;
    }
}

int run_help(struct call *call)
{
    const struct command *command = call->n_operands ? command_find(call->operands[0]) : NULL;

    if (call->n_operands && !command)
        return fail_usage(call, "'%s' is no command", call->operands[0]);
    help_print(stdout, command);
    return 0;
}
