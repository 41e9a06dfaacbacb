// Rows too long or too few for a work-group each, in one pass over memory.
//
// A decoupled look-back: each tile posts its total in the tile states. The last of every FG_WAVE
// tiles also posts theirs on the next level, and so on, so the stretch before any tile is the join
// of less than a wave of entries from each level. Which entries those are does not depend on
// timing, so neither do the results.
//
// Tiles are handed out by ticket. A work-group thus waits only for others that are already running,
// in whatever order the device starts them. A ticket's upper half numbers the run, and each word of
// the states bears that number, so they need neither clearing nor fences.
//
// A work-group posts the total of one tile, and scans one that lies `tiles_ahead` before it. That
// one is still in the cache, and the totals before it have long been posted, so it seldom waits.
#include "kernels/gpu/scan/row_tile.h"

constexpr int LEVEL_BITS = FG_WAVE == 64 ? 6 : 5, MAX_LEVELS = 8;

// A tile's total, as it is posted: the value, and then the scale or position if there is one.
constexpr int VALUE_WORDS = sizeof(Element) / 4, POSITION_WORDS = sizeof(Index) / 4;
constexpr int WORDS = VALUE_WORDS + (After::uses_position ? POSITION_WORDS : SCALED);

struct LookBack {
    const Parameters &p;
    u32 run;
    Index tile;
    Index row_tile; // where the row that this tile continues began

    FG_DEVICE u64 *entry(int level, Index number) const
    {
#pragma unroll 1
        for (int lower = 0; lower < level; lower++)
            number += Index(p.tiles) >> lower * LEVEL_BITS;
        return p.tile_states + i64(number) * WORDS;
    }

    FG_DEVICE void post(int level, const Running &total) const
    {
        const auto value = bit_cast<Pack<u32, VALUE_WORDS>>(total.value);
        auto second = bit_cast<Pack<u32, POSITION_WORDS>>(total.position);
        if (SCALED)
            second.at[0] = bit_cast<u32>(whole_scale(total));
        u64 *to = entry(level, tile >> level * LEVEL_BITS);
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const u32 word = i < VALUE_WORDS ? value.at[i] : second.at[i - VALUE_WORDS];
            store_coherent(to + i, u64(run) << 32 | word);
        }
    }

    FG_DEVICE Running await(const u64 *from) const
    {
        Pack<u32, VALUE_WORDS> value;
        Pack<u32, POSITION_WORDS> second = {};
        // Only states that something else has overwritten can keep a tile waiting for seconds.
#pragma unroll 1
        for (int tries = 0; tries < 1 << 24; tries++) {
            bool posted = true;
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                const u64 word = load_coherent(from + i);
                posted &= u32(word >> 32) == run;
                (i < VALUE_WORDS ? value.at[i] : second.at[i - VALUE_WORDS]) = u32(word);
            }
            if (posted)
                return {bit_cast<Element>(value), bit_cast<Index>(second),
                        bit_cast<f32>(second.at[0]), -0.0f};
        }
        abandon_launch();
        return empty();
    }

    // The part of the stretch before this tile that `level` holds. A whole wave takes part.
    FG_DEVICE Running gather(int level) const
    {
        const Index own = tile >> level * LEVEL_BITS, other = own - own % FG_WAVE + lane_index();
        Running part = empty();
        if (other < own && other >= row_tile >> level * LEVEL_BITS)
            part = await(entry(level, other));
        return from_lane(scan_wave<1>(part), FG_WAVE - 1);
    }

    // Posting on a level waits for lower levels alone, or the tiles would form one long chain.
    FG_DEVICE void post_all(Running total, bool restarts) const
    {
        for (int level = 0; level < p.levels; level++) {
            if (lane_index() == 0)
                post(level, total);
            if ((tile >> level * LEVEL_BITS) % FG_WAVE != FG_WAVE - 1)
                return;
            if (!restarts)
                total = join(gather(level), total);
        }
    }
};

struct Shared {
    WaveTotals totals[2];
    Posted<MAX_LEVELS> parts;
    u64 ticket;
};

template <bool INSIDE, bool POSTS>
FG_DEVICE void take_tile(const LookBack &look_back, const Span &span, Index offset, Shared &shared)
{
    const Parameters &p = look_back.p;
    RowTile<INSIDE> tile = {p, span, look_back.tile * TILE_PACKS, offset};
    ValuesOf<Inputs, WIDTH> values[PACKS];
    tile.template load_all<Inputs>(values);
    for (int level = tile.wave(); !POSTS && level < p.levels; level += WAVES) {
        const Running part = look_back.gather(level);
        if (lane_index() == 0)
            shared.parts.set(level, part);
    }
    tile.take(values);
    tile.scan(shared.totals[POSTS]);
    if constexpr (POSTS) {
        if (tile.wave() == WAVES - 1)
            look_back.post_all(tile.total, tile.restarts);
    } else {
        Running carry = empty();
#pragma unroll 1
        for (int level = p.levels - 1; level >= 0; level--)
            carry = join(carry, shared.parts.get(level));
        tile.write(carry);
    }
}

// Posts a tile's total, or else writes its results.
template <bool POSTS>
FG_DEVICE void take_tile(const Parameters &p, const Span &span, Index number, Shared &shared)
{
    if (!is_below(number, p.tiles))
        return;
    Index place = span.offset + number * TILE;
    const Index offset = divide(place, p.length);
    const LookBack look_back = {p, u32(shared.ticket >> 32) + 1, number,
                                number - (offset + TILE - 1) / TILE};
    // A reverse scan's first tile may have a ragged pack, which passes for a row's end.
    if (offset > 0 && offset + TILE < Index(p.length.value))
        take_tile<true, POSTS>(look_back, span, offset, shared);
    else
        take_tile<false, POSTS>(look_back, span, offset, shared);
}

FG_RESIDENT_KERNEL(THREADS, RESIDENT) scan_chained(FG_PARAMETERS(Parameters) p)
{
    __shared__ Shared shared;
    const Span span = find_span(p, 0);
    const Index turns = Index(p.tiles) + p.tiles_ahead;
    wait_for_earlier_launch();
    for (Index turn = blockIdx.x; turn < turns; turn += gridDim.x) {
        // The last ticket moves the count on to the next run's first.
        if (threadIdx.x == 0 && u32(shared.ticket = atomicAdd(p.tickets, u64(1))) == u32(turns - 1))
            atomicAdd(p.tickets, (u64(1) << 32) - u64(turns));
        __syncthreads();
        const Index number = Index(u32(shared.ticket));
        take_tile<true>(p, span, number, shared);
        take_tile<false>(p, span, number - p.tiles_ahead, shared);
        if (ONE_TURN)
            return;
        __syncthreads();
    }
}
