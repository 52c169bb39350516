#include "gpuctl/attributes.h"

#include <stdlib.h>
#include <string.h>

#include "gpuctl/duration.h"

static int take_mode(const struct cli_call *call, const char *text, gpuc_request *request)
{
    unsigned long bits = strtoul(text, NULL, 8);

    if (!text[0] || text[strspn(text, "01234567")] || (bits & ~0666UL))
        return fail_usage(call, "'%s' is no mode: give octal digits within 666", text);
    request->mode = (uint32_t)bits;
    request->flags |= GPUC_SET_MODE;
    return 0;
}

static int take_group(const struct cli_call *call, const char *text, gpuc_request *request)
{
    (void)call;
    request->group = text;
    return 0;
}

static int take_ttl(const struct cli_call *call, const char *text, gpuc_request *request)
{
    request->flags |= GPUC_SET_TTL;
    return strcasecmp(text, "none") == 0 ? 0 : call_duration(call, OPT_TTL, &request->ttl_ms);
}

/* An option that says yes or no, and so sets one flag or the other. */
static int take_choice(const struct cli_call *call, const char *option, const char *text,
                       uint32_t yes, uint32_t no, gpuc_request *request)
{
    bool is_yes = strcasecmp(text, "yes") == 0;

    if (!is_yes && strcasecmp(text, "no") != 0)
        return fail_usage(call, "%s takes yes or no, not '%s'", option, text);
    request->flags |= is_yes ? yes : no;
    return 0;
}

static int take_resident(const struct cli_call *call, const char *text, gpuc_request *request)
{
    return take_choice(call, "--resident", text, GPUC_RESIDENT, GPUC_EVICTABLE, request);
}

static int take_durable(const struct cli_call *call, const char *text, gpuc_request *request)
{
    return take_choice(call, "--durable", text, GPUC_DURABLE, GPUC_NOT_DURABLE, request);
}

static const struct {
    enum option_id id;
    int (*take)(const struct cli_call *call, const char *text, gpuc_request *request);
} attributes[] = {
    { OPT_MODE, take_mode },         { OPT_GROUP, take_group },     { OPT_TTL, take_ttl },
    { OPT_RESIDENT, take_resident }, { OPT_DURABLE, take_durable },
};

int call_attributes(const struct cli_call *call, gpuc_request *request)
{
    int status = 0;

    for (size_t i = 0; !status && i < COUNT(attributes); i++)
        if (call->options[attributes[i].id])
            status = attributes[i].take(call, call->options[attributes[i].id], request);
    return status;
}

bool call_has_attributes(const struct cli_call *call)
{
    for (size_t i = 0; i < COUNT(attributes); i++)
        if (call->options[attributes[i].id])
            return true;
    return false;
}
