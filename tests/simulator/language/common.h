// What hipRTC and NVRTC give a kernel without any #include, for g++. The build defines
// FG_SIMULATED_AMD, FG_SIMULATED_GENERATION and FG_SIMULATED_WAVE.
#pragma once

#include "tests/simulator/device.h"

// __global__, __launch_bounds__ and __shared__ are left for the build, which must find them.
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define always_inline // which costs compile time
#define fg_dynamic_shared (*fg_simulator_dynamic)

#define threadIdx (fg_simulator_self.thread)
#define blockIdx (fg_simulator_self.group)
#define blockDim (fg_simulator_self.group_size)
#define gridDim (fg_simulator_self.grid_size)
constexpr int warpSize = FG_SIMULATED_WAVE;

typedef __SIZE_TYPE__ size_t;

extern "C" {
void *memcpy(void *, const void *, size_t) noexcept;
float erff(float) noexcept, erfcf(float) noexcept, expf(float) noexcept, exp2f(float) noexcept;
float expm1f(float) noexcept, logf(float) noexcept, log2f(float) noexcept, log1pf(float) noexcept;
float fabsf(float) noexcept, floorf(float) noexcept, ceilf(float) noexcept, rintf(float) noexcept;
float sqrtf(float) noexcept, tanhf(float) noexcept, truncf(float) noexcept;
float copysignf(float, float) noexcept, powf(float, float) noexcept;
float fmaxf(float, float) noexcept, fminf(float, float) noexcept;
float fmaf(float, float, float) noexcept;
int printf(const char *, ...);
}

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
template <class T> T __ldg(const T *from) { return *from; }

inline void __syncthreads() { fg_simulator_barrier(0, 0); }

// Threads change only where they wait, and all see one memory, so every access is atomic and
// ordered already. Fences and atomics are still places where another thread may get ahead.
inline void __threadfence() { fg_simulator_yield(); }
inline void __threadfence_block() {}

namespace simulator
{

template <class T> struct Same {
    typedef T Type;
};

template <class T, class Change> T update(T *at, Change change)
{
    fg_simulator_yield();
    T old = *at;
    *at = change(old);
    return old;
}

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

template <class Parameters> Parameters parameters_of(void (*)(Parameters));

// Static local memory is all that a module leaves uninitialised.
template <auto KERNEL> constexpr fg_simulator_kernel describe(unsigned threads, unsigned = 0)
{
    typedef decltype(parameters_of(KERNEL)) Parameters;
    auto run = [](const void *parameters) { KERNEL(*(const Parameters *)parameters); };
    return {run, sizeof(Parameters), threads, __bss_start, _end};
}

} // namespace simulator

template <class T> T atomicAdd(T *at, typename simulator::Same<T>::Type value)
{
    return simulator::update(at, [=](T old) { return T(old + value); });
}

template <class T> T atomicExch(T *at, typename simulator::Same<T>::Type value)
{
    return simulator::update(at, [=](T) { return value; });
}

template <class T> T atomicMax(T *at, typename simulator::Same<T>::Type value)
{
    return simulator::update(at, [=](T old) { return old > value ? old : value; });
}

template <class T>
T atomicCAS(T *at, typename simulator::Same<T>::Type expected,
            typename simulator::Same<T>::Type value)
{
    return simulator::update(at, [=](T old) { return old == expected ? value : old; });
}

inline unsigned atomicInc(unsigned *at, unsigned last)
{
    return simulator::update(at, [=](unsigned old) { return old >= last ? 0 : old + 1; });
}

#if FG_SIMULATED_AMD
#include "tests/simulator/language/amd.h"
#else
#include "tests/simulator/language/nvidia.h"
#endif
