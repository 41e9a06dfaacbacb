// Stores a wave's sums of weighted values: through the epilogue, or for attention_join.hip.
// The prelude defines SLICE, the features of v in a piece.
#pragma once

#include "kernels/gpu/attention/attention_softmax.h"

constexpr int SLICE_TILES = SLICE / TILE;

// Calls visit(pair, count) for each of a row's runs of Unit::PAIR sums from FIRST_TILE on, with
// at[AXIS_FEATURE] set. `count` of them exist.
template <int FIRST_TILE, class Visit>
FG_DEVICE void for_each_pair(const Sum (&sums)[SLICE_TILES], int row, Index first_feature,
                             Index (&at)[RANK], Visit visit)
{
#pragma unroll
    for (int i = FIRST_TILE * SUMS; i < SLICE_TILES * SUMS; i += Unit::PAIR) {
        at[AXIS_FEATURE] = first_feature + i / SUMS * TILE + Unit::column(i % SUMS);
        const int count =
            VALUE_FEATURES % SLICE ? VALUE_FEATURES - int(afresh(at[AXIS_FEATURE])) : Unit::PAIR;
        if (lane_row_of(i) != row || count <= 0)
            continue;
        f32 pair[Unit::PAIR];
#pragma unroll
        for (int j = 0; j < Unit::PAIR; j++)
            pair[j] = sums[i / SUMS].at[i % SUMS + j];
        visit(pair, least(count, int(Unit::PAIR)));
    }
}

// Where the epilogue reads nothing and has one 16-bit result, four lanes that have a pair in each
// 16 bytes of two tiles trade them, and each stores 16 bytes.
constexpr int RESULT = first_slot<After::stores>;
constexpr bool TRADES = Unit::PAIR == 2 && !After::loads && After::stores == 1u << RESULT &&
                        sizeof(Slot<RESULT>::Type) == 2 && VALUE_FEATURES % 8 == 0 &&
                        access_width<RESULT, AXIS_FEATURE, 8> == 8;
constexpr int TRADED_TILES = TRADES ? SLICE_TILES / 2 * 2 : 0;

template <class Words> FG_DEVICE void transpose_among_four(Words &words)
{
#pragma unroll
    for (int bit = 1; bit <= 2; bit *= 2) {
        const bool upper = lane_index() & bit;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (i & bit)
                continue;
            u32 &low = words.at[i], &high = words.at[i | bit];
            const u32 taken = shuffle(upper ? low : high, lane_index() ^ bit);
            low = upper ? taken : low;
            high = upper ? high : taken;
        }
    }
}

template <class Expr>
FG_DEVICE void store_traded(const fg_attention_parameters &p, const Sum (&sums)[SLICE_TILES],
                            int row, Index first_feature, Index (&at)[RANK], bool exists)
{
    constexpr int SLOT = first_slot<Expr::stores>;
#pragma unroll
    for (int tile = 0; tile < TRADED_TILES; tile += 2) {
        ValuesOf<Expr, 8> values;
#pragma unroll
        for (int i = 0; i < 8; i++)
            Expr::apply(values, i, sums[tile + i / 4].at[i / 2 % 2 * 4 + row * 2 + i % 2], 0);
        auto words = bit_cast<Pack<u32, sizeof values / 4>>(slot<SLOT>(values));
        transpose_among_four(words);
        at[AXIS_FEATURE] = first_feature + tile * TILE + lane_index() % 4 * 8;
        if (exists && (VALUE_FEATURES % SLICE == 0 || at[AXIS_FEATURE] < VALUE_FEATURES))
            store_pack((u32 *)address<SLOT>(p.tensors, at), words);
    }
}

FG_DEVICE void store_partials(const fg_attention_parameters &p, const Piece &piece,
                              const Softmax &rows, const Sum (&sums)[SLICE_TILES])
{
#pragma unroll
    for (int row = 0; row < LANE_ROWS; row++) {
        Index at[RANK] = {piece.corner[AXIS_BATCH], piece.corner[AXIS_HEAD], rows.query(row)};
        const f32 total = rows.whole_total(row);
        if (at[AXIS_TOKEN] >= Index(p.queries.value))
            continue;
        Partial &partial = partials_of(p, at)[piece.split];
        if (piece.corner[AXIS_FEATURE] + Unit::column(0) == 0)
            store_pack(&partial.top, Pack<f32, 2>{{rows.top[row], total}});
        // An odd number of sums is followed by padding.
        for_each_pair<0>(sums, row, piece.corner[AXIS_FEATURE], at, [&](const auto &pair, int) {
            store_pack(partial.sums + at[AXIS_FEATURE], bit_cast<Pack<f32, Unit::PAIR>>(pair));
        });
    }
}

// Every lane takes part. It leaves the sums as they are.
FG_DEVICE void store_results(const fg_attention_parameters &p, const Piece &piece,
                             const Softmax &rows, const Sum (&sums)[SLICE_TILES])
{
    if (p.splits.value > 1)
        return store_partials(p, piece, rows, sums);
#pragma unroll
    for (int row = 0; row < LANE_ROWS; row++) {
        const f32 total = rows.whole_total(row), scale = quick_reciprocal(total);
        Sum means[SLICE_TILES];
#pragma unroll
        for (int i = 0; i < SLICE_TILES * SUMS; i++)
            if (lane_row_of(i) == row)
                means[i / SUMS].at[i % SUMS] =
                    is_blank(total) ? 0 : sums[i / SUMS].at[i % SUMS] * scale;
        Index at[RANK] = {piece.corner[AXIS_BATCH], piece.corner[AXIS_HEAD], rows.query(row)};
        const Index first = piece.corner[AXIS_FEATURE];
        const bool exists = at[AXIS_TOKEN] < Index(p.queries.value);
        if constexpr (TRADES)
            store_traded<After>(p, means, row, first, at, exists);
        if (exists)
            for_each_pair<TRADED_TILES>(means, row, first, at, [&](const auto &pair, int count) {
                run<After, AXIS_FEATURE>(p.tensors, at, pair, count);
            });
    }
}
