/* AVX2, with FMA and F16C. portable.h says what each of these does. */
#pragma once

#include "kernels/cpu/isa/x86.h"

#define FG_EACH_QUAD(DO, ...) DO(__VA_ARGS__, 0), DO(__VA_ARGS__, 4)

#define fg_stream fg_stream
FG_INLINE void fg_stream(float *to, fg_floats value) { _mm256_stream_ps(to, value); }

#define fg_fma fg_fma
FG_INLINE fg_floats fg_fma(fg_floats a, fg_floats b, fg_floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

#define fg_any fg_any
FG_INLINE bool fg_any(fg_ints mask) { return _mm256_movemask_ps((__m256)mask); }

#define fg_either_is_nan fg_either_is_nan
FG_INLINE fg_ints fg_either_is_nan(fg_floats a, fg_floats b)
{
    return (fg_ints)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
}

#define fg_greater fg_greater
FG_INLINE fg_floats fg_greater(fg_floats a, fg_floats b) { return _mm256_max_ps(a, b); }

#define fg_greater_int fg_greater_int
FG_INLINE fg_ints fg_greater_int(fg_ints a, fg_ints b)
{
    return (fg_ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

#define fg_lesser fg_lesser
FG_INLINE fg_floats fg_lesser(fg_floats a, fg_floats b) { return _mm256_min_ps(a, b); }

#define fg_permute fg_permute
FG_INLINE fg_floats fg_permute(fg_floats value, fg_ints sources)
{
    return _mm256_permutevar8x32_ps(value, (__m256i)sources);
}

#define fg_sqrt fg_sqrt
FG_INLINE fg_floats fg_sqrt(fg_floats x) { return _mm256_sqrt_ps(x); }

enum { FG_ROUGH_ROOT_BITS = 12 };
#define fg_rough_inverse_root fg_rough_inverse_root
FG_INLINE fg_floats fg_rough_inverse_root(fg_floats x) { return _mm256_rsqrt_ps(x); }

#define fg_round fg_round
FG_INLINE fg_floats fg_round(fg_floats x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

#define fg_extend_halves fg_extend_halves
FG_INLINE fg_bits fg_extend_halves(fg_halves halves)
{
    return (fg_bits)_mm256_cvtepu16_epi32((__m128i)halves);
}

#define fg_pack_halves fg_pack_halves
FG_INLINE fg_halves fg_pack_halves(fg_bits bits)
{
    __m256i both = (__m256i)bits;
    return (fg_halves)_mm_packus_epi32(_mm256_castsi256_si128(both),
                                       _mm256_extracti128_si256(both, 1));
}

#define fg_from_f16 fg_from_f16
FG_INLINE fg_floats fg_from_f16(fg_halves halves) { return _mm256_cvtph_ps((__m128i)halves); }

#define fg_to_f16 fg_to_f16
FG_INLINE fg_halves fg_to_f16(fg_floats value)
{
    return (fg_halves)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}

#define fg_extend_bytes fg_extend_bytes
FG_INLINE fg_ints fg_extend_bytes(fg_dtype dtype, const void *from)
{
    __m128i bytes = _mm_loadl_epi64(from);
    return (fg_ints)(dtype == FG_I8 ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}

#define fg_pack_bytes fg_pack_bytes
FG_INLINE fg_bytes fg_pack_bytes(fg_bits bits)
{
    __m128i halves = (__m128i)fg_pack_halves(bits & 0xff);
    return (fg_bytes)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
}

#define fg_encode fg_encode
FG_INLINE fg_floats fg_encode(const fg_floats values[4])
{
    __m256i whole[4];
    FG_EACH (i, 4)
        whole[i] = _mm256_cvtps_epi32(fg_lesser(fg_splat(255), values[i]));
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                        _mm256_packs_epi32(whole[2], whole[3]));
    return fg_permute((fg_floats)bytes, fg_lane_numbers() % 2 * 4 + fg_lane_numbers() / 2);
}

/* A shuffle takes a row of 16 entries, and gives 0 for a code whose top bit is set. */
#define fg_look_up fg_look_up
FG_INLINE fg_floats fg_look_up(const uint8_t *table, fg_floats codes)
{
    const __m256i low = (__m256i)codes, high = low ^ _mm256_set1_epi8(-128);
    const __m128i *rows = (const __m128i *)table;
    __m256i found[8];
    FG_EACH (i, 8)
        found[i] =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(rows + i)), low) |
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(rows + 8 + i)), high);
    FG_EACH (level, 3)
        FG_EACH (i, 4 >> level)
            found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1],
                                          _mm256_slli_epi16(low, 3 - level));
    return (fg_floats)found[0];
}

#define fg_half_as_longs fg_half_as_longs
FG_INLINE fg_longs fg_half_as_longs(fg_ints lanes, int half)
{
    __m256i all = (__m256i)lanes;
    return (fg_longs)_mm256_cvtepi32_epi64(half ? _mm256_extracti128_si256(all, 1)
                                                : _mm256_castsi256_si128(all));
}

#define fg_load_first fg_load_first
FG_INLINE fg_floats fg_load_first(fg_dtype dtype, const void *from, int64_t count)
{
    if (fg_element_bytes(dtype) == 4)
        return _mm256_maskload_ps(from, (__m256i)(fg_lane_numbers() < (int32_t)count));
    fg_floats staged = {0};
    fg_copy_elements(dtype, &staged, 1, from, 1, count < FG_LANES ? count : FG_LANES);
    return staged;
}

#define fg_transpose_quads fg_transpose_quads
FG_INLINE void fg_transpose_quads(fg_floats v[4])
{
    __m256 low01 = _mm256_unpacklo_ps(v[0], v[1]), high01 = _mm256_unpackhi_ps(v[0], v[1]);
    __m256 low23 = _mm256_unpacklo_ps(v[2], v[3]), high23 = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    v[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm256_shuffle_ps(high01, high23, 0xee);
}

#define fg_transpose_blocks fg_transpose_blocks
FG_INLINE void fg_transpose_blocks(fg_floats v[FG_LANES])
{
    FG_EACH (i, 4) {
        __m256 low = _mm256_permute2f128_ps(v[i], v[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
        v[i] = low;
    }
}

#define fg_load_quads fg_load_quads
FG_INLINE fg_floats fg_load_quads(const float *from, int64_t pitch)
{
    return _mm256_loadu2_m128(from + 4 * pitch, from);
}

#define fg_store_quads fg_store_quads
FG_INLINE void fg_store_quads(float *to, int64_t pitch, fg_floats quads)
{
    _mm256_storeu2_m128(to + 4 * pitch, to, quads);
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
