/* Random bits, which the prelude turns into each distribution. Loop thread. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/fuse.h"
#include "expr/plan/view.h"

/* A stream of 64-bit words, and how many of them have been drawn. */
struct generator {
    uint64_t key, n_drawn;
};

struct value call_default_rng(struct plan *plan, const struct value *args)
{
    struct generator start = { 0 };

    if (!value_is_none(args[0])) {
        value_to_count(plan, args[0], "seed");

        wide_int seed = value_to_number(plan, args[0], "seed").integer;
        if (!integer_fits(seed, GPUC_U64))
            plan_fail(plan, GPUC_E_RANGE, "a seed must be below 2**64");
        start.key = (uint64_t)seed;
    } else if (getrandom(&start, sizeof start, GRND_NONBLOCK) < 0) {
        plan_fail(plan, GPUC_E_IO, "cannot get a seed from the system: %s", strerror(errno));
    }
    return (struct value){ VALUE_GENERATOR, .generator = memcpy(plan_alloc(plan, sizeof start),
                                                                &start, sizeof start) };
}

/* The generator's next words, as u64 in C order. Like any elementwise work, they cost no memory. */
struct value call_draw(struct plan *plan, const struct value *args)
{
    if (args[0].kind != VALUE_GENERATOR)
        plan_fail(plan, GPUC_E_TYPE, "expected a generator from random.default_rng, not %s",
                  value_text(args[0]).text);

    /* This may wait, so the generator moves on only after it. */
    gpuc_type type = value_to_shape(plan, args[1], GPUC_U64, NULL);
    struct generator *generator = args[0].generator;
    struct array *counted = array_reshape(plan, array_iota(plan, type_items(&type)), &type);
    struct array *inputs[] = {
        array_scalar(plan, GPUC_U64, (union ir_scalar){ generator->key }),
        array_with(plan, IR_ADD, array_cast(plan, counted, GPUC_U64),
                   value_of_int(generator->n_drawn)),
    };

    generator->n_drawn += type_items(&type);
    return value_of_array(array_apply(plan, IR_RANDOM, &type, inputs, 2));
}
