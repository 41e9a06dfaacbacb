// AMD's bodies for what common.h needs from a vendor.
#pragma once

#include "kernels/gpu/device/portable.h"

FG_DEVICE f32 from_f16(f16 x) { return f32(bit_cast<_Float16>(x)); }
FG_DEVICE f16 to_f16(f32 x) { return bit_cast<f16>(_Float16(x)); }

// See nvidia.h.
template <class T> FG_DEVICE i32 round_to_byte(f32 x)
{
    constexpr f32 LEAST = same_type<T, u8> ? 0 : -128;
    return x != x ? 0 : i32(rintf(fminf(fmaxf(x, LEAST), LEAST + 255)));
}

FG_DEVICE f32 scale_code(i32 code, f32 factor) { return f32(code) * factor; }
FG_DEVICE f32 to_f32(i32 x) { return f32(x); }

FG_DEVICE f32 quick_exp2(f32 x) { return exp2f(x); }
FG_DEVICE f32 quick_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }

FG_DEVICE u32 shuffle_word(u32 word, int lane)
{
    return u32(__builtin_amdgcn_ds_bpermute(lane * 4, int(word)));
}

// The same value, as one that the compiler has not seen. It keeps every comparison that it can
// reuse as a mask of lanes in scalar registers, and spills those before it would compare again.
template <class T> FG_DEVICE T afresh(T value)
{
    asm volatile("" : "+v"(value));
    return value;
}

// A word that other work-groups write or read during the launch. Nothing else is ordered with it.
FG_DEVICE u64 load_coherent(const u64 *from)
{
    return __hip_atomic_load(from, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

FG_DEVICE void store_coherent(u64 *to, u64 word)
{
    __hip_atomic_store(to, word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Most AMD targets have no such instruction.
FG_DEVICE void prefetch_line(const void *) {}

// Launches on an AMD stream do not overlap.
FG_DEVICE void wait_for_earlier_launch() {}
