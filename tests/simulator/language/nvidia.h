// NVRTC's intrinsics. Inline PTX is modelled header by header, in ../models.
#pragma once

#define __grid_constant__

namespace simulator
{

inline void expect_whole_wave(unsigned mask)
{
    if (mask != 0xffffffff)
        fg_simulator_fault("only whole-wave masks are modelled, not %#x", mask);
}

} // namespace simulator

template <class T> T __shfl_sync(unsigned mask, T value, int lane)
{
    static_assert(sizeof(T) == 4, "shuffle() in device/common.h takes other sizes");
    simulator::expect_whole_wave(mask);
    return __builtin_bit_cast(T, fg_simulator_shuffle(__builtin_bit_cast(unsigned, value), lane));
}

inline unsigned __ballot_sync(unsigned mask, int predicate)
{
    simulator::expect_whole_wave(mask);
    return unsigned(fg_simulator_ballot(predicate));
}

inline void __syncwarp(unsigned mask = 0xffffffff) { __ballot_sync(mask, 0); }
inline void __trap() { fg_simulator_fault("the kernel trapped"); }
