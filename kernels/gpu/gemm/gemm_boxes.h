// gemm_hopper.hip's epilogue where TMA can move the result, and at most one operand of
// the same size, the residual. Each wave works by itself, through boxes of 16 rows in shared
// memory. A whole tile's residual arrives during the main loop, and results then take its place.
// Where that loop is too short to hide anything, three banks of boxes take turns: one receives the
// next tile's residual, and one drains the last tile's results.
#pragma once

#include "kernels/gpu/gemm/gemm_layout.h"
#include "kernels/gpu/gemm/gemm_moments.h"
#include "kernels/gpu/gemm/gemm_ring.h"

// Codes are taken in pairs, as scale_code wants them.
template <class T, int V> FG_DEVICE T element_at(const Pack<T, V> &pack, int i)
{
    if constexpr (same_type<T, u8> && V % 4 == 0) {
        const u32 pair = widen_bytes(bit_cast<Pack<u32, V / 4>>(pack).at[i / 4], i / 2 % 2, 0);
        return known_byte(bit_cast<Pack<unsigned short, 2>>(pair).at[i % 2]);
    }
    return pack.at[i];
}

// A template, so that nothing is compiled where there are no boxes.
template <class Expr> struct BoxedEpilogue {
    static constexpr int RESULT = first_slot<Expr::stores>, RESIDUAL = first_slot<PER_RESULT>;
    typedef typename Slot<RESULT>::Type Result;
    // A lane has a quarter of a box's row, as CHUNKS of V, in runs of FILTER_RUN columns.
    static constexpr int BOX_COLUMNS = BOX_BYTES / sizeof(Result),
                         ACROSS = TILE_COLUMNS / BOX_COLUMNS;
    static constexpr int V = FILTER_RUN * sizeof(Result) < 16 ? FILTER_RUN : 16 / sizeof(Result);
    static constexpr int CHUNKS = BOX_COLUMNS / 4 / V;
    static constexpr int BYTES = 16 * BOX_BYTES;

    struct FilterValues : Values<PER_FILTER, 1> {
    };
    struct alignas(16) FilterPair {
        FilterValues at[2];
    };
    struct Held : FilterValues, Values<PER_RESULT | Expr::stores, 1> {
    };

    // For MEASURES, each lane follows one word of a box's row down all the wave's rows.
    static constexpr int WORD = 4 / sizeof(Result), WORDS = BOX_BYTES / 4;
    fg_gpu_moments moments[MEASURES ? ACROSS : 1][WORD] = {};

    const fg_gemm_hopper &p;
    u8 *boxes;
    u64 *arrival;
    FilterPair *filter_values, fetched;
    int warpgroup, first_row; // this wave's, in a tile
    int row, column = -1, group = 0, parity = 0, next_box = 0, bank = 0;
    bool was_whole = true; // the last tile stored every box
    bool stale, awaited;   // the filters' values are another tile's; a residual is coming

    FG_DEVICE BoxedEpilogue(const fg_gemm_hopper &given, const Ring &ring, int wave, int wave_row)
        : p(given), boxes(ring.boxes(wave)), arrival(ring.barriers->residuals + wave),
          filter_values((FilterPair *)ring.filter_values() + wave / 4 * (TILE_COLUMNS / 2)),
          warpgroup(wave / 4), first_row(wave_row)
    {
    }

    FG_DEVICE bool is_inside(int across) const
    {
        return column + across * BOX_COLUMNS < int(p.work.filters);
    }

    FG_DEVICE void fetch_residual(const Item &item, int to_bank)
    {
        const int left = int(p.work.filters - item.column);
        const int across = least(ACROSS, (left - 1) / BOX_COLUMNS + 1);
        if (BANKS > 1 && was_whole)
            box_stores_wait<ACROSS * SUBTILES>();
        else
            box_stores_wait<0>();
        barrier_arrive_expecting(arrival, across * SUBTILES * BYTES);
#pragma unroll
        for (int box = 0; box < ACROSS * SUBTILES; box++)
            if (box / SUBTILES < across)
                box_copy_start(boxes + (to_bank * ACROSS * SUBTILES + box) * BYTES, p.residual_map,
                               arrival, int(item.column) + box / SUBTILES * BOX_COLUMNS,
                               int(item.row) + first_row + box % SUBTILES * 64, int(item.group),
                               p.streams);
    }

    // `finishes` says whether this wave may come to hold the whole sums.
    FG_DEVICE void start(const Item &item, bool first, bool finishes)
    {
        was_whole = is_inside(ACROSS - 1);
        row = int(item.row) + first_row;
        stale = column != item.column || group != item.group;
        column = int(item.column);
        group = int(item.group);
#pragma unroll
        for (int i = 0; i < 2 && stale; i++) {
            const int place = int(threadIdx.x % 128 % (TILE_COLUMNS / 2)) * 2 + i;
            const Index filter = least<Index>(column + filter_in_column<4, 2>(place, FILTER_RUN),
                                              Index(p.work.filters) - 1);
            const Index at[RANK] = {0, item.group * Index(p.work.group_filters) + filter};
            load<PER_FILTER, AXIS_C>(p.work.tensors, at, fetched.at[i]);
        }
        bank = first ? 0 : (bank + 1) % BANKS;
        if (PER_RESULT && finishes && (BANKS == 1 || first) && elect_lane())
            fetch_residual(item, 0);
        awaited = finishes;
    }

    // The whole warpgroup takes part. `next` is its next item, if there is `more`.
    FG_DEVICE void settle(const Item &next, bool more)
    {
        if (PER_FILTER && stale) {
            synchronize_warpgroup(warpgroup);
            if (threadIdx.x % 128 < TILE_COLUMNS / 2)
                filter_values[threadIdx.x % 128] = fetched;
            synchronize_warpgroup(warpgroup);
        }
        if (PER_RESULT && awaited) {
            barrier_wait(arrival, parity);
            parity ^= 1;
        }
        if (BANKS > 1 && more) {
            synchronize_wave();
            if (elect_lane())
                fetch_residual(next, (bank + 1) % BANKS);
        }
    }

    static FG_DEVICE u8 *chunk_in(u8 *box, int half, int chunk)
    {
        const int run = chunk * V / FILTER_RUN * 4 + lane_index() % 4;
        const int byte = (run * FILTER_RUN + chunk * V % FILTER_RUN) * sizeof(Result);
        return box + swizzled<BOX_BYTES>(half * 8 + lane_index() / 4, byte / 16) + byte % 16;
    }

    FG_DEVICE Pack<Result, V> compute(const Wide<Element> *sums, const FilterPair *pairs,
                                      const u8 *residual)
    {
        Pack<Result, V> results;
        f32 unrounded[V];
        typedef typename Slot<PER_RESULT ? RESIDUAL : RESULT>::Type Operand;
        const Pack<Operand, V> operands =
            PER_RESULT ? load_pack<V>((const Operand *)residual) : Pack<Operand, V>{};
#pragma unroll
        for (int i = 0; i < V; i++) {
            Held held = {pairs[i / 2].at[i % 2], {}};
            if constexpr (PER_RESULT != 0)
                slot<RESIDUAL>(held)[0] = element_at(operands, i);
            if constexpr (Expr::rounds)
                unrounded[i] = Expr::apply(held, 0, sums[i], 0);
            else
                Expr::apply(held, 0, sums[i], 0);
            results.at[i] = slot<RESULT>(held)[0];
        }
        if constexpr (Expr::rounds && V % 4 == 0) {
            Pack<u32, V / 4> words;
#pragma unroll
            for (int i = 0; i < V / 4; i++)
                words.at[i] = round_to_bytes(unrounded + 4 * i);
            return bit_cast<Pack<Result, V>>(words);
        }
        return results;
    }

    FG_DEVICE void measure_box(const u8 *box, int across, int rows)
    {
        const int word = lane_index() % WORDS;
        f32 sums[WORD] = {}, squares[WORD] = {};
#pragma unroll
        for (int r = 0; r < 16; r++) {
            const Pack<Result, WORD> pack = load_pack<WORD>(
                (const Result *)(box + swizzled<BOX_BYTES>(r, word / 4) + word % 4 * 4));
#pragma unroll
            for (int i = 0; i < WORD; i++) {
                fg_gpu_moments &own = moments[across][i];
                const f32 x = f32(widen(pack.at[i]));
                own.mean = r == 0 && own.count == 0 ? x : own.mean;
                if (r < rows) {
                    sums[i] += x - own.mean;
                    squares[i] = fmaf(x - own.mean, x - own.mean, squares[i]);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < WORD; i++)
            add_deviations(moments[across][i], sums[i], squares[i], f32(rows));
    }

    FG_DEVICE void finish_box(const Sums &sums, int across, int subtile)
    {
        u8 *box =
            boxes + (PER_RESULT ? (bank * ACROSS + across) * SUBTILES + subtile : next_box) * BYTES;
        next_box = (next_box + 1) % BOXES;
        Pack<Result, V> results[CHUNKS][2];
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const int first = (across * CHUNKS + chunk) * V;
            FilterPair pairs[V / 2];
#pragma unroll
            for (int i = 0; PER_FILTER && i < V / 2; i++)
                pairs[i] = filter_values[(first / 2 + i) * 4 + lane_index() % 4];
#pragma unroll
            for (int half = 0; half < 2; half++)
                results[chunk][half] =
                    compute(sums[2 * subtile + half] + first, pairs, chunk_in(box, half, chunk));
        }
        if constexpr (PER_RESULT == 0) {
            if (elect_lane())
                box_stores_wait<BOXES - 1>();
            synchronize_wave();
        }
#pragma unroll
        for (int i = 0; i < 2 * CHUNKS; i++)
            store_pack((Result *)chunk_in(box, i % 2, i / 2), results[i / 2][i % 2]);
        writes_publish();
        synchronize_wave();
        if (elect_lane())
            box_store_start(box, p.result_map, column + across * BOX_COLUMNS, row + subtile * 64,
                            group);
        if constexpr (MEASURES) {
            const int rows = int(p.work.rows) - (row + subtile * 64);
            if (rows >= 16)
                measure_box(box, across, 16);
            else if (rows > 0)
                measure_box(box, across, rows);
            synchronize_wave();
        }
    }

    FG_DEVICE void finish(const Sums &sums)
    {
#pragma unroll
        for (int box = 0; box < ACROSS * SUBTILES; box++)
            if (is_inside(box / SUBTILES))
                finish_box(sums, box / SUBTILES, box % SUBTILES);
    }

    // Shared memory must outlast the stores.
    FG_DEVICE void close(int wave)
    {
        if constexpr (MEASURES) {
            Index part = blockIdx.x;
            const Index first = item_at(p, part).column + lane_index() * WORD;
            divide(part, p.work.column_tiles);
#pragma unroll
            for (int i = 0; i < ACROSS * WORD; i++) {
                const Index filter = first + i / WORD * BOX_COLUMNS + i % WORD;
                if (lane_index() < WORDS && filter < Index(p.work.filters))
                    post_moments(p.work, filter, part * (4 * CONSUMERS) + wave,
                                 moments[i / WORD][i % WORD]);
            }
        }
        if (elect_lane())
            box_stores_wait<0>();
    }
};
