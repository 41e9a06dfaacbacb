// NVRTC's intrinsics. Inline PTX is modelled header by header, in ../models.
#pragma once

#define __CUDA_ARCH__ (FG_SIMULATED_GENERATION * 10)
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

inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return !__any_sync(mask, !predicate); }
inline void __syncwarp(unsigned mask = 0xffffffff) { __ballot_sync(mask, 0); }
inline void __nanosleep(unsigned) { fg_simulator_yield(); }
inline void __trap() { fg_simulator_fault("the kernel trapped"); }

template <class T> T __ldcg(const T *from) { return *from; }
template <class T> T __ldcs(const T *from) { return *from; }
template <class T> void __stcg(T *to, T value) { *to = value; }
template <class T> void __stcs(T *to, T value) { *to = value; }
