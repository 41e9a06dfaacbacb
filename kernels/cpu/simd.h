/* One vector vocabulary for kernels that are compiled once for each instruction set.
 *
 * The build compiles every file in `cpu_kernel_sources` with FG_ISA set to each name in isa.h, and
 * FG_ISA_HEADER to that set's header. FG_NAME(x) gives x_avx2 and so on, which keeps the copies
 * apart. Any other file gets the portable vectors. */
#pragma once

#ifdef FG_ISA
#include FG_ISA_HEADER
#else
#define FG_ISA portable
#endif

#include "kernels/cpu/isa/portable.h"

/* A NaN in either operand passes through: a lane of all ones is one. */
FG_INLINE fg_floats fg_maximum(fg_floats a, fg_floats b)
{
    return (fg_floats)((fg_ints)fg_greater(a, b) | fg_is_nan(a));
}

FG_INLINE fg_floats fg_minimum(fg_floats a, fg_floats b)
{
    return (fg_floats)((fg_ints)fg_lesser(a, b) | fg_is_nan(a));
}

/* A NaN in `value` passes through; the limits are never NaN. */
FG_INLINE fg_floats fg_clamp(fg_floats value, fg_floats low, fg_floats high)
{
    return fg_lesser(high, fg_greater(low, value));
}

FG_INLINE float fg_sum_lanes(fg_floats x)
{
    FG_UNROLL
    for (int distance = FG_LANES / 2; distance; distance /= 2)
        x += fg_permute(x, fg_lane_numbers() ^ distance);
    return x[0];
}

/* Lane i of each four is the sum of vector i's lanes. The vectors are overwritten. */
FG_INLINE fg_floats fg_sum_four(fg_floats vectors[4])
{
    fg_transpose_quads(vectors);
    fg_floats sums = (vectors[0] + vectors[1]) + (vectors[2] + vectors[3]);
    FG_UNROLL
    for (int distance = FG_LANES / 2; distance >= 4; distance /= 2)
        sums += fg_permute(sums, fg_lane_numbers() ^ distance);
    return sums;
}

/* The address may be outside any object. */
FG_INLINE void fg_prefetch(const void *base, int64_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes));
}

/* The same, as far as the second level of cache. */
FG_INLINE void fg_prefetch_far(const void *base, int64_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes), 0, 2);
}

/* Hides where a pointer came from. An unrolled loop then steps it, where the compiler would keep
 * each multiple of a stride on the stack. */
FG_INLINE const void *fg_opaque(const void *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}
