/* Elementwise nodes as instructions. */
#include <math.h>

#include "ops/elementwise.h"

static int real(fg_expr *expr, double number) { return fg_expr_constant(expr, FG_F32, number); }

static int times(fg_expr *expr, int x, double factor)
{
    return factor == 1 ? x : fg_expr_binary(expr, FG_MUL, x, real(expr, factor));
}

static int affine(fg_expr *expr, int x, double factor, double offset)
{
    if (offset == 0)
        return times(expr, x, factor);
    if (factor == 1)
        return fg_expr_binary(expr, FG_ADD, x, real(expr, offset));
    int scale = real(expr, factor);
    return fg_expr_ternary(expr, FG_FMA, x, scale, real(expr, offset));
}

static int clamp(fg_expr *expr, int x, double low, double high)
{
    fg_dtype type = expr->code[x].type;
    if (low != -INFINITY)
        x = fg_expr_binary(expr, FG_MAX, x, fg_expr_constant(expr, type, low));
    if (high != INFINITY)
        x = fg_expr_binary(expr, FG_MIN, x, fg_expr_constant(expr, type, high));
    return x;
}

/* numerator / (1 + exp(exponent)), in which nothing cancels and overflow gives the right limit. */
static int logistic(fg_expr *expr, int numerator, int exponent)
{
    return fg_expr_binary(expr, FG_LOGISTIC, numerator, exponent);
}

static int sigmoid(fg_expr *expr, int x)
{
    int one = real(expr, 1);
    return logistic(expr, one, fg_expr_unary(expr, FG_NEG, x));
}

/* max(x, 0) + log1p(exp(-|x|)) neither overflows nor loses small results. */
static int softplus(fg_expr *expr, int x)
{
    int exponent = fg_expr_unary(expr, FG_NEG, fg_expr_unary(expr, FG_ABS, x));
    int excess = fg_expr_unary(expr, FG_LOG1P, fg_expr_unary(expr, FG_EXP, exponent));
    return fg_expr_binary(expr, FG_ADD, clamp(expr, x, 0, INFINITY), excess);
}

static int gelu(fg_expr *expr, int x, bool approximate)
{
    if (!approximate)
        return fg_expr_binary(expr, FG_MUL, x, fg_expr_unary(expr, FG_NORMAL, x));
    /* (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which keeps its digits for negative u. */
    const double factor = -M_2_SQRTPI * M_SQRT2;
    int slope = affine(expr, fg_expr_binary(expr, FG_MUL, x, x), factor * 0.044715, factor);
    return logistic(expr, x, fg_expr_binary(expr, FG_MUL, x, slope));
}

static int power(fg_expr *expr, int base, double exponent)
{
    enum { MOST_FACTORS = 8 };
    if (exponent == 0 || exponent != floor(exponent) || fabs(exponent) > MOST_FACTORS)
        return fg_expr_binary(expr, FG_POW, base, real(expr, exponent));
    unsigned factors = (unsigned)fabs(exponent);
    int product = base;
    for (int bit = 30 - __builtin_clz(factors); bit >= 0; bit--) {
        product = fg_expr_binary(expr, FG_MUL, product, product);
        if (factors >> bit & 1)
            product = fg_expr_binary(expr, FG_MUL, product, base);
    }
    return exponent > 0 ? product : fg_expr_binary(expr, FG_DIV, real(expr, 1), product);
}

static int batchnorm(fg_expr *expr, const int *operands, double epsilon)
{
    int variance = affine(expr, operands[FG_BATCHNORM_VARIANCE], 1, epsilon);
    int deviation = fg_expr_unary(expr, FG_SQRT, variance);
    int scale = fg_expr_binary(expr, FG_DIV, operands[FG_BATCHNORM_SCALE], deviation);
    int centre = fg_expr_binary(expr, FG_MUL, operands[FG_BATCHNORM_MEAN], scale);
    int shift = fg_expr_binary(expr, FG_SUB, operands[FG_BATCHNORM_SHIFT], centre);
    return fg_expr_ternary(expr, FG_FMA, operands[0], scale, shift);
}

static int where_not_positive(fg_expr *expr, int x, int instead)
{
    return fg_expr_ternary(expr, FG_SELECT, x, x, instead);
}

static int elu(fg_expr *expr, int x, double inner, double outer)
{
    int curve = fg_expr_unary(expr, FG_EXPM1, times(expr, x, inner));
    return where_not_positive(expr, x, times(expr, curve, outer));
}

/* ---- Slopes, with PyTorch's choices where an activation has none ---- */

static int product(fg_expr *expr, int a, int b) { return fg_expr_binary(expr, FG_MUL, a, b); }

static int choose(fg_expr *expr, int positive, int yes, int no)
{
    return fg_expr_ternary(expr, FG_SELECT, positive, yes, no);
}

static int or_zero(fg_expr *expr, int positive, int yes)
{
    return choose(expr, positive, yes, real(expr, 0));
}

static int inverse(fg_expr *expr, int x) { return fg_expr_binary(expr, FG_DIV, real(expr, 1), x); }

/* exp(factor * x^2) */
static int bell(fg_expr *expr, int x, double factor)
{
    return fg_expr_unary(expr, FG_EXP, times(expr, product(expr, x, x), factor));
}

/* The sigmoid's, as a product in which nothing cancels. */
static int logistic_slope(fg_expr *expr, int x)
{
    int rising = sigmoid(expr, x);
    return product(expr, rising, logistic(expr, real(expr, 1), x));
}

/* That of x times a gate. */
static int gated_slope(fg_expr *expr, int x, int gate, int gate_slope)
{
    return fg_expr_ternary(expr, FG_FMA, x, gate_slope, gate);
}

static int tanh_slope(fg_expr *expr, int x, double inner, double outer)
{
    return times(expr, logistic_slope(expr, times(expr, x, 2 * inner)), 4 * inner * outer);
}

static int gelu_slope(fg_expr *expr, int x, bool approximate)
{
    if (!approximate) {
        int gate = fg_expr_unary(expr, FG_NORMAL, x);
        return gated_slope(expr, x, gate,
                           times(expr, bell(expr, x, -0.5), M_2_SQRTPI * M_SQRT1_2 / 2));
    }
    /* The gate has long been flat where the cube would overflow. */
    const double factor = M_2_SQRTPI * M_SQRT2, cubic = factor * 0.044715;
    x = clamp(expr, x, -100, 100);
    int square = product(expr, x, x);
    int inner = product(expr, x, affine(expr, square, cubic, factor));
    int gate = sigmoid(expr, inner), outer_slope = logistic_slope(expr, inner);
    return gated_slope(expr, x, gate,
                       product(expr, outer_slope, affine(expr, square, 3 * cubic, factor)));
}

static int elu_slope(fg_expr *expr, int x, double inner, double outer)
{
    int curve = times(expr, fg_expr_unary(expr, FG_EXP, times(expr, x, inner)), inner * outer);
    return choose(expr, x, real(expr, 1), curve);
}

static int smooth_slope(const fg_function_settings *settings, fg_expr *expr, int x)
{
    double alpha = settings->alpha, beta = settings->beta, gamma = settings->gamma;
    int inner, gate;
    switch ((fg_function)settings->of) {
    case FG_FUNCTION_EXP:
        return fg_expr_unary(expr, FG_EXP, x);
    case FG_FUNCTION_LOG:
        return inverse(expr, x);
    case FG_FUNCTION_SQRT:
        return times(expr, inverse(expr, fg_expr_unary(expr, FG_SQRT, x)), 0.5);
    case FG_FUNCTION_POWER:
        return times(expr, power(expr, affine(expr, x, beta, alpha), gamma - 1), gamma * beta);
    case FG_FUNCTION_TANH:
        return tanh_slope(expr, x, alpha, beta);
    case FG_FUNCTION_ERF:
        return times(expr, bell(expr, x, -1), M_2_SQRTPI);
    case FG_FUNCTION_SIGMOID:
        return logistic_slope(expr, x);
    case FG_FUNCTION_SILU:
        gate = sigmoid(expr, x);
        return gated_slope(expr, x, gate, logistic_slope(expr, x));
    case FG_FUNCTION_SOFTPLUS:
        return sigmoid(expr, x);
    case FG_FUNCTION_ELU:
        return elu_slope(expr, x, 1, alpha);
    case FG_FUNCTION_SELU:
        return times(expr, elu_slope(expr, x, 1, alpha), gamma);
    case FG_FUNCTION_CELU:
        return elu_slope(expr, x, 1 / alpha, alpha);
    case FG_FUNCTION_GELU:
        return gelu_slope(expr, x, settings->approximate);
    case FG_FUNCTION_SIN:
        return fg_expr_unary(expr, FG_COS, x);
    case FG_FUNCTION_COS:
        return fg_expr_unary(expr, FG_NEG, fg_expr_unary(expr, FG_SIN, x));
    case FG_FUNCTION_RECIPROCAL:
        return fg_expr_unary(expr, FG_NEG, power(expr, inverse(expr, x), 2));
    case FG_FUNCTION_SOFTSIGN:
        return power(expr, inverse(expr, affine(expr, fg_expr_unary(expr, FG_ABS, x), 1, 1)), 2);
    default:
        assert(settings->of == FG_FUNCTION_MISH);
        inner = softplus(expr, x);
        gate = fg_expr_unary(expr, FG_TANH, inner);
        inner = tanh_slope(expr, inner, 1, 1);
        return gated_slope(expr, x, gate, product(expr, inner, sigmoid(expr, x)));
    }
}

static int clip_backward(const fg_function_settings *settings, fg_expr *expr, int dy, int x)
{
    int clipped = clamp(expr, x, settings->low, settings->high);
    if (!settings->flat_at_low)
        return or_zero(expr, fg_expr_binary(expr, FG_EQUAL, clipped, x), dy);
    int zero = real(expr, 0);
    return choose(expr, fg_expr_binary(expr, FG_EQUAL, clipped, zero), zero, dy);
}

/* Where the slope is 0 so is the result, whatever dy is. */
static int activation_backward(const fg_function_settings *settings, fg_expr *expr,
                               const int *operands)
{
    int dy = operands[0], x = operands[1], ramp;
    switch ((fg_function)settings->of) {
    case FG_FUNCTION_IDENTITY:
        return dy;
    case FG_FUNCTION_NEG:
        return fg_expr_unary(expr, FG_NEG, dy);
    case FG_FUNCTION_SIGN:
    case FG_FUNCTION_FLOOR:
    case FG_FUNCTION_CEIL:
    case FG_FUNCTION_ROUND:
    case FG_FUNCTION_TRUNC:
        return real(expr, 0);
    case FG_FUNCTION_ABS:
        ramp = fg_expr_unary(expr, FG_NEG, x);
        return choose(expr, x, dy, or_zero(expr, ramp, fg_expr_unary(expr, FG_NEG, dy)));
    case FG_FUNCTION_CLIP:
        return clip_backward(settings, expr, dy, x);
    case FG_FUNCTION_LEAKY_RELU:
        return choose(expr, x, dy, times(expr, dy, settings->alpha));
    case FG_FUNCTION_PRELU:
        return choose(expr, x, dy, product(expr, dy, operands[2]));
    case FG_FUNCTION_HARDSIGMOID:
        ramp = affine(expr, x, settings->alpha, settings->beta);
        dy = or_zero(expr, ramp, times(expr, dy, settings->alpha));
        return or_zero(expr, affine(expr, ramp, -1, 1), dy);
    case FG_FUNCTION_HARDSWISH:
        ramp = product(expr, dy, affine(expr, x, 1.0 / 3, 0.5));
        ramp = or_zero(expr, affine(expr, x, 1, 3), ramp);
        return choose(expr, affine(expr, x, -1, 3), ramp, dy);
    default:
        if (settings->of == FG_FUNCTION_POWER && settings->gamma == 0)
            return real(expr, 0);
        return product(expr, dy, smooth_slope(settings, expr, x));
    }
}

int fg_node_lower(const fg_graph *graph, const fg_node *node, fg_expr *expr, const int *operands)
{
    const fg_function_settings *settings = &node->settings.function;
    double alpha = settings->alpha, beta = settings->beta;
    int x = operands[0];
    switch (fg_node_function(node)) {
    case FG_FUNCTION_IDENTITY:
        return x;
    case FG_FUNCTION_ADD:
        return fg_expr_binary(expr, FG_ADD, x, operands[1]);
    case FG_FUNCTION_SUB:
        return fg_expr_binary(expr, FG_SUB, x, operands[1]);
    case FG_FUNCTION_MUL:
        return fg_expr_binary(expr, node->op == &fg_shrinking_mul ? FG_SHRINK : FG_MUL, x,
                              operands[1]);
    case FG_FUNCTION_DIV:
        return fg_expr_binary(expr, FG_DIV, x, operands[1]);
    case FG_FUNCTION_MAX:
        return fg_expr_binary(expr, FG_MAX, x, operands[1]);
    case FG_FUNCTION_MIN:
        return fg_expr_binary(expr, FG_MIN, x, operands[1]);
    case FG_FUNCTION_NEG:
        return fg_expr_unary(expr, FG_NEG, x);
    case FG_FUNCTION_ABS:
        return fg_expr_unary(expr, FG_ABS, x);
    case FG_FUNCTION_CLIP:
        return clamp(expr, x, settings->low, settings->high);
    case FG_FUNCTION_PRELU:
        return where_not_positive(expr, x, fg_expr_binary(expr, FG_MUL, x, operands[1]));
    case FG_FUNCTION_BATCHNORM:
        return batchnorm(expr, operands, settings->epsilon);
    case FG_FUNCTION_EXP:
        return fg_expr_unary(expr, FG_EXP, x);
    case FG_FUNCTION_LOG:
        return fg_expr_unary(expr, FG_LOG, x);
    case FG_FUNCTION_SQRT:
        return fg_expr_unary(expr, FG_SQRT, x);
    case FG_FUNCTION_POWER:
        return power(expr, affine(expr, x, beta, alpha), settings->gamma);
    case FG_FUNCTION_TANH:
        return times(expr, fg_expr_unary(expr, FG_TANH, times(expr, x, alpha)), beta);
    case FG_FUNCTION_ERF:
        return fg_expr_unary(expr, FG_ERF, x);
    case FG_FUNCTION_SIGMOID:
        return sigmoid(expr, x);
    case FG_FUNCTION_SILU:
        return logistic(expr, x, fg_expr_unary(expr, FG_NEG, x));
    case FG_FUNCTION_SOFTPLUS:
        return softplus(expr, x);
    case FG_FUNCTION_LEAKY_RELU:
        return where_not_positive(expr, x, times(expr, x, alpha));
    case FG_FUNCTION_ELU:
        return elu(expr, x, 1, alpha);
    case FG_FUNCTION_HARDSIGMOID:
        return clamp(expr, affine(expr, x, alpha, beta), 0, 1);
    case FG_FUNCTION_HARDSWISH:
        return fg_expr_binary(expr, FG_MUL, x, clamp(expr, affine(expr, x, 1.0 / 6, 0.5), 0, 1));
    case FG_FUNCTION_GELU:
        return gelu(expr, x, settings->approximate);
    case FG_FUNCTION_SIN:
        return fg_expr_unary(expr, FG_SIN, x);
    case FG_FUNCTION_COS:
        return fg_expr_unary(expr, FG_COS, x);
    case FG_FUNCTION_RECIPROCAL:
        return fg_expr_binary(expr, FG_DIV, real(expr, 1), x);
    case FG_FUNCTION_SOFTSIGN:
        return fg_expr_binary(expr, FG_DIV, x, affine(expr, fg_expr_unary(expr, FG_ABS, x), 1, 1));
    case FG_FUNCTION_MISH:
        return fg_expr_binary(expr, FG_MUL, x, fg_expr_unary(expr, FG_TANH, softplus(expr, x)));
    case FG_FUNCTION_SELU:
        return times(expr, elu(expr, x, 1, alpha), settings->gamma);
    case FG_FUNCTION_CELU:
        return elu(expr, x, 1 / alpha, alpha);
    case FG_FUNCTION_ACTIVATION_BACKWARD:
        return activation_backward(settings, expr, operands);
    default:
        return fg_lower_discrete(graph, node, expr, operands);
    }
}
