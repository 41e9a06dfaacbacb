// Scans along the last axis, with the rows laid end to end so that every access is a whole pack
// whatever their length. A tile of that sequence stays in registers: each wave holds PACKS runs of
// one pack a lane. An element's offset in its row says how far back its stretch reaches, so lanes
// exchange no flags. A reverse scan mirrors its span, and "earlier" always means in scan order.
//
// WHOLE_PACKS: the pack width divides the rows' length.
#pragma once

#include "kernels/gpu/scan/running.h"

constexpr int WAVES = THREADS / FG_WAVE, TILE_PACKS = THREADS * PACKS, TILE = TILE_PACKS * WIDTH;
typedef fg_row_scan_parameters Parameters;

struct Span {
    Index first, packs;
    // The offset in its row of the first element. A ragged last pack comes first in reverse, and
    // its spare elements then pass for the end of an earlier row.
    Index offset;
};

FG_DEVICE Span find_span(const Parameters &p, Index number)
{
    Span span = {number * Index(p.span_packs)};
    span.packs = least(Index(p.span_packs), Index(p.space.count) - span.first);
    if (REVERSE && !WHOLE_PACKS && number == Index(p.spans) - 1) {
        i32 spare = i32(p.space.count * WIDTH - p.elements);
        Index excess = spare < p.length.value ? spare : divide(spare, p.length);
        span.offset = excess ? Index(p.length.value) - excess : 0;
    }
    return span;
}

// For a whole wave with consecutive packs. Where a pack takes two accesses, as indices do, lanes
// trade halves so that neither access leaves gaps.
template <unsigned SLOTS, class Held>
FG_DEVICE void store_as_wave(const fg_gpu_tensors &tensors, const Index (&at)[RANK], Held &values)
{
    if constexpr (SLOTS != 0) {
        constexpr int I = first_slot<SLOTS>, HALF = WIDTH / 2, MIDDLE = FG_WAVE / 2;
        typedef typename Slot<I>::Type T;
        if constexpr (HALF * sizeof(T) == 16 && access_width<I, 0, WIDTH> == HALF) {
            const int lane = lane_index();
            const bool low = lane < MIDDLE, even = lane % 2 == 0;
            Pack<T, HALF> first, second;
#pragma unroll
            for (int i = 0; i < HALF; i++) {
                const T front = slot<I>(values)[i], back = slot<I>(values)[HALF + i];
                const T a = shuffle(low ? front : back, lane / 2 + (even ? 0 : MIDDLE));
                const T b = shuffle(low ? back : front, lane / 2 + (even ? MIDDLE : 0));
                first.at[i] = even ? a : b;
                second.at[i] = even ? b : a;
            }
            T *to = address<I>(tensors, at) - lane * HALF;
            store_pack(to, first);
            store_pack(to + FG_WAVE * HALF, second);
        } else {
            store<1u << I, 0>(tensors, at, values);
        }
        store_as_wave<SLOTS &(SLOTS - 1)>(tensors, at, values);
    }
}

// What the waves of a work-group tell one another.
struct WaveTotals {
    Posted<WAVES> totals;
    bool restarts[WAVES];
};

// INSIDE: no row begins in the tile, and it ends before its span does.
template <bool INSIDE> struct RowTile {
    const Parameters &p;
    const Span span;
    const Index start;  // in packs from the span's beginning
    const Index offset; // in its row, of the tile's first element

    Running elements[PACKS][WIDTH]; // in scan order
    Running earlier[PACKS];         // the stretch before each pack, as far as it lies in this wave
    Running before_wave;            // and before that, as far as it lies in this tile
    Running total;                  // the stretch that ends the tile
    bool restarts;                  // whether a row begins in the tile

    FG_DEVICE int wave() const { return threadIdx.x / FG_WAVE; }
    FG_DEVICE int in_wave(int k) const { return k * FG_WAVE + lane_index(); }
    FG_DEVICE int in_tile(int k) const { return wave() * (PACKS * FG_WAVE) + in_wave(k); }

    FG_DEVICE Index offset_after(int distance) const
    {
        const Index sum = offset + distance, length = Index(p.length.value);
        if (INSIDE)
            return sum;
        if (FG_WIDE && length > TILE)
            return sum < length ? sum : sum - length;
        i32 dividend = i32(sum);
        return divide(dividend, p.length);
    }

    // The offset in its row of element i of pack k.
    FG_DEVICE Index row_offset(int k, int i) const
    {
        if (WHOLE_PACKS || INSIDE)
            return offset_after(in_tile(k) * WIDTH) + i;
        Index along = offset_after(in_tile(k) * WIDTH);
#pragma unroll
        for (int step = 0; step < i; step++)
            along = along + 1 == Index(p.length.value) ? 0 : along + 1;
        return along;
    }

    FG_DEVICE Index last_offset(int k) const
    {
        return WHOLE_PACKS ? row_offset(k, WIDTH - 1)
                           : offset_after(in_tile(k) * WIDTH + WIDTH - 1);
    }

    // Bit i is set if element i of pack k begins a row.
    FG_DEVICE unsigned row_starts(int k) const
    {
        const Index first = row_offset(k, 0);
        if (WHOLE_PACKS || INSIDE)
            return !INSIDE && first == 0;
        return p.row_starts << (first ? least<Index>(Index(p.length.value) - first, WIDTH) : 0);
    }

    static FG_DEVICE int in_memory(int i) { return REVERSE ? WIDTH - 1 - i : i; }

    FG_DEVICE Running element(int k, int i) const
    {
        const Index along = row_offset(k, i);
        Running element = elements[k][i];
        element.position = REVERSE ? Index(p.length.value) - 1 - along : along;
        return element;
    }

    // Gives the count of pack k's elements. A pack past the span's end stands in for its last.
    FG_DEVICE int find(int k, Index (&at)[RANK]) const
    {
        const Index pack = INSIDE ? start + in_tile(k) : least(start + in_tile(k), span.packs - 1);
        locate<RANK - 1>(span.first + (REVERSE ? span.packs - 1 - pack : pack), p.space, at);
        at[RANK - 1] *= WIDTH;
        return WHOLE_PACKS || INSIDE || RANK > 1 ? WIDTH : count_before(p.elements, at[0], WIDTH);
    }

    template <class Expr> FG_DEVICE void load_all(ValuesOf<Expr, WIDTH> (&values)[PACKS]) const
    {
        Index at[PACKS][RANK];
        int counts[PACKS], fewest = WIDTH;
#pragma unroll
        for (int k = 0; k < PACKS; k++) {
            counts[k] = find(k, at[k]);
            fewest = least(fewest, counts[k]);
        }
        // One branch for all, since one for each would make each load wait for the last.
        if (fewest == WIDTH) {
#pragma unroll
            for (int k = 0; k < PACKS; k++)
                load<Expr::loads, RANK - 1>(p.tensors, at[k], values[k]);
        } else {
#pragma unroll
            for (int k = 0; k < PACKS; k++)
                load<Expr::loads, RANK - 1>(p.tensors, at[k], values[k], counts[k]);
        }
    }

    FG_DEVICE void read()
    {
        ValuesOf<Inputs, WIDTH> values[PACKS];
        load_all<Inputs>(values);
        take(values);
    }

    FG_DEVICE void take(ValuesOf<Inputs, WIDTH> (&values)[PACKS])
    {
#pragma unroll
        for (int k = 0; k < PACKS; k++)
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                elements[k][i] = make_element(values[k], in_memory(i), row_starts(k) >> i & 1, 0);
    }

    // The stretch that ends pack k, as far as it lies in the pack.
    FG_DEVICE Running pack_total(int k) const
    {
        const unsigned starts = row_starts(k);
        Running running = element(k, 0);
#pragma unroll
        for (int i = 1; i < WIDTH; i++)
            running = extend(running, element(k, i), !(starts >> i & 1));
        return running;
    }

    // Fills `earlier`, and gives the stretch that ends the wave's part.
    FG_DEVICE Running scan_packs()
    {
        Running totals[PACKS];
        int reach[PACKS]; // how many packs back that stretch goes
#pragma unroll
        for (int k = 0; k < PACKS; k++) {
            totals[k] = pack_total(k);
            reach[k] =
                INSIDE ? FG_WAVE : u32(least<Index>(last_offset(k), FG_WAVE * WIDTH)) / WIDTH;
        }
#pragma unroll
        for (int distance = 1; distance < FG_WAVE; distance *= 2) {
            if (!INSIDE && distance * WIDTH >= Index(p.length.value))
                break;
#pragma unroll
            for (int k = 0; k < PACKS; k++)
                totals[k] = extend(from_earlier_lane(totals[k], distance), totals[k],
                                   distance <= least(reach[k], lane_index()));
        }
        Running carry = empty();
#pragma unroll
        for (int k = 0; k < PACKS; k++) {
            if (k > 0)
                totals[k] = extend(carry, totals[k], reach[k] > lane_index());
            earlier[k] = choose(lane_index() > 0, from_earlier_lane(totals[k], 1), carry);
            carry = from_lane(totals[k], FG_WAVE - 1);
        }
        return carry;
    }

    // Has a barrier, and needs another before `shared` is used again.
    FG_DEVICE void scan(WaveTotals &shared)
    {
        const Running wave_total = scan_packs();
        if (lane_index() == FG_WAVE - 1) {
            shared.totals.set(wave(), wave_total);
            shared.restarts[wave()] = !INSIDE && last_offset(PACKS - 1) < TILE / WAVES;
        }
        __syncthreads();
        before_wave = total = empty();
        restarts = false;
#pragma unroll
        for (int other = 0; other < WAVES; other++) {
            before_wave = choose(other == wave(), total, before_wave);
            total = extend(total, shared.totals.get(other), INSIDE || !shared.restarts[other]);
            restarts |= !INSIDE && shared.restarts[other];
        }
    }

    // `carry` is the stretch before the tile.
    FG_DEVICE void write(const Running &carry) const
    {
        ValuesOf<After, WIDTH> values[PACKS];
        load_all<After>(values);
#pragma unroll
        for (int k = 0; k < PACKS; k++) {
            const Index reach = INSIDE ? TILE : row_offset(k, 0);
            const unsigned starts = row_starts(k);
            Running running = k > 0 ? extend(before_wave, earlier[k], reach > in_wave(k) * WIDTH)
                                    : join(before_wave, earlier[k], reach > in_wave(k) * WIDTH);
            if (!ONE_TILE)
                running = join(carry, running, reach > in_tile(k) * WIDTH);
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                advance(running, element(k, i), !(starts >> i & 1), values[k], in_memory(i));
            Index at[RANK];
            const int count = find(k, at);
            if constexpr (INSIDE && RANK == 1 && !REVERSE && !FG_AMD)
                store_as_wave<After::stores>(p.tensors, at, values[k]);
            else if (INSIDE || start + in_tile(k) < span.packs)
                store<After::stores, RANK - 1>(p.tensors, at, values[k], count);
        }
    }
};
