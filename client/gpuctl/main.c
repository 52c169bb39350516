/*
 * gpuctl: gpustaged from the shell. It has one thread, and uses only the library's public headers.
 *
 * This file holds the table of commands, which drives parsing, help and completion. To add a
 * command, write its run function and add a row.
 */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/arguments.h"
#include "gpuctl/complete.h"
#include "gpuctl/doctor.h"
#include "gpuctl/eval.h"
#include "gpuctl/help.h"
#include "gpuctl/ls.h"
#include "gpuctl/names.h"
#include "gpuctl/ps.h"
#include "gpuctl/stats_screen.h"
#include "gpuctl/top.h"
#include "gpuctl/transfer.h"

/* Sets of options, for the table. */
#define BIT(id) (UINT64_C(1) << OPT_##id)
#define ATTRIBUTES (BIT(MODE) | BIT(GROUP) | BIT(TTL) | BIT(DURABLE))
#define READING                                                                                 \
    (BIT(DTYPE) | BIT(SHAPE) | BIT(FORMAT) | BIT(COLUMNS) | BIT(SKIP) | BIT(DELIMITER) |        \
     BIT(DECIMAL) | BIT(RECORDS) | BIT(NUMERIC_COLUMNS) | BIT(KEEP_EMPTY_ROWS) | BIT(LITERAL) | \
     ATTRIBUTES | BIT(IF_VERSION))
#define WRITING (BIT(FORMAT) | BIT(DELIMITER) | BIT(HEADER) | BIT(IF_VERSION))

/* clang-format off */
static const struct cli_command commands[] = {
    { "put", run_put, "NAME FILE|-", 2, 2, WORD_NAME, WORD_FILE, READING,
      .summary = "make or replace a vector from an .npy, raw or text file",
      .details = "Text gets its shape from its lines, and is i64 or f64 unless --dtype says\n"
                 "otherwise. A raw file (.raw, .bin) needs --dtype. It may be in gzip or zip.",
      .examples = "gpuctl put v vertices.npy\n"
                  "gpuctl put xy points.csv --columns x,y --dtype f32\n"
                  "./simulate | gpuctl put frame - --format raw --dtype f32 --shape -1,3" },
    { "get", run_get, "NAME [FILE|-]", 1, 2, WORD_NAME, WORD_FILE, WRITING | BIT(ROWS),
      .summary = "write a vector to a file, or print it",
      .details = "The extension chooses the format: .npy, .npz, .raw or .bin, else text; and\n"
                 "after it .gz compresses. A file appears whole or not at all.",
      .examples = "gpuctl get v --rows :10\n"
                  "gpuctl get v vertices.npy\n"
                  "gpuctl get v --format raw | sha256sum" },
    { "eval", run_eval, "PROGRAM", 1, 1, WORD_NAME, WORD_OTHER,
      BIT(BIND) | BIT(OUTPUT) | WRITING | ATTRIBUTES, .takes_program = true,
      .summary = "run a program on the device, and print its values",
      .details = "Programs have NumPy's spelling. An identifier is the vector of that name\n"
                 "unless it is bound; @NAME binds a name that looks like a number.\n"
                 "Here --if-version takes IDENT=V, and may be repeated.",
      .examples = "gpuctl eval 'w = v * 2 + 1; sum(v * v)'\n"
                  "gpuctl eval 'x * k' -b x=run/7 -b k=0.5 -o half.npy\n"
                  "gpuctl eval 'x = x + 1' --if-version x=42" },
    { "query", run_query, "PROGRAM", 1, 1, WORD_NAME, WORD_OTHER,
      BIT(BIND) | BIT(OUTPUT) | WRITING, .takes_program = true,
      .summary = "run a program that changes no vector, and print its values",
      .details = "It is eval, but whatever the program assigns or writes is a temporary.\n"
                 "So it needs only permission to read.",
      .examples = "gpuctl query 'x = m @ q; max(x), argmax(x)'" },
    { "append", run_append, "NAME FILE|-", 2, 2, WORD_NAME, WORD_FILE, READING | BIT(KEEP),
      .summary = "add a file's rows to a vector, or make it",
      .details = "Text and raw files are read as the type and the row that the vector has.",
      .examples = "gpuctl append v more.npy\n"
                  "echo 0.5 1 2 | gpuctl append v - --keep 1000" },
    { "write", run_write, "NAME FILE|-", 2, 2, WORD_NAME, WORD_FILE,
      (READING & ~ATTRIBUTES) | BIT(ROW),
      .summary = "overwrite rows of a vector with a file's",
      .details = "The rows must exist. Text and raw files are read as the type and the row that\n"
                 "the vector has.",
      .examples = "gpuctl write v corrected.npy --row 100\n"
                  "echo 0.5 1 2 | gpuctl write v - --row -1" },
    { "ls", run_ls, "[PREFIX]", 0, 1, WORD_NAME, WORD_OTHER,
      BIT(LONG) | BIT(JSON) | BIT(PREFIX) | BIT(ALL_USERS),
      .summary = "list vectors",
      .examples = "gpuctl ls -l\n"
                  "gpuctl ls model/ --json\n"
                  "gpuctl ls '~ann/'" },
    { "rm", run_rm, "NAME...", 0, INT_MAX, WORD_NAME, WORD_NAME,
      BIT(PREFIX) | BIT(FORCE) | BIT(IF_VERSION) | BIT(UNUSED_FOR) | BIT(ALL_USERS),
      .summary = "remove vectors",
      .details = "--unused-for takes all of yours that have not been read, written or mapped for\n"
                 "that long, or those with --prefix, or for root those of --all-users.",
      .examples = "gpuctl rm v w\n"
                  "gpuctl rm --prefix model/\n"
                  "gpuctl rm --unused-for 7d" },
    { "mv", run_mv, "OLD NEW", 1, 2, WORD_NAME, WORD_NAME,
      BIT(PREFIX) | BIT(NO_REPLACE) | BIT(IF_VERSION),
      .summary = "rename a vector, or all that have a prefix",
      .details = "With --prefix OLD, each such name starts with NEW instead, in one commit.",
      .examples = "gpuctl mv index.new index\n"
                  "gpuctl mv --prefix model.new/ model/" },
    { "chmod", run_chmod, "MODE NAME...", 2, INT_MAX, WORD_OTHER, WORD_NAME, BIT(IF_VERSION),
      .summary = "set who may read and write vectors",
      .details = "MODE is octal, within 666. Others reach a vector as ~you/NAME.",
      .examples = "gpuctl chmod 640 v w" },
    { "chgrp", run_chgrp, "GROUP NAME...", 2, INT_MAX, WORD_GROUP, WORD_NAME, BIT(IF_VERSION),
      .summary = "set the group of vectors",
      .examples = "gpuctl chgrp staff v w" },
    { "set", run_set, "NAME...", 0, INT_MAX, WORD_NAME, WORD_NAME,
      BIT(PREFIX) | ATTRIBUTES | BIT(RESIDENT) | BIT(IF_VERSION),
      .summary = "set how long vectors last, where they stay, and who may use them",
      .examples = "gpuctl set v w --ttl 12h\n"
                  "gpuctl set index --durable yes\n"
                  "gpuctl set --prefix model/ --ttl none --mode 644" },
    { "evict", run_evict, "NAME...", 0, INT_MAX, WORD_NAME, WORD_NAME, BIT(PREFIX) | BIT(ALL_USERS),
      .summary = "move vectors off the device, and give its memory back",
      .details = "They come back when a program uses them. The daemon needs a --spill-limit,\n"
                 "unless they are durable and on disk already.\n"
                 "--prefix and --all-users pass over vectors that are mapped or resident.",
      .examples = "gpuctl evict --prefix model/\n"
                  "gpuctl evict --all-users" },
    { "prefetch", run_prefetch, "NAME...", 0, INT_MAX, WORD_NAME, WORD_NAME, BIT(PREFIX),
      .summary = "bring vectors back to the device before they are needed",
      .examples = "gpuctl prefetch --prefix model/" },
    { "sync", run_sync, "", 0, 0,
      .summary = "wait until the durable vectors are on disk",
      .details = "They are written in the background too. After this, a power cut loses nothing\n"
                 "that had been committed to them.",
      .examples = "gpuctl append log today.npy --durable && gpuctl sync" },
    { "wait", run_wait, "NAME", 0, 1, WORD_NAME, WORD_OTHER, BIT(AFTER) | BIT(GONE) | BIT(PREFIX),
      .summary = "wait until a vector is made or changed, and print its version",
      .details = "With --prefix, any change to such a name ends it, even a removal. Give what it\n"
                 "prints to the next --after, and no change is missed.",
      .examples = "gpuctl wait frame --timeout 60\n"
                  "v=0; while v=$(gpuctl wait frame --after $v); do ./plot; done\n"
                  "gpuctl wait queue/7 --gone\n"
                  "v=0; while v=$(gpuctl wait --prefix queue/ --after $v); do ./drain; done" },
    { "load", run_load, "FILE|-", 1, 1, WORD_FILE, WORD_OTHER,
      BIT(PREFIX) | BIT(ALL_USERS) | BIT(ONLY) | ATTRIBUTES,
      .summary = "put every tensor of a safetensors or .npz file, or none",
      .details = "For a sharded model, name its index or its folder. The prefix goes before each\n"
                 "name.",
      .examples = "gpuctl load model.safetensors --prefix model/\n"
                  "gpuctl load model.safetensors.index.json" },
    { "save", run_save, "FILE|- [NAME...]", 1, INT_MAX, WORD_FILE, WORD_NAME,
      BIT(PREFIX) | BIT(ALL_USERS) | BIT(FORMAT),
      .summary = "write vectors to a safetensors file, or an .npz",
      .details = "With no NAME it takes all of yours that have the prefix, which is left off in\n"
                 "the file. Groups, modes and record types are kept for load. It is one instant\n"
                 "of the store. Past 32,768 vectors it writes shards, and FILE.index.json.",
      .examples = "gpuctl save before-reboot.safetensors\n"
                  "gpuctl save model.safetensors --prefix model/\n"
                  "gpuctl save results.npz x y --format npz" },
    { "cp", run_cp, "NAME... --to SOCKET", 0, INT_MAX, WORD_NAME, WORD_NAME,
      BIT(TO) | BIT(PREFIX) | BIT(ALL_USERS) | ATTRIBUTES,
      .summary = "copy vectors to another daemon, such as another GPU's",
      .details = "They are one instant of this daemon, and one commit at that. They keep their\n"
                 "names, types, groups and modes, and replace any vectors of those names.",
      .examples = "gpuctl cp v w --to /run/gpustage/1.sock\n"
                  "gpuctl cp --prefix model/ --to /run/gpustage/1.sock" },
    { "stats", run_stats, "", 0, 0, .options = BIT(ALL) | BIT(JSON) | BIT(PROMETHEUS),
      .timeout_ms = 10000,
      .summary = "show the device, its memory, clients, traffic and latency",
      .examples = "gpuctl stats\n"
                  "gpuctl stats --all\n"
                  "gpuctl stats --json | jq .device.used_bytes\n"
                  "gpuctl stats --prometheus | sponge /var/lib/node_exporter/gpustage.prom" },
    { "top", run_top, "", 0, 0, .options = BIT(ALL) | BIT(INTERVAL) | BIT(COUNT),
      .timeout_ms = 2000,
      .summary = "watch the link, the memory, the device's time and each client",
      .details = "Press q to leave.",
      .examples = "gpuctl top\n"
                  "gpuctl top --interval 5 --count 12 > minute.txt" },
    { "ps", run_ps, "", 0, 0, .options = BIT(JSON), .timeout_ms = 10000,
      .summary = "list the requests that are running or queued",
      .details = "A name or a program is shown only to its own user, and to root.",
      .examples = "gpuctl ps\n"
                  "gpuctl ps --json | jq '.requests[] | select(.state == \"queued\")'" },
    { "cancel", run_cancel, "ID...", 1, INT_MAX, .timeout_ms = 10000,
      .summary = "end requests that ps lists",
      .details = "You may cancel your own, and root anyone's. Each ends soon, having changed\n"
                 "nothing, unless it is nearly done or has begun to write in place.",
      .examples = "gpuctl cancel 1766692304118273" },
    { "doctor", run_doctor, "", 0, 0, .timeout_ms = 10000,
      .summary = "find what is wrong with a set-up, and say how to mend it",
      .examples = "gpuctl doctor\n"
                  "gpuctl doctor --gpu 1" },
    { "help", run_help, "[COMMAND]", 0, 1, WORD_COMMAND,
      .summary = "show a command's options and examples",
      .examples = "gpuctl help put" },
    { "complete", run_complete, "-- WORD...", 1, INT_MAX, .timeout_ms = 500 },
    { NULL },
};
/* clang-format on */

static int dispatch(struct cli_call *call)
{
    if (call->options[OPT_VERSION]) {
        printf("gpuctl %s\n", gpuc_version());
        return 0;
    }
    if (call->options[OPT_HELP] || !call->command) {
        help_print(call->options[OPT_HELP] ? stdout : stderr, commands, call->command);
        return call->options[OPT_HELP] ? 0 : EXIT_USAGE;
    }
    return call->command->run(call);
}

int main(int argc, char **argv)
{
    struct cli_call call;

    /*
     * If a standard descriptor were closed, the socket would take its number and receive the
     * output. Each stand-in is opened in the wrong direction, so that using it still fails.
     */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    /* jansson's parser drops characters, or crashes, if an allocation returns NULL. */
    json_set_alloc_funcs(allocate, free);

    int status = arguments_parse(&call, commands, argc, argv);
    if (!status)
        status = dispatch(&call);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status)
        status = fail("standard output: cannot write: %s", strerror(errno));
    gpuc_close(call.conn);
    free(call.operands);
    free(call.given);
    return status;
}
