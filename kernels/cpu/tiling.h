/* Cutting a problem's space into blocks, one for each work item. */
#pragma once

#include "base/integer.h"
#include "kernels/cpu/program.h"

/* Blocks span `count` elements along `axis`, `rows` along `row_axis` and one along the others, and
 * follow one another in row-major order. A space of rank 1 has its rows along axis 1, of size 1. */
typedef struct fg_tiling {
    int rank, axis, row_axis;
    int64_t count, rows;
    int64_t shape[FG_MAX_RANK], blocks[FG_MAX_RANK];
} fg_tiling;

static inline fg_tiling fg_tile(const fg_problem *problem, int axis, int64_t count, int row_axis,
                                int64_t rows)
{
    fg_tiling tiling = {(int)fg_max(problem->rank, 2), axis, row_axis, count, rows};
    for (int i = 0; i < tiling.rank; i++) {
        tiling.shape[i] = i < problem->rank ? problem->shape[i] : 1;
        tiling.blocks[i] = fg_divide_up(tiling.shape[i], i == axis       ? count
                                                         : i == row_axis ? rows
                                                                         : 1);
    }
    return tiling;
}

static inline int64_t fg_tiling_items(const fg_tiling *tiling)
{
    return fg_product(tiling->blocks, tiling->rank);
}

/* The block has no arrays yet. */
static inline fg_cpu_block fg_tiling_block(const fg_tiling *tiling, size_t item)
{
    int axis = tiling->axis, row_axis = tiling->row_axis;
    fg_cpu_block block = {.axis = axis, .row_axis = row_axis};
    fg_unflatten((int64_t)item, tiling->blocks, tiling->rank, block.at);
    block.at[axis] *= tiling->count;
    block.at[row_axis] *= tiling->rows;
    block.count = fg_min(tiling->count, tiling->shape[axis] - block.at[axis]);
    block.rows = fg_min(tiling->rows, tiling->shape[row_axis] - block.at[row_axis]);
    return block;
}

/* The innermost axis of a simplified problem other than `axis`, and its size. */
static inline int fg_other_axis(const fg_problem *problem, int axis)
{
    return problem->rank == 1 ? 1 : problem->rank - 1 - (axis == problem->rank - 1);
}

static inline int64_t fg_axis_size(const fg_problem *problem, int axis)
{
    return axis < problem->rank ? problem->shape[axis] : 1;
}

/* Where part `index` starts when `size` is cut into `parts` that differ by one at the most. */
static inline int64_t fg_part_start(int64_t size, int64_t parts, int64_t index)
{
    return size / parts * index + fg_min(index, size % parts);
}
