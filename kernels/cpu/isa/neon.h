/* NEON, and where the processor has them its dot products and i8mm. portable.h says what each of
 * these does. */
#pragma once

#include <arm_neon.h>

#include "kernels/cpu/isa/vector.h"

#define FG_EACH_WIDTH(DO, ...) \
    DO(__VA_ARGS__, 1) DO(__VA_ARGS__, 2) DO(__VA_ARGS__, 3) DO(__VA_ARGS__, 4)

#define fg_fma fg_fma
FG_INLINE fg_floats fg_fma(fg_floats a, fg_floats b, fg_floats c) { return vfmaq_f32(c, a, b); }

#define fg_accumulate fg_accumulate
FG_INLINE fg_floats fg_accumulate(fg_floats sum, fg_floats a, fg_floats b)
{
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

#define fg_any fg_any
FG_INLINE bool fg_any(fg_ints mask) { return vmaxvq_u32((uint32x4_t)mask); }

#define fg_permute fg_permute
FG_INLINE fg_floats fg_permute(fg_floats value, fg_ints sources)
{
    fg_ints bytes = (sources & 3) * 0x04040404 + 0x03020100;
    return (fg_floats)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)bytes);
}

#define fg_sqrt fg_sqrt
FG_INLINE fg_floats fg_sqrt(fg_floats x) { return vsqrtq_f32(x); }

#define fg_round fg_round
FG_INLINE fg_floats fg_round(fg_floats x) { return vrndnq_f32(x); }

#define fg_extend_halves fg_extend_halves
FG_INLINE fg_bits fg_extend_halves(fg_halves halves) { return vmovl_u16(halves); }

#define fg_pack_halves fg_pack_halves
FG_INLINE fg_halves fg_pack_halves(fg_bits bits) { return vmovn_u32(bits); }

#define fg_from_f16 fg_from_f16
FG_INLINE fg_floats fg_from_f16(fg_halves halves) { return vcvt_f32_f16((float16x4_t)halves); }

#define fg_to_f16 fg_to_f16
FG_INLINE fg_halves fg_to_f16(fg_floats value) { return (fg_halves)vcvt_f16_f32(value); }

#define fg_extend_bytes fg_extend_bytes
FG_INLINE fg_ints fg_extend_bytes(fg_dtype dtype, const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    uint8x8_t bytes = (uint8x8_t)vdup_n_u32(word);
    return dtype == FG_I8 ? (fg_ints)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)bytes)))
                          : (fg_ints)vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
}

/* Each conversion saturates, and takes NaN to 0. */
#define fg_encode fg_encode
FG_INLINE fg_floats fg_encode(const fg_floats values[4])
{
    uint16x8_t halves[2];
    FG_EACH (i, 2)
        halves[i] = vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(values[2 * i])),
                                    vcvtnq_u32_f32(values[2 * i + 1]));
    return (fg_floats)vqmovn_high_u16(vqmovn_u16(halves[0]), halves[1]);
}

#define fg_look_up fg_look_up
FG_INLINE fg_floats fg_look_up(const uint8_t *table, fg_floats codes)
{
    uint8x16_t places = (uint8x16_t)codes, entries = vqtbl4q_u8(vld1q_u8_x4(table), places);
    FG_EACH (quarter, 3) {
        places -= 64;
        entries = vqtbx4q_u8(entries, vld1q_u8_x4(table + 64 * (quarter + 1)), places);
    }
    return (fg_floats)entries;
}

/* The first or the second half of two vectors' lanes, taken in turn, and the same by pairs. */
FG_INLINE fg_floats fg_zip(fg_floats a, fg_floats b, int half)
{
    return half ? vzip2q_f32(a, b) : vzip1q_f32(a, b);
}

FG_INLINE fg_floats fg_zip_pairs(fg_floats a, fg_floats b, int half)
{
    return (fg_floats)(half ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b)
                            : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

#define fg_transpose_quads fg_transpose_quads
FG_INLINE void fg_transpose_quads(fg_floats v[4])
{
    const fg_floats upper[2] = {fg_zip(v[0], v[1], 0), fg_zip(v[0], v[1], 1)};
    const fg_floats lower[2] = {fg_zip(v[2], v[3], 0), fg_zip(v[2], v[3], 1)};
    FG_EACH (i, 4)
        v[i] = fg_zip_pairs(upper[i / 2], lower[i / 2], i % 2);
}

/* The micro-kernel's `a` is the same in every lane, so these take its first, and the compiler need
 * fill no other. */
#define FG_DOT(instruction, sum, ...) \
    __asm__ volatile(".arch armv8.2-a+dotprod+i8mm\n" instruction : "+w"(sum) : __VA_ARGS__)

#define fg_dot_floats fg_dot_floats
FG_INLINE fg_floats fg_dot_floats(fg_floats a, fg_floats b, fg_floats sum)
{
    __asm__ volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum) : "w"(a[0]), "w"(b));
    return sum;
}

#define fg_dot_i16_pairs fg_dot_i16_pairs
FG_INLINE fg_floats fg_dot_i16_pairs(fg_floats a, fg_floats b, fg_floats sum)
{
    fg_floats low, high;
    __asm__ volatile("smull %1.4s, %3.4h, %4.4h; smull2 %2.4s, %3.8h, %4.8h;"
                     "addp %1.4s, %1.4s, %2.4s; add %0.4s, %0.4s, %1.4s"
                     : "+w"(sum), "=&w"(low), "=&w"(high)
                     : "w"(a), "w"(b));
    return sum;
}

#define fg_dot_byte_quads fg_dot_byte_quads
FG_INLINE fg_floats fg_dot_byte_quads(fg_floats unsigned_bytes, fg_floats signed_bytes,
                                      fg_floats sum)
{
    FG_DOT("usdot %0.4s, %1.16b, %2.16b", sum, "w"(unsigned_bytes), "w"(signed_bytes));
    return sum;
}

#define fg_dot_like_quads fg_dot_like_quads
FG_INLINE fg_floats fg_dot_like_quads(bool is_signed, fg_floats a, fg_floats b, fg_floats sum)
{
    if (is_signed)
        FG_DOT("sdot %0.4s, %1.16b, %2.16b", sum, "w"(a), "w"(b));
    else
        FG_DOT("udot %0.4s, %1.16b, %2.16b", sum, "w"(a), "w"(b));
    return sum;
}

/* sum[2 * row + column] gains eight u8 of that row times eight i8 of that column. */
#define fg_multiply_octets fg_multiply_octets
FG_INLINE fg_floats fg_multiply_octets(fg_floats rows, fg_floats columns, fg_floats sum)
{
    FG_DOT("usmmla %0.4s, %1.16b, %2.16b", sum, "w"(rows), "w"(columns));
    return sum;
}

FG_INLINE fg_floats fg_load_octets(const char *first, const char *second)
{
    return (fg_floats)vcombine_u8(vld1_u8((const uint8_t *)first),
                                  vld1_u8((const uint8_t *)second));
}

FG_INLINE uint32_t fg_sum_bits(fg_bits lanes) { return vaddvq_u32(lanes); }
