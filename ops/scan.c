/* Operators along one axis: the cumulative reductions, and softmax. */
#include "ops/op.h"

static fg_status infer_scan(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    fg_node *node = inference->node;
    if (x->dtype == FG_I8 || x->dtype == FG_U8)
        return fg_invalid("'%s' is %s but must be a float, i32 or i64; add a cast", x->name,
                          fg_dtype_name(x->dtype));
    node->settings.reduction = (fg_reduction)node->op->variant;
    node->settings.exclusive = fg_node_number(node, "exclusive") != 0;
    node->settings.reverse = fg_node_number(node, "reverse") != 0;
    return fg_read_axis(inference);
}

static fg_status infer_softmax(const fg_inference *inference)
{
    FG_TRY(fg_need_float(inference->x));
    return fg_read_axis(inference);
}

static const fg_rule axis = {"axis", FG_RULE_WHOLE, -1, -FG_MAX_RANK, FG_MAX_RANK - 1};
static const fg_rule exclusive = {"exclusive", FG_RULE_FLAG};
static const fg_rule reverse = {"reverse", FG_RULE_FLAG};

const fg_op fg_scan_ops[] = {
    {"cumsum", FG_FAMILY_SCAN, FG_SUM, 1, 1, infer_scan, {&axis, &exclusive, &reverse}},
    {"cumprod", FG_FAMILY_SCAN, FG_PRODUCT, 1, 1, infer_scan, {&axis, &exclusive, &reverse}},
    {"cummax", FG_FAMILY_SCAN, FG_MAXIMUM, 1, 1, infer_scan, {&axis, &exclusive, &reverse}, true},
    {"cummin", FG_FAMILY_SCAN, FG_MINIMUM, 1, 1, infer_scan, {&axis, &exclusive, &reverse}, true},
    {"softmax", FG_FAMILY_SOFTMAX, 0, 1, 1, infer_softmax, {&axis}},
    {NULL},
};
