/* The host's side of gemm_tiled.hip. */
#include "kernels/gpu/gemm/gemm.h"

#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/gemm/product.h"

/* Those that say how their waves lie have no registers for gathering, wide offsets or f32. */
static const fg_gemm_tile tiles[] = {{128, 128},
                                     {128, 64},
                                     {128, 32},
                                     {64, 64},
                                     {64, 32},
                                     {32, 64},
                                     {32, 32},
                                     {128, 128, .down = 2, .across = 2},
                                     {96, 128, .down = 2, .across = 2},
                                     {64, 128, .down = 2, .across = 2},
                                     {256, 64, .down = 4, .across = 1},
                                     {256, 128, .down = 4, .across = 2},
                                     {256, 256, .down = 2, .across = 4}};

static int count_threads(const fg_gemm *gemm) { return gemm->waves * gemm->task->target->wave; }

static int count_across(const fg_gemm *gemm)
{
    if (gemm->tile.across)
        return gemm->tile.across;
    return gemm->tile.columns == 32 && gemm->tile.rows > 32 ? 1 : 2;
}

static int adjacent_channels(const fg_gemm *gemm)
{
    int64_t channels = gemm->conv.channels;
    return (int)fg_min(fg_gemm_aligned_channels(gemm), channels & -channels);
}

static bool copies_asynchronously(const fg_gemm *gemm)
{
    return fg_target_has(gemm->task->target, FG_ASYNC_COPY) &&
           adjacent_channels(gemm) * gemm->element_bytes == 16;
}

/* A lane's offsets count from its group's first window, and from its tile's first filter. */
static bool has_short_offsets(const fg_gemm *gemm)
{
    for (int axis = 0; axis < FG_CONV_RANK; axis++)
        if (gemm->x.strides[axis] < 0)
            return false;
    double most = fmax(fg_gemm_span(gemm), (double)gemm->tile.columns * (double)gemm->depth);
    return !gemm->wide && most * gemm->element_bytes < INT32_MAX;
}

static int stage_bytes(const fg_gemm *gemm)
{
    return (gemm->tile.rows + gemm->tile.columns) * gemm->block_bytes;
}

static int count_stages(const fg_gemm *gemm)
{
    if (!copies_asynchronously(gemm))
        return 2;
    if (stage_bytes(gemm) <= 16 << 10)
        return 4;
    /* A fourth is worth less than another work-group on the unit. */
    int fitting = gemm->task->target->shared_bytes / stage_bytes(gemm);
    return fitting / 4 == fitting / 3 ? 4 : 3;
}

/* The gradient of weights counts at any size, so that its kernel does not change with the batch. */
static bool is_long_sum(const fg_gemm *gemm)
{
    enum { LONGEST_PLAIN_SUM = 8192 };
    const fg_conv *conv = &gemm->task->problem->conv;
    return gemm->dtype == FG_F32 &&
           (conv->direction == FG_BACKWARD_WEIGHTS ||
            conv->channels * fg_product(conv->window.kernel, FG_SPATIAL) > LONGEST_PLAIN_SUM);
}

static void shape(fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    int area = gemm->tile.rows * gemm->tile.columns;
    /* Unless the tile says otherwise, a lane has at most 64 sums. */
    gemm->waves = gemm->tile.down ? gemm->tile.down * gemm->tile.across
                                  : (int)fg_max(4, area / (64 * target->wave));
    gemm->tap_depth = fg_round_up(gemm->conv.channels, 16 / gemm->element_bytes);
    /* Short blocks let two work-groups share a unit where shared memory is small, and spare the
     * registers that blocks pass through. Beside 128 sums they also suit a window's long loop. */
    bool cramped =
        target->shared_bytes < 160 << 10 || !copies_asynchronously(gemm) || gemm->dtype == FG_F32;
    bool deep = area == 128 * count_threads(gemm) && gemm->waves == 4 &&
                (gemm->spatial || gemm->tile.rows > 128);
    gemm->block_bytes = (area >= 128 * 64 && cramped) || deep ? 64 : 128;
    int by_memory = target->shared_bytes / (count_stages(gemm) * stage_bytes(gemm));
    int by_registers =
        target->unit_registers / ((1 + is_long_sum(gemm)) * area + 80 * count_threads(gemm));
    gemm->resident = (int)fg_max(1, fg_min(by_memory, by_registers));
}

static bool has_room(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    int sums = gemm->tile.rows * gemm->tile.columns / count_threads(gemm);
    int most_sums = (copies_asynchronously(gemm) && gemm->element_bytes == 2) ||
                            (target->wave == 64 && !target->matrix_unit.own_accumulators)
                        ? 128
                        : 64;
    /* A square tile with few sums is the first of the table again. */
    return gemm->dtype != FG_F32 && fg_matrix_share(target, gemm->dtype, gemm->task->math) > 0 &&
           adjacent_channels(gemm) * gemm->element_bytes == 16 && has_short_offsets(gemm) &&
           gemm->tile.rows * gemm->block_bytes / 16 % count_threads(gemm) == 0 &&
           sums <= most_sums && (gemm->tile.rows != gemm->tile.columns || sums > 64) &&
           count_stages(gemm) * stage_bytes(gemm) <= target->shared_bytes;
}

static bool fits(const fg_gemm *gemm, fg_reason *why)
{
    /* Every piece of a chunk takes a register on its way. */
    int pieces = gemm->tile.rows * gemm->block_bytes / count_threads(gemm) /
                 (adjacent_channels(gemm) * gemm->element_bytes);
    if (gemm->tile.down && !has_room(gemm))
        return fg_refuse(why, "has no room for a tile of %dx%d", gemm->tile.rows,
                         gemm->tile.columns);
    if (pieces > 32)
        return fg_refuse(why, "needs a thread to read at most 32 pieces of x, got %d", pieces);
    return true;
}

double fg_matrix_share(const fg_target *target, fg_dtype dtype, fg_math math)
{
    const fg_matrix_unit *unit = &target->matrix_unit;
    if (dtype == FG_F32 && unit->tf32 > 0 && math != FG_MATH_EXACT)
        return math == FG_MATH_FAST ? unit->tf32 : unit->tf32 / 3;
    if (dtype == FG_F16)
        return target->matrix != FG_MATRIX_NONE;
    return dtype == FG_F32 ? unit->f32 : dtype == FG_BF16 ? unit->bf16 : unit->i8;
}

double fg_matrix_rate(const fg_target *target, fg_dtype dtype, fg_math math)
{
    double share = fg_matrix_share(target, dtype, math);
    if (share > 0)
        return share * target->wave_share * target->matrix_rate;
    return fg_is_float(dtype) ? target->vector_rate : target->vector_rate / 2;
}

/* Measured on an H100. */
FG_COST_TERMS struct {
    double tf32_efficiency;  /* of the matrix units, with 3xTF32 */
    double load_bytes_rate;  /* into a unit's shared memory */
    double vector_load_rate; /* a unit's loads of several channels */
    double scalar_load_rate; /* and of one */
    double unhidden_share;   /* of the shorter of loading and multiplying */
    double async_block_latency_us;
    double block_latency_us; /* through registers */
    double start_us;
    double gather_start_us;
    double read_bytes_rate;   /* by a unit's waves, from shared memory */
    double lone_share;        /* of a block's time, that adds to its latency */
    double result_work;       /* in operations of the vector lanes */
    double launch_overlap_us; /* hidden behind the launch before */
} model = {.tf32_efficiency = 0.407,
           .load_bytes_rate = 188000,
           .vector_load_rate = 30500,
           .scalar_load_rate = 8250,
           .unhidden_share = 0.336,
           .async_block_latency_us = 0.0666,
           .block_latency_us = 0.389,
           .start_us = 0.938,
           .gather_start_us = 1.48,
           .read_bytes_rate = 289000,
           .lone_share = 0.727,
           .result_work = 38.5,
           .launch_overlap_us = 0.412};

static double cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    double area = gemm->tile.rows * gemm->tile.columns;
    double rate = fg_matrix_rate(target, gemm->dtype, gemm->task->math) / target->units;
    /* Splitting f32 operands takes as long as multiplying them. */
    bool splits = gemm->dtype == FG_F32 && target->matrix_unit.tf32 > 0;
    double products = 2 * area * gemm->block_bytes / gemm->element_bytes /
                      ((splits ? model.tf32_efficiency : 1) * rate);
    double pieces = (double)gemm->tile.rows * gemm->block_bytes /
                    (adjacent_channels(gemm) * gemm->element_bytes);
    double loads =
        stage_bytes(gemm) / model.load_bytes_rate +
        pieces / (adjacent_channels(gemm) > 1 ? model.vector_load_rate : model.scalar_load_rate);
    /* Each wave reads its own rows and columns, so a larger share of the tile saves reading. */
    int across = count_across(gemm), down = gemm->waves / across;
    loads += (gemm->tile.rows * across + gemm->tile.columns * down) * gemm->block_bytes /
             model.read_bytes_rate;
    double block = fmax(products, loads) + model.unhidden_share * fmin(products, loads);
    double each = (double)fg_divide_up(gemm->items, target->units),
           blocks = (double)gemm->split_blocks;
    double latency =
        copies_asynchronously(gemm) ? model.async_block_latency_us : model.block_latency_us;
    /* Gathering single elements takes long code, which is slow on its first pass. */
    double alone = (adjacent_channels(gemm) > 1 ? model.start_us : model.gather_start_us) +
                   blocks * (model.lone_share * block + latency);
    double busy = fg_gemm_overlap(
        each * (blocks * block + area * model.result_work * target->units / target->vector_rate +
                fg_gemm_arithmetic_cost(gemm)),
        ceil(each / gemm->resident) * alone);
    return fg_gemm_launch_cost(gemm, busy - model.launch_overlap_us,
                               fg_problem_bytes(gemm->task->problem));
}

static void define_loop(const fg_gemm *gemm, fg_launch *launch)
{
    int across = count_across(gemm);
    const int64_t *sides = gemm->conv.window.kernel;
    bool whole_chunks = adjacent_channels(gemm) * gemm->element_bytes == 16;
    fg_gpu_define(launch, "WAVES_DOWN", gemm->waves / across);
    fg_gpu_define(launch, "WAVES_ACROSS", across);
    fg_gpu_define(launch, "STAGES", count_stages(gemm));
    fg_gpu_define(launch, "ASYNCHRONOUS", copies_asynchronously(gemm));
    fg_gpu_define(launch, "SHORT_OFFSETS", has_short_offsets(gemm));
    /* Pieces of chunks, and a second set of sums, leave no registers for a second block. */
    fg_gpu_define(launch, "HELD", whole_chunks && !is_long_sum(gemm) ? 2 : 1);
    /* CDNA's four SIMDs then have two waves each. */
    fg_gpu_define(launch, "PHASED",
                  gemm->waves == 8 && gemm->task->target->wave == 64 && gemm->tile.down);
    fg_gpu_define(launch, "FEW_TAPS", sides[0] + sides[1] + sides[2] < 32);
    fg_gpu_define(launch, "WHOLE_BLOCKS",
                  whole_chunks && gemm->tap_depth * gemm->element_bytes % gemm->block_bytes == 0);
    fg_gpu_define(launch, "X_RUN", adjacent_channels(gemm));
    fg_gpu_define(launch, "X_ROWS_FIRST", gemm->x.strides[FG_AXIS_C] != 1);
    fg_gpu_define(launch, "LONG_SUM", is_long_sum(gemm));
}

static fg_launch *append(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe)
{
    fg_launch *launch = fg_gpu_launch(recipe, gemm->task->target, gemm->wide, "gemm_tiled.hip",
                                      "gemm_tiled", sizeof(fg_gemm_tiled));
    if (!launch)
        return NULL;
    define_loop(gemm, launch);
    fg_gemm_tiled *p = launch->parameters;
    *p = (fg_gemm_tiled){.group_stride = gemm->conv.x_group_stride,
                         .image_stride = gemm->x.strides[FG_AXIS_N],
                         .channel_stride = gemm->x.strides[FG_AXIS_C],
                         .channels = gemm->conv.channels,
                         .depth = gemm->depth,
                         .weight_rows = fg_gemm_weight_rows(gemm),
                         .tap_depth = fg_gpu_divisor(gemm->tap_depth),
                         .dies = fg_gpu_divisor(fg_max(1, gemm->task->target->dies))};
    fg_gemm_describe_axes(gemm, p->axes);
    fg_launch_point(recipe, launch, &p->x, x);
    fg_launch_point(recipe, launch, &p->weights, weights);
    fg_gemm_bind_work(gemm, buffers, recipe, launch, &p->work);
    launch->block[0] = (uint32_t)count_threads(gemm);
    /* A short sum leaves the last stages unused. */
    launch->shared_bytes =
        (uint32_t)(fg_min(count_stages(gemm), gemm->split_blocks + !copies_asynchronously(gemm)) *
                   stage_bytes(gemm));
    launch->shared_bytes = (uint32_t)fg_max(launch->shared_bytes, fg_gemm_spreading_bytes(gemm));
    fg_gemm_set_grid(launch, gemm->items);
    return launch;
}

static int64_t count_parts(const fg_gemm *gemm)
{
    return gemm->row_tiles * (gemm->waves / count_across(gemm));
}

const fg_gemm_kernel fg_gemm_tiled_kernel = {tiles, FG_COUNT(tiles), shape, fits,
                                             cost,  append,          true,  count_parts};
