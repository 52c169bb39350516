/* Help, from the tables of commands and options. The man page is made of the same text. */
#include "gpuctl/help.h"

#include <string.h>

static void print_options(FILE *out, const struct cli_command *command, bool general)
{
    for (int id = 0; id < N_OPTIONS; id++) {
        const struct option_spec *spec = &option_specs[id];
        char letter[8] = "", spelling[40];

        if (spec->general != general || !command_takes(command, (enum option_id)id))
            continue;
        if (spec->letter)
            snprintf(letter, sizeof letter, "-%c, ", spec->letter);
        snprintf(spelling, sizeof spelling, "%s--%s %s", letter, spec->name,
                 spec->value ? spec->value : "");
        fprintf(out, "  %-24s%s\n", spelling, spec->summary);
    }
}

void help_print(FILE *out, const struct cli_command *commands, const struct cli_command *command)
{
    if (!command || !command->summary) {
        fputs("Usage: gpuctl COMMAND [ARGUMENT...] [OPTION...]\n\n"
              "Upload, transform and read back named vectors on a GPU.\n\nCommands:\n",
              out);
        for (command = commands; command->name; command++)
            if (command->summary)
                fprintf(out, "  %-10s%s\n", command->name, command->summary);
        fputs("\nGeneral options:\n", out);
        print_options(out, NULL, true);
        fputs("\nThe exit status is 0 on success, 1 on a failure and 2 on wrong usage.\n", out);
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
        print_options(out, command, false);
    }
    fputs("\nExamples:\n", out);
    for (const char *line = command->examples; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");

        fprintf(out, "  %.*s\n", length, line);
        line += length;
    }
}

int run_help(struct cli_call *call)
{
    const struct cli_command *command =
        call->n_operands ? command_find(call->commands, call->operands[0]) : NULL;

    if (call->n_operands && !command)
        return fail_usage(call, "'%s' is no command", call->operands[0]);
    help_print(stdout, call->commands, command);
    return 0;
}
