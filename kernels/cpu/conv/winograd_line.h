/* The input and output transforms along one axis, with a vector of channels in place of each
 * number. They are compiled for each side of tile, with the matrices as constants, in every build.
 */
#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/winograd.h"

#define FG_FOLDED static inline __attribute__((always_inline))
#define FG_EACH_FOLDED(index, count) \
    _Pragma("GCC unroll 8") for (int index = 0; index < (count); index++)

/* Calls function(constant, ...) with the constant that equals `side`. */
#define FG_WITH_SIDE(side, function, ...)     \
    ((side) == 4   ? function(4, __VA_ARGS__) \
     : (side) == 5 ? function(5, __VA_ARGS__) \
     : (side) == 6 ? function(6, __VA_ARGS__) \
     : (side) == 7 ? function(7, __VA_ARGS__) \
                   : function(8, __VA_ARGS__))

/* A sum of vectors times constants, in which factors of 0 and 1 cost nothing. */
typedef struct fg_combination {
    fg_floats value;
    bool started;
} fg_combination;

FG_FOLDED fg_combination fg_add_term(fg_combination sum, double factor, fg_floats term)
{
    if (factor == 0)
        return sum;
    if (!sum.started)
        return (fg_combination){factor == 1 ? term : (float)factor * term, true};
    if (factor == 1 || factor == -1)
        return (fg_combination){factor == 1 ? sum.value + term : sum.value - term, true};
    return (fg_combination){fg_fma(fg_splat((float)factor), term, sum.value), true};
}

FG_FOLDED int fg_paired_points(int side) { return (side - 1) / 2 * 2; }

/* Terms are taken from the highest degree down, because rows are monic. */
FG_FOLDED void fg_transform_input_line(int side, const fg_floats *from, fg_floats *to)
{
    FG_EACH_FOLDED (point, side) {
        bool paired = point < fg_paired_points(side);
        if (paired && point % 2)
            continue;
        fg_combination even = {0}, odd = {0};
        FG_EACH_FOLDED (below, side) {
            int column = side - 1 - below;
            double factor = fg_winograd_input(side - 2, point, column);
            if (paired && (side + column) % 2)
                odd = fg_add_term(odd, factor, from[column]);
            else
                even = fg_add_term(even, factor, from[column]);
        }
        to[point] = paired ? even.value + odd.value : even.value;
        if (paired)
            to[point + 1] = even.value - odd.value;
    }
}

/* Result `row` of m, which is at most side - 1. Infinity goes to the last. */
FG_FOLDED fg_floats fg_transform_output_row(int side, int m, int row, const fg_floats *from)
{
    fg_combination sum = {0};
    FG_EACH_FOLDED (below, side - 1) {
        int point = side - 2 - below;
        double factor = fg_winograd_output(side - 2, row, point);
        if (point >= fg_paired_points(side))
            sum = fg_add_term(sum, factor, from[point]);
        else if (point % 2 == 0)
            sum = fg_add_term(sum, factor,
                              row % 2 ? from[point] - from[point + 1]
                                      : from[point] + from[point + 1]);
    }
    return row == m - 1 ? sum.value + from[side - 1] : sum.value;
}

/* Stores the m results `pitch` vectors apart. */
FG_FOLDED void fg_transform_output_line(int side, int m, const fg_floats *from, fg_floats *to,
                                        int pitch)
{
    FG_EACH_FOLDED (row, side - 1) {
        if (row >= m)
            break;
        to[row * pitch] = fg_transform_output_row(side, m, row, from);
    }
}
