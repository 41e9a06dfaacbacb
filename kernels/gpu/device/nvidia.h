// NVIDIA's bodies for what common.h needs from a vendor.
#pragma once

FG_DEVICE f32 from_f16(f16 x)
{
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
}

FG_DEVICE f16 to_f16(f32 x)
{
    f16 result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
    return result;
}

#if FG_HAS(FG_BF16_CONVERSION | FG_NAN_MAXIMUM)
FG_DEVICE bf16 to_bf16(f32 x)
{
    bf16 result;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
    return result;
}

// NaN passes through.
FG_DEVICE f32 maximum(f32 a, f32 b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

FG_DEVICE f32 minimum(f32 a, f32 b)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
#include "kernels/gpu/device/portable.h"
#endif

// Rounds to u8 or i8, as a cast does.
template <class T> FG_DEVICE i32 round_to_byte(f32 x)
{
    i32 code;
    if constexpr (same_type<T, u8>)
        asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(code) : "f"(x));
    else
        asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(code) : "f"(x));
    return code;
}

// The same for four u8 at once, in a third of the instructions. It needs sm_75.
FG_DEVICE u32 round_to_bytes(const f32 *x)
{
    u32 word = 0;
#pragma unroll
    for (int i = 2; i >= 0; i -= 2)
        asm("{ .reg .s32 low, high; cvt.rni.s32.f32 low, %1; cvt.rni.s32.f32 high, %2;"
            "cvt.pack.sat.u8.s32.b32 %0, high, low, %0; }"
            : "+r"(word)
            : "f"(x[i]), "f"(x[i + 1]));
    return word;
}

// The word's first or last two bytes as 16-bit numbers, each with `high` for its upper byte.
FG_DEVICE u32 widen_bytes(u32 word, bool last, u32 high)
{
    return __byte_perm(word, high, last ? 0x4342 : 0x4140);
}

FG_DEVICE u8 known_byte(unsigned short x)
{
    __builtin_assume(x < 256);
    return u8(x);
}

// A u8 times a constant. As a subnormal f16 it is converted by the multipliers, which have twice
// the rate of the unit that converts integers.
FG_DEVICE f32 scale_code(i32 code, f32 factor)
{
    return from_f16({(unsigned short)code}) * (factor * 0x1p24f);
}

// Knowing that it has a byte, the compiler would take an instruction of a quarter the rate.
FG_DEVICE f32 to_f32(i32 x)
{
    f32 result;
    asm("cvt.rn.f32.s32 %0, %1;" : "=f"(result) : "r"(x));
    return result;
}

// Within two units in the last place. Subnormal operands and results may count as zero.
FG_DEVICE f32 quick_exp2(f32 x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

FG_DEVICE f32 quick_reciprocal(f32 x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

FG_DEVICE u32 shuffle_word(u32 word, int lane) { return __shfl_sync(0xffffffff, word, lane); }

// See amd.h. A comparison here takes one bit of a register.
template <class T> FG_DEVICE T afresh(T value) { return value; }

// A word that other work-groups write or read during the launch. Nothing else is ordered with it.
FG_DEVICE u64 load_coherent(const u64 *from) { return *(const volatile u64 *)from; }
FG_DEVICE void store_coherent(u64 *to, u64 word) { *(volatile u64 *)to = word; }

// Asks for the line to be brought into the cache that all units share.
FG_DEVICE void prefetch_line(const void *at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// Holds the thread until the launch before this one has ended and its writes are visible, and lets
// the launch after this one begin to start.
FG_DEVICE void wait_for_earlier_launch()
{
#if FG_HAS(FG_DEPENDENT_LAUNCH)
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
