/* Moving elements of every type but i64 between memory and 32-bit lanes.
 *
 * A lane holds an f32 for the float types and an i32 for the integer ones; both travel as
 * fg_floats. With a constant `dtype` each function folds to a few instructions. Stores round floats
 * to nearest even and truncate integers. Nothing outside the elements named is touched. */
#pragma once

#include "kernels/cpu/simd.h"

FG_INLINE fg_floats fg_from_bf16(fg_halves halves)
{
    return (fg_floats)(fg_extend_halves(halves) << 16);
}

/* In each lane's upper half, unless it is NaN. */
FG_INLINE fg_bits fg_round_to_bf16(fg_floats value)
{
    return (fg_bits)value + 0x7fff + ((fg_bits)value >> 16 & 1);
}

/* Each in a lane of its own. */
FG_INLINE fg_bits fg_bf16_bits(fg_floats value)
{
    return (fg_round_to_bf16(value) | (fg_bits)fg_is_nan(value)) >> 16;
}

FG_INLINE fg_halves fg_to_bf16(fg_floats value) { return fg_pack_halves(fg_bf16_bits(value)); }

/* Needs FG_CPU_BF16 where the instruction set may have it. Subnormals may become 0. */
FG_INLINE fg_halves fg_quickly_to_bf16(fg_floats value)
{
#ifdef fg_flush_to_bf16
    return fg_flush_to_bf16(value);
#else
    return fg_to_bf16(value);
#endif
}

FG_INLINE fg_floats fg_load_as(fg_dtype dtype, const void *from)
{
    if (fg_element_bytes(dtype) == 1)
        return (fg_floats)fg_extend_bytes(dtype, from);
    if (fg_element_bytes(dtype) != 2)
        return fg_load(from);
    fg_halves halves;
    memcpy(&halves, from, sizeof halves);
    return dtype == FG_F16 ? fg_from_f16(halves) : fg_from_bf16(halves);
}

FG_INLINE void fg_store_as(fg_dtype dtype, void *to, fg_floats value)
{
    if (fg_element_bytes(dtype) == 1) {
        fg_bytes bytes = fg_pack_bytes((fg_bits)value);
        memcpy(to, &bytes, sizeof bytes);
    } else if (fg_element_bytes(dtype) == 2) {
        fg_halves halves = dtype == FG_F16 ? fg_to_f16(value) : fg_to_bf16(value);
        memcpy(to, &halves, sizeof halves);
    } else {
        fg_store(to, value);
    }
}

/* The first `count` lanes, from 1 to FG_LANES, `stride` elements apart. Other lanes load as 0. */
FG_INLINE fg_floats fg_gather(fg_dtype dtype, const void *from, int64_t stride, int64_t count)
{
    fg_floats staged = {0};
    fg_copy_elements(dtype, &staged, 1, from, stride, count < FG_LANES ? count : FG_LANES);
    return fg_load_as(dtype, &staged);
}

FG_INLINE void fg_scatter(fg_dtype dtype, void *to, int64_t stride, fg_floats value, int64_t count)
{
    fg_floats staged = {0};
    fg_store_as(dtype, &staged, value);
    fg_copy_elements(dtype, to, stride, &staged, 1, count < FG_LANES ? count : FG_LANES);
}

/* The same for packed elements. */
FG_INLINE fg_floats fg_load_part(fg_dtype dtype, const void *from, int64_t count)
{
    fg_floats staged = fg_load_first(dtype, from, count);
    return fg_load_as(dtype, &staged);
}

FG_INLINE void fg_store_part(fg_dtype dtype, void *to, fg_floats value, int64_t count)
{
    fg_floats staged = {0};
    fg_store_as(dtype, &staged, value);
    fg_store_first(to, staged, count * fg_element_bytes(dtype));
}

/* Calls function(constant, ...) with the constant that equals `dtype`, so that an inlined function
 * is compiled for each type. FG_I32 is passed as FG_F32, which moves the same bits. */
#define FG_WITH_LANE_TYPE(dtype, function, ...)            \
    ((dtype) == FG_F16    ? function(FG_F16, __VA_ARGS__)  \
     : (dtype) == FG_BF16 ? function(FG_BF16, __VA_ARGS__) \
     : (dtype) == FG_I8   ? function(FG_I8, __VA_ARGS__)   \
     : (dtype) == FG_U8   ? function(FG_U8, __VA_ARGS__)   \
                          : function(FG_F32, __VA_ARGS__))

#define FG_WITH_FLOAT_TYPE(dtype, function, ...)           \
    ((dtype) == FG_F16    ? function(FG_F16, __VA_ARGS__)  \
     : (dtype) == FG_BF16 ? function(FG_BF16, __VA_ARGS__) \
                          : function(FG_F32, __VA_ARGS__))
