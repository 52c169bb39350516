/* One table of flags drives both the parser and --help. Before any thread starts. */
#include "service/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "wire/text.h"

enum { EXIT_USAGE = 2 };

/* A suffix of a number, and what it multiplies by. A list of them ends with a NULL suffix. */
struct flag_unit {
    const char *suffix;
    uint64_t factor;
};

static bool parse_number(const char *text, const struct flag_unit *units, uint64_t *value)
{
    char *suffix;

    if (!isdigit((unsigned char)*text))
        return false;
    errno = 0;
    uint64_t number = strtoull(text, &suffix, 10);
    if (errno)
        return false;
    for (; units->suffix; units++) {
        if (strcasecmp(suffix, units->suffix) == 0)
            return !__builtin_mul_overflow(number, units->factor, value);
    }
    return false;
}

static const struct flag_unit no_units[] = { { "", 1 }, { NULL } };

static bool parse_limit(const char *text, const struct flag_unit *units, uint64_t *value)
{
    if (strcmp(text, "unlimited") != 0)
        return parse_number(text, units, value);
    *value = OPTION_UNLIMITED;
    return true;
}

static bool parse_size(const char *text, void *field)
{
    static const struct flag_unit units[] = {
        { "", 1 },
        { "B", 1 },
        { "K", 1ULL << 10 },
        { "KiB", 1ULL << 10 },
        { "M", 1ULL << 20 },
        { "MiB", 1ULL << 20 },
        { "G", 1ULL << 30 },
        { "GiB", 1ULL << 30 },
        { "T", 1ULL << 40 },
        { "TiB", 1ULL << 40 },
        { NULL },
    };
    return parse_limit(text, units, field);
}

static bool parse_count(const char *text, void *field)
{
    return parse_limit(text, no_units, field);
}

/* A time is at most a year, so that it cannot overflow when converted to nanoseconds. */
static bool parse_time_us(const char *text, void *field)
{
    static const struct flag_unit units[] = {
        { "us", 1 }, { "ms", 1000 }, { "s", 1000000 }, { "min", 60000000 }, { NULL },
    };
    const uint64_t year_us = 365ULL * 24 * 60 * 60000000;
    uint64_t *time_us = field;

    return parse_number(text, strcmp(text, "0") == 0 ? no_units : units, time_us) &&
           *time_us <= year_us;
}

static bool parse_time_ms(const char *text, void *field)
{
    uint64_t time_us;

    if (!parse_time_us(text, &time_us))
        return false;
    *(uint64_t *)field = round_up(time_us, 1000) / 1000;
    return true;
}

static bool parse_timeout_ms(const char *text, void *field)
{
    return parse_time_ms(text, field) && *(uint64_t *)field > 0;
}

static bool parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text;
}

static bool parse_folder(const char *text, void *field)
{
    *(const char **)field = strcmp(text, "none") == 0 ? NULL : text;
    return *text;
}

static bool parse_backend(const char *text, void *field)
{
    return parse_text(text, field) && (strcmp(text, "cuda") == 0 || strcmp(text, "cpu") == 0);
}

static bool parse_level(const char *text, void *field)
{
    static const char *const names[] = {
        [LOG_LEVEL_ERROR] = "error",
        [LOG_LEVEL_WARNING] = "warning",
        [LOG_LEVEL_INFO] = "info",
        [LOG_LEVEL_DEBUG] = "debug",
    };

    for (size_t level = 0; level < ARRAY_LEN(names); level++) {
        if (names[level] && strcmp(text, names[level]) == 0) {
            *(enum log_level *)field = (enum log_level)level;
            return true;
        }
    }
    return false;
}

static bool parse_group(const char *text, void *field)
{
    uint64_t gid;

    if (!parse_number(text, no_units, &gid)) {
        const struct group *group = getgrnam(text);
        if (!group)
            return false;
        gid = group->gr_gid;
    }
    *(int64_t *)field = (int64_t)gid;
    return gid < (gid_t)-1;
}

/* A kind of argument: how --help and errors describe it, and how to parse it into its field. */
struct flag_argument {
    const char *placeholder, *expected;
    bool (*parse)(const char *text, void *field);
};

#define A_TIME "a time such as 50us, 500ms, 30s or 2min"

static const struct flag_argument arg_backend = { "cuda|cpu", "cuda or cpu", parse_backend };
static const struct flag_argument arg_count = { "N", "a whole number, or unlimited", parse_count };
static const struct flag_argument arg_device = { "N|UUID", "a GPU's index or UUID", parse_text };
static const struct flag_argument arg_folder = { "PATH|none", "a folder, or none", parse_folder };
static const struct flag_argument arg_group = { "GROUP", "the name or number of a group",
                                                parse_group };
static const struct flag_argument arg_level = { "LEVEL", "error, warning, info or debug",
                                                parse_level };
static const struct flag_argument arg_path = { "PATH", "a path", parse_text };
static const struct flag_argument arg_size = { "SIZE",
                                               "a size such as 4096, 65M or 2G, or unlimited",
                                               parse_size };
static const struct flag_argument arg_time_ms = { "TIME", A_TIME, parse_time_ms };
static const struct flag_argument arg_time_us = { "TIME", A_TIME, parse_time_us };
static const struct flag_argument arg_timeout_ms = { "TIME", A_TIME ", above 0", parse_timeout_ms };

struct flag {
    const char *name;
    const struct flag_argument *argument; /* NULL for a flag that just sets a bool. */
    size_t offset;
    const char *help;
    const char *heading; /* Set if it starts a section of --help. */
};

#define FIELD(name) offsetof(struct options, name)

static const struct flag flags[] = {
    { "socket", &arg_path, FIELD(socket), "where to listen (see below)", "Service" },
    { "backend", &arg_backend, FIELD(backend), "what keeps and computes the vectors (cuda)" },
    { "device", &arg_device, FIELD(device), "which GPU (0)" },
    { "no-keeper", NULL, FIELD(no_keeper), "run as one process; a crash loses the vectors" },
    { "watchdog", &arg_time_ms, FIELD(watchdog_ms), "the keeper replaces a silent daemon (30s)" },
    { "stall-timeout", &arg_timeout_ms, FIELD(stall_timeout_ms),
      "restart if the device makes no progress (60s)" },
    { "poll-time", &arg_time_us, FIELD(poll_us), "poll before sleeping (50us; 0 under 4 cores)" },
    { "log-level", &arg_level, FIELD(log_level), "error, warning, info or debug (info)" },

    { "device-limit", &arg_size, FIELD(device_limit_bytes), "device memory (the whole device)",
      "Limits on the daemon" },
    { "pinned-limit", &arg_size, FIELD(pinned_limit_bytes),
      "pinned host memory (a quarter of the host's)" },
    { "spill-limit", &arg_size, FIELD(spill_limit_bytes), "host memory for evicted vectors (0)" },
    { "work-limit", &arg_count, FIELD(work_limit), "the cost of one program (the backend's own)" },

    { "user-limit", &arg_size, FIELD(user_device_limit_bytes), "device memory (unlimited)",
      "Limits on each user" },
    { "user-pinned-limit", &arg_size, FIELD(user_pinned_limit_bytes), "pinned memory (unlimited)" },
    { "user-spill-limit", &arg_size, FIELD(user_spill_limit_bytes), "evicted vectors (unlimited)" },
    { "user-name-limit", &arg_count, FIELD(user_name_limit), "vectors (1000000)" },
    { "user-connection-limit", &arg_count, FIELD(user_connection_limit), "connections (2048)" },

    { "map-group", &arg_group, FIELD(map_gid), "who may map vectors (anyone)", "Access" },
    { "refuse-unmapped", NULL, FIELD(refuse_unmapped),
      "refuse users from outside its user namespace" },
    { "restrict-root", NULL, FIELD(restrict_root), "treat root as any other user" },

    { "state-dir", &arg_folder, FIELD(state_dir), "where to keep them (none)", "Durable vectors" },
    { "flush-delay", &arg_time_ms, FIELD(flush_delay_ms),
      "from a commit until it is written (1s)" },

    { "cache-dir", &arg_folder, FIELD(cache_dir), "$CACHE_DIRECTORY, else ~/.cache/gpustage",
      "Compiled kernels on disk" },
    { "cache-limit", &arg_size, FIELD(cache_limit_bytes), "their size in all (256M)" },
};

/* The values that getopt_long returns, which must not be characters. */
enum { KEY_HELP = 256, KEY_VERSION, KEY_FIRST_FLAG };

static void print_help(void)
{
    puts("Usage: gpustaged [OPTION]...\n"
         "Keep named vectors on a GPU, and serve them on a Unix socket.");
    for (const struct flag *flag = flags; flag < flags + ARRAY_LEN(flags); flag++) {
        if (flag->heading)
            printf("\n%s:\n", flag->heading);
        printf("  --%s %-*s %s\n", flag->name, 25 - (int)strlen(flag->name),
               flag->argument ? flag->argument->placeholder : "", flag->help);
    }
    puts("\n"
         "  --help                       show this text\n"
         "  --version                    show the release\n"
         "\n"
         "Defaults are in brackets. SIZE is bytes, or has K, M, G or T for powers of 1024.\n"
         "A limit may be `unlimited`. TIME has us, ms, s or min, or is 0.\n"
         "\n"
         "The socket is $GPUSTAGE_SOCKET, else $XDG_RUNTIME_DIR/gpustage/0.sock if that\n"
         "folder exists, else /run/gpustage/0.sock.\n"
         "\n"
         "Outside systemd, a small parent process, the keeper, holds the vectors while a\n"
         "daemon that crashed is restarted. Send it SIGTERM to stop, and SIGHUP to\n"
         "upgrade, or to make a deleted socket again.");
}

/* Print the complaint, and then the user's own `text` in quotes. */
static _Noreturn void usage_fail(const char *complaint, const char *text)
{
    char shown[256];

    text_escape(shown, sizeof shown, text, strlen(text), TEXT_ONE_LINE);
    fprintf(stderr, "gpustaged: %s '%s'\nTry 'gpustaged --help'.\n", complaint, shown);
    exit(EXIT_USAGE);
}

static void flag_apply(const struct flag *flag, const char *text, struct options *options)
{
    void *field = (char *)options + flag->offset;
    char complaint[128];

    if (!flag->argument) {
        *(bool *)field = true;
    } else if (!flag->argument->parse(text, field)) {
        snprintf(complaint, sizeof complaint, "--%s takes %s, not", flag->name,
                 flag->argument->expected);
        usage_fail(complaint, text);
    }
}

static const char *default_cache_dir(void)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        { "CACHE_DIRECTORY", "" },
        { "XDG_CACHE_HOME", "/gpustage" },
        { "HOME", "/.cache/gpustage" },
    };
    static char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        const char *base = getenv(places[i].variable);
        if (base && *base && snprintf(path, sizeof path, "%s%s", base, places[i].below) < PATH_MAX)
            return path;
    }
    return NULL;
}

/* With few cores, a polling thread only keeps the one that it waits for from running. */
static uint64_t default_poll_us(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < 4 ? 0 : 50;
}

static struct options options_default(void)
{
    uint64_t host_pages = (uint64_t)sysconf(_SC_PHYS_PAGES);

    return (struct options){
        .backend = "cuda",
        .device = "0",
        .watchdog_ms = 30000,
        .log_level = LOG_LEVEL_INFO,
        .pinned_limit_bytes = host_pages / 4 * (uint64_t)sysconf(_SC_PAGESIZE),
        .device_limit_bytes = OPTION_UNLIMITED,
        .stall_timeout_ms = 60000,
        .poll_us = default_poll_us(),
        .user_device_limit_bytes = OPTION_UNLIMITED,
        .user_pinned_limit_bytes = OPTION_UNLIMITED,
        .user_spill_limit_bytes = OPTION_UNLIMITED,
        .user_name_limit = 1000000,
        .user_connection_limit = 2048,
        .map_gid = -1,
        .flush_delay_ms = 1000,
        .cache_dir = default_cache_dir(),
        .cache_limit_bytes = 256 << 20,
    };
}

void options_parse(struct options *options, int argc, char **argv)
{
    struct option known[2 + ARRAY_LEN(flags) + 1] = {
        { "help", no_argument, NULL, KEY_HELP },
        { "version", no_argument, NULL, KEY_VERSION },
    };

    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        int has_arg = flags[i].argument ? required_argument : no_argument;
        known[2 + i] = (struct option){ flags[i].name, has_arg, NULL, KEY_FIRST_FLAG + (int)i };
    }
    *options = options_default();
    optind = 0;
    for (int key, at = 1; (key = getopt_long(argc, argv, "+:h", known, NULL)) != -1; at = optind) {
        switch (key) {
        case 'h':
        case KEY_HELP:
            print_help();
            exit(EXIT_SUCCESS);
        case KEY_VERSION:
            puts("gpustaged " GPUSTAGE_VERSION);
            exit(EXIT_SUCCESS);
        case ':':
            usage_fail("a value must follow", argv[at]);
        case '?':
            usage_fail("unknown option", argv[at]);
        default:
            flag_apply(&flags[key - KEY_FIRST_FLAG], optarg, options);
        }
    }
    if (optind < argc)
        usage_fail("unexpected argument", argv[optind]);
}
