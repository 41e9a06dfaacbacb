/* The operations that an instruction set's header may do its own way, in plain C. A header that has
 * one defines a macro of the same name, and gets the rest from here. Those that name lanes by
 * number suit vectors of four alone.
 *
 * A header may also have these, which have no portable form:
 *
 *   fg_dot_broadcast(a, b, sum)    fg_dot_floats with the float at `a` in every lane
 *   fg_dot_bf16_pairs(a, b, sum)   for FG_WORD_BF16_PAIR
 *   fg_dot_byte_quads(u, s, sum)   for the words of four bytes, with fg_sum_bits to add up lanes
 *   fg_dot_like_quads(signed, ...) the same where both are signed, or neither is
 *   fg_multiply_octets(...)        two rows by two columns of eight bytes; see neon.h
 *   fg_flush_to_bf16(value)        rounds in one instruction of FG_CPU_BF16; subnormals become 0
 *   fg_rough_inverse_root(x)       1 / sqrt(x), to FG_ROUGH_ROOT_BITS
 *   FG_HAS_TILES                   the instructions of amx/tiles.h */
#pragma once

#include <math.h>

#include "kernels/cpu/isa/vector.h"

/* For long operations, which are called where the build keeps the portable kernels small. */
#ifdef FG_LEAN
#define FG_BULKY static __attribute__((noinline, unused))
#define FG_IS_LEAN true
#else
#define FG_BULKY FG_INLINE
#define FG_IS_LEAN false
#endif

/* A list with an entry for the first lane of each four. */
#ifndef FG_EACH_QUAD
#define FG_EACH_QUAD(DO, ...) DO(__VA_ARGS__, 0)
#endif

/* The widths of the micro-kernel's tiles, in vectors, up to FG_PANEL_VECTORS. */
#ifndef FG_EACH_WIDTH
#define FG_EACH_WIDTH(DO, ...) DO(__VA_ARGS__, 1) DO(__VA_ARGS__, 2)
#endif

/* Stores to a vector boundary, bypassing the caches. Other threads see it after fg_end_streams. */
#ifndef fg_stream
FG_INLINE void fg_stream(float *to, fg_floats value) { fg_store(to, value); }
#endif

#ifndef fg_end_streams
FG_INLINE void fg_end_streams(void) {}
#endif

#ifndef fg_fma
FG_INLINE fg_floats fg_fma(fg_floats a, fg_floats b, fg_floats c) { return a * b + c; }
#endif

/* sum + a * b, in sum's own register. Left to itself, a compiler with few registers to spare moves
 * sums about, spills them, and loads an operand again for each of its uses. */
#ifndef fg_accumulate
FG_INLINE fg_floats fg_accumulate(fg_floats sum, fg_floats a, fg_floats b) { return a * b + sum; }
#endif

/* Has the value computed where it is written. A compiler would finish one long chain of
 * instructions before it starts the next, and a processor looks too little ahead to overlap them.
 */
#ifndef fg_in_turn
FG_INLINE fg_floats fg_in_turn(fg_floats value) { return value; }
#endif

#ifndef fg_any
FG_INLINE bool fg_any(fg_ints mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
#endif

#ifndef fg_either_is_nan
FG_INLINE fg_ints fg_either_is_nan(fg_floats a, fg_floats b) { return fg_is_nan(a) | fg_is_nan(b); }
#endif

/* The greater or the lesser, and `b` if either is NaN. */
#ifndef fg_greater
FG_INLINE fg_floats fg_greater(fg_floats a, fg_floats b) { return fg_select(a > b, a, b); }
#endif

#ifndef fg_lesser
FG_INLINE fg_floats fg_lesser(fg_floats a, fg_floats b) { return fg_select(a < b, a, b); }
#endif

#ifndef fg_greater_int
FG_INLINE fg_ints fg_greater_int(fg_ints a, fg_ints b) { return fg_select_int(a > b, a, b); }
#endif

/* Lane i of the result is lane sources[i] of `value`, modulo FG_LANES. */
#ifndef fg_permute
FG_INLINE fg_floats fg_permute(fg_floats value, fg_ints sources)
{
    sources &= 3;
    return (fg_floats){value[sources[0]], value[sources[1]], value[sources[2]], value[sources[3]]};
}
#endif

#ifndef fg_sqrt
FG_INLINE fg_floats fg_sqrt(fg_floats x)
{
    return (fg_floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}
#endif

/* To the nearest whole number, halves to even. */
#ifndef fg_round
FG_INLINE fg_floats fg_round(fg_floats x)
{
    fg_floats size = fg_abs(x);
    return fg_select(size < 0x1p23f, fg_with_sign(size + 0x1p23f - 0x1p23f, x), x);
}
#endif

#ifndef fg_extend_halves
FG_INLINE fg_bits fg_extend_halves(fg_halves halves)
{
    return __builtin_convertvector(halves, fg_bits);
}
#endif

/* Each lane is below 65536. */
#ifndef fg_pack_halves
FG_INLINE fg_halves fg_pack_halves(fg_bits bits)
{
    return __builtin_convertvector(bits, fg_halves);
}
#endif

#ifndef fg_from_f16
FG_BULKY fg_floats fg_from_f16(fg_halves halves)
{
    fg_bits bits = fg_extend_halves(halves);
    fg_ints magnitude = (fg_ints)(bits & 0x7fff);
    fg_ints normal = (magnitude << 13) + (112 << 23);
    normal |= (magnitude >= 0x7c00) & 0x7f800000;
    fg_floats subnormal = __builtin_convertvector(magnitude, fg_floats) * 0x1p-24f;
    fg_floats value = fg_select(magnitude < 0x400, subnormal, (fg_floats)normal);
    return (fg_floats)((fg_bits)value | (bits & 0x8000) << 16);
}
#endif

#ifndef fg_to_f16
FG_BULKY fg_halves fg_to_f16(fg_floats value)
{
    fg_floats size = fg_lesser(fg_abs(value), fg_splat(65536));
    fg_ints bits = (fg_ints)size;
    fg_ints normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* At 0.5 an f32's last place is a subnormal f16's, so the addition does the rounding. */
    fg_ints subnormal = (fg_ints)(size + 0.5f) & 0x7ff;
    fg_ints result = fg_select_int(size < 0x1p-14f, subnormal, normal);
    result |= fg_is_nan(value) & 0x7e00;
    return fg_pack_halves((fg_bits)result | ((fg_bits)value >> 16 & 0x8000));
}
#endif

#ifndef fg_extend_bytes
FG_INLINE fg_ints fg_extend_bytes(fg_dtype dtype, const void *from)
{
    fg_bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    fg_ints value = __builtin_convertvector(bytes, fg_ints);
    return dtype == FG_I8 ? (value ^ 128) - 128 : value;
}
#endif

#ifndef fg_pack_bytes
FG_INLINE fg_bytes fg_pack_bytes(fg_bits bits) { return __builtin_convertvector(bits, fg_bytes); }
#endif

/* Four vectors, rounded to u8 and in order. NaN gives 0. */
#ifndef fg_encode
FG_INLINE fg_floats fg_encode(const fg_floats values[4])
{
    fg_bytes parts[4];
    FG_EACH (i, 4) {
        fg_floats within = fg_lesser(fg_greater(values[i], fg_splat(0)), fg_splat(255));
        parts[i] = fg_pack_bytes((fg_bits)(within + 0x1p23f));
    }
    return fg_load((const float *)parts);
}
#endif

/* The entries of a table of 256 for a whole vector of bytes. */
#ifndef fg_look_up
FG_BULKY fg_floats fg_look_up(const uint8_t *table, fg_floats codes)
{
    uint8_t bytes[sizeof codes];
    memcpy(bytes, &codes, sizeof codes);
    for (size_t i = 0; i < sizeof codes; i++)
        bytes[i] = table[bytes[i]];
    return fg_load((const float *)bytes);
}
#endif

/* From 1 byte to a whole vector of them, and then zeros. */
#ifndef fg_load_bytes
FG_INLINE fg_floats fg_load_bytes(const void *from, int64_t count)
{
    fg_floats staged = {0};
    memcpy(&staged, from, (size_t)count);
    return staged;
}
#endif

/* One half of the lanes as i64. */
#ifndef fg_half_as_longs
FG_INLINE fg_longs fg_half_as_longs(fg_ints lanes, int half)
{
    /* GCC 12 for aarch64 crashes on the plain conversion. */
    fg_ints signs = lanes >> 31;
    return (fg_longs)(fg_ints){lanes[2 * half], signs[2 * half], lanes[2 * half + 1],
                               signs[2 * half + 1]};
}
#endif

/* The bytes of `count` elements, from 1 to FG_LANES, and then zeros. */
#ifndef fg_load_first
FG_INLINE fg_floats fg_load_first(fg_dtype dtype, const void *from, int64_t count)
{
    fg_floats staged = {0};
    fg_copy_elements(dtype, &staged, 1, from, 1, count < FG_LANES ? count : FG_LANES);
    return staged;
}
#endif

#ifndef fg_store_first
FG_INLINE void fg_store_first(void *to, fg_floats staged, int64_t bytes)
{
    /* AVX's masked store is microcoded on AMD's processors, and slower than this. */
    size_t done = 0;
    FG_UNROLL
    for (size_t piece = sizeof staged; piece; piece /= 2) {
        if ((size_t)bytes & piece) {
            memcpy((char *)to + done, (char *)&staged + done, piece);
            done += piece;
        }
    }
}
#endif

/* The first `lanes` lanes of f32, for an epilogue in registers. There are fewer than all only
 * where the row has `masks`. */
#ifndef fg_finish_load
FG_INLINE fg_floats fg_finish_load(const float *from, int lanes)
{
    (void)lanes;
    return fg_load(from);
}
#endif

/* Stores lane i at to[2 * i], and touches nothing between them. */
#ifndef fg_store_evens
FG_INLINE void fg_store_evens(float *to, fg_floats value)
{
    FG_EACH (lane, FG_LANES)
        memcpy(to + 2 * lane, (const char *)&value + lane * sizeof *to, sizeof *to);
}
#endif

#ifndef fg_finish_store
FG_INLINE void fg_finish_store(float *to, fg_floats value, int lanes)
{
    (void)lanes;
    fg_store(to, value);
}
#endif

/* Transposes each 4x4 block that the four vectors' aligned runs of four lanes make. */
#ifndef fg_transpose_quads
FG_INLINE void fg_transpose_quads(fg_floats v[4])
{
    fg_floats low01 = {v[0][0], v[1][0], v[0][1], v[1][1]};
    fg_floats high01 = {v[0][2], v[1][2], v[0][3], v[1][3]};
    fg_floats low23 = {v[2][0], v[3][0], v[2][1], v[3][1]};
    fg_floats high23 = {v[2][2], v[3][2], v[2][3], v[3][3]};
    v[0] = (fg_floats){low01[0], low01[1], low23[0], low23[1]};
    v[1] = (fg_floats){low01[2], low01[3], low23[2], low23[3]};
    v[2] = (fg_floats){high01[0], high01[1], high23[0], high23[1]};
    v[3] = (fg_floats){high01[2], high01[3], high23[2], high23[3]};
}
#endif

/* Transposes the matrix whose elements are those blocks. */
#ifndef fg_transpose_blocks
FG_INLINE void fg_transpose_blocks(fg_floats v[FG_LANES]) { (void)v; }
#endif

/* Vector i takes four elements from each of rows i, i + 4 and so on. */
#ifndef fg_load_quads
FG_INLINE fg_floats fg_load_quads(const float *from, int64_t pitch)
{
    (void)pitch;
    return fg_load(from);
}
#endif

#ifndef fg_store_quads
FG_INLINE void fg_store_quads(float *to, int64_t pitch, fg_floats quads)
{
    (void)pitch;
    fg_store(to, quads);
}
#endif

/* The micro-kernel's steps, each sum + a * b with words as dot products. On x86 they are assembly
 * for two reasons: given intrinsics, GCC moves sums from register to register and spills some, and
 * it must use VNNI and BF16 nowhere else. */
#ifndef fg_dot_floats
FG_INLINE fg_floats fg_dot_floats(fg_floats a, fg_floats b, fg_floats sum)
{
    return fg_fma(a, b, sum);
}
#endif

/* Products of widened bytes are added in 32 bits, so nothing saturates. */
#ifndef fg_dot_i16_pairs
FG_INLINE fg_floats fg_dot_i16_pairs(fg_floats a, fg_floats b, fg_floats sum)
{
    fg_ints a_low = (fg_ints)((fg_bits)a << 16) >> 16, b_low = (fg_ints)((fg_bits)b << 16) >> 16;
    return (fg_floats)((fg_bits)sum +
                       (fg_bits)(a_low * b_low + ((fg_ints)a >> 16) * ((fg_ints)b >> 16)));
}
#endif
