// Models kernels/gpu/device/nvidia.h. A header here replaces the kernel header of its base name.
#pragma once

#include "kernels/gpu/device/portable.h"

FG_DEVICE f32 from_f16(f16 x) { return f32(bit_cast<_Float16>(x)); }
FG_DEVICE f16 to_f16(f32 x) { return bit_cast<f16>(_Float16(x)); }

template <class T> FG_DEVICE i32 round_to_byte(f32 x)
{
    constexpr f32 LEAST = same_type<T, u8> ? 0 : -128;
    return x != x ? 0 : i32(rintf(fminf(fmaxf(x, LEAST), LEAST + 255)));
}

FG_DEVICE u32 widen_bytes(u32 word, bool last, u32 high)
{
    word >>= last ? 16 : 0;
    return (word & 0xff) | (word & 0xff00) << 8 | high * 0x1000100;
}

FG_DEVICE u8 known_byte(unsigned short x) { return u8(x); }

FG_DEVICE u32 round_to_bytes(const f32 *x)
{
    u32 word = 0;
    for (int i = 0; i < 4; i++)
        word |= u32(round_to_byte<u8>(x[i])) << 8 * i;
    return word;
}

FG_DEVICE f32 scale_code(i32 code, f32 factor) { return f32(code) * factor; }
FG_DEVICE f32 to_f32(i32 x) { return f32(x); }

FG_DEVICE f32 quick_exp2(f32 x) { return x < -126 ? 0 : exp2f(x); }
FG_DEVICE f32 quick_reciprocal(f32 x) { return fabsf(x) > 0x1p126f ? 0 : 1 / x; }

template <class T> FG_DEVICE T afresh(T value) { return value; }

FG_DEVICE u32 shuffle_word(u32 word, int lane) { return __shfl_sync(0xffffffff, word, lane); }

FG_DEVICE u64 load_coherent(const u64 *from)
{
    fg_simulator_yield();
    return *from;
}

FG_DEVICE void store_coherent(u64 *to, u64 word) { atomicExch(to, word); }

FG_DEVICE void prefetch_line(const void *) {}

// Simulated launches do not overlap.
FG_DEVICE void wait_for_earlier_launch() {}
