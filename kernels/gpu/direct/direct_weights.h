// How the direct kernel divides a sum into stages, and the weights that one stage needs:
// [CHANNELS][TAP_ROWS][TAP_COLUMNS][TILE_FILTERS].
#pragma once

#include "kernels/gpu/device/space.h"
#include "kernels/gpu/direct/direct_parameters.h"

typedef fg_direct_parameters Parameters;

constexpr int STAGE_TERMS = CHANNELS * TAP_ROWS * TAP_COLUMNS;
// Stages are padded to whole packs of four.
constexpr int STAGE_WEIGHTS = (STAGE_TERMS * TILE_FILTERS + 3) / 4 * 4;

// The first channel and tap of a stage.
struct Stage {
    Index channel, depth, row, column;

    FG_DEVICE Stage(const Parameters &p, Index number)
    {
        channel = divide(number, p.channel_blocks) * CHANNELS;
        column = divide(number, p.column_blocks) * TAP_COLUMNS;
        row = divide(number, p.row_blocks) * TAP_ROWS;
        depth = number;
    }
};

// Reads a stage's weights from the graph's own tensor, with zeros past its last filter or channel.
template <class T>
FG_DEVICE void gather_weights(const Parameters &p, Index group, Index filter_tile,
                              const Stage &stage, T *to)
{
#pragma unroll 4
    for (int i = threadIdx.x; i < STAGE_TERMS * TILE_FILTERS; i += THREADS) {
        const int term = i % STAGE_TERMS, filter = i / STAGE_TERMS;
        const Index at[WINDOW_RANK] = {filter_tile * TILE_FILTERS + filter,
                                       stage.channel + term / (TAP_ROWS * TAP_COLUMNS), stage.depth,
                                       stage.row + term / TAP_COLUMNS % TAP_ROWS,
                                       stage.column + term % TAP_COLUMNS};
        Index offset = group * Index(p.w_group_stride);
#pragma unroll
        for (int axis = 0; axis < WINDOW_RANK; axis++)
            offset += at[axis] * Index(p.tensors.stride[1][axis]);
        Weight weight = {};
        if (at[AXIS_N] < Index(p.filters) && at[AXIS_C] < Index(p.channels))
            weight = ((const Weight *)p.tensors.pointer[1])[offset];
        to[term * TILE_FILTERS + filter] = narrow<T>(widen(weight));
    }
}

// Grids have a second dimension only when the first cannot hold them.
FG_DEVICE Index piece_number() { return Index(blockIdx.y) * Index(gridDim.x) + Index(blockIdx.x); }
