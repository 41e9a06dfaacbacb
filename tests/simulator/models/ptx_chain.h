// Models kernels/gpu/chain/ptx_chain.h, after the PTX manual.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

template <class T, bool RECTIFY> FG_DEVICE u32 narrow_pair(f32 first, f32 second)
{
    return bit_cast<u32>(Pack<T, 2>{{narrow<T>(RECTIFY ? maximum(first, 0.0f) : first),
                                     narrow<T>(RECTIFY ? maximum(second, 0.0f) : second)}});
}

template <class T> FG_DEVICE u32 pair_minima(u32 a, u32 b)
{
    const auto x = bit_cast<Pack<T, 2>>(a), y = bit_cast<Pack<T, 2>>(b);
    return narrow_pair<T, false>(minimum(widen(x.at[0]), widen(y.at[0])),
                                 minimum(widen(x.at[1]), widen(y.at[1])));
}
