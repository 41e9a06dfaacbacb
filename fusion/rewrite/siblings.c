/* Products and convolutions that read one input with constant weights become one with more filters,
 * whose result is sliced. Each takes its bias and its activation along. One that has more of an
 * epilogue than that, or that would have written into a concat, is better off alone. */
#include <string.h>

#include "base/integer.h"
#include "fusion/rewrite/rules.h"
#include "fusion/rewrite/views.h"

/* A slice that starts on a multiple of FILTER_STEP stays aligned. */
enum { MOST_SIBLINGS = 8, MOST_READERS = 16, FILTER_STEP = 8 };
enum { WEIGHTS, OWN_BIAS, ADDED_BIAS, PARTS };

typedef struct sibling {
    const fg_node *anchor, *activation;
    int parts[PARTS]; /* FG_NO_VALUE where it has none */
    int result;
    int64_t filters;
} sibling;

static bool is_matmul(const fg_node *node) { return !strcmp(node->op->name, "matmul"); }

/* The axis of the result that has the filters. */
static int filter_axis(const fg_node *node) { return node->uses[1].axis[is_matmul(node)]; }

static bool has_constant_filters(const fg_rewriter *self, const fg_node *node, int x)
{
    if ((node->family != FG_FAMILY_CONV && node->family != FG_FAMILY_LINEAR) || node->no_fuse ||
        node->settings.conv.direction != FG_FORWARD || node->settings.conv.groups != 1 ||
        node->in[0] != x || self->lineages[node->in[1]].varies ||
        self->lineages[node->in[node->in_count - 1]].varies)
        return false;
    const fg_tensor *w = fg_tensor_of(self, node->in[1]);
    return fg_is_float(w->dtype) && fg_tensor_count(w) && (!is_matmul(node) || w->rank == 2);
}

static const fg_node *only_reader(const fg_rewriter *self, int value)
{
    const fg_value *read = &self->graph.values[value];
    const fg_node *node = read->reader_count == 1 ? &self->graph.nodes[read->readers[0]] : NULL;
    return node && !node->no_fuse && fg_is_elementwise(node) &&
                   !self->graph.values[node->out[0]].is_output &&
                   fg_tensor_of(self, node->out[0])->dtype == read->tensor.dtype
               ? node
               : NULL;
}

static void take_epilogue(const fg_rewriter *self, sibling *one)
{
    const fg_tensor *result = fg_tensor_of(self, one->result);
    const fg_node *next = only_reader(self, one->result);
    if (next && !strcmp(next->op->name, "add") && filter_axis(one->anchor) == result->rank - 1) {
        int other = next->in[next->in[0] == one->result];
        const fg_tensor *bias = fg_tensor_of(self, other);
        if (self->lineages[other].varies || bias->dtype != result->dtype ||
            !fg_tensor_has_shape(bias, &one->filters, 1))
            return;
        one->parts[ADDED_BIAS] = other;
        one->result = next->out[0];
        next = only_reader(self, one->result);
    }
    if (next && next->in_count == 1) {
        one->activation = next;
        one->result = next->out[0];
    }
}

static bool leads_to_concat(const fg_rewriter *self, const fg_node *node)
{
    while (node->family == FG_FAMILY_VIEW && self->graph.values[node->out[0]].reader_count == 1)
        node = &self->graph.nodes[self->graph.values[node->out[0]].readers[0]];
    return node->family == FG_FAMILY_CONCAT;
}

static bool describe(const fg_rewriter *self, const fg_node *node, int x, sibling *one)
{
    if (!has_constant_filters(self, node, x))
        return false;
    *one = (sibling){
        node, .parts = {node->in[1], node->in_count > 2 ? node->in[2] : FG_NO_VALUE, FG_NO_VALUE},
        .result = node->out[0],
        .filters = fg_tensor_of(self, node->out[0])->shape[filter_axis(node)]};
    take_epilogue(self, one);
    const fg_value *result = &self->graph.values[one->result];
    for (int i = 0; i < result->reader_count; i++) {
        const fg_node *reader = &self->graph.nodes[result->readers[i]];
        if (fg_is_elementwise(reader) || leads_to_concat(self, reader))
            return false;
    }
    return one->filters % FILTER_STEP == 0 &&
           self->lineages[one->result].replacement == one->result;
}

static bool do_the_same(const fg_node *a, const fg_node *b)
{
    if (!a || !b)
        return a == b;
    return a->op == b->op &&
           !memcmp((const char *)&a->settings, (const char *)&b->settings, sizeof a->settings);
}

static bool are_alike(const fg_rewriter *self, const sibling *a, const sibling *b)
{
    bool alike = do_the_same(a->anchor, b->anchor) && do_the_same(a->activation, b->activation) &&
                 a->anchor->in_count == b->anchor->in_count;
    for (int i = 1; alike && i < a->anchor->in_count; i++)
        alike = fg_tensor_of(self, a->anchor->in[i])->dtype ==
                fg_tensor_of(self, b->anchor->in[i])->dtype;
    return alike;
}

/* Adding -0 changes nothing, not even the sign of a zero. */
static int add_empty_bias(fg_rewriter *self, const sibling *one)
{
    const fg_tensor *result = fg_tensor_of(self, one->result);
    fg_value bias = {*FG_TENSOR(result->name, result->dtype, 1, {one->filters}), FG_FROM_CONSTANT,
                     .producer = -1};
    void *data = fg_arena_allocate(self->arena, (size_t)one->filters, fg_dtype_size(result->dtype));
    if (!data)
        return fg_rewriter_fail(self, fg_out_of_memory());
    for (int64_t i = 0; i < one->filters; i++)
        fg_element_write(result->dtype, data, i, -0.0);
    bias.tensor.data = data;
    return fg_rewriter_add_constant(self, &bias);
}

static int join_part(fg_rewriter *self, const sibling *all, int count, int part)
{
    int values[MOST_SIBLINGS];
    bool any = false;
    for (int i = 0; i < count; i++)
        any |= all[i].parts[part] != FG_NO_VALUE;
    if (!any)
        return FG_NO_VALUE;
    for (int i = 0; i < count; i++)
        values[i] =
            all[i].parts[part] != FG_NO_VALUE ? all[i].parts[part] : add_empty_bias(self, &all[i]);
    int axis = part == WEIGHTS && is_matmul(all->anchor);
    return fg_rewriter_add(self, "concat", values, count, FG_ATTRIBUTES(FG_NUMBERS("axis", axis)));
}

static void merge(fg_rewriter *self, const sibling *all, int count)
{
    int axis = filter_axis(all->anchor);
    fg_tensor result = *fg_tensor_of(self, all->anchor->out[0]);
    for (int i = 1; i < count; i++)
        result.shape[axis] += all[i].filters;
    const int in[] = {all->anchor->in[0], join_part(self, all, count, WEIGHTS),
                      join_part(self, all, count, OWN_BIAS)};
    int value = fg_rewriter_add_like(self, all->anchor, in, all->anchor->uses, &result);
    int bias = join_part(self, all, count, ADDED_BIAS);
    if (bias != FG_NO_VALUE)
        value = fg_rewriter_add(self, "add", FG_OPERANDS(value, bias), NULL);
    if (all->activation)
        value = fg_rewriter_add_like(self, all->activation, &value, all->activation->uses, &result);
    int64_t start = 0;
    for (int i = 0; i < count; start += all[i++].filters)
        fg_rewriter_replace(self, all[i].result,
                            fg_rewriter_slice(self, value, axis, start, all[i].filters));
}

void fg_rule_siblings(fg_rewriter *self, const fg_node *node)
{
    sibling all[MOST_SIBLINGS];
    int count = 1, x = node->in_count ? node->in[0] : FG_NO_VALUE;
    if (!describe(self, node, x, all) || !self->lineages[x].varies ||
        self->graph.values[x].reader_count > MOST_READERS)
        return;
    const fg_value *input = &self->graph.values[x];
    for (int i = 0; i < input->reader_count && count < MOST_SIBLINGS; i++) {
        const fg_node *other = &self->graph.nodes[input->readers[i]];
        if (other->out[0] != node->out[0] && describe(self, other, x, &all[count]))
            count += are_alike(self, all, &all[count]);
    }
    if (count > 1)
        merge(self, all, count);
}
