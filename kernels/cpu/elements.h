/* Moving elements of every type but i64 between memory and 32-bit lanes.
 *
 * A lane holds an f32 for the float types and an i32 for the integer ones; both travel as
 * fg_floats. With a constant `dtype` each function folds to a few instructions. Stores round floats
 * to nearest even and truncate integers. Nothing outside the elements named is touched. */
#pragma once

#include "kernels/cpu/simd.h"

typedef uint16_t fg_halves __attribute__((vector_size(2 * FG_LANES)));
typedef uint8_t fg_bytes __attribute__((vector_size(FG_LANES)));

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

FG_INLINE fg_bits fg_extend_halves(fg_halves halves)
{
#if FG_LANES == 16
    return (fg_bits)_mm512_cvtepu16_epi32((__m256i)halves);
#elif FG_LANES == 8
    return (fg_bits)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, fg_bits);
#endif
}

/* Each lane is below 65536. */
FG_INLINE fg_halves fg_pack_halves(fg_bits bits)
{
#if FG_LANES == 8
    __m256i both = (__m256i)bits;
    return (fg_halves)_mm_packus_epi32(_mm256_castsi256_si128(both),
                                       _mm256_extracti128_si256(both, 1));
#else
    return __builtin_convertvector(bits, fg_halves);
#endif
}

FG_INLINE fg_floats fg_from_f16(fg_halves halves)
{
#if FG_LANES == 16
    return _mm512_cvtph_ps((__m256i)halves);
#elif FG_LANES == 8
    return _mm256_cvtph_ps((__m128i)halves);
#else
    fg_bits bits = fg_extend_halves(halves);
    fg_ints magnitude = (fg_ints)(bits & 0x7fff);
    fg_ints normal = (magnitude << 13) + (112 << 23);
    normal |= (magnitude >= 0x7c00) & 0x7f800000;
    fg_floats subnormal = __builtin_convertvector(magnitude, fg_floats) * 0x1p-24f;
    fg_floats value = fg_select(magnitude < 0x400, subnormal, (fg_floats)normal);
    return (fg_floats)((fg_bits)value | (bits & 0x8000) << 16);
#endif
}

FG_INLINE fg_halves fg_to_f16(fg_floats value)
{
#if FG_LANES == 16
    return (fg_halves)_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif FG_LANES == 8
    return (fg_halves)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#else
    fg_floats size = fg_lesser(fg_abs(value), fg_splat(65536));
    fg_ints bits = (fg_ints)size;
    fg_ints normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* At 0.5 an f32's last place is a subnormal f16's, so the addition does the rounding. */
    fg_ints subnormal = (fg_ints)(size + 0.5f) & 0x7ff;
    fg_ints result = fg_select_int(size < 0x1p-14f, subnormal, normal);
    result |= fg_is_nan(value) & 0x7e00;
    return fg_pack_halves((fg_bits)result | ((fg_bits)value >> 16 & 0x8000));
#endif
}

FG_INLINE fg_floats fg_from_bf16(fg_halves halves)
{
    return (fg_floats)(fg_extend_halves(halves) << 16);
}

FG_INLINE fg_halves fg_to_bf16(fg_floats value)
{
    fg_bits bits = (fg_bits)value;
    fg_bits rounded = bits + 0x7fff + (bits >> 16 & 1);
    return fg_pack_halves((rounded | (fg_bits)fg_is_nan(value)) >> 16);
}

FG_INLINE fg_ints fg_extend_bytes(fg_dtype dtype, const void *from)
{
#if FG_LANES == 16
    __m128i bytes = _mm_loadu_si128(from);
    return (fg_ints)(dtype == FG_I8 ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#elif FG_LANES == 8
    __m128i bytes = _mm_loadl_epi64(from);
    return (fg_ints)(dtype == FG_I8 ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#else
    fg_bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    fg_ints value = __builtin_convertvector(bytes, fg_ints);
    return dtype == FG_I8 ? (value ^ 128) - 128 : value;
#endif
}

FG_INLINE fg_bytes fg_pack_bytes(fg_bits bits)
{
#if FG_LANES == 8
    __m128i halves = (__m128i)fg_pack_halves(bits & 0xff);
    return (fg_bytes)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
    return __builtin_convertvector(bits, fg_bytes);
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
#if FG_LANES == 16
    int64_t bytes = count * fg_element_bytes(dtype);
    __m512i staged = _mm512_maskz_loadu_epi8(~0ull >> (64 - bytes), from);
    return fg_load_as(dtype, &staged);
#elif FG_LANES == 8
    if (fg_element_bytes(dtype) == 4)
        return _mm256_maskload_ps(from, (__m256i)(fg_lane_numbers() < (int32_t)count));
    return fg_gather(dtype, from, 1, count);
#else
    return fg_gather(dtype, from, 1, count);
#endif
}

FG_INLINE void fg_store_part(fg_dtype dtype, void *to, fg_floats value, int64_t count)
{
    fg_floats staged = {0};
    fg_store_as(dtype, &staged, value);
    int64_t bytes = count * fg_element_bytes(dtype);
#if FG_LANES == 16
    _mm512_mask_storeu_epi8(to, ~0ull >> (64 - bytes), (__m512i)staged);
#else
    /* AVX's masked store is microcoded on AMD's processors, and slower than this. */
    size_t done = 0;
    FG_UNROLL
    for (size_t piece = sizeof staged; piece; piece /= 2) {
        if ((size_t)bytes & piece) {
            memcpy((char *)to + done, (char *)&staged + done, piece);
            done += piece;
        }
    }
#endif
}

/* The first `lanes` lanes of f32, for an epilogue in registers. Only AVX-512 may have fewer than
 * all. */
FG_INLINE fg_floats fg_finish_load(const float *from, int lanes)
{
#if FG_LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1 << lanes) - 1), from);
#else
    (void)lanes;
    return fg_load(from);
#endif
}

FG_INLINE void fg_finish_store(float *to, fg_floats value, int lanes)
{
#if FG_LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1 << lanes) - 1), value);
#else
    (void)lanes;
    fg_store(to, value);
#endif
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
