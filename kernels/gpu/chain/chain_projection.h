// A chain's last 1x1, from the chunks of its wide tensor to FILTERS channels. With SPLITS above 1,
// the work-groups of a cluster have shared out the chunks, and add their sums in a fixed order.
// The kernel gives PIXELS, and a Place with `split` and `locate`.
#pragma once

#include "kernels/gpu/chain/chain_piece.h"
#if SPLITS > 1
#include "kernels/gpu/gemm/ptx_hopper.h"
#endif

// The projection's sums stay in registers from chunk to chunk.
struct Projection {
    typedef Share<(PIXELS + TILE - 1) / TILE, PROJECT_WAVES_DOWN> Rows;
    typedef Share<(FILTERS + TILE - 1) / TILE, WAVES / PROJECT_WAVES_DOWN,
                  WAVES % PROJECT_WAVES_DOWN != 0>
        Columns;
    const Rows rows = Rows(wave_index() % PROJECT_WAVES_DOWN);
    const Columns columns = Columns(wave_index() / PROJECT_WAVES_DOWN);
    M::Sum sums[Rows::SIZE][Columns::SIZE] = {};

    FG_DEVICE void run(int chunk, const u8 *middle)
    {
        if (rows.is_empty() || columns.is_empty())
            return;
        multiply_tiles<CHUNK, MIDDLE_PITCH>(sums, middle + rows.first * TILE * MIDDLE_PITCH,
                                            weights_of(chunk) + PROJECT_AT +
                                                columns.first * TILE * MIDDLE_PITCH);
    }

    FG_DEVICE int pixel(int line) const
    {
        return (rows.first + line / LANE_PIXELS) * TILE + lane_pixel(line % LANE_PIXELS);
    }
    FG_DEVICE int filter(int j) const { return (columns.first + j) * TILE + first_in_run(); }
    FG_DEVICE f32 sum(int line, int j, int c) const
    {
        return sums[line / LANE_PIXELS][j].at[sum_index(line % LANE_PIXELS, c)];
    }
    FG_DEVICE bool owns(int line, int j) const
    {
        return rows.owns(line / LANE_PIXELS) && columns.owns(j) && pixel(line) < PIXELS;
    }
};

#if SPLITS == 1
// Each lane finishes its own sums, and reads the operands of AHEAD of its pixels together.
struct Results {
    static constexpr int LINES = Projection::Rows::SIZE * LANE_PIXELS,
                         COLUMNS = Projection::Columns::SIZE;
    static constexpr int FITTING = 32 / (RUN * COLUMNS), AHEAD = FITTING < 1       ? 1
                                                                 : FITTING < LINES ? FITTING
                                                                                   : LINES;
    Piece<RUN> pieces[AHEAD][COLUMNS];

    static FG_DEVICE void prepare(const Place &) {}

    FG_DEVICE void fetch(const Parameters &p, const Place &place, const Projection &projection,
                         int first = 0)
    {
#pragma unroll
        for (int i = 0; i < AHEAD * COLUMNS; i++) {
            const int line = first + i / COLUMNS, j = i % COLUMNS;
            if (line < LINES)
                pieces[i / COLUMNS][j].fetch(p, place, projection.pixel(line),
                                             projection.filter(j));
        }
    }

    FG_DEVICE void write(const Parameters &p, const Place &place, const Projection &projection)
    {
#pragma unroll
        for (int line = 0; line < LINES; line++) {
            if (line % AHEAD == 0 && (line > 0 || !FETCHES_EARLY))
                fetch(p, place, projection, line);
            if (!pieces[line % AHEAD][0].has_pixel || !projection.rows.owns(line / LANE_PIXELS))
                continue;
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                f32 sums[RUN];
#pragma unroll
                for (int c = 0; c < RUN; c++)
                    sums[c] = projection.sum(line, j, c);
                pieces[line % AHEAD][j].write(p, sums, projection.columns.owns(j));
            }
        }
    }
};
#else
// The splits share out pieces of four filters, and each sends its sums to the piece's owner. They
// arrive at JOIN_AT, behind a barrier that counts their bytes. A thread takes AHEAD pieces
// together.
struct Results {
    static constexpr int RUNS = (FILTERS + 3) / 4, SHARE = (PIXELS * RUNS + SPLITS - 1) / SPLITS;
    static constexpr int ROUNDS = (SHARE + THREADS - 1) / THREADS, AHEAD = ROUNDS < 4 ? ROUNDS : 4;
    Piece<4> pieces[AHEAD];

    static FG_DEVICE u64 *barrier() { return (u64 *)area(JOIN_AT); }
    static FG_DEVICE f32 *sums_from(int split, u32 own)
    {
        return (f32 *)area(JOIN_AT + 16) + (split * SHARE + own) * 4;
    }

    static FG_DEVICE void prepare(const Place &place)
    {
        if (threadIdx.x == 0) {
            barrier_create(barrier(), 1);
            barriers_publish();
        }
        __syncthreads();
        synchronize_cluster();
        const int owned = greatest(least(SHARE, PIXELS * RUNS - place.split * SHARE), 0);
        if (threadIdx.x == 0)
            barrier_arrive_expecting(barrier(), owned * SPLITS * 16);
    }

    FG_DEVICE void fetch(const Parameters &p, const Place &place, const Projection &, int round = 0)
    {
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const u32 own = (round + i) * THREADS + threadIdx.x, number = place.split * SHARE + own;
            pieces[i].fetch(p, place, number / RUNS, number % RUNS * 4);
            pieces[i].has_pixel &= own < SHARE;
        }
    }

    static FG_DEVICE void send(const Place &place, const Projection &projection)
    {
#pragma unroll
        for (int line = 0; line < Projection::Rows::SIZE * LANE_PIXELS; line++) {
#pragma unroll
            for (int j = 0; j < Projection::Columns::SIZE; j++) {
                Pack<u32, RUN> words;
#pragma unroll
                for (int c = 0; c < RUN; c++)
                    words.at[c] = bit_cast<u32>(projection.sum(line, j, c));
                const u32 number = projection.pixel(line) * RUNS + projection.filter(j) / RUN;
                if (projection.owns(line, j) && projection.filter(j) < FILTERS)
                    peer_store(number / SHARE, sums_from(place.split, number % SHARE), barrier(),
                               words);
            }
        }
    }

    FG_DEVICE void join(const Parameters &p, int round)
    {
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const u32 own = least((round + i) * THREADS + threadIdx.x, u32(SHARE - 1));
            f32 sums[4] = {};
#pragma unroll
            for (int split = 0; split < SPLITS; split++) {
                const Pack<f32, 4> part = load_pack<4>(sums_from(split, own));
#pragma unroll
                for (int c = 0; c < 4; c++)
                    sums[c] += part.at[c];
            }
            pieces[i].write(p, sums, pieces[i].has_pixel);
        }
    }

    FG_DEVICE void write(const Parameters &p, const Place &place, const Projection &projection)
    {
        send(place, projection);
        if (!FETCHES_EARLY)
            fetch(p, place, projection);
        barrier_wait(barrier(), 0);
        join(p, 0);
#pragma unroll 1
        for (int round = AHEAD; round < ROUNDS; round += AHEAD) {
            fetch(p, place, projection, round);
            join(p, round);
        }
    }
};
#endif
