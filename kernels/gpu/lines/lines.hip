// Reductions, norms and softmax over the axes in the mask ALONG.
//
// Threads read packs of WIDTH elements along the last axis. If that is one of ALONG, a pack lies in
// one line and neighbouring threads share the line. Otherwise it crosses WIDTH lines, and
// neighbours take neighbouring packs. Either way a partition of MEMBERS threads has a tile: the
// packs of the same lines. It takes them a chunk at a time, HELD for each thread. The last chunk
// stays in registers, so a line that is no longer is read only once. If CLUSTERED, each work-group
// of a cluster has a part of the tile, and so a line several times as long is read only once.
#include "kernels/gpu/lines/line_tally.h"
#if CLUSTERED
#include "kernels/gpu/lines/line_cluster.h"
#endif

constexpr int INNER = RANK - 1;
constexpr bool ACROSS = !(ALONG >> INNER & 1) && PHASE != FG_PHASE_JOIN;
constexpr int LINES = ACROSS ? WIDTH : 1, CHUNK = MEMBERS * HELD;

typedef Partitions<THREADS, MEMBERS, !ACROSS> Partition;
typedef fg_gpu_line_parameters Parameters;

// Sets the coordinates in MASK to those of the pack with that number among them.
template <unsigned MASK>
FG_DEVICE void locate_among(Index pack, const fg_gpu_space &space, Index (&at)[RANK])
{
#pragma unroll
    for (int axis = INNER; axis >= 0; axis--)
        if (MASK >> axis & 1)
            at[axis] = (MASK & ((1u << axis) - 1) ? divide(pack, space.pieces[axis]) : pack) *
                       (axis == INNER ? WIDTH : 1);
}

FG_DEVICE int count_at(const Parameters &p, const Index (&at)[RANK])
{
    return RAGGED ? count_before(p.space.shape[INNER], at[INNER], WIDTH) : WIDTH;
}

// A partition's share of a tile. One past the last tile repeats it, and stores nothing.
struct Share {
    Index at[RANK]; // 0 along ALONG
    Index tile, part, first, end;
    bool real;

    FG_DEVICE void move_to(const Parameters &p, Index wanted)
    {
        real = wanted < Index(p.tiles);
        tile = real ? wanted : Index(p.tiles) - 1;
        locate_among<~ALONG &((1u << RANK) - 1)>(tile, p.space, at);
    }

    FG_DEVICE Index column(const Parameters &p) const
    {
        Index number = 0;
#pragma unroll
        for (int axis = 0; axis < RANK; axis++)
            number += ALONG >> axis & 1 ? 0 : at[axis] * Index(p.column_strides[axis]);
        return number;
    }

    FG_DEVICE int lines(const Parameters &p) const { return ACROSS ? count_at(p, at) : 1; }

    // Finds this thread's pack k of a chunk, or else the last of the share and gives false.
    FG_DEVICE bool find(const Parameters &p, Index chunk, int k, Index (&pack)[RANK]) const
    {
        const Index step = chunk + k * MEMBERS + Partition::member();
#pragma unroll
        for (int axis = 0; axis < RANK; axis++)
            pack[axis] = at[axis];
        locate_among<ALONG>(least(step, end - 1), p.space, pack);
        return step < end;
    }
};

// Every load comes before the first store, so that they are all in flight together.
template <bool STORES>
FG_DEVICE void read(const Parameters &p, const Share &share, Index chunk,
                    Sample (&terms)[HELD][WIDTH])
{
    constexpr unsigned loads = Before::loads | Partner::loads | (STORES ? Early::loads : 0);
    Values<loads | (STORES ? Early::stores : 0), WIDTH> values[HELD];
    Index at[HELD][RANK];
    bool inside[HELD];
#pragma unroll
    for (int k = 0; k < HELD; k++) {
        inside[k] = share.find(p, chunk, k, at[k]);
        load<loads, INNER>(p.tensors, at[k], values[k], count_at(p, at[k]));
    }
    // Registers hold one chunk, so the cache is asked for the next: ahead while measuring, and
    // behind on the way back.
    if constexpr (PREFETCHES) {
        const Index later = greatest(chunk + (STORES ? CHUNK : -CHUNK), share.first);
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            Index there[RANK];
            share.find(p, later, k, there);
            prefetch_slots<loads & ~still_slots<loads, ALONG>>(p.tensors, there);
        }
    }
    // After a tile's last chunk comes the first of a tile that is about to start.
    if constexpr (LOOKS_AHEAD && STORES) {
        const bool last = chunk + CHUNK >= share.end;
        Share next = share;
        if (last)
            next.move_to(p, share.tile + Index(p.tiles_ahead));
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            Index there[RANK];
            next.find(p, last ? share.first : chunk + CHUNK, k, there);
            prefetch_slots<loads & ~still_slots<loads, ALONG>>(p.tensors, there);
        }
    }
#pragma unroll
    for (int k = 0; k < HELD; k++) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            terms[k][i] = {Before::apply(values[k], i, 0, 0), Partner::apply(values[k], i, 0, 0)};
            if constexpr (STORES)
                Early::apply(values[k], i, 0, 0);
        }
        if constexpr (STORES)
            if (inside[k] && share.real)
                store<Early::stores, INNER>(p.tensors, at[k], values[k], count_at(p, at[k]));
    }
}

// Shows one line's elements in the chunk to visit(term, partner, counts, place).
template <class Visit>
FG_DEVICE void visit_chunk(const Parameters &p, const Share &share, Index chunk,
                           const Sample (&terms)[HELD][WIDTH], int line, Visit visit)
{
#pragma unroll
    for (int k = 0; k < HELD; k++) {
        Index at[RANK];
        const bool inside = share.find(p, chunk, k, at);
        const Index step = chunk + k * MEMBERS + Partition::member();
        if constexpr (ACROSS) {
            visit(terms[k][line].term, terms[k][line].partner, inside, step);
        } else {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                visit(terms[k][i].term, terms[k][i].partner, inside && i < count_at(p, at),
                      step * WIDTH + i);
        }
    }
}

// Takes the chunks after `chunk` into the moments, a run of them at a time.
FG_DEVICE Index measure_deviations(const Parameters &p, const Share &share, Index chunk,
                                   Sample (&terms)[HELD][WIDTH], Tally (&tallies)[LINES])
{
    constexpr int RUN = 16;
    while (chunk + CHUNK < share.end) {
        Deviations deviations[LINES] = {};
        f32 count = 0;
#pragma unroll 1
        for (int turn = 0; turn < RUN && chunk + CHUNK < share.end; turn++) {
            chunk += CHUNK;
            read<true>(p, share, chunk, terms);
#pragma unroll
            for (int line = 0; line < LINES; line++)
                visit_chunk(p, share, chunk, terms, line, [&](Term x, f32, bool counts, Index) {
                    deviations[line].add(tallies[line], f32(x), counts);
                    count += line == 0 && counts;
                });
        }
#pragma unroll
        for (int line = 0; line < LINES; line++)
            deviations[line].merge_into(tallies[line], count);
    }
    return chunk;
}

// Leaves the last chunk in `terms`, and gives its first step.
FG_DEVICE Index measure_share(const Parameters &p, const Share &share, Sample (&terms)[HELD][WIDTH],
                              Tally (&tallies)[LINES])
{
    for (Index chunk = share.first;; chunk += CHUNK) {
        read<true>(p, share, chunk, terms);
#pragma unroll
        for (int line = 0; line < LINES; line++) {
            const Tally tally =
                measure([&](auto visit) { visit_chunk(p, share, chunk, terms, line, visit); });
            if (chunk == share.first)
                tallies[line] = tally;
            else
                merge(tallies[line], tally);
        }
        if constexpr (STATISTIC_MOMENTS && ACROSS)
            return measure_deviations(p, share, chunk, terms, tallies);
        if (chunk + CHUNK >= share.end)
            return chunk;
    }
}

// Goes back from `last`, so that what is read again is what the cache saw most lately.
FG_DEVICE void apply_share(const Parameters &p, const Share &share, Index last, bool held,
                           Sample (&terms)[HELD][WIDTH], const Tally (&tallies)[LINES])
{
    Conclusion conclusions[LINES];
#pragma unroll
    for (int line = 0; line < LINES; line++)
        conclusions[line] = conclude(p, tallies[line]);
    constexpr unsigned PER_LINE = still_slots<Element::loads, ALONG>;
    ValuesOf<Element, WIDTH> per_line;
    load<PER_LINE, INNER>(p.tensors, share.at, per_line, ACROSS ? share.lines(p) : WIDTH);
    for (Index chunk = last; chunk >= share.first; chunk -= CHUNK) {
        if (!held || chunk != last)
            read<false>(p, share, chunk, terms);
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            Index at[RANK];
            f32 results[WIDTH];
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                results[i] = conclusions[i % LINES].of(terms[k][i]);
            if (share.find(p, chunk, k, at))
                finish<Element, PER_LINE, INNER>(p.tensors, at, per_line, results, count_at(p, at));
        }
    }
}

FG_DEVICE void store_statistics(const Parameters &p, const Share &share,
                                const Tally (&tallies)[LINES])
{
    Outcome statistics[LINES];
    f32 seconds[LINES], variances[LINES];
#pragma unroll
    for (int line = 0; line < LINES; line++) {
        statistics[line] = statistic_of(p, tallies[line]);
        seconds[line] = second_of(p, tallies[line]);
        variances[line] = tallies[line].spread / f32(greatest<i64>(p.length - 1, 1));
    }
    run<Statistic, INNER>(p.tensors, share.at, statistics, share.lines(p));
    run<Second, INNER>(p.tensors, share.at, seconds, share.lines(p));
    run<SampleVariance, INNER>(p.tensors, share.at, variances, share.lines(p));
}

FG_DEVICE void work(const Parameters &p, const Share &share)
{
    const bool speaks = share.real && Partition::member() == 0;
    const Index column = share.column(p), parts = Index(p.parts.value);
    Tally *const partials = (Tally *)p.partials, *const totals = (Tally *)p.totals;
#if CLUSTERED
    __shared__ Exchange<Partition, LINES> exchange;
    exchange.open(int(parts));
#endif
    Tally tallies[LINES];
    Sample terms[HELD][WIDTH];
    Index last = share.first + (share.end - 1 - share.first) / CHUNK * CHUNK;
    if constexpr (PHASE == FG_PHASE_JOIN) {
        const Index count = parts * Index(p.columns.value);
        tallies[0] = empty_tally();
#if MEASURED
        const fg_gpu_moments *const all = (const fg_gpu_moments *)p.partials + i64(column) * count;
#pragma unroll 4
        for (Index i = Partition::member(); i < count; i += MEMBERS) {
            const fg_gpu_moments part = all[i];
            merge(tallies[0], {part.mean, part.rest, part.squares, 0, part.count});
        }
#else
        for (Index i = Partition::member(); i < count; i += MEMBERS)
            merge(tallies[0], partials[column * count + i]);
#endif
    } else if constexpr (PHASE == FG_PHASE_FINISH) {
        // There are no more parts than members.
#pragma unroll
        for (int line = 0; line < LINES; line++) {
            const Index own = (column + least(line, share.lines(p) - 1)) * parts;
            const Tally posted = partials[own + least<Index>(Partition::member(), parts - 1)];
            tallies[line] = Partition::member() < parts ? posted : empty_tally();
        }
    } else if constexpr (PHASE != FG_PHASE_APPLY) {
        last = measure_share(p, share, terms, tallies);
    }
    if constexpr (PHASE != FG_PHASE_APPLY)
        join<Partition>(tallies);
#if CLUSTERED
    exchange.join_parts(int(share.part), int(parts), tallies);
#endif
#pragma unroll
    for (int line = 0; line < LINES; line++) {
        if constexpr (PHASE == FG_PHASE_MEASURE) {
            if (speaks && line < share.lines(p))
                partials[(column + line) * parts + share.part] = tallies[line];
        } else if constexpr (PHASE == FG_PHASE_APPLY) {
            Index whole_line = column + least(line, share.lines(p) - 1);
            divide(whole_line, p.columns);
            tallies[line] = totals[whole_line];
        }
    }
    if (PHASE == FG_PHASE_JOIN && speaks)
        totals[column] = tallies[0];
    if (PHASE != FG_PHASE_MEASURE && PHASE != FG_PHASE_APPLY && speaks && share.part == 0)
        store_statistics(p, share, tallies);
    if constexpr (PHASE != FG_PHASE_MEASURE && PHASE != FG_PHASE_JOIN && Element::stores != 0)
        if (share.real)
            apply_share(p, share, last, PHASE == FG_PHASE_WHOLE, terms, tallies);
}

FG_KERNEL(THREADS) KERNEL(FG_PARAMETERS(fg_gpu_line_parameters) p)
{
    constexpr bool shared = PHASE == FG_PHASE_WHOLE ? CLUSTERED : PHASE != FG_PHASE_JOIN;
    wait_for_earlier_launch();
    const Index last_tile = Index(p.tiles) - 1;
    const Index groups = (last_tile / Partition::count + 1) * (shared ? Index(p.parts.value) : 1);
    for (Index group = blockIdx.x; group < groups; group += gridDim.x) {
        Share share = {};
        Index tile = group;
        share.part = shared ? divide(tile, p.parts) : 0;
        share.move_to(p, tile * Partition::count + Partition::partition());
        share.first = share.part * Index(p.part_steps);
        share.end = least(share.first + Index(p.part_steps), Index(p.steps));
        work(p, share);
        if (CLUSTERED) // the grid has room for all
            break;
    }
}
