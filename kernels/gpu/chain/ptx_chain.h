// Thin wrappers of the PTX instructions that round and clamp pairs of 16-bit values, from sm_80.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

// Two values rounded to T, the first in the low half; under RECTIFY, zero for any below it.
template <class T, bool RECTIFY> FG_DEVICE u32 narrow_pair(f32 first, f32 second)
{
    u32 pair;
    if constexpr (same_type<T, f16> && RECTIFY)
        asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else if constexpr (same_type<T, f16>)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else if constexpr (RECTIFY)
        asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// NaN passes through.
template <class T> FG_DEVICE u32 pair_minima(u32 a, u32 b)
{
    if constexpr (same_type<T, f16>)
        asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
        asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
