/* The commands that carry no elements: rm, mv, chmod, chgrp, set, evict, prefetch and wait. */
#include "gpuctl/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuctl/attributes.h"
#include "gpuctl/duration.h"

/*
 * Send the request for each name. Like rm(1), it goes on after a name fails. It stops once the
 * daemon is gone or silent.
 */
static int run_on_each(struct cli_call *call, gpuc_request request, const char *const *names,
                       int n_names)
{
    int status = call_condition(call, &request);

    if (status || (status = call_report(call, call_connect(call))))
        return status;
    for (int i = 0; i < n_names; i++) {
        request.name = names[i];

        gpuc_status st = gpuc_call(call->conn, &request, NULL);
        if (st != GPUC_E_NOT_FOUND || !call->options[OPT_FORCE])
            status |= call_report(call, st);
        if (st == GPUC_E_DISCONNECTED || st == GPUC_E_OUTCOME_UNKNOWN || st == GPUC_E_TIMEOUT)
            break;
    }
    return status;
}

struct prefix_run {
    gpuc_request request;
    size_t n_listed;
    int status;
};

/* Gives GPUC_OK if the run is to go on, although the request for `name` has failed with `st`. */
static gpuc_status judge_failure(struct cli_call *call, struct prefix_run *run, const char *name,
                                 gpuc_status st)
{
    /* Someone else has just removed the vector, unless it is the group that is missing. */
    if (st == GPUC_E_NOT_FOUND)
        return run->request.group && gpuc_stat(call->conn, name, NULL) == GPUC_OK ? st : GPUC_OK;
    if (run->request.method != GPUC_SET || (st != GPUC_E_DENIED && st != GPUC_E_INVALID))
        return st;
    run->status |= call_report(call, st);
    return GPUC_OK;
}

/* Send the request for a page of vectors, in one batch. */
static gpuc_status run_on_page(struct cli_call *call, const gpuc_result *page, void *context)
{
    struct prefix_run *run = context;
    gpuc_request *requests = allocate((page->n_vectors + 1) * sizeof *requests);
    gpuc_status st = GPUC_OK;

    run->n_listed += page->n_vectors;
    for (size_t i = 0; i < page->n_vectors; i++) {
        requests[i] = run->request;
        requests[i].name = page->vectors[i]->name;
    }

    /* A batch stops at its first failure. */
    for (size_t done = 0; st == GPUC_OK && done < page->n_vectors;) {
        gpuc_result *result = NULL;

        st = gpuc_call(call->conn,
                       &GPUC_REQUEST(GPUC_BATCH, .requests = requests + done,
                                     .n_requests = page->n_vectors - done),
                       &result);
        done += result ? result->n_results + 1 : 0;
        if (st != GPUC_OK && result && done <= page->n_vectors)
            st = judge_failure(call, run, requests[done - 1].name, st);
        gpuc_result_free(result);
    }
    free(requests);
    return st;
}

/* Whether the prefix covers all of a user's names: "", "~ann/", or "~" for every user. */
static bool is_whole_space(const char *prefix)
{
    const char *slash = strchr(prefix, '/');

    return prefix[0] == '~' ? !slash || !slash[1] : !prefix[0];
}

/* Send the request for each operand, or for each vector that has --prefix. */
static int run_on_names_or_prefix(struct cli_call *call, gpuc_request request)
{
    const char *prefix = call->options[OPT_PREFIX];
    struct prefix_run run = { request };

    if (!prefix == !call->n_operands || (prefix && call->options[OPT_IF_VERSION]))
        return fail_usage(call, "%s needs either names or --prefix", call->command->name);
    if (!prefix)
        return run_on_each(call, request, call->operands, call->n_operands);
    /* Such a prefix more often comes from an unset variable than from a wish to remove all. */
    if (request.method == GPUC_RM && is_whole_space(prefix) && !call->options[OPT_FORCE])
        return fail_usage(call, "the prefix '%s' would remove all of a user's vectors; add --force",
                          prefix);
    if (request.method == GPUC_SET && !prefix[0])
        return fail_usage(call,
                          "an empty prefix would change all of your vectors; "
                          "if you mean that, write --prefix '~%u/'",
                          geteuid());

    gpuc_status st = call_connect(call);
    if (st == GPUC_OK)
        st = call_each_page(call, prefix, run_on_page, &run);
    if (st == GPUC_OK && !run.n_listed && !call->options[OPT_FORCE])
        return fail("no vector's name starts with '%s'", prefix);
    return run.status | call_report(call, st);
}

/* Send a request for many vectors, and print how many it has `verb`. */
static int run_and_count(struct cli_call *call, const gpuc_request *request, const char *verb)
{
    gpuc_result *result = NULL;

    gpuc_status st = call_connect(call);
    if (st == GPUC_OK)
        st = gpuc_call(call->conn, request, &result);
    if (st == GPUC_OK)
        printf("%s %" PRIu64 " vector%s\n", verb, result->count, result->count == 1 ? "" : "s");
    gpuc_result_free(result);
    return call_report(call, st);
}

/* The daemon judges each vector as it removes it, so one that has just been used stays. */
static int remove_unused(struct cli_call *call)
{
    const char *prefix = call->options[OPT_PREFIX];
    gpuc_request request = GPUC_REQUEST(GPUC_PURGE, .prefix = prefix ? prefix : "");

    if (call->n_operands || call->options[OPT_IF_VERSION] ||
        (prefix && call->options[OPT_ALL_USERS]))
        return fail_usage(call, "--unused-for goes alone, or with --prefix, or with --all-users");
    if (call->options[OPT_ALL_USERS])
        request.prefix = "~";

    int status = call_duration(call, OPT_UNUSED_FOR, &request.unused_ms);
    return status ? status : run_and_count(call, &request, "removed");
}

int run_rm(struct cli_call *call)
{
    if (call->options[OPT_UNUSED_FOR])
        return remove_unused(call);
    if (call->options[OPT_ALL_USERS])
        return fail_usage(call, "--all-users needs --unused-for");
    return run_on_names_or_prefix(call, GPUC_REQUEST(GPUC_RM));
}

int run_set(struct cli_call *call)
{
    gpuc_request request = GPUC_REQUEST(GPUC_SET);

    if (!call_has_attributes(call))
        return fail_usage(call, "set needs something to set, such as --ttl");

    int status = call_attributes(call, &request);
    return status ? status : run_on_names_or_prefix(call, request);
}

/* `verb` says what was done to the vectors, which are counted if they were not named. */
static int run_move(struct cli_call *call, gpuc_method method, const char *verb)
{
    const char *prefix = call->options[OPT_PREFIX], *all_users = call->options[OPT_ALL_USERS];
    gpuc_request request = GPUC_REQUEST(method, .prefix = all_users ? "~" : prefix);

    if (!!call->n_operands + !!prefix + !!all_users != 1)
        return fail_usage(call, "%s needs either names or --prefix", call->command->name);
    if (call->n_operands)
        return run_on_each(call, request, call->operands, call->n_operands);
    return run_and_count(call, &request, verb);
}

int run_evict(struct cli_call *call)
{
    return run_move(call, GPUC_EVICT, "evicted");
}

int run_prefetch(struct cli_call *call)
{
    return run_move(call, GPUC_PREFETCH, "prefetched");
}

int run_sync(struct cli_call *call)
{
    gpuc_status st = call_connect(call);

    if (st == GPUC_OK)
        st = gpuc_call(call->conn, &GPUC_REQUEST(GPUC_SYNC), NULL);
    return call_report(call, st);
}

int run_mv(struct cli_call *call)
{
    uint32_t flags = call->options[OPT_NO_REPLACE] ? GPUC_NO_REPLACE : 0;
    const char *prefix = call->options[OPT_PREFIX];

    if (call->n_operands != (prefix ? 1 : 2) || (prefix && call->options[OPT_IF_VERSION]))
        return fail_usage(call, "mv needs either OLD NEW, or --prefix OLD NEW");
    if (prefix && !prefix[0]) /* That more often comes from an unset variable. */
        return fail_usage(call,
                          "an empty prefix would rename all of your vectors; "
                          "if you mean that, write --prefix '~%u/'",
                          geteuid());
    if (prefix) {
        gpuc_request request =
            GPUC_REQUEST(GPUC_MV_PREFIX, .flags = flags, .prefix = prefix, .to = call->operands[0]);
        gpuc_status st = call_connect(call);

        return call_report(call, st == GPUC_OK ? gpuc_call(call->conn, &request, NULL) : st);
    }
    return run_on_each(call, GPUC_REQUEST(GPUC_MV, .flags = flags, .to = call->operands[1]),
                       call->operands, 1);
}

int run_chmod(struct cli_call *call)
{
    gpuc_request request = GPUC_REQUEST(GPUC_CHMOD);

    call->options[OPT_MODE] = call->operands[0];

    int status = call_attributes(call, &request);
    return status ? status : run_on_each(call, request, call->operands + 1, call->n_operands - 1);
}

int run_chgrp(struct cli_call *call)
{
    return run_on_each(call, GPUC_REQUEST(GPUC_CHGRP, .group = call->operands[0]),
                       call->operands + 1, call->n_operands - 1);
}

/* The version that a wait's name or prefix has now, or 0 if there is no such vector yet. */
static gpuc_status find_version(gpuc_conn *conn, gpuc_request *wait)
{
    gpuc_result *now = NULL;
    gpuc_status st = wait->prefix ? gpuc_call(conn, wait, &now) : gpuc_stat(conn, wait->name, &now);

    if (st == GPUC_OK)
        wait->version = now->info ? now->info->version : now->version;
    gpuc_result_free(now);
    return st == GPUC_E_NOT_FOUND ? GPUC_OK : st;
}

int run_wait(struct cli_call *call)
{
    const char *after = call->options[OPT_AFTER], *gone = call->options[OPT_GONE];
    gpuc_request request =
        GPUC_REQUEST(GPUC_WAIT, .flags = gone ? GPUC_GONE : 0, .name = call->operands[0],
                     .prefix = call->options[OPT_PREFIX]);
    gpuc_result *result = NULL;

    if (!request.name == !request.prefix)
        return fail_usage(call, "wait needs NAME or --prefix, but not both");
    if (gone && (after || request.prefix))
        return fail_usage(call, "--gone takes no --after and no --prefix");
    if (after && !parse_count(after, &request.version))
        return fail_usage(call, "'%s' is no version", after);

    gpuc_status st = call_connect(call);
    if (st == GPUC_OK && !after && !gone)
        st = find_version(call->conn, &request);
    if (st == GPUC_OK)
        st = gpuc_call(call->conn, &request, &result);
    if (st == GPUC_OK && !gone)
        printf("%" PRIu64 "\n", result->info ? result->info->version : result->version);
    gpuc_result_free(result);
    return call_report(call, st);
}
