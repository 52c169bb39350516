/* The methods that are about when vectors go: lifeline, purge and sync. */
#include <unistd.h>

#include "engine/disk/flusher.h"
#include "engine/sweep.h"
#include "server/methods/handlers.h"

gpuc_status handle_lifeline(struct request *request)
{
    const struct params *params = &request->params;
    struct caller *caller = request->task->caller;
    struct lifeline_id id = { caller->who.uid, params->token.value };
    struct error refusal;
    int write_fd;

    if (caller->lifeline && caller->lifeline->id.token != id.token)
        return error_set(request->task->err, GPUC_E_INVALID,
                         "this connection already has another lifeline");
    if (!caller->lifeline)
        caller->lifeline = lifeline_attach(&task_store(request->task)->lifelines, id);

    struct lifeline *lifeline = caller->lifeline;
    if (!lifeline)
        return error_no_memory(request->task->err);

    /* A client that can have no pipe, as when its user has too many, still has its token. */
    bool wants_new_pipe = maybe_or(params->pipe, !lifeline->pipe);
    bool has_new_pipe =
        wants_new_pipe && lifeline_open_pipe(lifeline, &write_fd, &refusal) == GPUC_OK;
    if (params->pipe.given && !wants_new_pipe)
        lifeline_close_pipe(lifeline);
    lifeline->has_grace = !lifeline->pipe;
    pack_bool(pack_key(&request->result, "pipe"), lifeline->pipe);
    if (!has_new_pipe)
        return GPUC_OK;

    gpuc_status st = request_pass_fd(request, write_fd);
    close(write_fd);
    return st;
}

gpuc_status handle_sync(struct request *request)
{
    return await_sync(request->task);
}

gpuc_status handle_purge(struct request *request)
{
    uint64_t n_removed;
    gpuc_status st = purge(request->task, &request->params, &n_removed);

    if (st == GPUC_OK)
        pack_u64(pack_key(&request->result, "count"), n_removed);
    return st;
}
