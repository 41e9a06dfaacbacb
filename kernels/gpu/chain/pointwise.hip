// A 1x1 convolution that widens its channels, with a second one that is added to it (BRANCHES), the
// 1x1 that narrows them next (PROJECTS), or both.
//
// A work-group holds PIXELS pixels of each x, and makes the wide tensor a chunk of channels at a
// time. The chunk lies in a ring beside its weights: it arrives as the residual, becomes the result
// in place, and is then both projected and, for a slot STORED, copied out in whole rows.
#include "kernels/gpu/chain/pointwise_links.h"

constexpr int PIECES = CHUNK / PIECE;

#if PROJECTS
#include "kernels/gpu/chain/chain_projection.h"
#endif

FG_DEVICE u8 *middle_of(int chunk) { return area(MIDDLE_AT + u32(chunk) % STAGES * MIDDLE_BYTES); }

// Slot I is an x, whose strides already step from one result's pixel to the next.
template <int I, int TERMS, int DEPTH>
FG_DEVICE void fetch_source(const Parameters &p, const Place &place, u8 *to)
{
    constexpr int PITCH = DEPTH * sizeof(Element) + 16;
    start_copies<PIXELS * DEPTH / PIECE>([&](u32 i) {
        const int channel = i % (DEPTH / PIECE) * PIECE, pixel = i / (DEPTH / PIECE);
        Index at[WINDOW_RANK];
        const bool inside = place.locate(p, pixel, at) && (TERMS == DEPTH || channel < TERMS);
        at[AXIS_C] = TERMS == DEPTH || inside ? channel : 0;
        return Transfer{to + pixel * PITCH + channel * sizeof(Element), address<I>(p.tensors, at),
                        inside};
    });
}

// Piece i of a chunk of slot I, whose pixels are all PIXEL_STRIDE apart.
template <int I, i64 PIXEL_STRIDE>
FG_DEVICE Transfer find_piece(const Parameters &p, const Place &place, int chunk, u32 i)
{
    const int pixel = i / PIECES, own = i % PIECES * PIECE;
    const int channel = (place.first_chunk + chunk) * CHUNK + own;
    const bool inside = place.has(p, pixel) && (!RAGGED || channel < CHANNELS);
    const Index offset = inside ? (place.first + pixel) * Index(PIXEL_STRIDE) + channel : 0;
    return {middle_of(chunk) + pixel * MIDDLE_PITCH + own * sizeof(Element),
            (const Element *)p.tensors.pointer[I] + offset, inside};
}

FG_DEVICE void fetch_residual(const Parameters &p, const Place &place, int chunk)
{
    if constexpr (STREAMED > 0)
        start_copies<PIXELS * PIECES>(
            [&](u32 i) { return find_piece<STREAMED, STREAMED_STRIDE>(p, place, chunk, i); });
}

FG_DEVICE void write_middle(const Parameters &p, const Place &place, int chunk)
{
    share_out<PIXELS * PIECES>([&](u32 i) {
        const Transfer piece = find_piece<STORED, STORED_STRIDE>(p, place, chunk, i);
        const Pack<u32, 4> words = load_pack<4>((const u32 *)piece.to);
        if (piece.inside)
            store_pack((u32 *)piece.from, words);
    });
}

struct Expansion {
    typedef Share<PIXELS / TILE, EXPAND_WAVES_DOWN> Rows;
    typedef Share<CHUNK / TILE, WAVES / EXPAND_WAVES_DOWN, WAVES % EXPAND_WAVES_DOWN != 0> Columns;
    typedef M::Sum Sums[Rows::SIZE][Columns::SIZE];
    const Rows rows = Rows(wave_index() % EXPAND_WAVES_DOWN);
    const Columns columns = Columns(wave_index() / EXPAND_WAVES_DOWN);

    template <int DEPTH>
    FG_DEVICE void multiply(Sums &sums, const u8 *source, const u8 *weights) const
    {
        constexpr int PITCH = DEPTH * sizeof(Element) + 16;
        multiply_tiles<DEPTH, PITCH, true>(sums, source + rows.first * TILE * PITCH,
                                           weights + columns.first * TILE * PITCH);
    }

    // One column of tiles; `branch` is unused without a branch.
    FG_DEVICE void finish(const Parameters &p, const Place &place, int chunk, int j,
                          const Sums &sums, const Sums &branch) const
    {
        const int channel = (columns.first + j) * TILE + first_in_run();
        const int whole = (place.first_chunk + chunk) * CHUNK + channel;
        const bool real = !RAGGED || whole < CHANNELS;
        Epilogue<RUN> epilogue(weights_of(chunk), channel);
#pragma unroll
        for (int n = 0; n < Rows::SIZE * LANE_PIXELS; n++) {
            const int i = n / LANE_PIXELS, r = n % LANE_PIXELS;
            const int pixel = (rows.first + i) * TILE + spread(lane_pixel(r));
            Element *own = (Element *)(middle_of(chunk) + pixel * MIDDLE_PITCH) + channel;
            if (!rows.owns(i))
                continue;
            f32 run[RUN], branch_run[RUN];
#pragma unroll
            for (int c = 0; c < RUN; c++) {
                run[c] = sums[i][j].at[sum_index(r, c)];
                branch_run[c] = branch[i][j].at[sum_index(r, c)];
            }
            const auto pairs = epilogue.apply(p, place, pixel, real ? whole : 0, run, branch_run,
                                              load_pack<RUN>(own));
            store_pack((u32 *)own, real ? pairs : Pack<u32, RUN / 2>{});
        }
    }

    FG_DEVICE void run(const Parameters &p, const Place &place, int chunk) const
    {
        if (rows.is_empty() || columns.is_empty())
            return;
        Sums sums = {}, branch = {};
        multiply<SOURCE_DEPTH>(sums, area(0), weights_of(chunk));
#if BRANCHES
        multiply<BRANCH_DEPTH>(branch, area(BRANCH_SOURCE_AT), weights_of(chunk) + BRANCH_AT);
#endif
#pragma unroll
        for (int j = 0; j < Columns::SIZE; j++)
            if (columns.owns(j))
                finish(p, place, chunk, j, sums, branch);
    }
};

FG_RESIDENT_KERNEL(THREADS, RESIDENT) pointwise_chain(FG_PARAMETERS(Parameters) p)
{
    const Place place(blockIdx.x / SPLITS);
    const Expansion expansion;
#pragma unroll 1
    for (int chunk = 0; chunk < FILLED; chunk++)
        fetch_weights(p, place.first_chunk, chunk);
#if PROJECTS
    Results::prepare(place);
#endif
    wait_for_earlier_launch();
    fetch_source<0, SOURCE_TERMS, SOURCE_DEPTH>(p, place, area(0));
#if BRANCHES
    fetch_source<1, BRANCH_TERMS, BRANCH_DEPTH>(p, place, area(BRANCH_SOURCE_AT));
#endif
#pragma unroll 1
    for (int chunk = 0; chunk < FILLED; chunk++) {
        fetch_residual(p, place, chunk);
        copies_commit();
    }
#if PROJECTS
    Projection projection;
    Results results;
    if (FETCHES_EARLY)
        results.fetch(p, place, projection);
    fetch_vectors(p);
#endif

#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        copies_wait<FILLED - 1>();
        __syncthreads();
        if (STAGES < CHUNKS && chunk + FILLED < CHUNKS) {
            fetch_weights(p, place.first_chunk, chunk + FILLED);
            fetch_residual(p, place, chunk + FILLED);
        }
        copies_commit();
        expansion.run(p, place, chunk);
        __syncthreads();
        if constexpr (STORED > 0)
            write_middle(p, place, chunk);
#if PROJECTS
        projection.run(chunk, middle_of(chunk));
#endif
    }

#if PROJECTS
    results.write(p, place, projection);
#endif
}
