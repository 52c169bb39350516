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

static const struct {
    enum option_id id;
    int (*take)(const struct cli_call *call, const char *text, gpuc_request *request);
} attributes[] = {
    { OPT_MODE, take_mode },
    { OPT_GROUP, take_group },
    { OPT_TTL, take_ttl },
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
