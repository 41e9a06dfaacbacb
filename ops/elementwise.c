#include "ops/elementwise.h"

#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "ops/draft.h"
#include "ops/rows.h"

static fg_status infer_unary(const fg_inference *inference)
{
    fg_use_along(inference, 0, FG_ROLE_ELEMENT, 0);
    return FG_OK;
}

fg_status fg_need_number(const fg_tensor *tensor)
{
    if (tensor->dtype == FG_BOOL)
        return fg_invalid("'%s' is bool but must be a number; add a cast", tensor->name);
    return FG_OK;
}

static fg_status infer_number(const fg_inference *inference)
{
    FG_TRY(fg_need_number(inference->x));
    return infer_unary(inference);
}

static fg_status infer_activation(const fg_inference *inference)
{
    fg_node *node = inference->node;
    node->settings.function.alpha = fg_number(inference, "alpha");
    node->settings.function.beta = fg_number(inference, "beta");
    node->settings.function.gamma = fg_number(inference, "gamma");
    node->settings.function.approximate = fg_number(inference, "approximate") != 0;
    FG_TRY(fg_need_float(inference->x));
    return infer_unary(inference);
}

static fg_status infer_relu(const fg_inference *inference)
{
    inference->node->settings.function.high = INFINITY;
    return infer_number(inference);
}

static fg_status infer_clip(const fg_inference *inference)
{
    fg_function_settings *settings = &inference->node->settings.function;
    fg_dtype dtype = inference->x->dtype;
    double low = fg_number(inference, "min");
    double high = fg_number(inference, "max");
    if (fg_is_float(dtype)) {
        /* A bound past the type's range on its own side merely clips nothing. */
        if (low > 0 && fg_overflows(dtype, low))
            return fg_invalid("min %.9g does not fit %s", low, fg_dtype_name(dtype));
        if (high < 0 && fg_overflows(dtype, high))
            return fg_invalid("max %.9g does not fit %s", high, fg_dtype_name(dtype));
        settings->low = (float)low;
        settings->high = (float)high;
        return infer_unary(inference);
    }
    double least = (double)fg_dtype_least(dtype), past = (double)fg_dtype_most(dtype) + 1;
    if (low != floor(low) || high != floor(high) || low >= past || high < least)
        return fg_invalid(
            "min %.15g and max %.15g must be whole and leave a value that '%s', which "
            "is %s, can hold",
            low, high, inference->x->name, fg_dtype_name(dtype));
    settings->low = low > least ? low : -INFINITY;
    settings->high = high < past ? high : INFINITY;
    return infer_number(inference);
}

/* See fg_graph_finish_as. The node is rewritten, so that a saved graph says what it does. */
static fg_dtype narrow_cast(const fg_graph *graph, fg_node *node, fg_dtype from)
{
    static const fg_attribute narrow[][2] = {
        [FG_F16] = {{"to", "f16"}}, [FG_BF16] = {{"to", "bf16"}}};
    const fg_draft *draft = graph->draft;
    if (graph->finished || draft->cast_type == FG_F32)
        return FG_F32;
    bool fits = from == FG_F16 || (draft->cast_type == FG_BF16 && from != FG_F32);
    if (fg_dtype_size(from) != 1 && !(draft->narrow_any_cast && fits))
        return FG_F32;
    node->attributes = narrow[draft->cast_type];
    return draft->cast_type;
}

static fg_status infer_cast(const fg_inference *inference)
{
    fg_dtype to = (fg_dtype)fg_number(inference, "to");
    inference->node->settings.function.truncate = fg_number(inference, "truncate") != 0;
    inference->result->dtype =
        to == FG_F32 ? narrow_cast(inference->graph, inference->node, inference->x->dtype) : to;
    return infer_unary(inference);
}

fg_status fg_infer_broadcast(const fg_inference *inference)
{
    fg_tensor *result = inference->result;
    int count = inference->node->in_count, setter[FG_MAX_RANK] = {0};
    for (int i = 0; i < count; i++)
        result->rank = (int)fg_max(result->rank, fg_operand_at(inference, i)->rank);
    for (int axis = 0; axis < result->rank; axis++)
        result->shape[axis] = 1;
    for (int i = 0; i < count; i++) {
        const fg_tensor *operand = fg_operand_at(inference, i);
        int first = result->rank - operand->rank;
        fg_use_along(inference, i, FG_ROLE_ELEMENT, first);
        for (int axis = first; axis < result->rank; axis++) {
            int64_t size = operand->shape[axis - first];
            const fg_tensor *other = fg_operand_at(inference, setter[axis]);
            if (size != 1 && result->shape[axis] != 1 && result->shape[axis] != size)
                return fg_invalid("'%s' of shape %s and '%s' of shape %s do not broadcast",
                                  other->name, FG_SHAPE(other), operand->name, FG_SHAPE(operand));
            if (size != 1) {
                result->shape[axis] = size;
                setter[axis] = i;
            }
        }
    }
    return FG_OK;
}

static fg_status infer_binary(const fg_inference *inference)
{
    inference->node->settings.function.truncate = fg_number(inference, "fmod") != 0;
    FG_TRY(fg_need_number(inference->x));
    FG_TRY(fg_infer_broadcast(inference));
    return fg_need_like_types(inference);
}

static fg_status infer_div(const fg_inference *inference)
{
    FG_TRY(fg_need_float(inference->x));
    return infer_binary(inference);
}

static fg_status infer_int_div(const fg_inference *inference)
{
    if (fg_is_float(inference->x->dtype))
        return fg_invalid("'%s' is %s but must be an integer; div takes floats", inference->x->name,
                          fg_dtype_name(inference->x->dtype));
    return infer_binary(inference);
}

static fg_status infer_pow(const fg_inference *inference)
{
    FG_TRY(fg_need_number(inference->x));
    FG_TRY(fg_need_number(fg_operand_at(inference, 1)));
    return fg_infer_broadcast(inference);
}

/* Every later operand covers `rank` axes of x, from its channels on. */
static fg_status infer_parameters(const fg_inference *inference, int rank)
{
    fg_node *node = inference->node;
    FG_TRY(fg_need_number(inference->x));
    FG_TRY(fg_need_rank(inference->x, 2, FG_MAX_RANK));
    for (int i = 1; i < node->in_count; i++) {
        FG_TRY(fg_need_shape(fg_operand_at(inference, i), inference->x->shape + 1, rank));
        fg_use_along(inference, i, FG_ROLE_ELEMENT, 1);
    }
    fg_use_along(inference, 0, FG_ROLE_ELEMENT, 0);
    return fg_need_like_types(inference);
}

static fg_status infer_bias(const fg_inference *inference)
{
    return infer_parameters(inference, 1);
}

static fg_status infer_prelu(const fg_inference *inference)
{
    const fg_tensor *slope = fg_operand_at(inference, 1);
    if (slope->rank != 1 || slope->shape[0] != 1)
        return infer_parameters(inference, 1);
    fg_use_along(inference, 0, FG_ROLE_ELEMENT, 0);
    fg_use_whole(inference, 1, FG_ROLE_ELEMENT)->summed = 0;
    return fg_need_like_types(inference);
}

static fg_status infer_batchnorm(const fg_inference *inference)
{
    fg_function_settings *settings = &inference->node->settings.function;
    settings->epsilon = fg_number(inference, "epsilon");
    settings->per_activation = fg_number(inference, "mode") != 0;
    FG_TRY(fg_need_float(inference->x));
    return infer_parameters(inference, settings->per_activation ? inference->x->rank - 1 : 1);
}

const char *const fg_dtype_words[] = {"f32", "f16", "bf16", "i8", "u8", "i32", "i64", "bool", NULL};
static const char *const modes[] = {"spatial", "per_activation", NULL};
static const char *const approximations[] = {"none", "tanh", NULL};
_Static_assert(FG_COUNT(fg_dtype_words) == FG_DTYPE_COUNT + 1,
               "a name for each fg_dtype, in order");

static const fg_rule to = {"to", FG_RULE_WORD, .required = true, .words = fg_dtype_words};
const fg_rule fg_batchnorm_mode = {"mode", FG_RULE_WORD, .words = modes};
static const fg_rule approximate = {"approximate", FG_RULE_WORD, .words = approximations};
static const fg_rule epsilon = {"epsilon", FG_RULE_REAL, 1e-5, 0, FLT_MAX};
static const fg_rule clip_min = {"min", FG_RULE_REAL, -INFINITY, -INFINITY, INFINITY};
static const fg_rule clip_max = {"max", FG_RULE_REAL, INFINITY, -INFINITY, INFINITY};

#define REAL(name, fallback) (&(const fg_rule){name, FG_RULE_REAL, fallback, -FLT_MAX, FLT_MAX})
#define FLAG(name) (&(const fg_rule){name, FG_RULE_FLAG})
#define OP(name, function, operands) \
    name, FG_FAMILY_ELEMENTWISE, FG_FUNCTION_##function, operands, operands

const fg_op fg_shrinking_mul = {OP("mul", MUL, 2), infer_binary};

const fg_op fg_elementwise_ops[] = {
    {OP("identity", IDENTITY, 1), infer_unary},
    {OP("neg", NEG, 1), infer_number},
    {OP("abs", ABS, 1), infer_number},
    {OP("relu", CLIP, 1), infer_relu},
    {OP("clip", CLIP, 1), infer_clip, {&clip_min, &clip_max}},
    {OP("cast", CAST, 1), infer_cast, {&to, FLAG("truncate")}},
    {OP("add", ADD, 2), infer_binary},
    {OP("sub", SUB, 2), infer_binary},
    {OP("mul", MUL, 2), infer_binary},
    {OP("div", DIV, 2), infer_div},
    {OP("int_div", DIV, 2), infer_int_div},
    {OP("mod", MOD, 2), infer_binary, {FLAG("fmod")}},
    {OP("pow", POW, 2), infer_pow},
    {OP("max", MAX, 2), infer_binary},
    {OP("min", MIN, 2), infer_binary},
    {OP("bias", ADD, 2), infer_bias},
    {OP("prelu", PRELU, 2), infer_prelu},
    {OP("batchnorm", BATCHNORM, 5), infer_batchnorm, {&epsilon, &fg_batchnorm_mode}},
    {OP("exp", EXP, 1), infer_activation},
    {OP("log", LOG, 1), infer_activation},
    {OP("sqrt", SQRT, 1), infer_activation},
    {OP("power", POWER, 1),
     infer_activation,
     {REAL("alpha", 0), REAL("beta", 1), REAL("gamma", 1)}},
    {OP("tanh", TANH, 1), infer_activation, {REAL("alpha", 1), REAL("beta", 1)}},
    {OP("erf", ERF, 1), infer_activation},
    {OP("sigmoid", SIGMOID, 1), infer_activation},
    {OP("silu", SILU, 1), infer_activation},
    {OP("softplus", SOFTPLUS, 1), infer_activation},
    {OP("leaky_relu", LEAKY_RELU, 1), infer_activation, {REAL("alpha", 0.01)}},
    {OP("elu", ELU, 1), infer_activation, {REAL("alpha", 1)}},
    {OP("hardsigmoid", HARDSIGMOID, 1),
     infer_activation,
     {REAL("alpha", 1.0 / 6), REAL("beta", 0.5)}},
    {OP("hardswish", HARDSWISH, 1), infer_activation},
    {OP("floor", FLOOR, 1), infer_activation},
    {OP("ceil", CEIL, 1), infer_activation},
    {OP("round", ROUND, 1), infer_activation},
    {OP("trunc", TRUNC, 1), infer_activation},
    {OP("sin", SIN, 1), infer_activation},
    {OP("cos", COS, 1), infer_activation},
    {OP("reciprocal", RECIPROCAL, 1), infer_activation},
    {OP("softsign", SOFTSIGN, 1), infer_activation},
    {OP("mish", MISH, 1), infer_activation},
    {OP("sign", SIGN, 1), infer_number},
    {OP("selu", SELU, 1),
     infer_activation,
     {REAL("alpha", 1.6732632423543772), REAL("gamma", 1.0507009873554805)}},
    {OP("celu", CELU, 1),
     infer_activation,
     {&(const fg_rule){"alpha", FG_RULE_REAL, 1, FLT_MIN, FLT_MAX}}},
    {OP("gelu", GELU, 1), infer_activation, {&approximate}},
    {NULL},
};
