// Shares a space out among threads, and joins the results of threads that work together.
#pragma once

#include "kernels/gpu/device/expression.h"

// The axes of a convolution's or pooling's space.
enum { AXIS_N, AXIS_C, AXIS_D, AXIS_H, AXIS_W, WINDOW_RANK };

// Unless offsets are wide, a grid has room for two threads an element. A loop that strides over it
// with no more then ends after one turn, and saying so frees the registers that it would hold.
constexpr bool ONE_TURN = !FG_WIDE;

// Where piece number `piece` lies, in pieces. FASTEST changes fastest, then the axes from the last.
template <int FASTEST, int AXES>
FG_DEVICE void locate(Index piece, const fg_gpu_space &space, Index (&at)[AXES])
{
    constexpr int outermost = FASTEST == 0 && AXES > 1;
    if constexpr (AXES > 1)
        at[FASTEST] = divide(piece, space.pieces[FASTEST]);
#pragma unroll
    for (int axis = AXES - 1; axis > outermost; axis--)
        if (axis != FASTEST)
            at[axis] = divide(piece, space.pieces[axis]);
    at[outermost] = piece;
}

// How many of `wanted` elements from `first` lie before `end`: 0 or less when none does.
FG_DEVICE int count_before(i64 end, Index first, int wanted)
{
    return int(least(Index(end) - first, Index(wanted)));
}

// A work-group of GROUP_SIZE threads as partitions of PARTITION_SIZE, a power of two. Either a
// partition's threads are neighbours (TOGETHER) or the partitions are, so that neighbours can read
// neighbouring elements.
template <int GROUP_SIZE, int PARTITION_SIZE, bool TOGETHER> struct Partitions {
    static constexpr int count = GROUP_SIZE / PARTITION_SIZE, spacing = TOGETHER ? 1 : count;

    static FG_DEVICE int partition()
    {
        return TOGETHER ? threadIdx.x / PARTITION_SIZE : threadIdx.x % count;
    }
    static FG_DEVICE int member()
    {
        return TOGETHER ? threadIdx.x % PARTITION_SIZE : threadIdx.x / count;
    }

    // Gives every member the join of its partition's values. The whole work-group takes part.
    template <class T, int N, class Join> static FG_DEVICE void join(T (&values)[N], Join combine)
    {
        constexpr int span = PARTITION_SIZE * spacing, in_wave = span < FG_WAVE ? span : FG_WAVE;
#pragma unroll
        for (int distance = spacing; distance < in_wave; distance *= 2)
#pragma unroll
            for (int i = 0; i < N; i++)
                values[i] = combine(values[i], shuffle(values[i], lane_index() ^ distance));
        if constexpr (TOGETHER && span > FG_WAVE) {
            // Each wave then joins the waves' values as it did the lanes'.
            constexpr int waves = span / FG_WAVE;
            __shared__ T posted[N][GROUP_SIZE / FG_WAVE];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < N; i++)
                if (lane_index() == 0)
                    posted[i][threadIdx.x / FG_WAVE] = values[i];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < N; i++)
                values[i] = posted[i][partition() * waves + lane_index() % waves];
            Partitions<GROUP_SIZE, waves, true>::join(values, combine);
        } else if constexpr (PARTITION_SIZE > 1 && span > FG_WAVE) {
            constexpr int step = spacing < FG_WAVE ? FG_WAVE : spacing;
            __shared__ T posted[N][GROUP_SIZE];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < N; i++)
                posted[i][threadIdx.x] = values[i];
            __syncthreads();
            const int first = partition();
#pragma unroll
            for (int i = 0; i < N; i++) {
                values[i] = posted[i][first];
#pragma unroll
                for (int other = step; other < span; other += step)
                    values[i] = combine(values[i], posted[i][first + other]);
            }
        }
    }
};
