#include "gpuctl/duration.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SECOND_MS UINT64_C(1000)
#define DAY_MS (86400 * SECOND_MS)
#define LONGEST_MS (36525 * DAY_MS)

/* The longest first. Months and years are left out, since they have no one length. */
static const struct time_unit {
    uint64_t ms;
    const char *names[5];
} units[] = {
    { 7 * DAY_MS, { "w", "week", "weeks" } },
    { DAY_MS, { "d", "day", "days" } },
    { 3600 * SECOND_MS, { "h", "hr", "hrs", "hour", "hours" } },
    { 60 * SECOND_MS, { "m", "min", "mins", "minute", "minutes" } },
    { SECOND_MS, { "s", "sec", "secs", "second", "seconds" } },
    { 1, { "ms", "msec", "millisecond", "milliseconds" } },
};

/* The unit's length, or 0. To systemd an M is a month, and to others a minute, so it is neither. */
static uint64_t unit_ms(const char *word, size_t length)
{
    if (length == 1 && word[0] == 'M')
        return 0;
    for (const struct time_unit *unit = units; unit < units + COUNT(units); unit++)
        for (size_t i = 0; i < COUNT(unit->names) && unit->names[i]; i++)
            if (strlen(unit->names[i]) == length && strncasecmp(word, unit->names[i], length) == 0)
                return unit->ms;
    return 0;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Numbers, each with a shorter unit than the last; or one number alone, which is seconds. */
static bool parse_duration(const char *text, double *total_ms)
{
    uint64_t last_unit_ms = UINT64_MAX;

    *total_ms = 0;
    for (const char *at = skip_spaces(text); *at;) {
        size_t n_digits = strspn(at, "0123456789."), n_letters = 0;
        const char *word = skip_spaces(at + n_digits);
        char *end;
        double number = strtod(at, &end);

        while (isalpha((unsigned char)word[n_letters]))
            n_letters++;

        bool is_alone = !*word && last_unit_ms == UINT64_MAX;
        uint64_t this_unit_ms = is_alone ? SECOND_MS : unit_ms(word, n_letters);
        if (!n_digits || end != at + n_digits || !this_unit_ms || this_unit_ms >= last_unit_ms)
            return false;
        *total_ms += number * (double)this_unit_ms;
        last_unit_ms = this_unit_ms;
        at = skip_spaces(word + n_letters);
    }
    return last_unit_ms != UINT64_MAX;
}

int call_duration(const struct cli_call *call, enum option_id id, uint64_t *duration_ms)
{
    const char *text = call->options[id], *name = option_specs[id].name;
    double ms;

    if (!parse_duration(text, &ms))
        return fail_usage(call,
                          "--%s cannot be '%s': give seconds, or a time in ms, s, m, h, d or w, "
                          "such as 1.5h or 1h30m",
                          name, text);
    if (ms < 1 || ms > (double)LONGEST_MS)
        return fail_usage(call, "--%s is from 1ms to 100 years%s, unlike '%s'", name,
                          id == OPT_TTL ? ", or none" : "", text);
    *duration_ms = (uint64_t)(ms + 0.5);
    return 0;
}

struct shown_duration show_duration(uint64_t duration_ms)
{
    struct shown_duration out = { "" };
    size_t used = 0;

    for (size_t i = 1; i < COUNT(units); i++) { /* People count in days sooner than in weeks. */
        if (duration_ms >= units[i].ms)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%" PRIu64 "%s",
                                     duration_ms / units[i].ms, units[i].names[0]);
        duration_ms %= units[i].ms;
    }
    return out;
}
