// A lane's share of the mask over one row of tiles.
//
// The prelude defines Element (the type that is multiplied), ATTENTION_MATH, KEYS (in a block), and
// these flags:
//   MASKED        there is a mask
//   MASK_IN_ROWS  its keys are adjacent
//   MASK_PACKED   it lies as attention_pack.hip leaves it, and its strides count tiles of queries
#pragma once

#include "kernels/gpu/attention/attention_pieces.h"
#include "kernels/gpu/gemm/matrix.h"

typedef Matrix<Element, ATTENTION_MATH> Unit;
typedef Unit::Sum Sum;

constexpr int KEY_TILES = KEYS / TILE;

// A lane's sums in a tile lie in LANE_ROWS rows.
constexpr int LANE_ROWS = SUMS * Unit::LANES_ACROSS / TILE;
FG_DEVICE int lane_row_of(int sum) { return sum / Unit::PAIR % LANE_ROWS; }

#if MASKED
// It is fetched apart from its use, so that products can run while it arrives. Past the edges it
// reads the last query or key, which spares a branch.
struct Mask {
    typedef Slot<SLOT_MASK>::Type T;
    static constexpr int RUN = !MASK_PACKED ? Unit::PAIR : SUMS * sizeof(T) > 16 ? SUMS / 2 : SUMS;
    Sealed<T, RUN> held[KEY_TILES][SUMS / RUN];

    static FG_DEVICE const T *head_of(const fg_attention_parameters &p, const Piece &piece)
    {
        const long long *strides = p.tensors.stride[SLOT_MASK];
        Index repeats = piece.corner[AXIS_BATCH];
        return (const T *)p.tensors.pointer[SLOT_MASK] +
               (divide(repeats, p.mask_batch) * Index(strides[AXIS_BATCH]) +
                piece.corner[AXIS_HEAD] * Index(strides[AXIS_HEAD]));
    }

    // read(tile, i) gives the run that starts at a lane's sum i.
    template <class Read> FG_DEVICE void fill(Read read)
    {
#pragma unroll
        for (int tile = 0; tile < KEY_TILES; tile++)
#pragma unroll
            for (int i = 0; i < SUMS; i += RUN)
                held[tile][i / RUN] = read(tile, i);
    }

    FG_DEVICE void fetch(const fg_attention_parameters &p, const Piece &piece, Index first_query,
                         Index first_key)
    {
        const long long *strides = p.tensors.stride[SLOT_MASK];
        const Index last_query = Index(p.queries.value) - 1, pitch = Index(strides[AXIS_TOKEN]);
        const int last_key = int(least(Index(p.keys) - first_key, Index(KEYS))) - 1;
        if constexpr (MASK_PACKED) {
            const T *own = head_of(p, piece) + (least(first_query, last_query) / TILE * pitch +
                                                first_key * TILE + lane_index() * SUMS);
            fill([&](int tile, int i) {
                return load_or_zero<RUN>(own + tile * TILE * TILE + i, tile * TILE <= last_key);
            });
        } else {
            const Index step = Index(strides[AXIS_FEATURE]);
            const T *block = head_of(p, piece) + first_key * step;
            auto line = [&](int i) {
                return block + least(first_query + Unit::row(i), last_query) * pitch;
            };
            if (MASK_IN_ROWS && last_key == KEYS - 1 && (RUN == 1 || p.mask_in_pairs))
                fill([&](int tile, int i) {
                    return load_or_zero<RUN>(line(i) + tile * TILE + Unit::column(i), true);
                });
            else
                fill([&](int tile, int i) {
                    Pack<T, RUN> run;
#pragma unroll
                    for (int j = 0; j < RUN; j++)
                        run.at[j] = line(i)[least(tile * TILE + Unit::column(i + j), last_key) *
                                            (MASK_IN_ROWS ? 1 : step)];
                    return bit_cast<Sealed<T, RUN>>(run);
                });
        }
    }

    FG_DEVICE void apply(const fg_attention_parameters &p, Sum (&scores)[KEY_TILES]) const
    {
#pragma unroll
        for (int tile = 0; tile < KEY_TILES; tile++) {
#pragma unroll
            for (int i = 0; i < SUMS; i++) {
                const auto element = widen(held[tile][i / RUN].open().at[i % RUN]);
                f32 &score = scores[tile].at[i];
                score = is_float<T> ? score + element : element ? score : p.mask_value;
            }
        }
    }
};
#else
struct Mask {
    FG_DEVICE void fetch(const fg_attention_parameters &, const Piece &, Index, Index) {}
    FG_DEVICE void apply(const fg_attention_parameters &, Sum (&)[KEY_TILES]) const {}
};
#endif
