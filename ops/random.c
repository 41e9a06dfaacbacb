/* Seeded data on which a wrong kernel gives a wrong answer. No float is near zero, so that every
 * dropped term shows, and none is subnormal, which some matrix units flush. */
#include "ops/random.h"

#include <math.h>
#include <string.h>

#include "base/float_scope.h"
#include "base/integer.h"
#include "base/random.h"
#include "ops/data.h"
#include "ops/draft.h"
#include "ops/elementwise.h"
#include "ops/lines.h"
#include "ops/rows.h"
#include "ops/scan.h"
#include "ops/slices.h"
#include "ops/window.h"

/* What a value's readers ask of it. */
typedef struct needs {
    double terms;   /* it is a filter, with this many products in a result */
    double factors; /* it is multiplied up along a line this long */
    double limit;   /* it should sometimes pass this clamp */
    bool positive;
    bool exponent; /* it is added to the scores of a softmax, and must not swamp them */
    bool balanced; /* as for fg_value_distribution */
    int visits_left;
} needs;

static bool needs_positive(const fg_node *node, int operand)
{
    switch (fg_node_function(node)) {
    case FG_FUNCTION_LOG:
    case FG_FUNCTION_SQRT:
        return true;
    case FG_FUNCTION_POWER:
        return node->settings.function.gamma < 0 ||
               node->settings.function.gamma != floor(node->settings.function.gamma);
    case FG_FUNCTION_DIV:
        return operand == 1;
    case FG_FUNCTION_BATCHNORM:
        return operand == FG_BATCHNORM_VARIANCE;
    default:
        return false;
    }
}

/* Whether what is asked of the node's result is worth asking of this operand. */
static bool passes_on(const fg_node *node, int operand, bool balanced)
{
    if (node->family == FG_FAMILY_GATHER)
        return operand == 0;
    if (!fg_is_elementwise(node))
        return fg_node_role(node, FG_ROLE_FILTER) < 0 && !fg_node_is_line_op(node, FG_SOFTMAX);
    switch (fg_node_function(node)) {
    case FG_FUNCTION_IDENTITY:
    case FG_FUNCTION_CAST:
    case FG_FUNCTION_ADD:
    case FG_FUNCTION_MUL:
        return true;
    case FG_FUNCTION_BATCHNORM:
        return operand == FG_BATCHNORM_SHIFT || (balanced && !operand);
    default:
        return false;
    }
}

static void note_reader(const fg_graph *graph, const fg_node *node, int operand, needs *found)
{
    const fg_settings *settings = &node->settings;
    if (fg_is_elementwise(node)) {
        found->positive |= needs_positive(node, operand);
        if (fg_node_function(node) == FG_FUNCTION_CLIP && isfinite(settings->function.high))
            found->limit = fmax(found->limit, settings->function.high);
    } else if (node->family == FG_FAMILY_SCAN &&
               (settings->line.reduction == FG_PRODUCT || (fg_is_recurrence(node) && !operand))) {
        found->factors = (double)fg_node_result(graph, node, 0)->shape[settings->line.axis];
    } else if (node->family == FG_FAMILY_ATTENTION) {
        found->exponent |= operand == FG_ATTENTION_MASK;
    } else if (fg_node_is_line_op(node, FG_REDUCE_PROD)) {
        found->factors = node->terms;
    } else if (node->uses[operand].role == FG_ROLE_FILTER) {
        found->terms = fmax(found->terms, node->terms);
    }
}

static void find_needs(const fg_graph *graph, int index, needs *found)
{
    const fg_value *value = &graph->values[index];
    for (int i = 0; i < value->reader_count && found->visits_left > 0; i++) {
        const fg_node *node = &graph->nodes[value->readers[i]];
        bool follow = false;
        found->visits_left--;
        for (int operand = 0; operand < node->in_count; operand++)
            if (node->in[operand] == index) {
                note_reader(graph, node, operand, found);
                follow |= passes_on(node, operand, found->balanced);
            }
        if (follow)
            find_needs(graph, node->out[0], found);
    }
}

/* The bound on an operand under which the node's result is likely to stay below `entries`. */
static double entries_before(const fg_node *node, int operand, double entries)
{
    if (!fg_is_elementwise(node)) {
        bool moves = fg_only_moves(node) || node->family == FG_FAMILY_BLOCKS ||
                     node->family == FG_FAMILY_RESAMPLE || node->family == FG_FAMILY_GATHER;
        return moves ? entries : INFINITY;
    }
    switch (fg_node_function(node)) {
    case FG_FUNCTION_ADD:
    case FG_FUNCTION_SUB:
        return ceil(entries / 2);
    case FG_FUNCTION_MUL:
        return floor(sqrt(entries));
    case FG_FUNCTION_WHERE:
        return operand ? entries : INFINITY;
    default:
        return entries;
    }
}

/* The shortest axis along which the value becomes an index, or infinity. */
static double find_entries(const fg_graph *graph, int index, int *visits_left)
{
    const fg_value *value = &graph->values[index];
    double least = INFINITY;
    for (int i = 0; i < value->reader_count && *visits_left >= 1; i++) {
        const fg_node *node = &graph->nodes[value->readers[i]];
        for (int operand = 0; operand < node->in_count; operand++) {
            if (node->in[operand] != index)
                continue;
            if (node->family == FG_FAMILY_GATHER && operand == 1) {
                int64_t size = fg_node_operand(graph, node, 0)->shape[node->settings.axis];
                least = fmin(least, fmax((double)size, 1));
                continue;
            }
            for (int j = 0; j < node->out_count && isfinite(entries_before(node, operand, 1)) &&
                            --*visits_left > 0;
                 j++) {
                double entries = find_entries(graph, node->out[j], visits_left);
                least = fmin(least, entries_before(node, operand, entries));
            }
        }
    }
    return least;
}

/* Whether the value, element by element, ends in the scores of a softmax. */
static bool reaches_scores(const fg_graph *graph, int index, int *visits_left)
{
    const fg_value *value = &graph->values[index];
    for (int i = 0; i < value->reader_count && --*visits_left > 0; i++) {
        const fg_node *node = &graph->nodes[value->readers[i]];
        if (node->family == FG_FAMILY_ATTENTION || fg_node_is_line_op(node, FG_SOFTMAX))
            return true;
        if ((fg_is_elementwise(node) || fg_only_moves(node)) &&
            reaches_scores(graph, node->out[0], visits_left))
            return true;
    }
    return false;
}

/* From 0 to the last entry, or to the last whole number before the type has gaps or ends. */
static fg_distribution choose_indices(fg_dtype dtype, double entries)
{
    if (fg_is_float(dtype)) {
        double most = dtype == FG_F32 ? 0x1p24 : dtype == FG_F16 ? 0x1p11 : 0x1p8;
        return (fg_distribution){0, fmin(entries - 1, most), {1, 1}, 1, .indices = true};
    }
    double count = fmin(entries, (double)fg_dtype_most(dtype) + 1);
    return (fg_distribution){-0.49, count - 0.02, {1, 1}, 1, .indices = true};
}

static fg_distribution choose_integers(fg_dtype dtype, const needs *found)
{
    if (dtype == FG_BOOL)
        return (fg_distribution){0, 1, {1, 1}, 1};
    if (dtype == FG_I8 || dtype == FG_U8)
        return (fg_distribution){
            (double)fg_dtype_least(dtype) - 0.5, 256, {1, 1}, 1, found->factors > 0};
    return (fg_distribution){1, 1000, {1, found->positive ? 1 : -1}, 1, found->factors > 0};
}

/* How an operand enters an affine function of the signal. */
typedef enum effect { OTHER, SUBTRACTED, ADDED, FACTOR } effect;

static effect effect_of(const fg_node *node, int operand)
{
    if (!fg_is_elementwise(node))
        return node->uses[operand].role == FG_ROLE_BIAS ? ADDED : OTHER;
    switch (fg_node_function(node)) {
    case FG_FUNCTION_ADD:
        return ADDED;
    case FG_FUNCTION_SUB:
        return operand ? SUBTRACTED : ADDED;
    case FG_FUNCTION_MUL:
    case FG_FUNCTION_DIV:
        return FACTOR;
    case FG_FUNCTION_BATCHNORM:
        return operand == FG_BATCHNORM_SHIFT  ? ADDED
               : operand == FG_BATCHNORM_MEAN ? SUBTRACTED
                                              : FACTOR;
    default:
        return OTHER;
    }
}

/* The last in the enumeration among all the value's uses. */
static effect find_effect(const fg_graph *graph, const fg_value *value)
{
    effect found = OTHER;
    for (int i = 0; i < value->reader_count; i++) {
        const fg_node *node = &graph->nodes[value->readers[i]];
        for (int operand = 0; operand < node->in_count; operand++)
            if (&graph->values[node->in[operand]] == value)
                found = (effect)fg_max(found, effect_of(node, operand));
    }
    return found;
}

static fg_distribution choose_floats(const fg_graph *graph, const fg_value *value,
                                     const needs *found)
{
    if (found->factors > 0) {
        double spread = fmin(0.25, 2 / sqrt(found->factors));
        return (fg_distribution){1 - spread, 2 * spread, {1, 1}, 1};
    }
    double scale = fmin(fmax((found->balanced ? 0.4 : 0.6) * found->limit, 1), 100);
    effect use = found->balanced && value->source == FG_FROM_CONSTANT && !found->terms
                     ? find_effect(graph, value)
                     : OTHER;
    if (use == FACTOR)
        return (fg_distribution){0.75, 0.5, {1, 1}, 1};
    /* Offsets lean upwards, so that a rectifier hides few channels. */
    double sign = use == SUBTRACTED && !found->positive ? -1 : 1;
    if (use != OTHER)
        return (fg_distribution){0.25, 0.5, {sign, sign}, scale};
    /* These bounds give a root mean square of 1. */
    fg_distribution chosen = {0.25, 1.35, {1, found->positive ? 1 : -1}};
    if (found->terms > 0) {
        scale = fmax(1 / sqrt(fmax(found->terms, 1)), 0x1p-11);
    } else if (value->source == FG_FROM_CONSTANT && value->tensor.data && !found->exponent) {
        fg_summary summary = fg_tensor_summarize(&value->tensor);
        if (summary.rms > 0)
            scale = summary.rms;
        if (summary.positive != summary.negative)
            chosen.signs[0] = chosen.signs[1] = summary.positive ? 1 : -1;
    }
    chosen.scale = scale;
    return chosen;
}

fg_distribution fg_value_distribution(const fg_graph *graph, int value, bool balanced)
{
    needs found = {.balanced = balanced, .visits_left = 32};
    find_needs(graph, value, &found);
    fg_dtype dtype = graph->values[value].tensor.dtype;
    double entries = find_entries(graph, value, &(int){64});
    if (isfinite(entries) && dtype != FG_BOOL)
        return choose_indices(dtype, entries);
    /* Wide integers that go there are a mask, which models multiply by the largest float. */
    if ((dtype == FG_I32 || dtype == FG_I64) && reaches_scores(graph, value, &(int){32}))
        return choose_indices(dtype, 2);
    return fg_is_float(dtype) ? choose_floats(graph, &graph->values[value], &found)
                              : choose_integers(dtype, &found);
}

typedef struct filling {
    fg_slices slices;
    char *memory;
    fg_distribution chosen;
    uint64_t seed;
    int64_t places[FG_MAX_RANK]; /* strides in logical order */
} filling;

static void fill_slice(const void *argument, size_t index, size_t worker)
{
    (void)worker;
    const filling *self = argument;
    const fg_distribution *chosen = &self->chosen;
    int64_t at[FG_MAX_RANK];
    const fg_tensor slice = fg_slice_at(&self->slices, index, at);
    const int64_t start = fg_offset(slice.strides, at, slice.rank);
    /* An element depends on its logical place alone, so every layout holds the same tensor. */
    uint64_t seed = self->seed + (uint64_t)fg_offset(self->places, at, slice.rank);
    double numbers[FG_ROW];
    double least = chosen->least * chosen->scale, width = chosen->width * chosen->scale;
    fg_rows rows;
    for (fg_rows_start(&rows, &slice, self->places); fg_rows_next(&rows);) {
        for (int i = 0; i < rows.count; i++) {
            uint64_t state = seed + (uint64_t)(rows.offsets[1] + i * rows.strides[1]);
            uint64_t bits = fg_random(&state);
            double uniform = (double)(int64_t)(bits >> 32) * 0x1p-32;
            numbers[i] = (least + width * uniform) * chosen->signs[bits & 1];
        }
        for (int i = 0; chosen->odd && i < rows.count; i++)
            numbers[i] = (double)((int64_t)numbers[i] | 1);
        fg_row_write(slice.dtype, self->memory, start + rows.offsets[0], rows.strides[0],
                     rows.count, numbers);
    }
}

void fg_value_fill(const fg_graph *graph, int value, const fg_tensor *tensor,
                   const fg_distribution *distribution, void *memory)
{
    filling self = {.memory = memory,
                    .chosen = *distribution,
                    .seed = fg_hash_text((fg_hash){0}, graph->values[value].tensor.name).low};
    fg_tensor logical = *tensor;
    fg_tensor_set_layout(&logical, FG_CHANNELS_FIRST);
    memcpy(self.places, logical.strides, sizeof self.places);
    fg_parallel(graph->host, fg_slices_cut(&self.slices, tensor), fill_slice, &self);
}

void fg_value_randomize(const fg_graph *graph, int value, const fg_tensor *tensor, void *memory)
{
    fg_distribution chosen = fg_value_distribution(graph, value, false);
    fg_value_fill(graph, value, tensor, &chosen, memory);
}

static bool lacks_data(const fg_value *value)
{
    return value->source == FG_FROM_CONSTANT && !value->tensor.data;
}

static fg_status seed_constant(fg_graph *graph, int index, fg_constant **constant)
{
    const fg_tensor *tensor = &graph->values[index].tensor;
    void *memory = fg_allocate(graph->host, fg_tensor_bytes(tensor));
    if (!memory)
        return fg_out_of_memory();
    fg_value_randomize(graph, index, tensor, memory);
    return fg_constant_adopt(graph->host, memory, fg_tensor_bytes(tensor), constant);
}

fg_status fg_graph_fill_random(fg_graph *graph)
{
    FG_FLOAT_SCOPE();
    FG_REQUIRE(graph);
    FG_TRY(fg_graph_finish(graph));
    int count = 0;
    for (int i = 0; i < graph->value_count; i++)
        count += lacks_data(&graph->values[i]);
    if (!count)
        return FG_OK;
    FG_TRY(fg_graph_reserve_constants(graph, count));
    fg_constant **seeded =
        fg_allocate_zeroed(graph->host, (size_t)graph->value_count, sizeof(fg_constant *));
    fg_status status = seeded ? FG_OK : fg_out_of_memory();
    for (int i = 0; status == FG_OK && i < graph->value_count; i++)
        if (lacks_data(&graph->values[i]))
            status = seed_constant(graph, i, &seeded[i]);
    for (int i = 0; seeded && i < graph->value_count; i++) {
        if (status == FG_OK && seeded[i])
            fg_value_set_constant(graph, &graph->values[i], seeded[i]);
        fg_constant_drop(seeded[i]);
    }
    fg_release(graph->host, (void *)seeded);
    return status;
}

fg_status fg_graph_random_input(const fg_graph *graph, const char *name, void *memory)
{
    FG_FLOAT_SCOPE();
    FG_REQUIRE(graph);
    FG_REQUIRE(name);
    if (!graph->finished)
        return fg_fail(FG_ERROR_ARGUMENT, "the graph is not finished");
    int index = fg_graph_find(graph, name);
    if (index < 0)
        return fg_graph_refuse_name(graph, name, FG_ERROR_ARGUMENT);
    const fg_value *value = &graph->values[index];
    if (value->source != FG_FROM_INPUT)
        return fg_fail(FG_ERROR_ARGUMENT, "'%s' is not an input", name);
    if (fg_tensor_count(&value->tensor))
        FG_REQUIRE(memory);
    fg_value_randomize(graph, index, &value->tensor, memory);
    return FG_OK;
}
