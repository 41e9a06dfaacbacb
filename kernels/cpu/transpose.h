/* Transposing in registers. */
#pragma once

#include "kernels/cpu/simd.h"

/* Transposes each 4x4 block that the four vectors' aligned runs of four lanes make. */
FG_INLINE void fg_transpose_quads(fg_floats v[4])
{
#if FG_LANES == 16
    __m512 low01 = _mm512_unpacklo_ps(v[0], v[1]), high01 = _mm512_unpackhi_ps(v[0], v[1]);
    __m512 low23 = _mm512_unpacklo_ps(v[2], v[3]), high23 = _mm512_unpackhi_ps(v[2], v[3]);
    v[0] = _mm512_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm512_shuffle_ps(low01, low23, 0xee);
    v[2] = _mm512_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm512_shuffle_ps(high01, high23, 0xee);
#elif FG_LANES == 8
    __m256 low01 = _mm256_unpacklo_ps(v[0], v[1]), high01 = _mm256_unpackhi_ps(v[0], v[1]);
    __m256 low23 = _mm256_unpacklo_ps(v[2], v[3]), high23 = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    v[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm256_shuffle_ps(high01, high23, 0xee);
#else
    fg_floats low01 = {v[0][0], v[1][0], v[0][1], v[1][1]};
    fg_floats high01 = {v[0][2], v[1][2], v[0][3], v[1][3]};
    fg_floats low23 = {v[2][0], v[3][0], v[2][1], v[3][1]};
    fg_floats high23 = {v[2][2], v[3][2], v[2][3], v[3][3]};
    v[0] = (fg_floats){low01[0], low01[1], low23[0], low23[1]};
    v[1] = (fg_floats){low01[2], low01[3], low23[2], low23[3]};
    v[2] = (fg_floats){high01[0], high01[1], high23[0], high23[1]};
    v[3] = (fg_floats){high01[2], high01[3], high23[2], high23[3]};
#endif
}

FG_INLINE void fg_transpose(fg_floats v[FG_LANES])
{
    FG_UNROLL
    for (int i = 0; i < FG_LANES; i += 4)
        fg_transpose_quads(v + i);
#if FG_LANES == 16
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
#elif FG_LANES == 8
    FG_EACH (i, 4) {
        __m256 low = _mm256_permute2f128_ps(v[i], v[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
        v[i] = low;
    }
#endif
}
