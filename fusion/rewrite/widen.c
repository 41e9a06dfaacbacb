#include "fusion/rewrite/widen.h"

#include "base/integer.h"
#include "fusion/rewrite/codes.h"
#include "ops/elementwise.h"

static bool is_half(fg_dtype dtype) { return dtype == FG_F16 || dtype == FG_BF16; }

/* Whether the node is faster with bf16 for each of its factors. */
static bool wants_bf16(const fg_rewriter *self, const fg_node *node)
{
    enum { LEAST_GROUP = 16 }; /* in channels */
    fg_bf16_products which = self->how.bf16_products;
    int filter = fg_node_role(node, FG_ROLE_FILTER);
    if (node->family == FG_FAMILY_ATTENTION)
        return which == FG_BF16_DENSE;
    if (which == FG_BF16_NEVER || filter < 0 ||
        fg_tensor_of(self, node->in[filter])->dtype != FG_BF16)
        return false;
    if (node->family != FG_FAMILY_CONV)
        return fg_tensor_of(self, node->in[filter])->rank == 2;
    const fg_conv_settings *conv = &node->settings.conv;
    return (conv->groups == 1 ||
            fg_tensor_of(self, node->in[0])->shape[1] / conv->groups >= LEAST_GROUP) &&
           (which == FG_BF16_DENSE || fg_product(conv->window.kernel, FG_SPATIAL) == 1);
}

static bool may_widen(const fg_rewriter *self, int index)
{
    const fg_value *value = &self->graph.values[index];
    if (!is_half(value->tensor.dtype) || !self->lineages[index].varies || !value->reader_count)
        return false;
    const fg_node *producer = fg_maker_of(self, index);
    if (!producer ||
        (fg_is_elementwise(producer) && fg_node_function(producer) == FG_FUNCTION_CAST))
        return false;
    for (int i = 0; i < value->reader_count; i++) {
        const fg_node *reader = &self->graph.nodes[value->readers[i]];
        if (reader->no_fuse || self->graph.values[reader->out[0]].is_output ||
            (value->tensor.dtype == FG_BF16 && wants_bf16(self, reader)))
            return false;
    }
    return true;
}

/* Where a result has an operand's elements, bit for bit, the two keep one type. Only a concat may
 * widen what it copies. Gives whether it took the mark from any. */
static bool keep_copies_alike(const fg_graph *graph, bool *wide)
{
    bool changed = false;
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bool samples = node->family == FG_FAMILY_RESAMPLE || node->family == FG_FAMILY_GATHER;
        for (int i = 0; i < (fg_only_moves(node) ? node->in_count : samples); i++) {
            bool *operand = &wide[node->in[i]], *result = &wide[node->out[0]];
            if (*operand != *result && (*operand || node->family != FG_FAMILY_CONCAT)) {
                *operand = *result = false;
                changed = true;
            }
        }
    }
    return changed;
}

static void widen_fill(fg_node *node, fg_dtype dtype)
{
    int64_t *fill = &node->settings.resample.sampler.fill;
    double value = fg_element_read(dtype, fill, 0);
    fg_element_write(FG_F32, fill, 0, value);
}

fg_status fg_widen_inner_values(fg_rewriter *self)
{
    fg_graph *graph = &self->graph;
    bool *wide = FG_NEW(&self->scratch, bool, graph->value_count);
    if (!wide)
        return fg_out_of_memory();
    for (int index = 0; index < graph->value_count; index++)
        wide[index] = may_widen(self, index);
    while (keep_copies_alike(graph, wide))
        continue;
    for (fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < node->out_count; i++) {
            fg_tensor *result = &graph->values[node->out[i]].tensor;
            if (wide[node->out[i]] && node->family == FG_FAMILY_RESAMPLE)
                widen_fill(node, result->dtype);
            result->dtype = wide[node->out[i]] ? FG_F32 : result->dtype;
        }
    }
    return FG_OK;
}

void fg_rule_widen_filters(fg_rewriter *self, const fg_node *node)
{
    int filter = fg_node_role(node, FG_ROLE_FILTER);
    if (filter < 0 || filter > 1 || self->lineages[node->in[filter]].varies ||
        !is_half(fg_tensor_of(self, node->in[filter])->dtype) ||
        fg_tensor_of(self, node->in[!filter])->dtype != FG_F32)
        return;
    int in[] = {node->in[0], node->in[1], node->in[node->in_count - 1]};
    in[filter] = fg_rewriter_cast(self, in[filter], FG_F32);
    fg_rewriter_replace(
        self, node->out[0],
        fg_rewriter_add_like(self, node, in, node->uses, fg_tensor_of(self, node->out[0])));
}
