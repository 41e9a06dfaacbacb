/* The vector types of the instruction set that FG_ISA names, and what needs no more than C on them.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#include "kernels/cpu/isa.h"

#define FG_PASTE_(name, isa) name##_##isa
#define FG_PASTE(name, isa) FG_PASTE_(name, isa)
#define FG_NAME(name) FG_PASTE(name, FG_ISA)

/* This instruction set's row, as constants. */
#define FG_CONSTANTS(unused, name, features, extras, lanes, panel_vectors, unrolled_lines, ...) \
    fg_lanes_##name = (lanes), fg_panel_vectors_##name = (panel_vectors),                       \
    fg_unrolled_lines_##name = (unrolled_lines),
enum { FG_ISAS(FG_CONSTANTS, ) };
#define FG_LANES FG_NAME(fg_lanes)
#define FG_PANEL_VECTORS FG_NAME(fg_panel_vectors)
#define FG_UNROLLED_LINES FG_NAME(fg_unrolled_lines)

enum { FG_PANEL_WIDTH = FG_PANEL_VECTORS * FG_LANES };

/* Kernels are specialised by inlining and unrolling, and are right without either. Under a
 * sanitizer the copies would be slow to compile and would check nothing more. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FG_INLINE static inline
#define FG_UNROLL
#else
#define FG_INLINE static inline __attribute__((always_inline))
#define FG_UNROLL _Pragma("GCC unroll 16")
#endif

/* Has GCC mix a function's independent chains of instructions. One after another, long ones fill
 * the processor's scheduler, which then works on few at a time. */
#ifdef __clang__
#define FG_INTERLEAVED
#else
#define FG_INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

/* A loop of at most 16 turns, unrolled in full, so that the arrays it indexes become variables. */
#define FG_EACH(index, count) FG_UNROLL for (int index = 0; index < (count); index++)

/* Hides where an integer or pointer came from. Otherwise the compiler rewrites `base + offset` in
 * terms of values of its own, and runs out of registers. */
#define FG_OPAQUE(variable) __asm__("" : "+r"(variable))

typedef float fg_floats __attribute__((vector_size(4 * FG_LANES)));
typedef int32_t fg_ints __attribute__((vector_size(4 * FG_LANES)));
typedef uint32_t fg_bits __attribute__((vector_size(4 * FG_LANES))); /* arithmetic wraps */
typedef int64_t fg_longs __attribute__((vector_size(4 * FG_LANES))); /* half as many lanes */
typedef uint16_t fg_halves __attribute__((vector_size(2 * FG_LANES)));
typedef uint8_t fg_bytes __attribute__((vector_size(FG_LANES)));

FG_INLINE fg_floats fg_load(const float *from)
{
    fg_floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

FG_INLINE void fg_store(float *to, fg_floats value) { memcpy(to, &value, sizeof value); }

FG_INLINE fg_floats fg_splat(float value) { return value - (fg_floats){0}; }

/* `mask` is a comparison's result: all ones or all zeros in each lane. */
FG_INLINE fg_floats fg_select(fg_ints mask, fg_floats yes, fg_floats no)
{
    return (fg_floats)(((fg_ints)yes & mask) | ((fg_ints)no & ~mask));
}

FG_INLINE fg_ints fg_splat_int(int32_t value) { return value + (fg_ints){0}; }

FG_INLINE fg_ints fg_select_int(fg_ints mask, fg_ints yes, fg_ints no)
{
    return (yes & mask) | (no & ~mask);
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

/* `size` has no sign. */
FG_INLINE fg_floats fg_with_sign(fg_floats size, fg_floats sign)
{
    return (fg_floats)((fg_ints)size | ((fg_ints)sign & INT32_MIN));
}

FG_INLINE int64_t fg_element_bytes(fg_dtype dtype)
{
    return dtype == FG_I64                      ? 8
           : dtype == FG_F32 || dtype == FG_I32 ? 4
           : dtype == FG_I8 || dtype == FG_U8   ? 1
                                                : 2;
}

FG_INLINE void *fg_element_at(fg_dtype dtype, const void *first, int64_t offset)
{
    return (char *)first + offset * fg_element_bytes(dtype);
}

FG_INLINE void fg_copy_elements(fg_dtype dtype, void *to, int64_t to_stride, const void *from,
                                int64_t from_stride, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        char *element = fg_element_at(dtype, to, i * to_stride);
        const char *source = fg_element_at(dtype, from, i * from_stride);
        switch (fg_element_bytes(dtype)) {
        case 1:
            *element = *source;
            break;
        case 2:
            memcpy(element, source, 2);
            break;
        case 4:
            memcpy(element, source, 4);
            break;
        default:
            memcpy(element, source, 8);
        }
    }
}
