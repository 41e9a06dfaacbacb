/* The commonest epilogues of a convolution, which kernels may keep in registers. */
#pragma once

#include "kernels/problem.h"

/* result = clamp(anchor * scale + shift + residual, low, high), NaN passing through.
 * scale and shift are f32, with stride 1 or 0 along channels and 0 elsewhere. */
typedef struct fg_simple_epilogue {
    int scale, shift, residual; /* slots, or -1 */
    int result;
    float low, high;
} fg_simple_epilogue;

typedef enum fg_activation {
    FG_ACTIVATION_NONE,
    FG_ACTIVATION_SILU,
    FG_ACTIVATION_GELU,
    FG_ACTIVATION_LEAKY,
    FG_ACTIVATION_HARDSWISH
} fg_activation;

/* The same with activation(anchor * scale + shift) * gain before the residual. Integer sums
 * first lose an offset and become f32. */
typedef struct fg_usual_epilogue {
    fg_simple_epilogue simple;
    fg_activation activation;
    int gain; /* a slot like the scale, or -1 for `constant_gain` */
    float constant_gain, slope;
    bool of_integers;
    int offset; /* a slot like the scale, but of i32; or -1 */
} fg_usual_epilogue;

/* Whether that instruction of `after` is no more than the anchor with its offset, scale and shift.
 */
bool fg_match_affine(const fg_problem *problem, int at, fg_usual_epilogue *epilogue);
/* Whether `after` has exactly that form. */
bool fg_problem_simple_epilogue(const fg_problem *problem, fg_simple_epilogue *epilogue);
bool fg_problem_usual_epilogue(const fg_problem *problem, fg_usual_epilogue *epilogue);
