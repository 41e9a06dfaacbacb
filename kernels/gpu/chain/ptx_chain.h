// Thin wrappers of the PTX instructions that chains use: paired 16-bit clamps from sm_80, and
// clusters from sm_90.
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
template <class T> FG_DEVICE u32 minimum_pair(u32 a, u32 b)
{
    if constexpr (same_type<T, f16>)
        asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
        asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

#if FG_GENERATION >= 90
// A barrier of the cluster's threads, in two halves. Under PUBLISH it orders their accesses.
template <bool PUBLISH> FG_DEVICE void cluster_arrive()
{
    if constexpr (PUBLISH)
        asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory");
    else
        asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

FG_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// What work-group `rank` of the cluster has where this one has `local`.
FG_DEVICE Pack<f32, 4> load_from_peer(const f32 *local, int rank)
{
    Pack<f32, 4> pack;
    asm volatile("{ .reg .u32 from; mapa.shared::cluster.u32 from, %4, %5;"
                 "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [from]; }"
                 : "=f"(pack.at[0]), "=f"(pack.at[1]), "=f"(pack.at[2]), "=f"(pack.at[3])
                 : "r"(shared_address(local)), "r"(rank)
                 : "memory");
    return pack;
}
#endif
