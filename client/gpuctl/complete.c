/*
 * The scripts in completion/ pass the words after "gpuctl", up to the one being typed. This prints
 * what that word may become, one a line. Exit status 3 asks the shell to offer file names.
 */
#include "gpuctl/complete.h"

#include <grp.h>
#include <string.h>

enum { EXIT_FILES = 3 };

/* What the finished words have settled. */
struct completion {
    const struct cli_command *command;
    const struct option_spec *option; /* The option whose value comes next, or NULL. */
    int n_operands;
    bool options_ended;
    const char *socket, *gpu;
};

static void offer(const char *typed, const char *lead, const char *word)
{
    char whole[512];

    snprintf(whole, sizeof whole, "%s%s", lead, word);
    if (strncmp(whole, typed, strlen(typed)) == 0)
        puts(whole);
}

static const struct option_spec *option_find(const char *word)
{
    for (const struct option_spec *spec = option_specs; spec < option_specs + N_OPTIONS; spec++)
        if (word[1] == '-' ? strcmp(word + 2, spec->name) == 0
                           : word[1] == spec->letter && !word[2])
            return spec;
    return NULL;
}

static void completion_step(struct completion *at, const struct cli_command *commands,
                            const char *word)
{
    const struct option_spec *option = at->option;

    at->option = NULL;
    if (option) {
        at->socket = option == &option_specs[OPT_SOCKET] ? word : at->socket;
        at->gpu = option == &option_specs[OPT_GPU] ? word : at->gpu;
    } else if (at->options_ended || word[0] != '-' || !word[1]) {
        at->n_operands += at->command != NULL;
        at->command = at->command ? at->command : command_find(commands, word);
    } else if (strncmp(word, "--socket=", 9) == 0) {
        at->socket = word + 9;
    } else if (strncmp(word, "--gpu=", 6) == 0) {
        at->gpu = word + 6;
    } else {
        option = option_find(word);
        at->option = option && option_takes_next_word(option, at->command) ? option : NULL;
        at->options_ended = strcmp(word, "--") == 0;
    }
}

static enum word_kind completion_word(const struct completion *at)
{
    if (at->option)
        return at->option->word;
    if (!at->command)
        return WORD_COMMAND;
    if (at->n_operands >= at->command->max_operands)
        return WORD_OTHER;
    return at->n_operands ? at->command->later_words : at->command->first_word;
}

/* Returns the exit status. */
static int offer_words(struct cli_call *call, enum word_kind word, const char *typed)
{
    static const char *const formats[] = { "gzip", "npy", "npz", "raw", "text" };
    gpuc_result *page = NULL;

    switch (word) {
    case WORD_NAME:
        if (call_connect(call) == GPUC_OK &&
            gpuc_call(call->conn, &GPUC_REQUEST(GPUC_LS, .prefix = typed), &page) == GPUC_OK)
            for (size_t i = 0; i < page->n_vectors; i++)
                puts(page->vectors[i]->name);
        gpuc_result_free(page);
        break;
    case WORD_COMMAND:
        for (const struct cli_command *command = call->commands; command->name; command++)
            if (command->summary)
                offer(typed, "", command->name);
        break;
    case WORD_FORMAT:
        for (size_t i = 0; i < COUNT(formats); i++)
            offer(typed, "", formats[i]);
        break;
    case WORD_YES_OR_NO:
        offer(typed, "", "yes");
        offer(typed, "", "no");
        break;
    case WORD_DTYPE:
        for (gpuc_dtype dtype = 0; dtype <= UINT8_MAX; dtype++)
            if (gpuc_dtype_name(dtype)) /* The scalar types' numbers have gaps. */
                offer(typed, "", gpuc_dtype_name(dtype));
        break;
    case WORD_GROUP:
        for (const struct group *group; (group = getgrent());)
            offer(typed, "", group->gr_name);
        break;
    case WORD_FILE:
    case WORD_OTHER:
        break;
    }
    return word == WORD_FILE ? EXIT_FILES : 0;
}

int run_complete(struct cli_call *call)
{
    const char *typed = call->operands[call->n_operands - 1];
    struct completion at = { 0 };

    for (int i = 0; i < call->n_operands - 1; i++)
        completion_step(&at, call->commands, call->operands[i]);
    call->options[OPT_SOCKET] = at.socket;
    call->options[OPT_GPU] = at.gpu;

    if (typed[0] == '-' && !at.option && !at.options_ended) {
        for (int id = 0; id < N_OPTIONS; id++)
            if (command_takes(at.command, (enum option_id)id))
                offer(typed, "--", option_specs[id].name);
        return 0;
    }
    return offer_words(call, completion_word(&at), typed);
}
