/* Evaluates one element on demand. Requests wait on a stack of the worker's own, so that no chain
 * is too long, and each node remembers its last element, so that diamonds cost no more than chains.
 */
#include <stdlib.h>
#include <string.h>

#include "ops/op.h"
#include "ops/reference/families.h"

/* One worker's state for one node. A node waits for at most one reader at a time. */
typedef struct task {
    int reader; /* the task that is waiting for this one, or -1 */
    bool done;  /* `results` belong to `at` */
    int64_t at[FG_MAX_RANK];
    fg_expected results[2];
    fg_expected operands[FG_MAX_ELEMENTWISE_OPERANDS];
    int operand_count; /* gathered so far */
    fg_line line;
} task;

struct fg_reference {
    const fg_graph *graph;
    const fg_tensor *known;
    const int *nodes;
    int node_count;
    fg_product_bounds *bounds; /* for each node */
    task *tasks;               /* for each worker, for each node */
    int loose;                 /* the value that `slack` is for */
    const float *slack;
};

typedef struct evaluation {
    const fg_reference *reference;
    task *tasks;
    int current; /* the task at the top of the stack, or -1 */
} evaluation;

static int compare_indices(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The place of the value's producer among the reference's nodes, or -1. */
static int find_producer(const fg_reference *reference, int index)
{
    const fg_value *value = &reference->graph->values[index];
    if (value->source != FG_FROM_NODE)
        return -1;
    const int *found = bsearch(&value->producer, reference->nodes, (size_t)reference->node_count,
                               sizeof *found, compare_indices);
    return found ? (int)(found - reference->nodes) : -1;
}

static const fg_node *node_of(const fg_reference *reference, int place)
{
    return &reference->graph->nodes[reference->nodes[place]];
}

/* Gives the element if it is at hand. Otherwise pushes its producer's task and gives false. */
static bool request(evaluation *self, int value, const int64_t *at, fg_expected *element)
{
    const fg_reference *reference = self->reference;
    const fg_tensor *known = &reference->known[value];
    if (known->data) {
        *element = fg_expected_read(known, fg_offset(known->strides, at, known->rank));
        return true;
    }
    int place = find_producer(reference, value);
    if (place < 0) {
        *element = fg_anything(NAN);
        return true;
    }
    task *producer = &self->tasks[place];
    size_t bytes = (size_t)reference->graph->values[value].tensor.rank * sizeof *at;
    if (producer->done && !memcmp(producer->at, at, bytes)) {
        *element = producer->results[value != node_of(reference, place)->out[0]];
        return true;
    }
    memcpy(producer->at, at, bytes);
    producer->done = false;
    producer->operand_count = 0;
    producer->reader = self->current;
    self->current = place;
    return false;
}

static bool advance_elementwise(evaluation *self, const fg_node *node, task *work)
{
    const fg_graph *graph = self->reference->graph;
    for (; work->operand_count < node->in_count; work->operand_count++) {
        int i = work->operand_count;
        const fg_tensor *operand = fg_node_operand(graph, node, i);
        int64_t at[FG_MAX_RANK] = {0};
        for (int axis = 0; axis < operand->rank; axis++)
            at[axis] = operand->shape[axis] > 1 ? work->at[node->first_axis[i] + axis] : 0;
        if (!request(self, node->in[i], at, &work->operands[i]))
            return false;
    }
    work->results[0] = fg_reference_elementwise(graph, node, work->operands);
    return true;
}

/* The row-major index of `at`, taking 0 on `ignored_axis`. */
static int64_t flatten(const fg_tensor *tensor, const int64_t *at, int ignored_axis)
{
    int64_t index = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        index = index * tensor->shape[axis] + (axis == ignored_axis ? 0 : at[axis]);
    return index;
}

static bool advance_scan(evaluation *self, const fg_node *node, task *work)
{
    const fg_tensor *x = fg_node_operand(self->reference->graph, node, 0);
    const fg_settings *settings = &node->settings;
    fg_line *line = &work->line;
    int axis = settings->axis;
    int64_t last = x->shape[axis] - 1, key = 1 + flatten(x, work->at, axis), at[FG_MAX_RANK];
    int64_t needed =
        (settings->reverse ? last - work->at[axis] : work->at[axis]) + !settings->exclusive;
    if (line->key != key || line->consumed > needed)
        fg_scan_start(line, node, x->dtype);
    line->key = key;
    memcpy(at, work->at, sizeof at);
    while (line->consumed < needed) {
        fg_expected element;
        at[axis] = settings->reverse ? last - line->consumed : line->consumed;
        if (!request(self, node->in[0], at, &element))
            return false;
        fg_scan_consume(line, node, x->dtype, element, at[axis]);
    }
    work->results[0] = fg_scan_result(line, node, x->dtype);
    work->results[1] = line->position;
    return true;
}

static fg_expected softmax(const fg_node *node, const fg_tensor *x, task *work)
{
    int64_t key = 1 + flatten(x, work->at, node->settings.axis);
    if (work->line.key != key)
        fg_softmax_start(&work->line, node, x, work->at);
    work->line.key = key;
    return fg_softmax_result(&work->line, x, work->at);
}

static fg_expected reshape(const fg_tensor *x, const fg_tensor *result, const int64_t *at)
{
    int64_t from[FG_MAX_RANK];
    fg_unflatten(flatten(result, at, -1), x->shape, x->rank, from);
    return fg_expected_read(x, fg_offset(x->strides, from, x->rank));
}

static fg_expected concat(const fg_reference *reference, const fg_node *node, const int64_t *at)
{
    int axis = node->settings.axis, i = 0;
    int64_t from[FG_MAX_RANK];
    memcpy(from, at, sizeof from);
    for (; from[axis] >= fg_node_operand(reference->graph, node, i)->shape[axis]; i++)
        from[axis] -= fg_node_operand(reference->graph, node, i)->shape[axis];
    const fg_tensor *part = &reference->known[node->in[i]];
    return fg_expected_read(part, fg_offset(part->strides, from, part->rank));
}

/* Finishes the top task and pops it, unless it has to push another first. */
static void advance(evaluation *self)
{
    const fg_reference *reference = self->reference;
    const fg_node *node = node_of(reference, self->current);
    const fg_tensor *x = &reference->known[node->in[0]];
    const fg_tensor *result = &reference->graph->values[node->out[0]].tensor;
    task *work = &self->tasks[self->current];
    const float *slack = node->in[0] == reference->loose ? reference->slack : NULL;
    switch (node->family) {
    case FG_FAMILY_ELEMENTWISE:
        if (!advance_elementwise(self, node, work))
            return;
        break;
    case FG_FAMILY_SCAN:
        if (!advance_scan(self, node, work))
            return;
        break;
    case FG_FAMILY_CONV:
    case FG_FAMILY_LINEAR:
        work->results[0] = fg_reference_product(node, reference->known, slack,
                                                &reference->bounds[self->current], work->at);
        break;
    case FG_FAMILY_POOL:
        work->results[0] = fg_reference_pool(node, x, slack, work->at);
        break;
    case FG_FAMILY_SOFTMAX:
        work->results[0] = softmax(node, x, work);
        break;
    case FG_FAMILY_RESHAPE:
        work->results[0] = reshape(x, result, work->at);
        break;
    case FG_FAMILY_CONCAT:
        work->results[0] = concat(reference, node, work->at);
        break;
    }
    work->results[0] = fg_allow_rounding(work->results[0], result->dtype);
    work->done = true;
    self->current = work->reader;
}

fg_expected fg_reference_at(fg_reference *reference, size_t worker, int value, const int64_t *at)
{
    evaluation self = {reference, reference->tasks + worker * (size_t)reference->node_count, -1};
    fg_expected element;
    while (!request(&self, value, at, &element))
        while (self.current >= 0)
            advance(&self);
    return element;
}

void fg_reference_loosen(fg_reference *reference, int value, const float *slack)
{
    reference->loose = value;
    reference->slack = slack;
}

static fg_status check_operands(const fg_reference *reference, const fg_node *node)
{
    bool computes = node->family == FG_FAMILY_ELEMENTWISE || node->family == FG_FAMILY_SCAN;
    for (int i = 0; i < node->in_count; i++) {
        const fg_tensor *operand = fg_node_operand(reference->graph, node, i);
        if (!reference->known[node->in[i]].data && fg_tensor_count(operand) &&
            !(computes && find_producer(reference, node->in[i]) >= 0))
            return fg_fail(FG_ERROR_DATA, "the reference for node '%s' has no data for '%s'",
                           node->info.name, operand->name);
    }
    return FG_OK;
}

fg_status fg_reference_create(const fg_graph *graph, const int *nodes, int node_count,
                              const fg_tensor *known, fg_math math, int workers, fg_arena *arena,
                              fg_reference **reference)
{
    fg_reference *created = FG_NEW(arena, fg_reference, 1);
    if (!created)
        return fg_out_of_memory();
    *created = (fg_reference){graph,
                              known,
                              fg_arena_copy(arena, nodes, (size_t)node_count * sizeof *nodes),
                              node_count,
                              FG_NEW(arena, fg_product_bounds, node_count),
                              FG_NEW(arena, task, (int64_t)workers * node_count)};
    if (!created->nodes || !created->bounds || !created->tasks)
        return fg_out_of_memory();
    for (int i = 0; i < node_count; i++) {
        const fg_node *node = node_of(created, i);
        FG_TRY(check_operands(created, node));
        if (node->family == FG_FAMILY_CONV || node->family == FG_FAMILY_LINEAR)
            created->bounds[i] = fg_reference_product_bounds(graph, node, known, math);
    }
    *reference = created;
    return FG_OK;
}
