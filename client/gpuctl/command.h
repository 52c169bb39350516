/* What describes a command and an option. Parsing, help and completion all read these. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include <gpuclient_files.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FORMAT(format_index) __attribute__((format(printf, format_index, format_index + 1)))

enum { EXIT_USAGE = 2 };

enum option_id {
    OPT_DTYPE,
    OPT_SHAPE,
    OPT_FORMAT,
    OPT_COLUMNS,
    OPT_SKIP,
    OPT_DELIMITER,
    OPT_DECIMAL,
    OPT_RECORDS,
    OPT_NUMERIC_COLUMNS,
    OPT_KEEP_EMPTY_ROWS,
    OPT_LITERAL,
    OPT_HEADER,
    OPT_ONLY,
    OPT_ROW,
    OPT_ROWS,
    OPT_KEEP,
    OPT_BIND,
    OPT_OUTPUT,
    OPT_TO,
    OPT_PREFIX,
    OPT_ALL_USERS,
    OPT_MODE,
    OPT_GROUP,
    OPT_TTL,
    OPT_RESIDENT,
    OPT_DURABLE,
    OPT_UNUSED_FOR,
    OPT_IF_VERSION,
    OPT_AFTER,
    OPT_GONE,
    OPT_FORCE,
    OPT_NO_REPLACE,
    OPT_LONG,
    OPT_ALL,
    OPT_JSON,
    OPT_PROMETHEUS,
    OPT_INTERVAL,
    OPT_COUNT,
    OPT_SOCKET,
    OPT_GPU,
    OPT_TIMEOUT,
    OPT_HELP,
    OPT_VERSION,
    N_OPTIONS,
};

/* The kind of an operand or an option's value, which tells completion what to offer. */
enum word_kind {
    WORD_OTHER,
    WORD_NAME,
    WORD_FILE,
    WORD_COMMAND,
    WORD_GROUP,
    WORD_YES_OR_NO,
    WORD_DTYPE,
    WORD_FORMAT
};

struct option_spec {
    const char *name;
    char letter;
    const char *value; /* What help calls its value; NULL if it takes none. */
    enum word_kind word;
    const char *summary;
    bool general;         /* It is no command's own, and help lists it once, in the overview. */
    bool may_stand_alone; /* Its value is yes or no, and without one it means yes. */
};

struct cli_call;

struct cli_command {
    const char *name;
    int (*run)(struct cli_call *call); /* Returns the exit status. */
    const char *operands;              /* As the usage line shows them. */
    int min_operands, max_operands;
    enum word_kind first_word, later_words;
    uint64_t options;    /* A bit for each option_id. */
    uint32_t timeout_ms; /* Without --timeout; 0 for none. */
    bool takes_program;  /* Its operand may start with a minus. */
    const char *summary; /* NULL hides the command. */
    const char *details;
    const char *examples;
};

extern const struct option_spec option_specs[N_OPTIONS];

/* `commands` ends with a row whose name is NULL. Returns NULL if there is no such command. */
const struct cli_command *command_find(const struct cli_command *commands, const char *name);

/* `command` is NULL if the command line names none. */
bool command_takes(const struct cli_command *command, enum option_id id);

/* Whether the word after an option must be its value. `command` may be NULL. */
bool option_takes_next_word(const struct option_spec *spec, const struct cli_command *command);
