// The matrix tile on RDNA's WMMA instructions, for waves of 32. They have no f32. See matrix.h.
#pragma once

// On gfx11 each half of the wave holds a whole operand; on gfx12 the halves share it.
constexpr int WMMA_SHARES = FG_MATRIX == FG_MATRIX_WMMA12 ? 2 : 1;

typedef f32 FloatSums __attribute__((vector_size(32)));
typedef i32 IntegerSums __attribute__((vector_size(32)));
typedef _Float16 WmmaHalves __attribute__((vector_size(32 / WMMA_SHARES)));
typedef short WmmaShorts __attribute__((vector_size(32 / WMMA_SHARES)));
typedef i32 WmmaBytes __attribute__((vector_size(16 / WMMA_SHARES)));

#if FG_MATRIX == FG_MATRIX_WMMA12
#define FG_WMMA(shape) __builtin_amdgcn_wmma_##shape##_w32_gfx12
#else
#define FG_WMMA(shape) __builtin_amdgcn_wmma_##shape##_w32
#endif

template <class T> struct WmmaMatrix : MatrixDefaults<T> {
    static constexpr int DEPTH = 32 / sizeof(T), RUN = 16 / sizeof(T);
    typedef Pack<Pack<u32, 4>, 2 / WMMA_SHARES> A;
    typedef A B;
    typedef Pack<Wide<T>, SUMS> Sum;

    template <class At> static FG_DEVICE A load_a(At at)
    {
        int lane = lane_index(), first = WMMA_SHARES == 2 ? lane / TILE : 0;
        A a;
#pragma unroll
        for (int run = 0; run < 2 / WMMA_SHARES; run++)
            a.at[run] = load_pack<4>((const u32 *)at(lane % TILE, (first + run) * RUN));
        return a;
    }
    template <class At> static FG_DEVICE B load_b(At at) { return load_a(at); }

    static FG_DEVICE int row(int i)
    {
        int half = lane_index() / TILE;
        return WMMA_SHARES == 2 ? half * SUMS + i : 2 * i + half;
    }
    static FG_DEVICE int column(int) { return lane_index() % TILE; }

    static FG_DEVICE void multiply(Sum &sum, const A &a, const B &b)
    {
        auto sums = bit_cast<typename Choose<is_float<T>, FloatSums, IntegerSums>::Type>(sum);
        if constexpr (same_type<T, f16>) {
            sums =
                FG_WMMA(f32_16x16x16_f16)(bit_cast<WmmaHalves>(a), bit_cast<WmmaHalves>(b), sums);
        } else if constexpr (same_type<T, bf16>) {
            sums =
                FG_WMMA(f32_16x16x16_bf16)(bit_cast<WmmaShorts>(a), bit_cast<WmmaShorts>(b), sums);
        } else {
            auto x = bit_cast<Pack<WmmaBytes, 2>>(a), w = bit_cast<Pack<WmmaBytes, 2>>(b);
#pragma unroll
            for (int i = 0; i < 2; i++)
                sums = FG_WMMA(i32_16x16x16_iu8)(same_type<T, i8>, x.at[i], true, w.at[i], sums,
                                                 false);
        }
        sum = bit_cast<Sum>(sums);
    }
};

template <class T, int MATH>
using Matrix = typename Choose<same_type<T, f32>, PlainMatrix<T>, WmmaMatrix<T>>::Type;
