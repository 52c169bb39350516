#include "compile/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/ops.h"
#include "wire/type.h"

static const char *const reducers[] = {
    [IR_SUM] = "sum",
    [IR_PROD] = "prod",
    [IR_MIN] = "min",
    [IR_MAX] = "max",
    [IR_ARGMIN] = "argmin",
    [IR_ARGMAX] = "argmax",
    [IR_MEAN_SQUARE] = "mean_square",
    [IR_ROOT_MEAN_SQUARE] = "root_mean_square",
};

static const char *const layouts[] = {
    [FORM_DENSE] = "DENSE",
    [FORM_STRIDED] = "STRIDED",
    [FORM_UNALIGNED] = "UNALIGNED",
};

/* The device's types have the protocol's names. */
static const char *type_of(const struct form_node *node)
{
    return dtype_name(node->dtype);
}

static const struct form_node *output_of(const struct form *form, unsigned i)
{
    return &form->nodes[form->n_nodes + i];
}

/* If it does not, one element serves the whole pack. */
static bool varies_in_pack(const struct form *form, const struct form_node *node)
{
    return form_node_moves(node, form->ndim - 1U);
}

/* Finds the gathers of dense packs whose offset is the same throughout a pack. */
static void find_pack_gathers(const struct form *form, bool gathers_pack[IR_MAX_NODES])
{
    bool varies[IR_MAX_NODES];

    for (unsigned i = 0; i < form->n_nodes; i++) {
        const struct form_node *node = &form->nodes[i];
        bool args_vary = false;

        for (size_t k = 0; k < ARRAY_LEN(node->args) && node->args[k] != FORM_NONE; k++)
            args_vary |= varies[node->args[k]];
        varies[i] = args_vary || varies_in_pack(form, node);
        gathers_pack[i] = node->op == IR_LOAD && !form_node_is_fetched(node) &&
                          node->layout == FORM_DENSE && !args_vary;
    }
}

static void write_constants(FILE *out, const struct form *form)
{
    fprintf(out, "constexpr int NDIM = %u, N_KEPT = %u, PACK = %u, BATCH = %u;\n", form->ndim,
            form->n_kept, form->pack, form->batch);
    fprintf(out, "constexpr int N_VIEWS = %u, N_VALUES = %u;\n",
            form->n_accesses ? form->n_accesses : 1, form_n_values(form));
    fprintf(out, "constexpr bool FOLDS = %d;\n", form->kind == IR_STEP_REDUCE);
    fprintf(out, "#define N_OUTPUTS %u\n#include \"kernels/access.cuh\"\n", form->n_outputs);
}

static void write_types(FILE *out, const struct form *form)
{
    for (gpuc_dtype dtype = 0; (dtype = dtype_next(dtype));)
        if (dtype_info(dtype)->storage_only)
            fprintf(out, "using %s = quarter<%d, %d>;\n", dtype_name(dtype),
                    dtype_info(dtype)->format.exponent_bits, dtype_info(dtype)->format.finite);
    fputs("\nstruct inputs {\n", out);
    for (unsigned i = 0; i < form->n_nodes; i++) {
        const struct form_node *node = &form->nodes[i];

        if (form_node_is_fetched(node))
            fprintf(out, varies_in_pack(form, node) ? "    item_pack<%s> n%u;\n" : "    %s n%u;\n",
                    type_of(node), i);
    }
    fputs("};\n\nstruct outputs {\n", out);
    for (unsigned i = 0; i < form->n_outputs; i++)
        fprintf(out, "    item_pack<%s> o%u;\n", type_of(&form->nodes[output_of(form, i)->args[0]]),
                i);
    fputs("};\n", out);
}

static void write_fetch(FILE *out, const struct form *form)
{
    fputs("\ntemplate <bool WHOLE> INLINE inputs fetch(const tree_params &p, const pack_place "
          "&where)\n{\n"
          "    inputs in;\n",
          out);
    for (unsigned i = 0; i < form->n_nodes; i++) {
        const struct form_node *node = &form->nodes[i];

        if (!form_node_is_fetched(node))
            continue;
        fprintf(out,
                varies_in_pack(form, node)
                    ? "    in.n%u = load_pack<%s, %s, %u, WHOLE>(p.views[%u], where);\n"
                    : "    in.n%u = load_one<%s, %s>(address_of<%u>(p.views[%u], where));\n",
                i, type_of(node), layouts[node->layout], node->axes, node->access);
    }
    fputs("    return in;\n}\n", out);
}

/* An operation is a call of libm, or of its function in kernels/ops.cuh. */
static void write_call(FILE *out, const struct form_node *node, unsigned value)
{
    const struct ir_op_info *info = ir_op_info(node->op);

    fprintf(out, "cast<%s>(", type_of(node));
    if (node->op == IR_INDEX)
        fputs("op_index(", out);
    else if (dtype_is_float(node->dtype) && node->op != IR_POWER && strcmp(info->libm, "NONE") != 0)
        fprintf(out, "%s%s(", info->libm, node->dtype == GPUC_F64 ? "" : "f");
    else
        fprintf(out, "op_%s(", info->name);

    for (size_t i = 0; i < ARRAY_LEN(node->args) && node->args[i] != FORM_NONE; i++)
        fprintf(out, "%swiden(n%u)", i ? ", " : "", node->args[i]);
    if (node->has_value)
        fprintf(out, ", fault_site{ p.plan.report, p.values[%u] }", value);
    fputs("))", out);
}

/* For node `i`. If it has a value among the kernel's parameters, that is number `value`. */
static void write_expression(FILE *out, const struct form *form, unsigned i, unsigned value)
{
    const struct form_node *node = &form->nodes[i];

    if (form_node_is_fetched(node))
        fprintf(out, "in.n%u%s", i, varies_in_pack(form, node) ? "[j]" : "");
    else if (node->op == IR_LOAD)
        fprintf(out, "load_one<%s, %s>(address_of<%u>(p.views[%u], where, j) + n%u)", type_of(node),
                layouts[node->layout], node->axes, node->access, node->args[0]);
    else if (node->op == IR_CONSTANT)
        fprintf(out, "from_bits<%s>(p.values[%u])", type_of(node), value);
    else if (node->op == IR_IOTA)
        fprintf(out, "i64(address_of<%u>(p.views[%u], where, j))", node->axes, node->access);
    else if (node->op == IR_CAST)
        fprintf(out, "cast<%s>(n%u)", type_of(node), node->args[0]);
    else if (node->op == IR_WHERE)
        fprintf(out, "n%u ? n%u : n%u", node->args[0], node->args[1], node->args[2]);
    else
        write_call(out, node, value);
}

static void write_compute(FILE *out, const struct form *form)
{
    bool gathers_pack[IR_MAX_NODES];
    unsigned value = 0;

    find_pack_gathers(form, gathers_pack);
    fputs("\nINLINE outputs compute(const tree_params &p, const pack_place &where, const inputs "
          "&in)\n{\n    outputs out;\n",
          out);
    for (unsigned i = 0; i < form->n_nodes; i++)
        if (gathers_pack[i])
            fprintf(out, "    item_pack<%s> g%u;\n", type_of(&form->nodes[i]), i);
    fputs("#pragma unroll\n    for (int j = 0; j < PACK; j++) {\n", out);
    for (unsigned i = 0; i < form->n_nodes; i++) {
        const struct form_node *node = &form->nodes[i];
        const char *type = type_of(node);

        if (gathers_pack[i])
            fprintf(out,
                    "        if (j == 0) g%u = gather_pack<%s, %u>(p.views[%u], where, n%u);\n", i,
                    type, node->axes, node->access, node->args[0]);
        fprintf(out, "        const %s n%u = ", type, i);
        if (gathers_pack[i])
            fprintf(out, "g%u[j]", i);
        else
            write_expression(out, form, i, value);
        fputs(";\n", out);
        value += form->nodes[i].has_value;
    }
    for (unsigned i = 0; i < form->n_outputs; i++)
        fprintf(out, "        out.o%u.set(j, n%u);\n", i, output_of(form, i)->args[0]);
    fputs("    }\n    return out;\n}\n\n", out);
}

static void write_store(FILE *out, const struct form *form)
{
    fputs(
        "INLINE void store(const tree_params &p, const pack_place &where, const outputs &out)\n{\n",
        out);
    for (unsigned i = 0; i < form->n_outputs; i++) {
        const struct form_node *output = output_of(form, i);

        if (output->access != FORM_NONE)
            fprintf(out, "    store_pack<%s, %s, %u>(p.views[%u], where, out.o%u);\n",
                    type_of(output), layouts[output->layout], output->axes, output->access, i);
    }
    fputs("}\n", out);
}

static void write_scatter_store(FILE *out, const struct form *form)
{
    const struct form_node *output = output_of(form, 0);

    fprintf(out, "using stored = %s;\nconstexpr access_layout STORE_LAYOUT = %s;\n",
            type_of(output), layouts[output->layout]);
    fprintf(out, "constexpr u32 STORE_AXES = %u, STORE_VIEW = %u;\n", output->axes, output->access);
}

static void write_reduce_store(FILE *out, const struct form *form)
{
    const struct form_node *output = output_of(form, 0);

    fprintf(out, "#include \"kernels/reducers.cuh\"\nusing reducer = reduce_%s<%s>;\n\n",
            reducers[form->reducer], type_of(&form->nodes[output->args[0]]));
    fputs("template <typename T> INLINE void store(const tree_params &p, const pack_place &where, "
          "T x)\n{\n",
          out);
    fprintf(out, "    store_one<%s, %s>(address_of<%u>(p.views[%u], where), cast<%s>(x));\n}\n",
            type_of(output), layouts[output->layout], output->axes, output->access,
            type_of(output));
}

char *source_generate(const struct form *form, const struct kernel_set *set)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fprintf(out, "constexpr int N_PLANS = %u;\n", form->n_plans);
    if (form->matrix_dtype) {
        fprintf(out,
                "#include \"kernels/scalar.cuh\"\nconstexpr int PACK = %u;\n"
                "using matrix_item = %s;\nusing vector_item = %s;\nusing result_item = %s;\n",
                form->pack, dtype_name(form->matrix_dtype), dtype_name(form->vector_dtype),
                dtype_name(form->result_dtype));
    } else if (form->item_bytes) {
        fprintf(out, "#include \"kernels/scalar.cuh\"\nusing item = u%u;\n", 8 * form->item_bytes);
    } else {
        write_constants(out, form);
        write_types(out, form);
        write_fetch(out, form);
        write_compute(out, form);
        if (form->kind == IR_STEP_REDUCE)
            write_reduce_store(out, form);
        else if (form->kind == IR_STEP_SCATTER)
            write_scatter_store(out, form);
        else
            write_store(out, form);
    }
    for (size_t i = 0; i < ARRAY_LEN(set->files) && set->files[i]; i++)
        fprintf(out, "#include \"kernels/%s\"\n", set->files[i]);

    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}
