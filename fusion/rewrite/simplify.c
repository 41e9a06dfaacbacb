#include <math.h>

#include "base/integer.h"
#include "fusion/rewrite/rules.h"
#include "fusion/rewrite/views.h"
#include "ops/elementwise.h"

enum { SMALL_BYTES = 1024 };

/* A cast to a 16-bit float is never one: it rounds whatever precision a fused step has kept. */
static bool is_identity(const fg_rewriter *self, const fg_node *node)
{
    if (node->in_count != 1)
        return false;
    const fg_tensor *x = fg_tensor_of(self, node->in[0]), *y = fg_tensor_of(self, node->out[0]);
    if (x->dtype != y->dtype || !fg_tensor_has_shape(x, y->shape, y->rank))
        return false;
    if (fg_is_elementwise(node))
        return fg_node_function(node) == FG_FUNCTION_IDENTITY ||
               (fg_node_function(node) == FG_FUNCTION_CAST && fg_dtype_size(x->dtype) != 2);
    if (fg_node_is_view(node, FG_VIEW_SLICE))
        return !node->uses->summed;
    return fg_only_moves(node) && !fg_node_is_view(node, FG_VIEW_TRANSPOSE);
}

/* Whether views.h would make exactly this node. */
static bool is_plain(const fg_rewriter *self, const fg_node *view)
{
    const fg_node *inner = fg_rearranged_by(self, view->in[0]);
    if (inner && inner->op->variant == view->op->variant)
        return false;
    if (fg_node_is_view(view, FG_VIEW_RESHAPE))
        return self->graph.values[view->in[0]].source != FG_FROM_CONSTANT;
    const fg_tensor *result = fg_tensor_of(self, view->out[0]);
    for (int axis = 0, last = -1; axis < result->rank; axis++) {
        if (result->shape[axis] == 1)
            continue;
        if (view->settings.view.from[axis] < last)
            return true;
        last = view->settings.view.from[axis];
    }
    return false;
}

static fg_hash hash_form(fg_hash key, const fg_tensor *tensor)
{
    key = fg_hash_bytes(key, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    return fg_hash_integer(key, tensor->dtype);
}

/* Exporters repeat small constants, so those are known by their contents. */
static fg_hash hash_operand(const fg_rewriter *self, const fg_node *node, int operand)
{
    const fg_tensor *tensor = fg_tensor_of(self, node->in[operand]);
    fg_hash key = fg_hash_bytes((fg_hash){0}, &node->uses[operand], sizeof *node->uses);
    size_t bytes = (size_t)fg_tensor_count(tensor) * fg_dtype_size(tensor->dtype);
    if (!tensor->data || bytes > SMALL_BYTES)
        return fg_hash_integer(key, node->in[operand]);
    return fg_hash_bytes(hash_form(key, tensor), tensor->data, bytes);
}

static bool commutes(const fg_node *node)
{
    return fg_is_elementwise(node) &&
           (fg_node_function(node) == FG_FUNCTION_ADD || fg_node_function(node) == FG_FUNCTION_MUL);
}

static fg_hash hash_node(const fg_rewriter *self, const fg_node *node)
{
    const int kind[] = {node->family, node->op->variant, node->out_count};
    fg_hash key = fg_hash_bytes((fg_hash){0}, kind, sizeof kind), either_way = {0};
    if (!fg_is_elementwise(node) && !fg_only_moves(node))
        key = fg_hash_text(key, node->op->name);
    key = fg_hash_bytes(key, &node->settings, sizeof node->settings);
    for (int i = 0; i < node->in_count; i++) {
        fg_hash operand = hash_operand(self, node, i);
        if (commutes(node))
            either_way = (fg_hash){either_way.low + operand.low, either_way.high + operand.high};
        else
            key = fg_hash_join(key, operand);
    }
    for (int i = 0; i < node->out_count; i++)
        key = hash_form(key, fg_tensor_of(self, node->out[i]));
    return fg_hash_join(key, either_way);
}

/* `power` makes products of small whole powers. */
static bool has_scalar_exponent(const fg_rewriter *self, const fg_node *node, double *exponent)
{
    if (!fg_is_elementwise(node) || fg_node_function(node) != FG_FUNCTION_POW)
        return false;
    const fg_tensor *x = fg_tensor_of(self, node->in[0]), *y = fg_tensor_of(self, node->out[0]);
    return fg_is_float(x->dtype) && x->rank == y->rank &&
           fg_scalar_of(self, node->in[1], exponent) && isfinite(*exponent);
}

void fg_rule_simplify(fg_rewriter *self, const fg_node *node)
{
    double exponent;
    if (is_identity(self, node)) {
        fg_rewriter_replace(self, node->out[0], node->in[0]);
    } else if (fg_rearranged_by(self, node->out[0]) && !is_plain(self, node)) {
        fg_rewriter_replace(self, node->out[0],
                            fg_rewriter_rearrange(self, node->in[0], node, false));
    } else if (has_scalar_exponent(self, node, &exponent)) {
        fg_rewriter_replace(self, node->out[0],
                            fg_rewriter_add(self, "power", node->in, 1,
                                            FG_ATTRIBUTES(FG_NUMBERS("gamma", exponent))));
    } else if (!fg_decodes(&self->graph, node)) { /* each reader is best left to do that */
        int first = fg_rewriter_remember(self, hash_node(self, node), node->out[0]);
        const fg_node *twin = fg_maker_of(self, first);
        for (int i = 0; twin && i < node->out_count; i++)
            fg_rewriter_replace(self, node->out[i], twin->out[i]);
    }
}
