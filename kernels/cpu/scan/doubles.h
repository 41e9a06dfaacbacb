/* Vectors of f64, which have half as many lanes. The intrinsics save half of the instructions that
 * GCC makes of plain C. */
#pragma once

#include "kernels/cpu/simd.h"

enum { FG_WIDE_LANES = FG_LANES / 2 };

typedef double fg_doubles __attribute__((vector_size(8 * FG_WIDE_LANES)));
typedef float fg_half_floats __attribute__((vector_size(4 * FG_WIDE_LANES)));

FG_INLINE fg_doubles fg_widened(const float *from)
{
    fg_half_floats narrow;
    memcpy(&narrow, from, sizeof narrow);
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(narrow);
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(narrow);
#else
    return __builtin_convertvector(narrow, fg_doubles);
#endif
}

FG_INLINE fg_doubles fg_wide_fma(fg_doubles a, fg_doubles b, fg_doubles c)
{
#if defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__)
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

FG_INLINE void fg_store_narrowed(float *to, fg_doubles wide)
{
    fg_half_floats narrow = __builtin_convertvector(wide, fg_half_floats);
    memcpy(to, &narrow, sizeof narrow);
}

FG_INLINE fg_floats fg_narrowed(fg_doubles low, fg_doubles high)
{
    const fg_half_floats halves[] = {__builtin_convertvector(low, fg_half_floats),
                                     __builtin_convertvector(high, fg_half_floats)};
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(halves[0]), halves[1], 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(halves[1], halves[0]);
#else
    return (fg_floats){halves[0][0], halves[0][1], halves[1][0], halves[1][1]};
#endif
}
