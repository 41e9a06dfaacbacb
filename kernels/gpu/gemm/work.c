/* The host's side of gemm_results.h. */
#include "kernels/gpu/gemm/gemm.h"

#include <math.h>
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

unsigned fg_gemm_merge_rows(fg_problem *problem)
{
    static const int outwards[] = {FG_AXIS_H, FG_AXIS_D, FG_AXIS_N};
    memset(problem->slots[FG_SLOT_X].strides, 0, sizeof problem->slots[FG_SLOT_X].strides);
    memset(problem->slots[FG_SLOT_W].strides, 0, sizeof problem->slots[FG_SLOT_W].strides);
    /* Channels-first images never merge in a larger batch, whose kernel a batch of one shares. */
    const int64_t *result = problem->slots[fg_problem_result(problem)].strides;
    bool images_apart = result[FG_AXIS_C] > 1 && result[FG_AXIS_W] == 1;
    int inner = FG_AXIS_W;
    unsigned axes = 1u << inner;
    for (int i = 0; i < FG_COUNT(outwards); i++) {
        if ((outwards[i] == FG_AXIS_N && images_apart) ||
            !fg_problem_merge_axes(problem, ~0u, outwards[i], inner)) {
            inner = outwards[i];
            axes |= 1u << inner;
        }
    }
    return axes;
}

unsigned fg_gemm_per_result_slots(const fg_problem *problem)
{
    unsigned slots = 0;
    for (int slot = 0; slot < problem->slot_count; slot++)
        for (int axis = 0; axis < FG_CONV_RANK; axis++)
            slots |= (unsigned)(axis != FG_AXIS_C && problem->slots[slot].strides[axis]) << slot;
    return slots & fg_expr_slots(&problem->after, FG_LOAD);
}

int64_t fg_gemm_partial_bytes(const fg_gemm *gemm)
{
    int64_t shares = gemm->splits / gemm->cluster;
    return shares == 1 ? 0 : gemm->tiles * shares * gemm->tile.rows * gemm->tile.columns * 4;
}

int fg_gemm_peer_sum_bytes(const fg_gemm *gemm)
{
    int wave_bytes = gemm->tile.rows * gemm->tile.columns * 4 / gemm->waves;
    return (int)fg_divide_up(gemm->waves, gemm->cluster) * (gemm->cluster - 1) * wave_bytes;
}

static const double CACHE_SHARE = 0.65;

/* Kernel source follows this, so it goes by the row's cache and not by the card's. */
bool fg_gemm_fits_cache(const fg_gemm *gemm, double bytes)
{
    return bytes < CACHE_SHARE * (double)gemm->task->target->l2_bytes;
}

int64_t fg_gemm_near_groups(const fg_gemm *gemm)
{
    return gemm->x.strides[FG_AXIS_C] == 1 && gemm->conv.x_group_stride == gemm->conv.channels &&
                   !gemm->stacked
               ? gemm->conv.groups
               : 1;
}

/* A pointwise layer that narrows a large tensor starts at the end, which the step that wrote the
 * tensor has left in the cache. */
static bool goes_backwards(const fg_gemm *gemm)
{
    double bytes = (double)gemm->rows * (double)gemm->depth * gemm->element_bytes;
    return !gemm->spatial && gemm->splits == 1 && gemm->conv.groups == 1 &&
           gemm->conv.channels >= 2 * gemm->conv.filters && !fg_gemm_fits_cache(gemm, 2.5 * bytes);
}

void fg_gemm_bind_work(const fg_gemm *gemm, const fg_buffer *buffers, fg_recipe *recipe,
                       fg_launch *launch, fg_gemm_work *work)
{
    fg_problem problem = *gemm->task->problem;
    int64_t filters = gemm->conv.filters;
    unsigned axes = fg_gemm_merge_rows(&problem);
    *work = (fg_gemm_work){.items = gemm->items,
                           .rows = gemm->result_rows,
                           .filters = filters,
                           .group_rows = gemm->stacked ? gemm->rows : 0,
                           .group_filters = gemm->stacked ? 0 : filters,
                           .split_blocks = gemm->blocks / gemm->splits,
                           .longer_splits = (int)(gemm->blocks % gemm->splits),
                           .shares = (int)(gemm->splits / gemm->cluster),
                           .splits = fg_gpu_divisor(gemm->splits),
                           .column_tiles = fg_gpu_divisor(gemm->column_tiles),
                           .constant_weights = problem.slots[FG_SLOT_W].constant};
    work->near_groups = fg_gpu_divisor(fg_gemm_near_groups(gemm));
    work->backwards = goes_backwards(gemm);
    memcpy(work->runs, gemm->runs, sizeof work->runs);
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        work->result_sizes[axis] = fg_gpu_divisor(problem.shape[FG_AXIS_D + axis]);
    if (work->shares > 1) {
        int64_t counter_bytes = gemm->tiles * gemm->waves * (int64_t)sizeof *work->arrivals;
        fg_launch_point(recipe, launch, &work->partial_sums,
                        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, fg_gemm_partial_bytes(gemm)));
        fg_launch_point(recipe, launch, &work->arrivals,
                        fg_recipe_buffer(recipe, FG_SPACE_STATE, counter_bytes));
    }
    if (gemm->measures) {
        work->parts = gemm->kernel->count_parts(gemm);
        fg_launch_point(recipe, launch, &work->moments, gemm->moments);
    }
    fg_gpu_define(launch, "MEASURES", gemm->measures);
    fg_gpu_define_type(launch, "Element", gemm->dtype);
    fg_gpu_define(launch, "MATH_MODE", gemm->dtype == FG_F32 ? gemm->task->math : FG_MATH_DEFAULT);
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

/* Measured on an H100. Speeds are multiples of main memory's. */
FG_COST_TERMS struct {
    double split_us; /* adding up a split sum through memory */
    double share_us;
    double unit_bytes_rate; /* of the unit that reads the shares */
    double share_passes;
    double l2_speed;
    double memory_speed;
    double short_line_slowdown;
    double usual_length;     /* of an epilogue, which the kernels' own terms include */
    double instruction_work; /* in operations of the vector lanes */
} model = {.split_us = 1.55,
           .share_us = 0.13,
           .unit_bytes_rate = 200e3,
           .share_passes = 0.6,
           .l2_speed = 3,
           .memory_speed = 0.88,
           .short_line_slowdown = 2,
           .usual_length = 4,
           .instruction_work = 3};

static double join_cost(const fg_gemm *gemm)
{
    if (gemm->splits == gemm->cluster)
        return 0;
    /* One unit reads all of a tile's parts, unless a cluster has dealt its waves out. */

    double bytes = (double)fg_gemm_partial_bytes(gemm),
           readers = (double)gemm->tiles * (double)fg_min(gemm->cluster, gemm->waves);
    return model.split_us + model.share_us * (double)gemm->splits / gemm->cluster +
           bytes / readers / model.unit_bytes_rate +
           model.share_passes * bytes / gemm->task->target->bytes_rate;
}

double fg_gemm_arithmetic_cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    double excess = fmax(0, fg_gpu_expr_length(&gemm->task->problem->after) - model.usual_length);
    return model.instruction_work * excess * gemm->tile.rows * gemm->tile.columns * target->units /
           target->vector_rate;
}

double fg_gemm_overlap(double a, double b) { return sqrt(sqrt(a * a * a * a + b * b * b * b)); }

double fg_gemm_launch_cost(const fg_gemm *gemm, double busy, double bytes)
{
    const fg_target *target = gemm->task->target;
    double wanted =
        (double)gemm->tiles / (double)(gemm->conv.groups * gemm->row_tiles * gemm->column_tiles);
    bool is_cached = bytes < CACHE_SHARE * (double)gemm->task->target->card_l2_bytes;
    double speed = is_cached ? model.l2_speed : model.memory_speed;
    /* A group that has less than a cache line of each pixel gets about half of that. */
    int64_t group_bytes =
        gemm->conv.channels * (int64_t)fg_dtype_size(gemm->task->problem->slots[FG_SLOT_X].dtype);
    if (gemm->task->problem->conv.groups > 1 && group_bytes < 128)
        speed /= model.short_line_slowdown;
    double memory = wanted * bytes / (speed * target->bytes_rate);
    return target->launch_us + fg_gemm_overlap(busy, memory) + join_cost(gemm);
}

int64_t fg_gemm_spreading_bytes(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    int64_t each = fg_divide_up(gemm->items, target->units);
    bool crowds =
        fg_target_has(target, FG_DEPENDENT_LAUNCH) && gemm->tile.down && each < gemm->resident;
    return crowds ? target->shared_bytes / (each + 1) + 1024 : 0;
}
