/* Reductions and norms: operators whose results depend on whole lines of x. A line is the elements
 * that differ only along settings.line.axes. */
#include "ops/lines.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "ops/elementwise.h"

static unsigned axes_from(const fg_tensor *x, int first)
{
    return ((1u << x->rank) - 1) >> first << first;
}

/* Sets the lines' axes, for a result of x's shape. */
static fg_use *use_lines(const fg_inference *inference, unsigned axes)
{
    fg_node *node = inference->node;
    fg_use *use = fg_use_along(inference, 0, FG_ROLE_PROLOGUE, 0);
    use->summed = (uint16_t)axes;
    if (axes << 1 == 1u << inference->x->rank)
        use->inner = (int16_t)(inference->x->rank - 1);
    node->settings.line.axes = axes;
    node->terms = 1;
    for (int axis = 0; axis < inference->x->rank; axis++)
        if (axes >> axis & 1)
            node->terms *= (double)inference->x->shape[axis];
    return use;
}

/* Leaves `axes` as it is if the attribute is absent. */
static fg_status read_axes(const fg_inference *inference, unsigned *axes)
{
    const fg_numbers *list = fg_given(inference, "axes");
    if (list)
        *axes = 0;
    for (int i = 0, axis; list && i < list->count; i++) {
        FG_TRY(fg_need_axis(inference->x, (int64_t)list->at[i], &axis));
        if (*axes >> axis & 1)
            return fg_invalid("axis %d of '%s' is listed twice", axis, inference->x->name);
        *axes |= 1u << axis;
    }
    return FG_OK;
}

static void reduce_shape(const fg_inference *inference, unsigned axes)
{
    const fg_tensor *x = inference->x;
    fg_tensor *result = inference->result;
    fg_use *use = use_lines(inference, axes);
    bool keeps = fg_number(inference, "keep_dims") != 0;
    result->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = axes >> axis & 1;
        use->axis[axis] = (int8_t)(reduced ? -1 : result->rank);
        if (keeps || !reduced)
            result->shape[result->rank++] = reduced ? 1 : x->shape[axis];
    }
}

static fg_status infer_any(const fg_inference *inference)
{
    unsigned axes = axes_from(inference->x, 0);
    FG_TRY(read_axes(inference, &axes));
    reduce_shape(inference, axes);
    return FG_OK;
}

static fg_status infer_wide(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    if (fg_dtype_size(x->dtype) == 1)
        return fg_invalid("'%s' is %s but must be a float, i32 or i64; add a cast", x->name,
                          fg_dtype_name(x->dtype));
    return infer_any(inference);
}

static fg_status infer_place(const fg_inference *inference)
{
    fg_line_settings *settings = &inference->node->settings.line;
    FG_TRY(fg_read_axis(inference, &settings->axis));
    settings->last = fg_number(inference, "last") != 0;
    reduce_shape(inference, 1u << settings->axis);
    inference->result->dtype = FG_I64;
    if (!inference->x->shape[settings->axis])
        return fg_invalid("'%s' has shape %s, and so no element along axis %d", inference->x->name,
                          FG_SHAPE(inference->x), settings->axis);
    return FG_OK;
}

static fg_status infer_along(const fg_inference *inference)
{
    int *axis = &inference->node->settings.line.axis;
    FG_TRY(fg_need_float(inference->x));
    FG_TRY(fg_read_axis(inference, axis));
    use_lines(inference, 1u << *axis);
    return FG_OK;
}

static fg_status infer_lp_norm(const fg_inference *inference)
{
    inference->node->settings.line.beta = fg_number(inference, "p");
    return infer_along(inference);
}

static fg_status start_norm(const fg_inference *inference, unsigned axes)
{
    FG_TRY(fg_need_float(inference->x));
    use_lines(inference, axes);
    inference->node->settings.line.epsilon = fg_number(inference, "epsilon");
    return fg_need_like_types(inference);
}

static fg_status use_broadcast(const fg_inference *inference, int operand)
{
    const fg_tensor *x = inference->x, *given = fg_operand_at(inference, operand);
    int first = x->rank - given->rank;
    bool fits = first >= 0;
    for (int axis = 0; fits && axis < given->rank; axis++)
        fits = given->shape[axis] == 1 || given->shape[axis] == x->shape[first + axis];
    if (!fits)
        return fg_invalid("'%s' of shape %s does not broadcast to '%s' of shape %s", given->name,
                          FG_SHAPE(given), x->name, FG_SHAPE(x));
    fg_use_along(inference, operand, FG_ROLE_ELEMENT, first);
    return FG_OK;
}

static fg_status infer_layer_norm(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    const fg_node *node = inference->node;
    int first;
    if (fg_given(inference, "axis") && fg_given(inference, "axes"))
        return fg_invalid("give axis or axes, not both");
    FG_TRY(fg_read_axis(inference, &first));
    unsigned axes = axes_from(x, first);
    FG_TRY(read_axes(inference, &axes));
    FG_TRY(start_norm(inference, axes));
    for (int i = 1; i < node->in_count; i++)
        FG_TRY(use_broadcast(inference, i));
    if (node->out_count > 1 && node->terms == 0)
        return fg_invalid("'%s' has shape %s, and so no mean", x->name, FG_SHAPE(x));
    for (int i = 1; i < node->out_count; i++) {
        inference->result[i].dtype = FG_F32;
        for (int axis = 0; axis < x->rank; axis++)
            inference->result[i].shape[axis] = axes >> axis & 1 ? 1 : x->shape[axis];
    }
    return FG_OK;
}

static fg_status infer_instance_norm(const fg_inference *inference)
{
    FG_TRY(fg_need_rank(inference->x, 2, FG_MAX_RANK));
    for (int i = 1; i < inference->node->in_count; i++) {
        FG_TRY(fg_need_shape(fg_operand_at(inference, i), inference->x->shape + 1, 1));
        fg_use_along(inference, i, FG_ROLE_ELEMENT, 1);
    }
    return start_norm(inference, axes_from(inference->x, 2));
}

/* The planner gives the groups an axis of their own, for which there must be room. */
static fg_status infer_group_norm(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    fg_node *node = inference->node;
    int64_t groups = (int64_t)fg_number(inference, "groups");
    FG_TRY(fg_need_rank(x, 2, FG_MAX_RANK - 1));
    if (x->shape[1] % groups)
        return fg_invalid("'%s' has %" PRId64 " channels, which %" PRId64 " groups do not divide",
                          x->name, x->shape[1], groups);
    FG_TRY(infer_instance_norm(inference));
    use_lines(inference, axes_from(x, 1));
    node->terms /= (double)groups;
    node->settings.line.groups = groups;
    return FG_OK;
}

/* The operands from `first` on, and the further results, have one element for each line. */
static fg_status infer_batch_lines(const fg_inference *inference, int first)
{
    const fg_tensor *x = inference->x;
    fg_node *node = inference->node;
    fg_line_settings *settings = &node->settings.line;
    FG_TRY(fg_need_rank(x, 2, FG_MAX_RANK));
    settings->per_activation = fg_number(inference, "mode") != 0;
    int rank = settings->per_activation ? x->rank - 1 : 1;
    FG_TRY(start_norm(inference, 1 | axes_from(x, 1 + rank)));
    for (int i = first; i < node->in_count; i++) {
        FG_TRY(fg_need_shape(fg_operand_at(inference, i), x->shape + 1, rank));
        fg_use_along(inference, i, FG_ROLE_ELEMENT, 1);
    }
    if (node->out_count > 1 && node->terms == 0)
        return fg_invalid("'%s' has shape %s, and so no statistics", x->name, FG_SHAPE(x));
    for (fg_tensor *result = inference->result + 1; result < inference->result + node->out_count;
         result++) {
        result->dtype = FG_F32;
        result->rank = rank;
        memset(result->shape, 0, sizeof result->shape);
        memcpy(result->shape, x->shape + 1, (size_t)rank * sizeof *x->shape);
    }
    return FG_OK;
}

static fg_status infer_batchnorm_train(const fg_inference *inference)
{
    fg_node *node = inference->node;
    if (node->in_count == FG_RUNNING_VARIANCE)
        return fg_invalid("'%s' is a running mean, and needs a running variance after it",
                          fg_operand_at(inference, FG_RUNNING_MEAN)->name);
    if (node->out_count > node->in_count)
        return fg_invalid("%d results need a running mean and variance as operands",
                          node->out_count);
    node->settings.line.momentum = fg_number(inference, "momentum");
    FG_TRY(infer_batch_lines(inference, FG_NORM_SCALE));
    for (int i = FG_RUNNING_MEAN; i < node->out_count; i++)
        inference->result[i].dtype = fg_operand_at(inference, i)->dtype;
    return FG_OK;
}

static fg_status infer_batchnorm_backward(const fg_inference *inference)
{
    const fg_tensor *dy = inference->x;
    FG_TRY(fg_need_shape(fg_operand_at(inference, FG_BACKWARD_X), dy->shape, dy->rank));
    FG_TRY(infer_batch_lines(inference, FG_BACKWARD_SCALE));
    inference->node->uses[FG_BACKWARD_X] = inference->node->uses[0];
    return FG_OK;
}

static fg_status infer_lrn(const fg_inference *inference)
{
    fg_line_settings *settings = &inference->node->settings.line;
    FG_TRY(fg_need_float(inference->x));
    FG_TRY(fg_need_rank(inference->x, 2, FG_MAX_RANK));
    use_lines(inference, 1u << 1);
    settings->size = (int64_t)fg_number(inference, "size");
    settings->alpha = fg_number(inference, "alpha");
    settings->beta = fg_number(inference, "beta");
    settings->epsilon = fg_number(inference, "bias");
    inference->node->terms = (double)settings->size;
    return FG_OK;
}

static const fg_rule axes_rule = {"axes", FG_RULE_LIST, 0, -FG_MAX_RANK, FG_MAX_RANK - 1};
static const fg_rule first_axis = {"axis", FG_RULE_WHOLE, 0, -FG_MAX_RANK, FG_MAX_RANK - 1};
static const fg_rule last_axis = {"axis", FG_RULE_WHOLE, -1, -FG_MAX_RANK, FG_MAX_RANK - 1};
static const fg_rule keep_dims = {"keep_dims", FG_RULE_FLAG, 1};
static const fg_rule last = {"last", FG_RULE_FLAG};
static const fg_rule epsilon = {"epsilon", FG_RULE_REAL, 1e-5, 0, FLT_MAX};
static const fg_rule momentum = {"momentum", FG_RULE_REAL, 0.1, 0, 1};
static const fg_rule groups_rule = {"groups", FG_RULE_WHOLE, 0, 1, INT32_MAX, true};
static const fg_rule power = {"p", FG_RULE_WHOLE, 2, 1, 2};
static const fg_rule size = {"size", FG_RULE_WHOLE, 0, 1, 1 << 16, true};
static const fg_rule alpha = {"alpha", FG_RULE_REAL, 1e-4, -FLT_MAX, FLT_MAX};
static const fg_rule beta = {"beta", FG_RULE_REAL, 0.75, -FLT_MAX, FLT_MAX};
static const fg_rule bias = {"bias", FG_RULE_REAL, 1, -FLT_MAX, FLT_MAX};

#define OP(name, variant, operands) name, FG_FAMILY_LINES, FG_##variant, 1, operands

const fg_op fg_line_ops[] = {
    {OP("reduce_sum", REDUCE_SUM, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_mean", REDUCE_MEAN, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_max", REDUCE_MAX, 1), infer_any, {&axes_rule, &keep_dims}},
    {OP("reduce_min", REDUCE_MIN, 1), infer_any, {&axes_rule, &keep_dims}},
    {OP("reduce_prod", REDUCE_PROD, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_l1", REDUCE_L1, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_l2", REDUCE_L2, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_sum_square", REDUCE_SUM_SQUARE, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("reduce_logsumexp", REDUCE_LOGSUMEXP, 1), infer_wide, {&axes_rule, &keep_dims}},
    {OP("argmax", ARGMAX, 1), infer_place, {&first_axis, &keep_dims, &last}},
    {OP("argmin", ARGMIN, 1), infer_place, {&first_axis, &keep_dims, &last}},
    {OP("softmax", SOFTMAX, 1), infer_along, {&last_axis}},
    {OP("log_softmax", LOG_SOFTMAX, 1), infer_along, {&last_axis}},
    {OP("layer_norm", LAYER_NORM, 3), infer_layer_norm, {&last_axis, &axes_rule, &epsilon}, 2},
    {OP("rms_norm", RMS_NORM, 2), infer_layer_norm, {&last_axis, &axes_rule, &epsilon}},
    {OP("group_norm", LAYER_NORM, 3), infer_group_norm, {&groups_rule, &epsilon}},
    {OP("instance_norm", LAYER_NORM, 3), infer_instance_norm, {&epsilon}},
    {OP("lp_norm", LP_NORM, 1), infer_lp_norm, {&last_axis, &power}},
    {"batchnorm_train", FG_FAMILY_LINES, FG_BATCHNORM_TRAIN, 3, 5, infer_batchnorm_train,
     .rules = {&epsilon, &momentum, &fg_batchnorm_mode}, 4},
    {"batchnorm_backward", FG_FAMILY_LINES, FG_BATCHNORM_BACKWARD, 5, 5, infer_batchnorm_backward,
     .rules = {&fg_batchnorm_mode}, 2},
    {OP("lrn", LRN, 1), infer_lrn, {&size, &alpha, &beta, &bias}},
    {NULL},
};
