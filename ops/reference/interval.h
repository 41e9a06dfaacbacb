/* Arithmetic on fg_expected: each result holds whatever a correct kernel could get from operands
 * anywhere in the operands' ranges. */
#pragma once

#include <float.h>
#include <math.h>

#include "ops/reference.h"

#define FG_ROUNDING 0x1p-24     /* the relative error of one rounding to f32 */
#define FG_TINY (4.0 * FLT_MIN) /* results below this may be flushed to zero */

fg_expected fg_exactly(double value);
fg_expected fg_exactly_integer(int64_t value);
fg_expected fg_expected_read(const fg_tensor *tensor, int64_t offset);

static inline fg_expected fg_anything(double value)
{
    return (fg_expected){value, -INFINITY, INFINITY, .maybe_nan = true};
}

static inline bool fg_only_nan(fg_expected x) { return x.low > x.high; }
static inline bool fg_is_exact(fg_expected x) { return x.low == x.high; }

/* The larger magnitude of the two ends, leaving out any that is infinite. */
static inline double fg_finite_magnitude(fg_expected x)
{
    double low = isinf(x.low) ? 0 : fabs(x.low), high = isinf(x.high) ? 0 : fabs(x.high);
    return low > high ? low : high;
}

/* Moves each finite end outwards by `relative` times its magnitude, and by `absolute`. */
fg_expected fg_widen(fg_expected x, double relative, double absolute);
/* Also takes in the ends rounded to `dtype`, since a fused step may or may not round. */
fg_expected fg_allow_rounding(fg_expected x, fg_dtype dtype);

/* These four are exact: they leave no room for the kernel's own rounding. */
fg_expected fg_interval_add(fg_expected a, fg_expected b);
fg_expected fg_interval_multiply(fg_expected a, fg_expected b);
fg_expected fg_interval_divide(fg_expected a, fg_expected b);
fg_expected fg_interval_extreme(fg_expected a, fg_expected b, bool maximum);
/* `function` must be monotonic on each side of zero, where it is not NaN. */
fg_expected fg_interval_apply(fg_expected x, double (*function)(double x, double parameter),
                              double parameter);

/* FG_SUM and FG_PRODUCT wrap in `dtype`. */
fg_expected fg_integer_combine(fg_reduction reduction, fg_dtype dtype, fg_expected a,
                               fg_expected b);
