/* AVX-512: F, BW, DQ and VL, and where the processor has them VNNI, BF16 and AMX.
 * portable.h says what each of these does. */
#pragma once

#include "kernels/cpu/isa/x86.h"

#define FG_EACH_QUAD(DO, ...) \
    DO(__VA_ARGS__, 0), DO(__VA_ARGS__, 4), DO(__VA_ARGS__, 8), DO(__VA_ARGS__, 12)
#define FG_EACH_WIDTH(DO, ...) \
    DO(__VA_ARGS__, 1) DO(__VA_ARGS__, 2) DO(__VA_ARGS__, 3) DO(__VA_ARGS__, 4)

#define FG_HAS_TILES

#define fg_stream fg_stream
FG_INLINE void fg_stream(float *to, fg_floats value) { _mm512_stream_ps(to, value); }

#define fg_fma fg_fma
FG_INLINE fg_floats fg_fma(fg_floats a, fg_floats b, fg_floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

#define fg_any fg_any
FG_INLINE bool fg_any(fg_ints mask) { return _mm512_movepi32_mask((__m512i)mask); }

#define fg_greater fg_greater
FG_INLINE fg_floats fg_greater(fg_floats a, fg_floats b) { return _mm512_max_ps(a, b); }

#define fg_lesser fg_lesser
FG_INLINE fg_floats fg_lesser(fg_floats a, fg_floats b) { return _mm512_min_ps(a, b); }

#define fg_permute fg_permute
FG_INLINE fg_floats fg_permute(fg_floats value, fg_ints sources)
{
    return _mm512_permutexvar_ps((__m512i)sources, value);
}

#define fg_sqrt fg_sqrt
FG_INLINE fg_floats fg_sqrt(fg_floats x) { return _mm512_sqrt_ps(x); }

#define fg_round fg_round
FG_INLINE fg_floats fg_round(fg_floats x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

/* x times 2 to a whole power. Other instruction sets leave it out. */
#define fg_scale fg_scale
FG_INLINE fg_floats fg_scale(fg_floats x, fg_floats power) { return _mm512_scalef_ps(x, power); }

/* 1 / sqrt(x) to 14 bits, for which the same holds. */
enum { FG_ROUGH_ROOT_BITS = 14 };
#define fg_rough_inverse_root fg_rough_inverse_root
FG_INLINE fg_floats fg_rough_inverse_root(fg_floats x) { return _mm512_rsqrt14_ps(x); }

#define fg_store_evens fg_store_evens
FG_INLINE void fg_store_evens(float *to, fg_floats value)
{
    _mm512_mask_storeu_ps(to, 0x5555, fg_permute(value, fg_lane_numbers() / 2));
    _mm512_mask_storeu_ps(to + 16, 0x5555, fg_permute(value, fg_lane_numbers() / 2 + 8));
}

#define fg_extend_halves fg_extend_halves
FG_INLINE fg_bits fg_extend_halves(fg_halves halves)
{
    return (fg_bits)_mm512_cvtepu16_epi32((__m256i)halves);
}

#define fg_from_f16 fg_from_f16
FG_INLINE fg_floats fg_from_f16(fg_halves halves) { return _mm512_cvtph_ps((__m256i)halves); }

#define fg_to_f16 fg_to_f16
FG_INLINE fg_halves fg_to_f16(fg_floats value)
{
    return (fg_halves)_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

#define fg_extend_bytes fg_extend_bytes
FG_INLINE fg_ints fg_extend_bytes(fg_dtype dtype, const void *from)
{
    __m128i bytes = _mm_loadu_si128(from);
    return (fg_ints)(dtype == FG_I8 ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

#define fg_encode fg_encode
FG_INLINE fg_floats fg_encode(const fg_floats values[4])
{
    __m512i whole[4];
    FG_EACH (i, 4)
        whole[i] = _mm512_cvtps_epi32(fg_lesser(fg_splat(255), values[i]));
    __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32(whole[0], whole[1]),
                                        _mm512_packs_epi32(whole[2], whole[3]));
    return fg_permute((fg_floats)bytes, fg_lane_numbers() % 4 * 4 + fg_lane_numbers() / 4);
}

/* For the low byte of each pair, the pair of entries that holds its own, moved to the low byte. */
FG_INLINE __m512i fg_look_up_pairs(const uint8_t *table, __m512i codes)
{
    __m512i places = _mm512_srli_epi16(codes, 1), halves[2];
    FG_EACH (i, 2)
        halves[i] = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128 * i), places,
                                              _mm512_loadu_si512(table + 128 * i + 64));
    __m512i pairs = _mm512_mask_mov_epi16(
        halves[0], _mm512_test_epi16_mask(codes, _mm512_set1_epi16(128)), halves[1]);
    return _mm512_mask_srli_epi16(pairs, _mm512_test_epi16_mask(codes, _mm512_set1_epi16(1)), pairs,
                                  8);
}

#define fg_look_up fg_look_up
FG_INLINE fg_floats fg_look_up(const uint8_t *table, fg_floats codes)
{
    __m512i high = fg_look_up_pairs(table, _mm512_srli_epi16((__m512i)codes, 8));
    return (fg_floats)_mm512_mask_mov_epi8(fg_look_up_pairs(table, (__m512i)codes),
                                           0xaaaaaaaaaaaaaaaa, _mm512_slli_epi16(high, 8));
}

#define fg_load_bytes fg_load_bytes
FG_INLINE fg_floats fg_load_bytes(const void *from, int64_t count)
{
    return (fg_floats)_mm512_maskz_loadu_epi8(~0ull >> (64 - count), from);
}

#define fg_half_as_longs fg_half_as_longs
FG_INLINE fg_longs fg_half_as_longs(fg_ints lanes, int half)
{
    __m512i all = (__m512i)lanes;
    return (fg_longs)_mm512_cvtepi32_epi64(half ? _mm512_extracti64x4_epi64(all, 1)
                                                : _mm512_castsi512_si256(all));
}

#define fg_load_first fg_load_first
FG_INLINE fg_floats fg_load_first(fg_dtype dtype, const void *from, int64_t count)
{
    return fg_load_bytes(from, count * fg_element_bytes(dtype));
}

#define fg_store_first fg_store_first
FG_INLINE void fg_store_first(void *to, fg_floats staged, int64_t bytes)
{
    _mm512_mask_storeu_epi8(to, ~0ull >> (64 - bytes), (__m512i)staged);
}

#define fg_finish_load fg_finish_load
FG_INLINE fg_floats fg_finish_load(const float *from, int lanes)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1 << lanes) - 1), from);
}

#define fg_finish_store fg_finish_store
FG_INLINE void fg_finish_store(float *to, fg_floats value, int lanes)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1 << lanes) - 1), value);
}

#define fg_transpose_quads fg_transpose_quads
FG_INLINE void fg_transpose_quads(fg_floats v[4])
{
    __m512 low01 = _mm512_unpacklo_ps(v[0], v[1]), high01 = _mm512_unpackhi_ps(v[0], v[1]);
    __m512 low23 = _mm512_unpacklo_ps(v[2], v[3]), high23 = _mm512_unpackhi_ps(v[2], v[3]);
    v[0] = _mm512_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm512_shuffle_ps(low01, low23, 0xee);
    v[2] = _mm512_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm512_shuffle_ps(high01, high23, 0xee);
}

#define fg_transpose_blocks fg_transpose_blocks
FG_INLINE void fg_transpose_blocks(fg_floats v[FG_LANES])
{
    FG_EACH (i, 4) {
        __m512 even01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0x88);
        __m512 odd01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0xdd);
        __m512 even23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0x88);
        __m512 odd23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0xdd);
        v[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        v[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xdd);
        v[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xdd);
    }
}

#define fg_load_quads fg_load_quads
FG_INLINE fg_floats fg_load_quads(const float *from, int64_t pitch)
{
    __m512 quads = _mm512_castps128_ps512(_mm_loadu_ps(from));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + 4 * pitch), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + 8 * pitch), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(from + 12 * pitch), 3);
}

#define fg_store_quads fg_store_quads
FG_INLINE void fg_store_quads(float *to, int64_t pitch, fg_floats quads)
{
    _mm_storeu_ps(to, _mm512_castps512_ps128(quads));
    _mm_storeu_ps(to + 4 * pitch, _mm512_extractf32x4_ps(quads, 1));
    _mm_storeu_ps(to + 8 * pitch, _mm512_extractf32x4_ps(quads, 2));
    _mm_storeu_ps(to + 12 * pitch, _mm512_extractf32x4_ps(quads, 3));
}

#define fg_dot_floats fg_dot_floats
FG_INLINE fg_floats fg_dot_floats(fg_floats a, fg_floats b, fg_floats sum)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#define fg_dot_i16_pairs fg_dot_i16_pairs
FG_INLINE fg_floats fg_dot_i16_pairs(fg_floats a, fg_floats b, fg_floats sum)
{
    fg_floats products;
    __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(products)
                     : "v"(a), "v"(b));
    return sum;
}

/* A broadcast that serves one product is quicker as that product's operand. */
#define fg_dot_broadcast fg_dot_broadcast
FG_INLINE fg_floats fg_dot_broadcast(const float *a, fg_floats b, fg_floats sum)
{
    __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
}

#define fg_dot_byte_quads fg_dot_byte_quads
FG_INLINE fg_floats fg_dot_byte_quads(fg_floats unsigned_bytes, fg_floats signed_bytes,
                                      fg_floats sum)
{
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

#define fg_dot_bf16_pairs fg_dot_bf16_pairs
FG_INLINE fg_floats fg_dot_bf16_pairs(fg_floats a, fg_floats b, fg_floats sum)
{
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#define fg_flush_to_bf16 fg_flush_to_bf16
FG_INLINE fg_halves fg_flush_to_bf16(fg_floats value)
{
    fg_halves halves;
    __asm__ volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(value));
    return halves;
}

FG_INLINE uint32_t fg_sum_bits(fg_bits lanes)
{
    return (uint32_t)_mm512_reduce_add_epi32((__m512i)lanes);
}
