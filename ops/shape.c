/* Operators that only rearrange elements. */
#include <string.h>

#include "ops/limits.h"
#include "ops/op.h"

static fg_status infer_reshape(const fg_inference *inference)
{
    const fg_attribute *shape = fg_node_attribute(inference->node, "shape");
    fg_tensor *result = inference->result;
    int64_t count = fg_tensor_count(inference->x), given = 1;
    int open_axis = 0, open_count = 0;
    bool overflowed = false;
    result->rank = shape->count;
    for (int axis = 0; axis < shape->count; axis++) {
        result->shape[axis] = (int64_t)shape->numbers[axis];
        if (result->shape[axis] >= 0) {
            overflowed |= __builtin_mul_overflow(given, result->shape[axis], &given);
        } else {
            open_axis = axis;
            open_count++;
        }
    }
    if (open_count > 1 || (open_count && !given && !overflowed))
        return fg_invalid("shape %s does not settle what -1 stands for", FG_SHAPE(result));
    if (overflowed || (open_count ? count % given : count - given))
        return fg_invalid("'%s' of shape %s cannot take shape %s", inference->x->name,
                          FG_SHAPE(inference->x), FG_SHAPE(result));
    if (open_count)
        result->shape[open_axis] = count / given;
    return FG_OK;
}

static fg_status infer_concat(const fg_inference *inference)
{
    const fg_node *node = inference->node;
    FG_TRY(fg_read_axis(inference));
    int axis = node->settings.axis;
    int64_t shape[FG_MAX_RANK];
    memcpy(shape, inference->x->shape, sizeof shape);
    for (int i = 1; i < node->in_count; i++) {
        const fg_tensor *part = fg_node_operand(inference->graph, node, i);
        FG_TRY(fg_need_rank(part, inference->x->rank, inference->x->rank));
        shape[axis] = part->shape[axis];
        FG_TRY(fg_need_shape(part, shape, part->rank));
        inference->result->shape[axis] += part->shape[axis];
    }
    return fg_need_like_types(inference);
}

static const fg_rule shape_rule = {"shape", FG_RULE_LIST, 0, -1, FG_MAX_TENSOR_BYTES, true};
static const fg_rule axis_rule = {"axis", FG_RULE_WHOLE, 1, -FG_MAX_RANK, FG_MAX_RANK - 1};

const fg_op fg_shape_ops[] = {
    {"reshape", FG_FAMILY_RESHAPE, 0, 1, 1, infer_reshape, {&shape_rule}},
    {"concat", FG_FAMILY_CONCAT, 0, 1, FG_MAX_OPERANDS, infer_concat, {&axis_rule}},
    {NULL},
};
