#include "plan_rig.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "backend/cpu/interp.h"
#include "expr/limits.h"
#include "expr/parse/parser.h"
#include "ir/scalar.h"
#include "support/require.h"

enum { MOST_BYTES = 1 << 20, MOST_COST = 1 << 20, MOST_BUFFERS = 4096, MOST_OPERAND_BYTES = 160 };

static const gpuc_field fields[] = {
    { "tag", 0, GPUC_U8 },
    { "pos", 1, GPUC_F32, 1, { 3 } },
    { "fit", 14, GPUC_F64 },
};
static const gpuc_record particle = { 22, ARRAY_LEN(fields), fields };

#define ARRAY(...)                                     \
    {                                                  \
        .kind = OPERAND_ARRAY, .type = { __VA_ARGS__ } \
    }
static const struct operand known[128] = {
    ['x'] = ARRAY(GPUC_F32, 1, { 40 }),
    ['y'] = ARRAY(GPUC_F32, 1, { 40 }),
    ['z'] = ARRAY(GPUC_F32, 1, { 40 }),
    ['r'] = ARRAY(GPUC_F32, 1, { 40 }),
    ['m'] = ARRAY(GPUC_F16, 2, { 5, 8 }),
    ['q'] = ARRAY(GPUC_F32, 1, { 8 }),
    ['v'] = ARRAY(GPUC_F64, 2, { 6, 3 }),
    ['t'] = ARRAY(GPUC_I16, 3, { 2, 3, 4 }),
    ['e'] = ARRAY(GPUC_F32, 2, { 0, 3 }),
    ['i'] = ARRAY(GPUC_I32, 1, { 7 }),
    ['u'] = ARRAY(GPUC_U64, 1, { 7 }),
    ['c'] = ARRAY(GPUC_U8, 1, { 40 }),
    ['b'] = ARRAY(GPUC_BOOL, 1, { 40 }),
    ['h'] = ARRAY(GPUC_BF16, 1, { 40 }),
    ['o'] = ARRAY(GPUC_F8_E4M3FN, 1, { 40 }),
    ['s'] = ARRAY(GPUC_I64, 0),
    ['p'] = ARRAY(GPUC_RECORD, 1, { 6 }, &particle),
    ['w'] = { OPERAND_ARRAY, .type = { GPUC_F32, 1, { 40 } }, .may_change = true },
    ['n'] = { OPERAND_I64, .i64 = 3 },
    ['k'] = { OPERAND_F64, .f64 = 0.5 },
};

struct run {
    struct rig *rig;
    struct operand operands[EXPR_MAX_NAMES];
    void *memory[MOST_BUFFERS];
    uint64_t addresses[MOST_BUFFERS];
    size_t n_buffers;
};

/* Its place in `known`. An identifier that is assigned is no other name for anything. */
static int vector_of(const struct symbol *symbol)
{
    int letter = symbol->identifier[1] || !symbol->read ? 0 : (unsigned char)symbol->identifier[0];

    if (symbol->assigned && (letter == 'a' || letter == 'x'))
        return 'z';
    return letter == 'a' ? 'x' : letter;
}

static void find_operands(struct run *run, const struct program *program)
{
    size_t n;
    const struct symbol *symbols = program_symbols(program, &n);
    const struct operand *writers[ARRAY_LEN(known)] = { 0 };

    for (size_t i = n; i-- > 0;)
        if (symbols[i].in_place)
            writers[vector_of(&symbols[i])] = &run->operands[i];
    for (size_t i = 0; i < n; i++) {
        int vector = vector_of(&symbols[i]);

        run->operands[i] = known[vector];
        run->operands[i].writer = vector ? writers[vector] : NULL;
        run->operands[i].in_host_memory = vector == 'r' && !writers[vector];
    }
}

/* Small whole numbers, most of which are good indices. Records and bools get such bytes. */
static void fill_operand(unsigned char *memory, const gpuc_type *type)
{
    gpuc_dtype dtype =
        type->dtype == GPUC_RECORD || type->dtype == GPUC_BOOL ? GPUC_U8 : type->dtype;
    size_t step = dtype_bytes(dtype);

    for (size_t at = 0; at < type_bytes(type); at += step) {
        union ir_scalar number = { (at / step * 3 + 2) % 5 };
        uint64_t bits = ir_scalar_to_bits(dtype, ir_scalar_convert(GPUC_I64, dtype, number));

        memcpy(memory + at, &bits, step);
    }
}

/* Each buffer has just its size, and is freed once dead, so that a sanitizer sees any misuse. */
static gpuc_status find_memory(struct run *run, const struct plan_stage *stage)
{
    REQUIRE(stage->n_buffers <= MOST_BUFFERS && stage->n_buffers >= run->n_buffers);
    for (size_t i = 0; i < stage->n_buffers; i++) {
        const struct plan_buffer *buffer = &stage->buffers[i];

        if (i == run->n_buffers) {
            if (buffer->size_bytes > MOST_BYTES)
                return error_set(&run->rig->err, GPUC_E_QUOTA, "too large to run");
            run->memory[run->n_buffers++] = malloc(buffer->size_bytes);
            if (!run->memory[i])
                return error_no_memory(&run->rig->err);
            memset(run->memory[i], run->rig->filling, buffer->size_bytes);
            if (buffer->role == PLAN_OPERAND)
                fill_operand(run->memory[i], &run->operands[buffer->symbol].type);
        }
        if (buffer->dead) {
            free(run->memory[i]);
            run->memory[i] = NULL;
        }
        REQUIRE(buffer->dead || run->memory[i]);
        run->addresses[i] = (uintptr_t)run->memory[i];
    }
    REQUIRE(run->memory[IR_REPORT_BUFFER]);
    memset(run->memory[IR_REPORT_BUFFER], 0, sizeof(struct ir_report));
    return GPUC_OK;
}

/* Marks the bytes that the stage has said it will overwrite in an operand. */
static void mark_overwritten(const struct run *run, const struct plan_stage *stage, size_t symbol,
                             bool *marks)
{
    for (size_t k = 0; k < stage->n_overwrites; k++) {
        const struct plan_overwrite *at = &stage->overwrites[k];

        for (uint64_t i = 0; at->symbol == symbol && i < max_u64(at->n_pieces, 1); i++) {
            uint64_t start = at->n_pieces ? ((uint64_t *)run->memory[at->places])[i] : at->offset;
            uint64_t size_bytes = at->n_pieces ? at->piece_bytes : at->size_bytes;

            REQUIRE(start >= at->offset && start + size_bytes <= at->offset + at->size_bytes);
            REQUIRE(start + size_bytes <= type_bytes(&run->operands[symbol].type));
            memset(marks + start, true, size_bytes);
        }
    }
}

/* Runs the stage, and checks that it has changed no other byte of an operand. */
static void run_steps(struct run *run, const struct plan_stage *stage, void *scratch)
{
    static struct {
        unsigned char bytes[MOST_OPERAND_BYTES];
        bool may_change[MOST_OPERAND_BYTES];
    } before[EXPR_MAX_NAMES];

    for (size_t i = 0; i < stage->n_buffers; i++) {
        const struct plan_buffer *buffer = &stage->buffers[i];

        if (buffer->role != PLAN_OPERAND)
            continue;
        memcpy(before[buffer->symbol].bytes, run->memory[i], buffer->size_bytes);
        memset(before[buffer->symbol].may_change, false, buffer->size_bytes);
        mark_overwritten(run, stage, buffer->symbol, before[buffer->symbol].may_change);
    }
    interp_run(&(struct job){ JOB_RUN, .stage = &stage->ir, .end_step = stage->ir.n_steps,
                              .buffers = run->addresses, .scratch = (uintptr_t)scratch });
    for (size_t i = 0; i < stage->n_buffers; i++) {
        const struct plan_buffer *buffer = &stage->buffers[i];

        for (size_t at = 0; buffer->role == PLAN_OPERAND && at < buffer->size_bytes; at++)
            REQUIRE(before[buffer->symbol].may_change[at] ||
                    before[buffer->symbol].bytes[at] == ((unsigned char *)run->memory[i])[at]);
    }
}

static gpuc_status run_stage(struct run *run, const struct plan_stage *stage)
{
    uint64_t scratch_bytes = interp_scratch_bytes(&stage->ir);

    stage_check_rules(stage);
    if (run->rig->on_stage)
        run->rig->on_stage(stage, run->rig->context);
    if (stage->ir.cost > MOST_COST)
        return error_set(&run->rig->err, GPUC_E_QUOTA, "too much to run");

    gpuc_status st = find_memory(run, stage);
    if (st != GPUC_OK)
        return st;

    void *scratch = scratch_bytes ? malloc(scratch_bytes) : NULL;
    if (scratch_bytes && !scratch)
        return error_no_memory(&run->rig->err);
    run_steps(run, stage, scratch);
    free(scratch);
    if (stage->n_overwrites && stage->overwrites[0].alone)
        REQUIRE(!((struct ir_report *)run->memory[IR_REPORT_BUFFER])->fault);
    return GPUC_OK;
}

static void digest_bytes(struct rig *rig, const unsigned char *bytes, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        rig->digest = rig->digest * 131 + bytes[i] + 1;
}

static void digest_value(struct run *run, const struct plan_value *value)
{
    const void *bytes = value->buffer == IR_NONE ? value->data : run->memory[value->buffer];

    digest_bytes(run->rig, bytes, type_bytes(&value->type));
}

static gpuc_status run_plan(struct run *run, struct plan *plan)
{
    const struct plan_stage *stage;

    do {
        gpuc_status st = plan_next(plan, &stage, &run->rig->err);

        if (st == GPUC_OK)
            st = run_stage(run, stage);
        if (st == GPUC_OK)
            st = plan_report(plan, run->memory[IR_REPORT_BUFFER], &run->rig->err);
        if (st != GPUC_OK)
            return st;
    } while (!stage->last);

    for (size_t i = 0; i < stage->n_results; i++)
        digest_value(run, &stage->results[i]);
    for (size_t i = 0; i < stage->n_assignments; i++)
        digest_value(run, &stage->assignments[i].value);
    for (size_t i = 0; i < stage->n_buffers; i++)
        if (stage->buffers[i].role == PLAN_OPERAND)
            digest_bytes(run->rig, run->memory[i], stage->buffers[i].size_bytes);
    return GPUC_OK;
}

gpuc_status rig_run(struct rig *rig, const char *text, size_t size)
{
    static struct run run;
    struct program *program;
    gpuc_status st =
        program_parse(text, size, rig->is_query ? PROGRAM_IS_QUERY : 0, &program, &rig->err);

    if (st != GPUC_OK)
        return st;
    run.rig = rig;
    run.n_buffers = 0;
    find_operands(&run, program);

    struct plan *plan = plan_new(program, run.operands);
    st = plan ? run_plan(&run, plan) : error_no_memory(&rig->err);
    for (size_t i = 0; i < run.n_buffers; i++)
        free(run.memory[i]);
    plan_free(plan);
    program_unref(program);
    return st;
}

/* In place of the system's, so that a program with no seed gives the same result each time. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    (void)flags;
    memset(buffer, 7, length);
    return (ssize_t)length;
}
