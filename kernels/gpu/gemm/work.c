/* The host's side of gemm_results.h. */
#include "kernels/gpu/gemm/gemm.h"

#include <string.h>

#include "base/integer.h"

void fg_gemm_set_grid(fg_launch *launch, int64_t count)
{
    int64_t most = INT32_MAX / launch->block[0], lines = fg_divide_up(count, most);
    launch->grid[0] = (uint32_t)fg_divide_up(count, lines);
    launch->grid[1] = (uint32_t)lines;
}

void fg_gemm_describe_axes(const fg_gemm *gemm, fg_gemm_axis axes[FG_SPATIAL])
{
    const fg_window *window = &gemm->conv.window;
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        axes[axis] = (fg_gemm_axis){.output = fg_gpu_divisor(window->output[axis]),
                                    .kernel = fg_gpu_divisor(window->kernel[axis]),
                                    .input = window->input[axis],
                                    .stride = window->stride[axis],
                                    .dilation = window->dilation[axis],
                                    .pad = window->pad[axis],
                                    .x_stride = gemm->x.strides[FG_AXIS_D + axis]};
}

/* Merges the axes that rows run over as far as the epilogue's tensors allow, which spares
 * divisions and lets problems of any size share a kernel. Gives the mask of those left. */
static unsigned merge_rows(fg_problem *problem)
{
    static const int outwards[] = {FG_AXIS_H, FG_AXIS_D, FG_AXIS_N};
    memset(problem->slots[FG_SLOT_X].strides, 0, sizeof problem->slots[FG_SLOT_X].strides);
    memset(problem->slots[FG_SLOT_W].strides, 0, sizeof problem->slots[FG_SLOT_W].strides);
    int inner = FG_AXIS_W;
    unsigned axes = 1u << inner;
    for (int i = 0; i < FG_COUNT(outwards); i++) {
        if (!fg_problem_merge_axes(problem, ~0u, outwards[i], inner)) {
            inner = outwards[i];
            axes |= 1u << inner;
        }
    }
    return axes;
}

static int64_t partial_bytes(const fg_gemm *gemm)
{
    return gemm->splits == 1 ? 0 : gemm->items * gemm->tile.rows * gemm->tile.columns * 4;
}

void fg_gemm_bind_work(const fg_gemm *gemm, const fg_buffer *buffers, fg_recipe *recipe,
                       fg_launch *launch, fg_gemm_work *work)
{
    fg_problem problem = *gemm->task->problem;
    int64_t filters = gemm->conv.filters;
    bool stacked = problem.shape[FG_AXIS_N] != gemm->conv.batch; /* see product.c */
    unsigned axes = merge_rows(&problem);
    *work = (fg_gemm_work){.items = gemm->items,
                           .rows = gemm->rows,
                           .filters = filters,
                           .group_rows = stacked ? gemm->rows : 0,
                           .group_filters = stacked ? 0 : filters,
                           .blocks = gemm->blocks,
                           .split_blocks = gemm->split_blocks,
                           .splits = fg_gpu_divisor(gemm->splits),
                           .column_tiles = fg_gpu_divisor(gemm->column_tiles),

                           .constant_weights = problem.slots[FG_SLOT_W].constant};
    memcpy(work->runs, gemm->runs, sizeof work->runs);
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        work->result_sizes[axis] = fg_gpu_divisor(problem.shape[FG_AXIS_D + axis]);
    if (gemm->splits > 1) {
        int64_t counter_bytes = gemm->tiles * gemm->waves * (int64_t)sizeof *work->arrivals;
        fg_launch_point(recipe, launch, &work->partial_sums,
                        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, partial_bytes(gemm)));
        fg_launch_point(recipe, launch, &work->arrivals,
                        fg_recipe_buffer(recipe, FG_SPACE_STATE, counter_bytes));
    }
    fg_gpu_define_type(launch, "Element", gemm->dtype);
    fg_gpu_define(launch, "TILE_ROWS", gemm->tile.rows);
    fg_gpu_define(launch, "TILE_COLUMNS", gemm->tile.columns);
    fg_gpu_define(launch, "BLOCK_BYTES", gemm->block_bytes);
    fg_gpu_define(launch, "SPATIAL", gemm->spatial);
    fg_gpu_define(launch, "GROUP_RUNS", gemm->run_count);
    fg_gpu_define(launch, "FILTER_RUN", gemm->filter_run);
    fg_gpu_define(launch, "RESULT_RUN", fg_min(gemm->filter_run, filters & -filters));
    fg_gpu_define(launch, "RESULT_AXES", axes);
    fg_gpu_bind_problem(recipe, launch, &problem, buffers, &work->tensors);
    launch->main = launch->overlaps = true;
}

double fg_gemm_memory_cost(const fg_gemm *gemm)
{
    const double efficiency = 0.85;
    double wanted =
        (double)gemm->tiles / (double)(gemm->conv.groups * gemm->row_tiles * gemm->column_tiles);
    return wanted * fg_problem_bytes(gemm->task->problem) /
           (efficiency * gemm->task->target->bytes_rate);
}

double fg_gemm_join_cost(const fg_gemm *gemm)
{
    if (gemm->splits == 1)
        return 0;
    /* One unit reads all of a tile's parts. */
    const double handshake = 1.5, unit_bytes_rate = 60e3;
    double tile_bytes = (double)partial_bytes(gemm) / (double)gemm->tiles;
    return handshake + tile_bytes / unit_bytes_rate +
           (double)partial_bytes(gemm) / gemm->task->target->bytes_rate;
}
