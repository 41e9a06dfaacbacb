#include "ops/reference/interval.h"

#include "base/integer.h"

static fg_expected empty(double value) { return (fg_expected){value, INFINITY, -INFINITY}; }

static void include(fg_expected *range, double point)
{
    range->maybe_nan |= isnan(point);
    range->low = point < range->low ? point : range->low;
    range->high = point > range->high ? point : range->high;
}

fg_expected fg_exactly(double value)
{
    fg_expected range = empty(value);
    include(&range, value);
    return range;
}

fg_expected fg_exactly_integer(int64_t value)
{
    return (fg_expected){(double)value, (double)value, (double)value, value};
}

fg_expected fg_expected_read(const fg_tensor *tensor, int64_t offset)
{
    if (fg_is_float(tensor->dtype))
        return fg_exactly(fg_element_read(tensor->dtype, tensor->data, offset));
    return fg_exactly_integer(fg_element_read_integer(tensor->dtype, tensor->data, offset));
}

fg_expected fg_widen(fg_expected x, double relative, double absolute)
{
    if (isfinite(x.low))
        x.low -= relative * fabs(x.low) + absolute;
    if (isfinite(x.high))
        x.high += relative * fabs(x.high) + absolute;
    return x;
}

fg_expected fg_allow_rounding(fg_expected x, fg_dtype dtype)
{
    if (!fg_is_float(dtype) || fg_only_nan(x))
        return x;
    double low = fg_round_to(dtype, x.low), high = fg_round_to(dtype, x.high);
    include(&x, low);
    include(&x, high);
    return x;
}

static bool holds_zero(fg_expected x) { return x.low <= 0 && x.high >= 0; }

/* The range of an operation whose extremes lie at the `corners` of its operands' ranges. */
static fg_expected span(fg_expected a, fg_expected b, double value, const double corners[4])
{
    if (fg_only_nan(a) || fg_only_nan(b))
        return fg_exactly(NAN);
    fg_expected range = empty(value);
    for (int i = 0; i < 4; i++)
        include(&range, corners[i]);
    if (range.maybe_nan && !(fg_is_exact(a) && fg_is_exact(b)))
        return fg_anything(value);
    range.maybe_nan |= a.maybe_nan || b.maybe_nan;
    return range;
}

#define SPAN(a, sign, b)                                                          \
    span(a, b, a.value sign b.value,                                              \
         (const double[]){a.low sign b.low, a.low sign b.high, a.high sign b.low, \
                          a.high sign b.high})

fg_expected fg_interval_add(fg_expected a, fg_expected b) { return SPAN(a, +, b); }

fg_expected fg_interval_multiply(fg_expected a, fg_expected b)
{
    fg_expected product = SPAN(a, *, b);
    product.maybe_nan |= (holds_zero(a) && (isinf(b.low) || isinf(b.high))) ||
                         (holds_zero(b) && (isinf(a.low) || isinf(a.high)));
    return product;
}

fg_expected fg_interval_divide(fg_expected a, fg_expected b)
{
    /* The sign of a zero is not tracked, so even an exact one may give either infinity. */
    return holds_zero(b) && !fg_only_nan(a) ? fg_anything(a.value / b.value) : SPAN(a, /, b);
}

static double extreme(double a, double b, bool maximum)
{
    return isnan(a) || (maximum ? a > b : a < b) ? a : b;
}

fg_expected fg_interval_extreme(fg_expected a, fg_expected b, bool maximum)
{
    if (fg_only_nan(a) || fg_only_nan(b))
        return fg_exactly(NAN);
    return (fg_expected){extreme(a.value, b.value, maximum), extreme(a.low, b.low, maximum),
                         extreme(a.high, b.high, maximum), .maybe_nan = a.maybe_nan || b.maybe_nan};
}

fg_expected fg_interval_apply(fg_expected x, double (*function)(double x, double parameter),
                              double parameter)
{
    fg_expected range = empty(function(x.value, parameter));
    if (x.maybe_nan)
        include(&range, function(NAN, parameter));
    if (fg_only_nan(x))
        return range;
    include(&range, x.low == x.value ? range.value : function(x.low, parameter));
    include(&range, x.high == x.value ? range.value : function(x.high, parameter));
    if (holds_zero(x)) {
        include(&range, function(0.0, parameter));
        include(&range, function(-0.0, parameter));
    }
    /* A fractional power is NaN at every negative number but -inf. */
    if (x.low == -INFINITY && !fg_is_exact(x))
        include(&range, function(-DBL_MAX, parameter));
    return range;
}

static int64_t wrap(fg_dtype dtype, uint64_t bits)
{
    switch (dtype) {
    case FG_I8:
        return (int8_t)bits;
    case FG_U8:
        return (uint8_t)bits;
    case FG_I32:
        return (int32_t)bits;
    default:
        return (int64_t)bits;
    }
}

fg_expected fg_integer_combine(fg_reduction reduction, fg_dtype dtype, fg_expected a, fg_expected b)
{
    int64_t value;
    fg_expected range;
    if (reduction == FG_SUM) {
        value = wrap(dtype, (uint64_t)a.integer + (uint64_t)b.integer);
        range = fg_interval_add(a, b);
    } else if (reduction == FG_PRODUCT) {
        value = wrap(dtype, (uint64_t)a.integer * (uint64_t)b.integer);
        range = fg_interval_multiply(a, b);
    } else {
        value = (reduction == FG_MAXIMUM ? fg_max : fg_min)(a.integer, b.integer);
        range = fg_interval_extreme(a, b, reduction == FG_MAXIMUM);
    }
    fg_expected result = fg_exactly_integer(value);
    if (fg_is_exact(a) && fg_is_exact(b))
        return result;
    /* A range that wraps, or that double does not hold exactly, says nothing. */
    double least = (double)fg_dtype_least(dtype), most = (double)fg_dtype_most(dtype);
    bool holds = range.low >= fmax(least, -0x1p52) && range.high <= fmin(most, 0x1p52) &&
                 fmax(fg_finite_magnitude(a), fg_finite_magnitude(b)) <= 0x1p52;
    result.low = holds ? range.low : least;
    result.high = holds ? range.high : most;
    return result;
}
