/*
 * What the scripts in completion/ ask: given the words after "gpuctl", up to the one being typed,
 * print what that may become, one a line. Exit status 3 asks the shell for file names.
 */
#include <grp.h>
#include <string.h>

#include "call.h"

enum { EXIT_FILES = 3 };

struct position {
    const struct command *command;
    const struct option_spec *option; /* Whose value comes next. */
    int n_operands;
    bool options_ended;
    const char *socket;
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

static void position_step(struct position *at, const char *word)
{
    const struct option_spec *option = at->option;

    at->option = NULL;
    if (option) {
        at->socket = option == &option_specs[OPT_SOCKET] ? word : at->socket;
    } else if (at->options_ended || word[0] != '-' || !word[1]) {
        at->n_operands += at->command != NULL;
        at->command = at->command ? at->command : command_find(word);
    } else if (strncmp(word, "--socket=", 9) == 0) {
        at->socket = word + 9;
    } else {
        option = option_find(word);
        at->option = option && option->value ? option : NULL;
        at->options_ended = strcmp(word, "--") == 0;
    }
}

static enum word position_word(const struct position *at)
{
    if (at->option)
        return at->option->word;
    if (!at->command)
        return WORD_COMMAND;
    if (at->n_operands >= at->command->max_operands)
        return WORD_OTHER;
    return at->n_operands ? at->command->later_words : at->command->first_word;
}

static void offer_names(struct call *call, const char *typed)
{
    gpuc_result *page = NULL;

    if (call_connect(call) == GPUC_OK &&
        gpuc_call(call->conn, &GPUC_REQUEST(GPUC_LS, .prefix = typed), &page) == GPUC_OK)
        for (size_t i = 0; i < page->n_vectors; i++)
            puts(page->vectors[i]->name);
    gpuc_result_free(page);
}

static void offer_words(struct call *call, enum word word, const char *typed)
{
    static const char *const formats[] = { "npy", "raw", "text" };
    const struct group *group;

    if (word == WORD_NAME)
        offer_names(call, typed);
    for (size_t i = 0; word == WORD_COMMAND && i < n_commands; i++)
        if (commands[i].summary)
            offer(typed, "", commands[i].name);
    for (size_t i = 0; word == WORD_FORMAT && i < COUNT(formats); i++)
        offer(typed, "", formats[i]);
    for (gpuc_dtype dtype = GPUC_BOOL; word == WORD_DTYPE && gpuc_dtype_name(dtype); dtype++)
        offer(typed, "", gpuc_dtype_name(dtype));
    while (word == WORD_GROUP && (group = getgrent()))
        offer(typed, "", group->gr_name);
}

int run_complete(struct call *call)
{
    const char *typed = call->operands[call->n_operands - 1];
    struct position at = { 0 };

    for (int i = 0; i < call->n_operands - 1; i++)
        position_step(&at, call->operands[i]);
    call->options[OPT_SOCKET] = at.socket;

    if (typed[0] == '-' && !at.option && !at.options_ended) {
        for (int id = 0; id < N_OPTIONS; id++)
            if (command_takes(at.command, (enum option_id)id))
                offer(typed, "--", option_specs[id].name);
        return 0;
    }
    offer_words(call, position_word(&at), typed);
    return position_word(&at) == WORD_FILE ? EXIT_FILES : 0;
}
