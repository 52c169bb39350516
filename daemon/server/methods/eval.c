/* The eval and query methods. engine/eval runs the program; this packs what it comes to. */
#include "engine/eval/eval.h"
#include "server/methods/handlers.h"

/* Waits, for results that are on the device. */
static gpuc_status eval_answer(struct request *request, struct eval *eval)
{
    const struct scope *scope = &eval->scope;

    struct pack_map versions = pack_map(pack_key(&request->result, "versions"));
    for (size_t i = 0; i < scope->n_symbols; i++)
        if (scope->symbols[i].assigned || scope->symbols[i].in_place)
            pack_u64(pack_key(&versions, scope->symbols[i].identifier),
                     scope->referents[i].slot->update.after->version);

    pack_array(pack_key(&request->result, "values"), eval->stage->n_results);
    gpuc_status st = request_check_reply(request, 0);
    for (size_t i = 0; st == GPUC_OK && i < eval->stage->n_results; i++) {
        const struct plan_value *result = &eval->stage->results[i];
        struct delivery delivery;

        st = eval_deliver(eval, result, &delivery);
        if (st != GPUC_OK)
            return st;

        struct pack_map value = pack_map(&request->reply->pack);
        reply_type(&value, request, &result->type);
        reply_delivery(&value, delivery);
        st = request_check_reply(request, 0);
    }
    return st;
}

gpuc_status handle_eval(struct request *request)
{
    struct eval eval;

    gpuc_status st = eval_run(&eval, request->task, NULL, &request->params);
    if (st == GPUC_OK)
        st = eval_answer(request, &eval);
    if (st == GPUC_OK)
        st = eval_commit(&eval);
    st = request_send(request, st);
    eval_deinit(&eval);
    return st;
}

gpuc_status handle_eval_in_batch(const struct request *batch, struct txn *txn,
                                 const struct params *params, struct pack_map result)
{
    struct request member = { batch->task, batch->state, batch->message, batch->reply,
                              .result = result };
    struct eval eval;

    gpuc_status st = eval_run(&eval, batch->task, txn, params);
    if (st == GPUC_OK)
        st = eval_answer(&member, &eval);
    eval_deinit(&eval);
    bounce_give(&task_store(batch->task)->bounce, &batch->task->slice);
    return st;
}
