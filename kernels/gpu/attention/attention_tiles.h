// Brings tiles of q, k and v to shared memory, from any strides and any float type.
//
// The prelude defines Element, the type that is multiplied, and for each operand a Source<slot>:
//   RUN            adjacent features in one aligned access; it divides their number
//   TOKENS_FIRST   neighbouring threads read neighbouring tokens, not features
#pragma once

#include "kernels/gpu/attention/attention_pieces.h"
#include "kernels/gpu/gemm/matrix.h"
#if FG_HAS(FG_ASYNC_COPY)
#include "kernels/gpu/gemm/ptx_ampere.h"
#endif

// Sixteen bytes between rows put the same column of eight rows in different banks.
template <int ROWS, int COLUMNS> struct SharedTile {
    alignas(16) Element at[ROWS][COLUMNS + 16 / sizeof(Element)];
};

// One head of an operand that has FEATURES features.
template <int SLOT, int FEATURES> struct Head {
    typedef typename Slot<SLOT>::Type T;
    static constexpr int RUN = Source<SLOT>::RUN;
    static constexpr bool TOKENS_FIRST = Source<SLOT>::TOKENS_FIRST;
    const T *first;
    Index token_stride, feature_stride, tokens;

    FG_DEVICE Head(const fg_gpu_tensors &tensors, Index batch, Index head, i64 length)
    {
        const long long *strides = tensors.stride[SLOT];
        first = (const T *)tensors.pointer[SLOT] +
                (batch * Index(strides[AXIS_BATCH]) + head * Index(strides[AXIS_HEAD]));
        token_stride = Index(strides[AXIS_TOKEN]);
        feature_stride = RUN > 1 ? 1 : Index(strides[AXIS_FEATURE]);
        tokens = Index(length);
    }

    // One thread's run in a tile of ROWS tokens and COLUMNS features.
    template <int ROWS, int COLUMNS> struct Run {
        static constexpr int ACROSS = COLUMNS / RUN, TOTAL = ROWS * ACROSS;
        static constexpr int TURNS = (TOTAL + THREADS - 1) / THREADS;
        int row, column;
        bool exists, inside;
        const T *from;

        FG_DEVICE Run(const Head &head, int turn, Index token, int feature)
        {
            const unsigned number = threadIdx.x + turn * THREADS;
            const bool in_step = !TOKENS_FIRST && THREADS % ACROSS == 0;
            row = TOKENS_FIRST ? number % ROWS
                  : in_step    ? threadIdx.x / ACROSS + turn * (THREADS / ACROSS)
                               : number / ACROSS;
            column =
                RUN * (TOKENS_FIRST ? number / ROWS : (in_step ? threadIdx.x : number) % ACROSS);
            exists = turn < TURNS && (TOTAL % THREADS == 0 || number < TOTAL);
            inside = exists && token + row < head.tokens &&
                     ((FEATURES && FEATURES % COLUMNS == 0) || feature + column < FEATURES);
            from = head.first + (inside ? (token + row) * head.token_stride +
                                              (feature + column) * head.feature_stride
                                        : 0);
        }
    };

    template <int ROWS, int COLUMNS, class Store>
    FG_DEVICE void through_registers(Index token, int feature, Store store) const
    {
        typedef Run<ROWS, COLUMNS> Own;
        constexpr int TOGETHER = Own::TURNS < 4 ? Own::TURNS : 4;
#pragma unroll 1
        for (int turn = 0; turn < Own::TURNS; turn += TOGETHER) {
            Sealed<T, RUN> held[TOGETHER];
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) {
                const Own run(*this, turn + i, token, feature);
                held[i] = load_or_zero<RUN>(run.from, run.inside);
            }
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) {
                const Own run(*this, turn + i, token, feature);
                if (run.exists)
                    store(run.row, run.column, converted(held[i].open()));
            }
        }
    }

    static FG_DEVICE Pack<Element, RUN> converted(const Pack<T, RUN> &given)
    {
        if constexpr (same_type<T, Element>) {
            return given;
        } else {
            Pack<Element, RUN> wide;
#pragma unroll
            for (int i = 0; i < RUN; i++)
                wide.at[i] = widen(given.at[i]);
            return wide;
        }
    }

    // Starts to fill a tile from that token and feature on, with zeros past the last of either.
    template <int ROWS, int COLUMNS>
    FG_DEVICE void fetch(SharedTile<ROWS, COLUMNS> &tile, Index token, int feature) const
    {
#if FG_HAS(FG_ASYNC_COPY)
        if constexpr (same_type<T, Element> && RUN * sizeof(T) == 16) {
#pragma unroll 8
            for (int turn = 0; turn < Run<ROWS, COLUMNS>::TURNS; turn++) {
                const Run<ROWS, COLUMNS> run(*this, turn, token, feature);
                if (run.exists)
                    copy_start(&tile.at[run.row][run.column], run.from, run.inside);
            }
            return;
        }
#endif
        through_registers<ROWS, COLUMNS>(token, feature,
                                         [&](int row, int column, const Pack<Element, RUN> &run) {
                                             store_pack(&tile.at[row][column], run);
                                         });
    }

    // The same for a tile that has a row for each feature.
    template <int COLUMNS, int ROWS>
    FG_DEVICE void fetch_transposed(SharedTile<COLUMNS, ROWS> &tile, Index token, int feature) const
    {
        through_registers<ROWS, COLUMNS>(token, feature,
                                         [&](int row, int column, const Pack<Element, RUN> &run) {
#pragma unroll
                                             for (int i = 0; i < RUN; i++)
                                                 tile.at[column + i][row] = run.at[i];
                                         });
    }
};

// Every thread's fetches have arrived, and every thread is done with what it read before.
FG_DEVICE void await_tiles()
{
#if FG_HAS(FG_ASYNC_COPY)
    copies_commit();
    copies_wait<0>();
#endif
    __syncthreads();
}
