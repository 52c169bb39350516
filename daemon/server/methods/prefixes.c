/* The methods that take all the vectors of a prefix in one commit: map_prefix and mv_prefix. */
#include "engine/packing.h"
#include "engine/rename.h"
#include "server/methods/handlers.h"

/* Waits. */
static gpuc_status packing_answer(struct request *request, const struct packing *packing)
{
    const struct txn *txn = &packing->whole.txn;
    struct pack_list list = pack_list(pack_key(&request->result, "vectors"));
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        const struct slot *slot = &txn->slots[i];
        const struct block *block = packing_block(packing, slot);

        task_pace(request->task, i);
        if (!slot->update.after)
            continue;

        struct pack_map info = pack_map(pack_item(&list));
        reply_vector(&info, request, slot->update.after);
        if (block)
            pack_u64(pack_key(&info, "offset"), block->extent->offset);
        st = request_check_reply(request, 0);
    }
    if (st != GPUC_OK || !packing->mapping)
        return st;
    return reply_mapping(&request->result, request, packing->mapping);
}

gpuc_status handle_map_prefix(struct request *request)
{
    struct packing packing;

    gpuc_status st = packing_open(&packing, request->task, &request->params);
    if (st == GPUC_OK)
        st = packing_answer(request, &packing);
    if (st == GPUC_OK)
        st = txn_commit(&packing.whole.txn);
    st = request_send(request, st);
    txn_deinit(&packing.whole.txn);
    return st;
}

/* The room that every reply starts with holds the count, so nothing fails after the commit. */
gpuc_status handle_mv_prefix(struct request *request)
{
    uint64_t n_renamed;
    gpuc_status st = rename_prefix(request->task, &request->params, &n_renamed);

    if (st == GPUC_OK)
        pack_u64(pack_key(&request->result, "count"), n_renamed);
    return st;
}
