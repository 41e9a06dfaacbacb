// A chain's last 1x1, from the chunks of its wide tensor to FILTERS channels. With SPLITS above 1,
// the work-groups of a cluster have shared out the chunks, and add their sums in a fixed order.
// The kernel gives PIXELS, and a Place with `split` and `locate`.
#pragma once

#include "kernels/gpu/chain/chain_piece.h"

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
// The sums go to the start of local memory, which must be free by then, in rows of SUMS_PITCH. The
// splits share out pieces of four filters, and a thread takes AHEAD of them together.
struct Results {
    static constexpr int RUNS = (FILTERS + 3) / 4, SHARE = (PIXELS * RUNS + SPLITS - 1) / SPLITS;
    static constexpr int ROUNDS = (SHARE + THREADS - 1) / THREADS;
    static constexpr int FITTING = SPLITS > 4 ? 1 : 8 / SPLITS,
                         AHEAD = FITTING < ROUNDS ? FITTING : ROUNDS;
    Piece<4> pieces[AHEAD];
    int offsets[AHEAD];

    FG_DEVICE void fetch(const Parameters &p, const Place &place, const Projection &, int round = 0)
    {
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const u32 own = (round + i) * THREADS + threadIdx.x, number = place.split * SHARE + own;
            const int pixel = number / RUNS, filter = number % RUNS * 4;
            pieces[i].fetch(p, place, pixel, filter);
            pieces[i].has_pixel &= own < SHARE;
            offsets[i] = pixel * SUMS_PITCH + filter * sizeof(f32);
        }
    }

    static FG_DEVICE void leave(const Projection &projection)
    {
#pragma unroll
        for (int line = 0; line < Projection::Rows::SIZE * LANE_PIXELS; line++) {
#pragma unroll
            for (int j = 0; j < Projection::Columns::SIZE; j++) {
                Pack<f32, RUN> pack;
#pragma unroll
                for (int c = 0; c < RUN; c++)
                    pack.at[c] = projection.sum(line, j, c);
                if (projection.owns(line, j))
                    store_pack((f32 *)area(projection.pixel(line) * SUMS_PITCH) +
                                   projection.filter(j),
                               pack);
            }
        }
    }

    FG_DEVICE void join(const Parameters &p)
    {
        Pack<f32, 4> parts[AHEAD][SPLITS] = {};
#pragma unroll
        for (int i = 0; i < AHEAD * SPLITS; i++)
            if (pieces[i / SPLITS].has_pixel)
                parts[i / SPLITS][i % SPLITS] =
                    load_from_peer((const f32 *)area(offsets[i / SPLITS]), i % SPLITS);
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
#pragma unroll
            for (int n = 4; n < 4 * SPLITS; n++)
                parts[i][0].at[n % 4] += parts[i][n / 4].at[n % 4];
            pieces[i].write(p, parts[i][0].at, pieces[i].has_pixel);
        }
    }

    FG_DEVICE void write(const Parameters &p, const Place &place, const Projection &projection)
    {
        leave(projection);
        cluster_arrive<true>();
        if (!FETCHES_EARLY)
            fetch(p, place, projection);
        cluster_wait();
        join(p);
#pragma unroll 1
        for (int round = AHEAD; round < ROUNDS; round += AHEAD) {
            fetch(p, place, projection, round);
            join(p);
        }
        // A work-group's local memory must outlast the others' reads.
        cluster_arrive<false>();
        cluster_wait();
    }
};
#endif
