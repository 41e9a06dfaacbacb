/* One vector vocabulary for kernels that are compiled once for each instruction set.
 *
 * The build compiles every file in `cpu_kernel_sources` with FG_ISA set to portable, avx2 and
 * avx512 in turn. FG_NAME(x) gives x_avx2 and so on, which keeps the copies apart. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "kernels/cpu/isa.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define FG_PASTE_(name, isa) name##_##isa
#define FG_PASTE(name, isa) FG_PASTE_(name, isa)
#define FG_NAME(name) FG_PASTE(name, FG_ISA)

/* Kernels are specialised by inlining and unrolling, and are right without either. Under
 * AddressSanitizer the copies would be slow to compile and would check nothing more. */
#if defined(__SANITIZE_ADDRESS__)
#define FG_INLINE static inline
#define FG_UNROLL
#else
#define FG_INLINE static inline __attribute__((always_inline))
#define FG_UNROLL _Pragma("GCC unroll 16")
#endif

/* A loop of at most 16 turns, unrolled in full, so that the arrays it indexes become variables. */
#define FG_EACH(index, count) FG_UNROLL for (int index = 0; index < (count); index++)

/* Hides where an integer or pointer came from. Otherwise the compiler rewrites `base + offset` in
 * terms of values of its own, and runs out of registers. */
#define FG_OPAQUE(variable) __asm__("" : "+r"(variable))

#if defined(__AVX512F__)
#define FG_LANES 16
#elif defined(__AVX2__)
#define FG_LANES 8
#else
#define FG_LANES 4
#endif

typedef float fg_floats __attribute__((vector_size(4 * FG_LANES)));
typedef int32_t fg_ints __attribute__((vector_size(4 * FG_LANES)));
typedef uint32_t fg_bits __attribute__((vector_size(4 * FG_LANES))); /* arithmetic wraps */
typedef int64_t fg_longs __attribute__((vector_size(4 * FG_LANES))); /* half as many lanes */

FG_INLINE fg_floats fg_load(const float *from)
{
    fg_floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

FG_INLINE void fg_store(float *to, fg_floats value) { memcpy(to, &value, sizeof value); }

/* Stores to a vector boundary, bypassing the caches. Other threads see it after fg_end_streams. */
FG_INLINE void fg_stream(float *to, fg_floats value)
{
#if FG_LANES == 16
    _mm512_stream_ps(to, value);
#elif FG_LANES == 8
    _mm256_stream_ps(to, value);
#else
    fg_store(to, value);
#endif
}

FG_INLINE void fg_end_streams(void)
{
#if FG_LANES > 4
    _mm_sfence();
#endif
}

FG_INLINE fg_floats fg_splat(float value) { return value - (fg_floats){0}; }

/* `mask` is a comparison's result: all ones or all zeros in each lane. */
FG_INLINE fg_floats fg_select(fg_ints mask, fg_floats yes, fg_floats no)
{
    return (fg_floats)(((fg_ints)yes & mask) | ((fg_ints)no & ~mask));
}

FG_INLINE fg_floats fg_fma(fg_floats a, fg_floats b, fg_floats c)
{
#if FG_LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif FG_LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

FG_INLINE fg_ints fg_splat_int(int32_t value) { return value + (fg_ints){0}; }

FG_INLINE fg_ints fg_select_int(fg_ints mask, fg_ints yes, fg_ints no)
{
    return (yes & mask) | (no & ~mask);
}

FG_INLINE bool fg_any(fg_ints mask)
{
#if FG_LANES == 16
    return _mm512_movepi32_mask((__m512i)mask);
#elif FG_LANES == 8
    return _mm256_movemask_ps((__m256)mask);
#else
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

/* 0, 1, 2 and so on. */
FG_INLINE fg_ints fg_lane_numbers(void)
{
    fg_ints numbers = {0};
    for (int lane = 0; lane < FG_LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

FG_INLINE fg_ints fg_is_nan(fg_floats value)
{
    return value != value; /* NOLINT(misc-redundant-expression) */
}

FG_INLINE fg_floats fg_abs(fg_floats value) { return (fg_floats)((fg_ints)value & INT32_MAX); }

/* The greater or the lesser, and `b` if either is NaN. */
FG_INLINE fg_floats fg_greater(fg_floats a, fg_floats b)
{
#if FG_LANES == 16
    return _mm512_max_ps(a, b);
#elif FG_LANES == 8
    return _mm256_max_ps(a, b);
#else
    return fg_select(a > b, a, b);
#endif
}

FG_INLINE fg_floats fg_lesser(fg_floats a, fg_floats b)
{
#if FG_LANES == 16
    return _mm512_min_ps(a, b);
#elif FG_LANES == 8
    return _mm256_min_ps(a, b);
#else
    return fg_select(a < b, a, b);
#endif
}

/* A NaN in either operand passes through: a lane of all ones is one. */
FG_INLINE fg_floats fg_maximum(fg_floats a, fg_floats b)
{
    return (fg_floats)((fg_ints)fg_greater(a, b) | fg_is_nan(a));
}

FG_INLINE fg_floats fg_minimum(fg_floats a, fg_floats b)
{
    return (fg_floats)((fg_ints)fg_lesser(a, b) | fg_is_nan(a));
}

/* A NaN in `value` passes through; the limits are never NaN. */
FG_INLINE fg_floats fg_clamp(fg_floats value, fg_floats low, fg_floats high)
{
    return fg_lesser(high, fg_greater(low, value));
}

/* The address may be outside any object. */
FG_INLINE void fg_prefetch(const void *base, int64_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes));
}

/* Lane i of the result is lane sources[i] of `value`, modulo FG_LANES. */
FG_INLINE fg_floats fg_permute(fg_floats value, fg_ints sources)
{
#if FG_LANES == 16
    return _mm512_permutexvar_ps((__m512i)sources, value);
#elif FG_LANES == 8
    return _mm256_permutevar8x32_ps(value, (__m256i)sources);
#else
    sources &= 3;
    return (fg_floats){value[sources[0]], value[sources[1]], value[sources[2]], value[sources[3]]};
#endif
}

/* Hides where a pointer came from. An unrolled loop then steps it, where the compiler would keep
 * each multiple of a stride on the stack. */
FG_INLINE const void *fg_opaque(const void *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* sum + a * b, in sum's own register. Left to itself, a compiler with few registers to spare moves
 * sums about, spills them, and loads an operand again for each of its uses. */
FG_INLINE fg_floats fg_accumulate(fg_floats sum, fg_floats a, fg_floats b)
{
#if FG_LANES >= 8
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return a * b + sum;
#endif
}
