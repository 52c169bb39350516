#include "command.h"

#include <limits.h>
#include <string.h>

#define BIT(id) (UINT32_C(1) << OPT_##id)
#define SHARING (BIT(MODE) | BIT(GROUP))
#define READING                                                                          \
    (BIT(DTYPE) | BIT(SHAPE) | BIT(FORMAT) | BIT(COLUMNS) | BIT(SKIP) | BIT(DELIMITER) | \
     BIT(DECIMAL) | SHARING | BIT(IF_VERSION))
#define WRITING (BIT(FORMAT) | BIT(DELIMITER) | BIT(IF_VERSION))

const struct option_spec option_specs[N_OPTIONS] = {
    [OPT_DTYPE] = { "dtype", 0, "T", WORD_DTYPE,
                    "bool, i8 to i64, u8 to u64, f16, bf16, f32, f64" },
    [OPT_SHAPE] = { "shape", 0, "N,M", WORD_OTHER,
                    "the shape; a first length of -1 is worked out" },
    [OPT_FORMAT] = { "format", 0, "FORMAT", WORD_FORMAT, "npy, raw or text" },
    [OPT_COLUMNS] = { "columns", 0, "LIST", WORD_OTHER, "text: take these, such as x,y or 1,3-5" },
    [OPT_SKIP] = { "skip", 0, "N", WORD_OTHER, "text: leave out the first N lines" },
    [OPT_DELIMITER] = { "delimiter", 0, "C", WORD_OTHER, "text: tab, space, or one of , ; | :" },
    [OPT_DECIMAL] = { "decimal", 0, "C", WORD_OTHER, "text: the decimal mark, . or ," },
    [OPT_BIND] = { "bind", 'b', "IDENT=VALUE", WORD_OTHER, "a number, a vector's NAME, or @NAME" },
    [OPT_OUTPUT] = { "output", 'o', "FILE", WORD_FILE, "write a value there; one for each value" },
    [OPT_PREFIX] = { "prefix", 0, "P", WORD_NAME, "the text that the vectors' names start with" },
    [OPT_ALL_USERS] = { "all-users", 0, NULL, WORD_OTHER, "every user's vectors, as ~user/name" },
    [OPT_MODE] = { "mode", 0, "MODE", WORD_OTHER, "permissions in octal, such as 640" },
    [OPT_GROUP] = { "group", 0, "GROUP", WORD_GROUP, "a group that you are in" },
    [OPT_IF_VERSION] = { "if-version", 0, "V", WORD_OTHER,
                         "only if it has version V; 0: if it is absent" },
    [OPT_AFTER] = { "after", 0, "V", WORD_OTHER, "wait for a version after V; 0: for any" },
    [OPT_FORCE] = { "force", 'f', NULL, WORD_OTHER, "a vector that is not there is no failure" },
    [OPT_NO_REPLACE] = { "no-replace", 'n', NULL, WORD_OTHER, "fail if NEW is taken" },
    [OPT_JSON] = { "json", 0, NULL, WORD_OTHER, "print JSON" },
    [OPT_PROMETHEUS] = { "prometheus", 0, NULL, WORD_OTHER,
                         "print metrics in Prometheus's text format" },
    [OPT_INTERVAL] = { "interval", 0, "SECONDS", WORD_OTHER, "between screens (1)" },
    [OPT_COUNT] = { "count", 0, "N", WORD_OTHER, "stop after N screens" },
    [OPT_SOCKET] = { "socket", 0, "PATH", WORD_FILE, "the daemon's, in place of $GPUSTAGE_SOCKET" },
    [OPT_TIMEOUT] = { "timeout", 0, "SECONDS", WORD_OTHER, "give up on a request after this long" },
    [OPT_HELP] = { "help", 'h', NULL, WORD_OTHER, "show help" },
    [OPT_VERSION] = { "version", 0, NULL, WORD_OTHER, "with no command: show the release" },
};

/* clang-format off */
const struct command commands[] = {
    { "put", run_put, "NAME FILE|-", 2, 2, WORD_NAME, WORD_FILE, READING,
      .summary = "make or replace a vector from an .npy, raw or text file",
      .details = "Text gets its shape from its lines, and is i64 or f64 unless --dtype says\n"
                 "otherwise. A raw file (.raw, .bin) needs --dtype.",
      .examples = "gpuctl put v vertices.npy\n"
                  "gpuctl put xy points.csv --columns x,y --dtype f32\n"
                  "./simulate | gpuctl put frame - --format raw --dtype f32 --shape -1,3" },
    { "get", run_get, "NAME [FILE|-]", 1, 2, WORD_NAME, WORD_FILE, WRITING,
      .summary = "write a vector to a file, or print it",
      .details = "The extension chooses the format: .npy, .raw or .bin, else text. A file\n"
                 "appears whole or not at all.",
      .examples = "gpuctl get v | head\n"
                  "gpuctl get v vertices.npy\n"
                  "gpuctl get v --format raw | sha256sum" },
    { "eval", run_eval, "PROGRAM", 1, 1, WORD_NAME, WORD_OTHER,
      BIT(BIND) | BIT(OUTPUT) | WRITING | SHARING,
      .summary = "run a program on the device, and print its values",
      .details = "Programs have NumPy's spelling. An identifier is the vector of that name\n"
                 "unless it is bound; @NAME binds a name that looks like a number.\n"
                 "Here --if-version takes IDENT=V, and may be repeated.",
      .examples = "gpuctl eval 'w = v * 2 + 1; sum(v * v)'\n"
                  "gpuctl eval 'x * k' -b x=run/7 -b k=0.5 -o half.npy\n"
                  "gpuctl eval 'x = x + 1' --if-version x=42" },
    { "append", run_append, "NAME FILE|-", 2, 2, WORD_NAME, WORD_FILE, READING,
      .summary = "add a file's rows to a vector, or make it",
      .details = "Text and raw files are read as the type and the row that the vector has.",
      .examples = "gpuctl append v more.npy\n"
                  "echo 0.5 1 2 | gpuctl append v -" },
    { "ls", run_ls, "[PREFIX]", 0, 1, WORD_NAME, WORD_OTHER,
      BIT(JSON) | BIT(PREFIX) | BIT(ALL_USERS),
      .summary = "list vectors",
      .examples = "gpuctl ls\n"
                  "gpuctl ls model/ --json\n"
                  "gpuctl ls '~ann/'" },
    { "rm", run_rm, "NAME...", 0, INT_MAX, WORD_NAME, WORD_NAME,
      BIT(PREFIX) | BIT(FORCE) | BIT(IF_VERSION),
      .summary = "remove vectors",
      .examples = "gpuctl rm v w\n"
                  "gpuctl rm --prefix model/" },
    { "mv", run_mv, "OLD NEW", 2, 2, WORD_NAME, WORD_NAME, BIT(NO_REPLACE) | BIT(IF_VERSION),
      .summary = "rename a vector",
      .examples = "gpuctl mv index.new index" },
    { "chmod", run_chmod, "MODE NAME...", 2, INT_MAX, WORD_OTHER, WORD_NAME, BIT(IF_VERSION),
      .summary = "set who may read and write vectors",
      .details = "MODE is octal, within 666. Others reach a vector as ~you/NAME.",
      .examples = "gpuctl chmod 640 v w" },
    { "chgrp", run_chgrp, "GROUP NAME...", 2, INT_MAX, WORD_GROUP, WORD_NAME, BIT(IF_VERSION),
      .summary = "set the group of vectors",
      .examples = "gpuctl chgrp staff v w" },
    { "wait", run_wait, "NAME", 1, 1, WORD_NAME, WORD_OTHER, BIT(AFTER),
      .summary = "wait until a vector is made or changed, and print its version",
      .examples = "gpuctl wait frame --timeout 60\n"
                  "v=0; while v=$(gpuctl wait frame --after $v); do ./plot; done" },
    { "load", run_load, "FILE|-", 1, 1, WORD_FILE, WORD_OTHER,
      BIT(PREFIX) | BIT(ALL_USERS) | SHARING,
      .summary = "put every tensor of a safetensors file, or none",
      .details = "For a sharded model, name its index. The prefix goes before each name.",
      .examples = "gpuctl load model.safetensors --prefix model/\n"
                  "gpuctl load model.safetensors.index.json" },
    { "save", run_save, "FILE|- [NAME...]", 1, INT_MAX, WORD_FILE, WORD_NAME,
      BIT(PREFIX) | BIT(ALL_USERS),
      .summary = "write vectors to a safetensors file",
      .details = "With no NAME it takes all of yours that have the prefix, which is left off in\n"
                 "the file. Groups, modes and record types are kept for load.",
      .examples = "gpuctl save before-reboot.safetensors\n"
                  "gpuctl save model.safetensors --prefix model/" },
    { "stats", run_stats, "", 0, 0, .options = BIT(JSON) | BIT(PROMETHEUS), .timeout_ms = 10000,
      .summary = "show the device, its memory, clients, traffic and latency",
      .examples = "gpuctl stats\n"
                  "gpuctl stats --json | jq .device.used_bytes\n"
                  "gpuctl stats --prometheus | sponge /var/lib/node_exporter/gpustage.prom" },
    { "top", run_top, "", 0, 0, .options = BIT(INTERVAL) | BIT(COUNT), .timeout_ms = 2000,
      .summary = "watch the link, the memory and each client",
      .details = "Press q to leave.",
      .examples = "gpuctl top\n"
                  "gpuctl top --interval 5 --count 12 > minute.txt" },
    { "doctor", run_doctor, "", 0, 0, .timeout_ms = 10000,
      .summary = "find what is wrong with a set-up, and say how to mend it",
      .examples = "gpuctl doctor\n"
                  "gpuctl doctor --socket /run/gpustage/1.sock" },
    { "help", run_help, "[COMMAND]", 0, 1, WORD_COMMAND,
      .summary = "show a command's options and examples",
      .examples = "gpuctl help put" },
    { "complete", run_complete, "-- WORD...", 1, INT_MAX, .timeout_ms = 500 },
};
/* clang-format on */

const size_t n_commands = COUNT(commands);

const struct command *command_find(const char *name)
{
    for (size_t i = 0; i < n_commands; i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

bool command_takes(const struct command *command, enum option_id id)
{
    /* Or `rm x --version 3`, meant as --if-version, would do nothing and succeed. */
    if (id == OPT_VERSION)
        return !command;
    return id >= OPT_SOCKET || (command && (command->options >> id & 1));
}
