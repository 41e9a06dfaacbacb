// What the implicit_gemm kernels do around their main loops: finding an item's tile, joining split
// sums, and running the epilogue from registers.
//
// The prelude defines TILE_ROWS, TILE_COLUMNS, and:
//   GROUP_RUNS     how many of the work's runs there are
//   FILTER_RUN     adjacent filters that a lane should hold
//   RESULT_RUN     adjacent filters in one access; it divides their number
//   RESULT_AXES    the mask of the epilogue's axes that rows run over, after merging
//   MEASURES       whether it leaves the moments of each channel that it stores
#pragma once

#include "kernels/gpu/device/expression.h"
#include "kernels/gpu/gemm/gemm_parameters.h"

constexpr int AXIS_N = 0, AXIS_C = 1, AXIS_D = 2, RANK = 5;
// The slots that the epilogue reads: those that are the same in every row, and the rest.
constexpr unsigned PER_FILTER = still_slots<After::loads, ~(1u << AXIS_C)>;
constexpr unsigned PER_RESULT = After::loads & ~PER_FILTER;

struct Item {
    Index tile, group, row, column;
    Index first_block, blocks;
    int split;
};

FG_DEVICE Item item_at(const fg_gemm_work &work, Index index)
{
    Item item;
    item.split = int(divide(index, work.splits));
    if (work.backwards)
        index = Index(work.items) - 1 - index;
    item.tile = index;
    item.column = divide(index, work.column_tiles) * TILE_COLUMNS;
    const Index near_group = divide(index, work.near_groups);
    fg_gemm_run run = work.runs[0];
#pragma unroll
    for (int i = 1; i < GROUP_RUNS; i++)
        if (index >= Index(work.runs[i].first_row_tile))
            run = work.runs[i];
    index -= Index(run.first_row_tile);
    item.row = divide(index, run.row_tiles) * TILE_ROWS;
    item.group = Index(run.first_group) + index + near_group;
    item.first_block =
        item.split * Index(work.split_blocks) + least(item.split, work.longer_splits);
    item.blocks = Index(work.split_blocks) + (item.split < work.longer_splits);
    return item;
}

FG_DEVICE f32 add_sums(f32 a, f32 b) { return a + b; }
FG_DEVICE i32 add_sums(i32 a, i32 b) { return i32(u32(a) + u32(b)); }

// A lane's sums in the order of NVIDIA's registers: two rows of two columns at a time.
template <class Sum, int ROWS, int COLUMNS> FG_DEVICE Sum &sum_at(Sum (&sums)[ROWS][COLUMNS], int i)
{
    if (ROWS % 2 || COLUMNS % 2)
        return sums[i / COLUMNS][i % COLUMNS];
    return sums[i / (2 * COLUMNS) * 2 + i / 2 % 2][i % (2 * COLUMNS) / 4 * 2 + i % 2];
}

template <class Sum, int ROWS, int COLUMNS>
FG_DEVICE Pack<Sum, 4> four_sums(Sum (&sums)[ROWS][COLUMNS], int i)
{
    return {{sum_at(sums, i), sum_at(sums, i + 1), sum_at(sums, i + 2), sum_at(sums, i + 3)}};
}

// Adds `parts` waves' sums, which lie one after another as packs of four from each lane in turn.
template <class Sum, int ROWS, int COLUMNS>
FG_DEVICE void add_parts(Sum (&sums)[ROWS][COLUMNS], const Sum *from, int parts)
{
    constexpr int COUNT = ROWS * COLUMNS, TOGETHER = COUNT < 64 ? 64 / COUNT : 1;
#pragma unroll TOGETHER
    for (int part = 0; part < parts; part++, from += COUNT * FG_WAVE) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            Pack<Sum, 4> pack = load_pack<4>(from + i * FG_WAVE);
#pragma unroll
            for (int j = 0; j < 4; j++)
                sum_at(sums, i + j) = add_sums(sum_at(sums, i + j), pack.at[j]);
            // So many sums leave no registers for all their loads at once.
            if (FG_AMD && COUNT > 64 && i % 32 == 28)
                keep_order();
        }
    }
}

// Each wave leaves its share in memory, and the last to do so for its part of the tile adds them
// all in order, whichever that wave is. Gives whether `sums` are now whole.
template <int WAVES, class Sum, int ROWS, int COLUMNS>
FG_DEVICE bool join_shares(const fg_gemm_work &work, Index tile, int share, int wave,
                           Sum (&sums)[ROWS][COLUMNS])
{
    constexpr int COUNT = ROWS * COLUMNS;
    if (work.shares == 1)
        return true;
    const Index part = tile * WAVES + wave;
    Sum *partial = (Sum *)work.partial_sums + i64(part) * work.shares * (COUNT * FG_WAVE);
    partial += lane_index() * 4;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        store_pack(partial + (share * COUNT + i) * FG_WAVE, four_sums(sums, i));
    __threadfence();
    u32 earlier = shuffle(0u, 0); // every lane has passed its fence
    if (afresh(lane_index()) == 0)
        earlier = atomicAdd(work.arrivals + part, 1u);
    if (shuffle(earlier, 0) != u32(work.shares - 1))
        return false;
    __threadfence();
    if (afresh(lane_index()) == 0)
        work.arrivals[part] = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sum_at(sums, i) = 0;
    add_parts(sums, partial, work.shares);
    return true;
}

// Fills in every coordinate but the channel.
FG_DEVICE void locate_row(const fg_gemm_work &work, Index row, Index (&at)[RANK])
{
#pragma unroll
    for (int axis = RANK - 1; axis >= AXIS_D; axis--) {
        bool outermost = (RESULT_AXES & ((1 << axis) - 1)) == 0;
        at[axis] = !(RESULT_AXES >> axis & 1) ? 0
                   : outermost                ? row
                                              : divide(row, work.result_sizes[axis - AXIS_D]);
    }
    at[AXIS_N] = RESULT_AXES & 1 ? row : 0;
}

// The epilogue of one lane's ROWS x COLUMNS sums, whose columns are runs of RUN adjacent filters,
// RUN * LANES_ACROSS apart. Operands are fetched ahead into about REGISTERS registers.
template <int ROWS, int COLUMNS, int LANES_ACROSS, int RUN, int REGISTERS> struct Epilogue {
    static constexpr int V = RESULT_RUN < RUN ? RESULT_RUN : RUN, STEPS = COLUMNS / V;
    struct FilterValues : Values<PER_FILTER, V> {
    };
    struct ResultValues : Values<PER_RESULT, V> {
    };
    struct Held : FilterValues, ResultValues, Values<After::stores, V> {
    };
    static constexpr int FITTING = REGISTERS / (ROWS * ((sizeof(ResultValues) + 3) / 4));
    static constexpr int AHEAD = FITTING < 1 ? 1 : FITTING < STEPS ? FITTING : STEPS;
    static constexpr int FILTERS_AHEAD = STEPS * sizeof(FilterValues) <= 4 * REGISTERS ? STEPS : 1;

    const fg_gemm_work &work;
    Index at[ROWS][RANK];
    bool inside[ROWS];
    Index first_filter, group_start;
    FilterValues filter_values[STEPS];
    ResultValues result_values[STEPS][ROWS];

    // row(r) counts from the group's first. `column`, the wave's first, counts from the tile's.
    template <class Row>
    FG_DEVICE Epilogue(const fg_gemm_work &given, const Item &item, Row row, int column)
        : work(given)
    {
        group_start = item.group * Index(work.group_filters);
        first_filter = item.column + column + lane_index() % LANES_ACROSS * RUN;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            inside[r] = row(r) < Index(work.rows);
            locate_row(work, item.group * Index(work.group_rows) + (inside[r] ? row(r) : 0), at[r]);
        }
    }

    FG_DEVICE Index filter(int step) const
    {
        return first_filter + step * V / RUN * (RUN * LANES_ACROSS) + step * V % RUN;
    }

    // Places past the edge read the first row or filter, which spares a branch.
    FG_DEVICE auto &place(int step, int r)
    {
        at[r][AXIS_C] = group_start + (filter(step) < Index(work.filters) ? filter(step) : 0);
        return at[r];
    }

    FG_DEVICE void fetch_filters(int step)
    {
        load<PER_FILTER, AXIS_C>(work.tensors, place(step, 0), filter_values[step]);
    }

    FG_DEVICE void fetch_results(int step)
    {
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            load<PER_RESULT, AXIS_C>(work.tensors, place(step, r), result_values[step][r]);
    }

    // Starts the first loads. It may come before the main loop, which then hides their latency.
    FG_DEVICE void prefetch()
    {
#pragma unroll
        for (int step = 0; step < FILTERS_AHEAD; step++)
            fetch_filters(step);
#pragma unroll
        for (int step = 0; step < AHEAD; step++)
            fetch_results(step);
    }

    // WHOLE says that no place is past the edge, so stores need no branches between them.
    // For MEASURES, the results take the place of the sums, as they were stored.
    template <bool WHOLE = false, class Sum> FG_DEVICE void finish(Sum (&sums)[ROWS][COLUMNS])
    {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step + FILTERS_AHEAD < STEPS)
                fetch_filters(step + FILTERS_AHEAD);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                Held held = {filter_values[step], result_values[step][r], {}};
#pragma unroll
                for (int i = 0; i < V; i++) {
                    After::apply(held, i, sums[r][step * V + i], 0);
                    if constexpr (MEASURES)
                        sums[r][step * V + i] = widen(slot<first_slot<After::stores>>(held)[i]);
                }
                Values<After::stores, V> results = held;
                if (WHOLE || (inside[r] && filter(step) < Index(work.filters)))
                    store<After::stores, AXIS_C>(work.tensors, place(step, r), results);
            }
            if (step + AHEAD < STEPS)
                fetch_results(step + AHEAD);
        }
    }
};
