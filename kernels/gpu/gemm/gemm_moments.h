// What an epilogue tells lines.hip of the results that it has stored, so that they need not be read
// again to be measured.
#pragma once

#include "kernels/gpu/gemm/gemm_results.h"
#include "kernels/gpu/lines/line_parameters.h"

// Takes in `count` more values, given the sums of their deviations from `mean` and of the squares.
FG_DEVICE void add_deviations(fg_gpu_moments &own, f32 sum, f32 squares, f32 count)
{
    const f32 earlier = own.count * own.rest, total = earlier + sum;
    squares = fmaf(earlier, own.rest, squares);
    own.count += count;
    own.rest = total / greatest(own.count, 1.0f);
    own.squares = maximum(own.squares + fmaf(-total, own.rest, squares), 0.0f);
    settle_sum(own.mean, own.rest);
}

FG_DEVICE void post_moments(const fg_gemm_work &work, Index channel, Index part,
                            const fg_gpu_moments &moments)
{
    ((fg_gpu_moments *)work.moments)[i64(channel) * work.parts + part] = moments;
}

// A lane's share of one column: a rough mean, which all the column's lanes agree on, and the sums
// of the deviations from it and of their squares.
struct ColumnShare {
    f32 mean, sum, squares;
};

// Adds up the lanes that are DISTANCE or more apart. While they can, each two also deal the columns
// out, so that neither adds what the other does. Calls post(column, share) once for each column.
template <int DISTANCE, int N, class Post>
FG_DEVICE void add_down(const ColumnShare (&shares)[N], int first, bool speaks, Post post)
{
    if constexpr (DISTANCE >= FG_WAVE) {
#pragma unroll
        for (int c = 0; c < N; c++)
            if (speaks)
                post(first + c, shares[c]);
    } else {
        constexpr int LEFT = N % 2 ? N : N / 2;
        const bool upper = lane_index() & DISTANCE;
        ColumnShare kept[LEFT];
#pragma unroll
        for (int c = 0; c < LEFT; c++) {
            const ColumnShare a = shares[c], b = shares[N - LEFT + c];
            kept[c] = {upper ? b.mean : a.mean,
                       (upper ? b.sum : a.sum) +
                           shuffle(upper ? a.sum : b.sum, lane_index() ^ DISTANCE),
                       (upper ? b.squares : a.squares) +
                           shuffle(upper ? a.squares : b.squares, lane_index() ^ DISTANCE)};
        }
        add_down<2 * DISTANCE>(kept, first + (upper ? N - LEFT : 0), speaks && !(upper && N % 2),
                               post);
    }
}

// Measures each column of a wave's results, which lie as for an Epilogue.
template <int LANES_ACROSS, int RUN, int ROWS, int COLUMNS, class Sum, class Row>
FG_DEVICE void measure_results(const fg_gemm_work &work, const Item &item, Row row, int column,
                               Index part, const Sum (&results)[ROWS][COLUMNS])
{
    bool inside[ROWS];
    f32 count = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        count += inside[r] = row(r) < Index(work.rows);
    const f32 own_share = 1 / greatest(count, 1.0f);
    ColumnShare shares[COLUMNS] = {};
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        ColumnShare &own = shares[c];
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            own.mean += inside[r] ? f32(results[r][c]) : 0.0f;
        own.mean = shuffle(own.mean * own_share, lane_index() % LANES_ACROSS);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const f32 deviation = inside[r] ? f32(results[r][c]) - own.mean : 0.0f;
            own.sum += deviation;
            own.squares = fmaf(deviation, deviation, own.squares);
        }
    }
#pragma unroll
    for (int distance = LANES_ACROSS; distance < FG_WAVE; distance *= 2)
        count += shuffle(count, lane_index() ^ distance);
    add_down<LANES_ACROSS>(shares, 0, true, [&](int c, const ColumnShare &whole) {
        const Index filter = item.column + column + lane_index() % LANES_ACROSS * RUN +
                             c / RUN * (RUN * LANES_ACROSS) + c % RUN;
        fg_gpu_moments moments = {whole.mean};
        add_deviations(moments, whole.sum, whole.squares, count);
        if (filter < Index(work.filters))
            post_moments(work, item.group * Index(work.group_filters) + filter, part, moments);
    });
}
