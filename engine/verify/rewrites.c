#include "engine/verify/rewrites.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "ops/reference.h"

/* One of the two graphs, as far as it has to be worked out. Floats are kept as f32. */
typedef struct side {
    const fg_graph *graph;
    fg_tensor *operands; /* for each value: as it was stored, or else as it was worked out */
    fg_tensor *results;
    bool *wanted;
} side;

typedef struct filler {
    fg_reference *reference;
    int value, axis;
    bool reverse;
    const fg_tensor *tensor;
} filler;

static bool makes(const fg_graph *graph, int value)
{
    int producer = graph->values[value].producer;
    for (int i = 0; producer < graph->node_count && i < graph->nodes[producer].out_count; i++)
        if (graph->nodes[producer].out[i] == value)
            return true;
    return false;
}

/* Marks each result that a rewrite touched, on its way from the nearest stored values. */
static void mark_touched(const fg_graph *user, const fg_graph *planned, const fg_tensor *known,
                         bool *touched)
{
    for (const fg_node *node = user->nodes; node < user->nodes + user->node_count; node++) {
        const fg_node *twin = makes(planned, node->out[0])
                                  ? &planned->nodes[planned->values[node->out[0]].producer]
                                  : NULL;
        bool same = twin && twin->op == node->op && twin->in_count == node->in_count &&
                    !memcmp((const char *)&twin->settings, (const char *)&node->settings,
                            sizeof node->settings);
        for (int i = 0; same && i < node->in_count; i++)
            same = twin->in[i] == node->in[i] && (known[node->in[i]].data || !touched[node->in[i]]);
        for (int i = 0; i < node->out_count; i++)
            touched[node->out[i]] = !same;
    }
}

static void fill_line(const void *argument, size_t line, size_t worker)
{
    const filler *self = argument;
    const fg_tensor *tensor = self->tensor;
    int64_t starts[FG_MAX_RANK], at[FG_MAX_RANK] = {0};
    int64_t length = tensor->rank ? tensor->shape[self->axis] : 1;
    memcpy(starts, tensor->shape, sizeof starts);
    starts[self->axis] = 1;
    fg_unflatten((int64_t)line, starts, tensor->rank, at);
    for (int64_t i = 0; i < length; i++) {
        at[self->axis] = self->reverse ? length - 1 - i : i;
        fg_expected element = fg_reference_at(self->reference, worker, self->value, at);
        int64_t offset = fg_offset(tensor->strides, at, tensor->rank);
        if (tensor->dtype == FG_I64)
            ((int64_t *)tensor->data)[offset] = element.integer;
        else
            fg_element_write(tensor->dtype, (void *)tensor->data, offset,
                             tensor->dtype == FG_F32 ? element.value : (double)element.integer);
    }
}

/* The reference keeps its place in a line, so a node that has lines is filled along them. */
static int line_axis(const fg_node *node, int rank)
{
    if (node->family == FG_FAMILY_SCAN)
        return node->settings.line.axis;
    for (int axis = FG_MAX_RANK - 1; node->in_count && axis >= 0; axis--)
        if (node->uses->summed >> axis & 1 && node->uses->axis[axis] >= 0)
            return (int)fg_min(node->uses->axis[axis], rank - 1);
    return (int)fg_max(rank - 1, 0);
}

static fg_status work_out(side *self, int index, int value, fg_arena *arena)
{
    const fg_graph *graph = self->graph;
    const fg_node *node = &graph->nodes[index];
    fg_tensor *result = &self->results[value];
    *result = graph->values[value].tensor;
    result->dtype = fg_is_float(result->dtype) ? FG_F32 : result->dtype;
    fg_tensor_set_layout(result, FG_CHANNELS_FIRST);
    result->data = fg_arena_take(arena, fg_tensor_bytes(result));
    if (!result->data)
        return fg_out_of_memory();
    fg_tensor stored = self->operands[value];
    self->operands[value].data = NULL;
    filler lines = {.value = value,
                    .axis = line_axis(node, result->rank),
                    .reverse = node->family == FG_FAMILY_SCAN && node->settings.line.reverse,
                    .tensor = result};
    FG_TRY(fg_reference_create(graph, &index, 1, self->operands, FG_MATH_EXACT,
                               graph->host->options.threads, arena, &lines.reference));
    int64_t count = fg_tensor_count(result);
    if (count)
        fg_parallel(graph->host, (size_t)(count / (result->rank ? result->shape[lines.axis] : 1)),
                    fill_line, &lines);
    self->operands[value] = stored.data ? stored : *result;
    return FG_OK;
}

static fg_status start_side(side *self, fg_arena *arena)
{
    const fg_graph *graph = self->graph;
    self->operands = FG_NEW(arena, fg_tensor, graph->value_count);
    self->results = FG_NEW(arena, fg_tensor, graph->value_count);
    self->wanted = FG_NEW(arena, bool, graph->value_count);
    if (!self->operands || !self->results || !self->wanted)
        return fg_out_of_memory();
    for (int i = 0; i < graph->value_count; i++)
        self->operands[i] = graph->values[i].tensor;
    return FG_OK;
}

/* Works out the values that are wanted. */
static fg_status evaluate(side *self, fg_arena *arena)
{
    const fg_graph *graph = self->graph;
    for (const fg_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;)
        for (int i = 0; i < node->out_count; i++)
            for (int j = 0; self->wanted[node->out[i]] && j < node->in_count; j++)
                self->wanted[node->in[j]] |= !self->operands[node->in[j]].data;
    for (int index = 0; index < graph->node_count; index++)
        for (int i = 0; i < graph->nodes[index].out_count; i++)
            if (self->wanted[graph->nodes[index].out[i]])
                FG_TRY(work_out(self, index, graph->nodes[index].out[i], arena));
    return FG_OK;
}

/* A pattern's constants were rounded to `dtype`. One element in a thousand may differ by more,
 * since a later node that rounds or compares makes a jump of any difference. Quantised results may
 * differ by a step. */
static fg_status compare(const fg_tensor *written, const fg_tensor *rewritten, fg_dtype dtype)
{
    double shift = (double)(fg_is_byte(dtype)
                                ? fg_dtype_least(written->dtype) - fg_dtype_least(rewritten->dtype)
                                : 0);
    double tolerance = dtype == FG_F32    ? 1e-4
                       : dtype == FG_F16  ? 4e-3
                       : dtype == FG_BF16 ? 3e-2
                                          : 0;
    int64_t count = fg_tensor_count(written), differing = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double element = fg_element_read(written->dtype, written->data, i);
        squares += isfinite(element) ? element * element : 0;
    }
    for (int64_t i = 0; i < count; i++) {
        double wanted = fg_element_read(written->dtype, written->data, i);
        double got = fg_element_read(rewritten->dtype, rewritten->data, i) + shift;
        double allowed =
            tolerance * (fabs(wanted) + sqrt(squares / (double)count)) + fg_is_byte(dtype);
        if (got == wanted || (isnan(got) && isnan(wanted)) ||
            (isfinite(wanted) && fabs(got - wanted) <= allowed) || ++differing <= count / 1000)
            continue;
        int64_t at[FG_MAX_RANK];
        fg_unflatten(i, written->shape, written->rank, at);
        return fg_fail(FG_ERROR_VERIFY,
                       "'%s' at %s is %.9g in the graph as written, but %.9g as it was rewritten",
                       written->name, fg_show_sizes(at, written->rank).text, wanted, got);
    }
    return FG_OK;
}

/* Stored u8 codes, as the i8 that they stand for. */
static fg_status make_signed(fg_tensor *codes, fg_arena *arena)
{
    size_t bytes = fg_tensor_bytes(codes);
    uint8_t *data = fg_arena_copy(arena, codes->data, bytes);
    if (!data)
        return fg_out_of_memory();
    for (size_t i = 0; i < bytes; i++)
        data[i] ^= 128;
    codes->dtype = FG_I8;
    codes->data = data;
    return FG_OK;
}

static fg_status verify(const fg_graph *user, const fg_graph *planned, const fg_tensor *known,
                        fg_arena *arena)
{
    int shared = user->value_count;
    bool *touched = FG_NEW(arena, bool, shared);
    int *twins = FG_NEW(arena, int, shared); /* the planned value that holds each */
    side written = {user}, rewritten = {planned};
    if (!touched || !twins)
        return fg_out_of_memory();
    FG_TRY(start_side(&written, arena));
    FG_TRY(start_side(&rewritten, arena));
    mark_touched(user, planned, known, touched);
    for (int i = 0; i < planned->value_count; i++) {
        int own = i < shared ? i : planned->values[i].stands_for - 1;
        if (own < 0 || !known[i].data || (i != own && written.operands[own].data))
            continue;
        twins[own] = i;
        written.operands[own] = rewritten.operands[i] = known[i];
        written.wanted[own] = rewritten.wanted[i] = touched[own];
        if (known[i].dtype == FG_U8 && user->values[own].tensor.dtype == FG_I8)
            FG_TRY(make_signed(&written.operands[own], arena));
    }
    memcpy(touched, written.wanted, (size_t)shared * sizeof *touched);
    FG_TRY(evaluate(&written, arena));
    FG_TRY(evaluate(&rewritten, arena));
    for (int i = 0; i < shared; i++)
        if (touched[i])
            FG_TRY(compare(&written.results[i], &rewritten.results[twins[i]],
                           user->values[i].tensor.dtype));
    return FG_OK;
}

fg_status fg_verify_rewrites(const fg_graph *user, const fg_graph *planned, const fg_tensor *known)
{
    fg_arena arena = {user->host};
    fg_status status = verify(user, planned, known, &arena);
    fg_arena_release(&arena);
    return status;
}
