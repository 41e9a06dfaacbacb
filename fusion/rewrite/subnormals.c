/* A processor can take a hundred times as long to multiply by a subnormal number, and weight decay
 * leaves many. So weights among which there is one are raised by a power of two, which the sums
 * then lose again. That is exact unless a sum passes 2^104. */
#include "base/integer.h"
#include "fusion/rewrite/rules.h"
#include "ops/expr.h"

static const float STEP = FG_SHRINK_BY;

static int multiply(fg_rewriter *self, int value, const char *name, float number)
{
    fg_value constant = {*FG_TENSOR(name, FG_F32), FG_FROM_CONSTANT, .producer = -1};
    constant.tensor.data = fg_arena_copy(self->arena, &number, sizeof number);
    int factor = constant.tensor.data ? fg_rewriter_add_constant(self, &constant)
                                      : fg_rewriter_fail(self, fg_out_of_memory());
    return fg_rewriter_add(self, "mul", FG_OPERANDS(value, factor), NULL);
}

/* Weights that are all tiny go further, to where Winograd's guard takes them. */
static float choose_raise(float largest)
{
    float raise = STEP;
    while (largest * raise < 1 / (STEP * STEP))
        raise *= STEP;
    return raise;
}

void fg_rule_subnormals(fg_rewriter *self, const fg_node *node)
{
    int which = fg_node_role(node, FG_ROLE_FILTER);
    const fg_value *w = which < 0 ? NULL : &self->graph.values[node->in[which]];
    const fg_tensor *result = fg_tensor_of(self, node->out[0]);
    if (!w || !w->constant || w->tensor.dtype != FG_F32 || result->dtype != FG_F32)
        return;
    fg_float_range range = fg_constant_range(w->constant);
    if (!range.has_subnormals || !(range.largest < STEP))
        return;
    float raise = choose_raise(range.largest);
    int in[] = {node->in[0], node->in[1], node->in[node->in_count - 1]};
    const char *name = w->tensor.name;
    in[which] = multiply(self, node->in[which], name, raise);
    fg_node unbiased = *node;
    unbiased.in_count = 2;
    int value = fg_rewriter_add_like(self, &unbiased, in, node->uses, result);
    if (unbiased.in_count < node->in_count) {
        value = multiply(self, value, name, 1 / raise);
        value = fg_rewriter_add(self, node->family == FG_FAMILY_CONV ? "bias" : "add",
                                FG_OPERANDS(value, in[2]), NULL);
    } else {
        /* The results may be subnormal too, so the last step is lowered to FG_SHRINK. */
        value = raise == STEP ? value : multiply(self, value, name, STEP / raise);
        value =
            fg_rewriter_add(self, "power", &value, 1, FG_ATTRIBUTES(FG_NUMBERS("beta", 1 / STEP)));
    }
    fg_rewriter_replace(self, node->out[0], value);
}
