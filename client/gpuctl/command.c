/* The table of options. The table of commands is in main.c. */
#include "gpuctl/command.h"

#include <limits.h>
#include <string.h>

const struct option_spec option_specs[N_OPTIONS] = {
    [OPT_DTYPE] = { "dtype", 0, "T", WORD_DTYPE, "such as bool, u8, i64, bf16, f32 or f8_e4m3fn" },
    [OPT_SHAPE] = { "shape", 0, "N,M", WORD_OTHER,
                    "the shape; a first length of -1 is worked out" },
    [OPT_FORMAT] = { "format", 0, "FORMAT", WORD_FORMAT,
                     "npy, raw or text; for writing also npz or gzip" },
    [OPT_COLUMNS] = { "columns", 0, "LIST", WORD_OTHER, "text: take these, such as x,y or 1,3-5" },
    [OPT_SKIP] = { "skip", 0, "N", WORD_OTHER, "text: leave out the first N lines" },
    [OPT_DELIMITER] = { "delimiter", 0, "C", WORD_OTHER, "text: tab, space, or one of , ; | :" },
    [OPT_DECIMAL] = { "decimal", 0, "C", WORD_OTHER, "text: the decimal mark, . or ," },
    [OPT_RECORDS] = { "records", 0, NULL, WORD_OTHER,
                      "text: rows are records, named by the header" },
    [OPT_NUMERIC_COLUMNS] = { "numeric-columns", 0, NULL, WORD_OTHER,
                              "text: take every column that holds numbers" },
    [OPT_KEEP_EMPTY_ROWS] = { "keep-empty-rows", 0, NULL, WORD_OTHER,
                              "text: an empty row is one of NaNs" },
    [OPT_LITERAL] = { "literal", 0, NULL, WORD_OTHER,
                      "text: quotes, # and % are ordinary characters" },
    [OPT_HEADER] = { "header", 0, NULL, WORD_OTHER,
                     "text: write the names of records' fields first" },
    [OPT_ONLY] = { "only", 0, "PATTERN", WORD_OTHER,
                   "just the tensors with such names: 'layer.0.*'" },
    [OPT_ROW] = { "row", 0, "N", WORD_OTHER, "the first row to write (0); -1 is the last" },
    [OPT_ROWS] = { "rows", 0, "A:B", WORD_OTHER, "only these, as in Python: 10:20, :5, -5: or 7" },
    [OPT_KEEP] = { "keep", 0, "ROWS", WORD_OTHER, "drop all but this many rows, the last ones" },
    [OPT_BIND] = { "bind", 'b', "IDENT=VALUE", WORD_OTHER, "a number, a vector's NAME, or @NAME" },
    [OPT_OUTPUT] = { "output", 'o', "FILE", WORD_FILE, "write a value there; one for each value" },
    [OPT_TO] = { "to", 0, "SOCKET", WORD_FILE, "the daemon that gets the copies" },
    [OPT_PREFIX] = { "prefix", 0, "P", WORD_NAME, "the text that the vectors' names start with" },
    [OPT_ALL_USERS] = { "all-users", 0, NULL, WORD_OTHER, "every user's vectors, as ~user/name" },
    [OPT_MODE] = { "mode", 0, "MODE", WORD_OTHER, "permissions in octal, such as 640" },
    [OPT_GROUP] = { "group", 0, "GROUP", WORD_GROUP, "a group that you are in" },
    [OPT_TTL] = { "ttl", 0, "TIME|none", WORD_OTHER,
                  "remove it once unused for this long: 90s, 12h, 7d" },
    [OPT_RESIDENT] = { "resident", 0, "yes|no", WORD_YES_OR_NO,
                       "keep it on the device: never evict it" },
    [OPT_DURABLE] = { "durable", 0, "[yes|no]", WORD_YES_OR_NO,
                      "keep it on disk too, so that it outlasts a reboot",
                      .may_stand_alone = true },
    [OPT_UNUSED_FOR] = { "unused-for", 0, "TIME", WORD_OTHER,
                         "those not used for this long: 90s, 12h, 7d" },
    [OPT_IF_VERSION] = { "if-version", 0, "V", WORD_OTHER,
                         "only if it has version V; 0: if it is absent" },
    [OPT_AFTER] = { "after", 0, "V", WORD_OTHER, "wait for a version after V; 0: for any" },
    [OPT_GONE] = { "gone", 0, NULL, WORD_OTHER, "wait until there is no such vector" },
    [OPT_FORCE] = { "force", 'f', NULL, WORD_OTHER, "a vector that is not there is no failure" },
    [OPT_NO_REPLACE] = { "no-replace", 'n', NULL, WORD_OTHER, "fail if NEW is taken" },
    [OPT_LONG] = { "long", 'l', NULL, WORD_OTHER, "also show times, lifetimes and creators" },
    [OPT_ALL] = { "all", 0, NULL, WORD_OTHER, "every daemon in the socket's folder" },
    [OPT_JSON] = { "json", 0, NULL, WORD_OTHER, "print JSON" },
    [OPT_PROMETHEUS] = { "prometheus", 0, NULL, WORD_OTHER,
                         "print metrics in Prometheus's text format" },
    [OPT_INTERVAL] = { "interval", 0, "SECONDS", WORD_OTHER, "between screens (1)" },
    [OPT_COUNT] = { "count", 0, "N", WORD_OTHER, "stop after N screens" },
    [OPT_SOCKET] = { "socket", 0, "PATH", WORD_FILE, "the daemon's, in place of $GPUSTAGE_SOCKET",
                     true },
    [OPT_GPU] = { "gpu", 0, "GPU", WORD_OTHER, "its daemon: by number, by UUID, or 'visible'",
                  true },
    [OPT_TIMEOUT] = { "timeout", 0, "SECONDS", WORD_OTHER, "give up on a request after this long",
                      true },
    [OPT_HELP] = { "help", 'h', NULL, WORD_OTHER, "show help", true },
    [OPT_VERSION] = { "version", 0, NULL, WORD_OTHER, "with no command: show the release", true },
};

const struct cli_command *command_find(const struct cli_command *commands, const char *name)
{
    for (const struct cli_command *command = commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

bool command_takes(const struct cli_command *command, enum option_id id)
{
    /* Otherwise `rm x --version 3`, meant as --if-version, would do nothing and succeed. */
    if (id == OPT_VERSION)
        return !command;
    return option_specs[id].general || (command && (command->options >> id & 1));
}

/* Where any number of names may follow, a mistyped answer would be taken for one of them. */
bool option_takes_next_word(const struct option_spec *spec, const struct cli_command *command)
{
    return spec->value && (!spec->may_stand_alone || (command && command->max_operands == INT_MAX));
}
