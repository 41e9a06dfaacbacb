/* The host's side of gemm_hopper.hip. */
#include "kernels/gpu/gemm/hopper.h"

#include <math.h>

#include "base/integer.h"

static const fg_gemm_tile tiles[] = {
    /* Two warpgroups share each tile. */
    {128, 256, 1, 2, 1},
    {256, 128, 1, 2, 1},
    {128, 128, 1, 2, 1},
    {256, 64, 1, 2, 1},
    {128, 64, 1, 2, 1},
    /* Two take tiles in turn. */
    {128, 128, 2, 1, 1},
    {64, 128, 2, 1, 1},
    {128, 64, 2, 1, 1},
    /* One, with room beside it for other work-groups, of this launch or the next. */
    {64, 128, 1, 1, 2},
    {128, 64, 1, 1, 2},
    {64, 64, 1, 1, 2},
    {128, 32, 1, 1, 2},
    {64, 32, 1, 1, 3},
    /* Three share each tile, which may deal the rows out more evenly. */
    {192, 128, 1, 3, 1},
    {192, 64, 1, 3, 1},
    /* For sizes that are multiples of three, and to load less for each product. Not for f32. */
    {192, 192, 1, 3, 1},
    {192, 128, 2, 1, 1}};

static int stage_bytes(const fg_gemm *gemm)
{
    return (stage_rows(gemm) + gemm->taps * count_planes(gemm) * gemm->tile.columns) *
           gemm->block_bytes;
}

static int count_consumers(const fg_gemm *gemm) { return gemm->tile.sets * gemm->tile.set_size; }

static int count_lane_sums(const fg_gemm *gemm)
{
    return gemm->tile.rows * gemm->tile.columns / (32 * gemm->waves);
}

static int64_t count_groups(const fg_gemm *gemm)
{
    if (gemm->cluster > 1)
        return gemm->items;
    int64_t room = (int64_t)gemm->task->target->units * gemm->resident;
    if (gemm->measures)
        room = fg_max(room / gemm->column_tiles, 1) * gemm->column_tiles;
    return fg_min(gemm->items, room);
}

/* Residuals are fetched a tile ahead of a short sum, if that leaves the stages enough room. Wider
 * ones than bytes wait for memory either way. */
static int count_banks(const fg_gemm *gemm)
{
    enum { BANKS = 3, MOST_BLOCKS = 4, LEAST_STAGES = 3, OTHER_BYTES = 12 << 10 };
    const fg_problem *problem = gemm->task->problem;
    int64_t bank = (int64_t)gemm->tile.sets * gemm->tile.rows * gemm->tile.columns;
    int64_t bytes = BANKS * bank + LEAST_STAGES * (int64_t)stage_bytes(gemm) + OTHER_BYTES;
    bool ahead = gemm->box_bytes && fg_gemm_per_result_slots(problem) && gemm->splits == 1 &&
                 result_bytes(problem) == 1 && gemm->blocks <= MOST_BLOCKS &&
                 gemm->items > gemm->tile.sets * count_groups(gemm) &&
                 bytes * gemm->resident <= gemm->task->target->shared_bytes;
    return ahead ? BANKS : 1;
}

/* For each consumer wave. A residual takes the whole tile's. */
static int count_boxes(const fg_gemm *gemm)
{
    if (!gemm->box_bytes)
        return 0;
    const fg_problem *problem = gemm->task->problem;
    int all = gemm->tile.rows / gemm->waves / BOX_ROWS * gemm->tile.columns *
              result_bytes(problem) / gemm->box_bytes;
    return fg_gemm_per_result_slots(problem)
               ? all * count_banks(gemm)
               : (int)fg_min(all, stage_bytes(gemm) >= 48 << 10 || gemm->resident > 1 ? 1 : 2);
}

/* What the boxed epilogue's pairs of filters' values take, at most. */
static int filter_value_bytes(const fg_gemm *gemm)
{
    const fg_problem *problem = gemm->task->problem;
    unsigned slots = fg_expr_slots(&problem->after, FG_LOAD) & ~fg_gemm_per_result_slots(problem);
    int64_t count = 0, widest = 0;
    for (int slot = 0; gemm->box_bytes && slot < problem->slot_count; slot++) {
        if (slots >> slot & 1) {
            count++;
            widest = fg_max(widest, (int64_t)fg_dtype_size(problem->slots[slot].dtype));
        }
    }
    return (int)fg_round_up(2 * count * widest, 16) * gemm->tile.columns / 2 *
           count_consumers(gemm);
}

/* From the end of the stages to the cluster's partial sums. */
static int fixed_bytes(const fg_gemm *gemm)
{
    return 4 * count_consumers(gemm) * count_boxes(gemm) * BOX_ROWS * gemm->box_bytes +
           FG_GEMM_BARRIER_BYTES + filter_value_bytes(gemm);
}

static int shared_bytes(const fg_gemm *gemm, int stages)
{
    return ALIGNMENT_BYTES + stages * stage_bytes(gemm) + fixed_bytes(gemm) +
           fg_gemm_peer_sum_bytes(gemm);
}

static int most_stages(const fg_gemm *gemm)
{
    /* Work-groups that leave room for the next launch's can each have more. */
    int64_t sharing =
        fg_min(gemm->resident, 1 + fg_divide_up(gemm->items, gemm->task->target->units));
    int64_t share = (gemm->task->target->shared_bytes + RESERVED_BYTES) / sharing;
    int64_t fitting = (share - RESERVED_BYTES - shared_bytes(gemm, 0)) / stage_bytes(gemm);
    int64_t needed = fg_divide_up(gemm->items, count_groups(gemm)) * gemm->split_blocks;
    return (int)fg_max(2, fg_min(fg_min(fitting, needed), FG_GEMM_MOST_STAGES));
}

/* Whether each of a work-group's tiles has the same weights, and the ring can hold them all. With a
 * multiple of their blocks as its stages, they are then copied only once. */
static bool keeps_weights(const fg_gemm *gemm)
{
    int64_t groups = count_groups(gemm), stages = most_stages(gemm) / gemm->blocks * gemm->blocks;
    return gemm->items > groups && groups % (gemm->column_tiles * gemm->conv.groups) == 0 &&
           fg_gemm_near_groups(gemm) == gemm->conv.groups && gemm->splits == 1 &&
           !is_transposed(gemm) && stages >= fg_min(most_stages(gemm), 3);
}

static int count_stages(const fg_gemm *gemm)
{
    int stages = most_stages(gemm);
    return keeps_weights(gemm) ? stages - (int)(stages % gemm->blocks) : stages;
}

static void shape(fg_gemm *gemm)
{
    int64_t bytes = gemm->conv.channels * gemm->element_bytes;
    /* Short blocks are slower, but less of the last one is zeros. */
    bool short_blocks = 5 * fg_round_up(bytes, 64) <= 4 * fg_round_up(bytes, 128);
    gemm->weights = fg_hopper_choose_weights(gemm);
    bool across = reads_x_across(gemm) || gemm->weights == FG_WEIGHTS_ACROSS;
    gemm->block_bytes = short_blocks && !across ? 64 : 128;
    gemm->tap_depth = fg_round_up(bytes, gemm->block_bytes) / gemm->element_bytes;
    gemm->tf32_parts = count_tf32_parts(gemm);
    gemm->wgmma_order = true;
    gemm->waves = 4 * gemm->tile.set_size;
    gemm->resident = (int)fg_min(gemm->tile.resident, gemm->tf32_parts == 2 ? 2 : 3);
    int bytes_out = result_bytes(gemm->task->problem);
    int row_bytes = gemm->tile.columns * bytes_out;
    if (!is_transposed(gemm) && gemm->taps == 1 && row_bytes >= 64 && fg_hopper_suits_boxes(gemm)) {
        gemm->box_bytes = row_bytes % 128 ? 64 : 128;
        gemm->filter_run = gemm->box_bytes / 4 / bytes_out;
    }
    if (gemm->weights != FG_WEIGHTS_PACKED)
        gemm->filter_run = 2;
}

bool fg_hopper_multiplies(const fg_task *task, fg_dtype dtype, fg_reason *why)
{
    if (!fg_target_has(task->target, FG_WARPGROUP_MMA | FG_BULK_COPY | FG_CLUSTERS))
        return fg_refuse(why, "needs sm_90, got %s", task->target->name);
    if (dtype == FG_F32 && task->math == FG_MATH_EXACT)
        return fg_refuse(why, "splits f32 products, which exact math does not allow");
    return true;
}

static bool fits(const fg_gemm *gemm, fg_reason *why)
{
    const fg_gemm_tile *tile = &gemm->tile;
    if (!fg_hopper_multiplies(gemm->task, gemm->dtype, why))
        return false;
    if (gemm->depth > INT32_MAX / 2 || fg_gemm_weight_plane(gemm) / gemm->depth > INT32_MAX / 2)
        return fg_refuse(why, "needs under 2^30 filters, and as few weights in each");
    /* Split products need a second set of sums, unless they may drift. */
    int most_columns = count_consumers(gemm) == 2 ? 128 : 64;
    if (gemm->tf32_parts == 2 &&
        ((tile->rows > 64 * tile->set_size && !gemm->may_drift) || tile->columns > most_columns))
        return fg_refuse(why, "needs a smaller tile for split products");
    int lane_sums = count_lane_sums(gemm);
    if ((lane_sums % 3 == 0 && gemm->tf32_parts) ||
        (!gemm->box_bytes && lane_sums > (count_consumers(gemm) == 3 ? 64 : 128)))
        return fg_refuse(why, "needs a smaller tile for these types and strides");
    if (!gemm->box_bytes && fg_gemm_per_result_slots(gemm->task->problem) &&
        lane_sums > (count_consumers(gemm) == 3 ? 32 : 64))
        return fg_refuse(why, "needs a smaller tile for a residual that passes through registers");
    if (is_transposed(gemm) && (tile->columns % WGMMA_ROWS || gemm->rows > INT32_MAX / 2))
        return fg_refuse(why, "needs tiles of a multiple of 64 columns, and under 2^30 rows");
    if (gemm->splits > 1 && tile->sets > 1)
        return fg_refuse(why, "needs no ping-pong to split a sum");
    if (shared_bytes(gemm, 2) > gemm->task->target->shared_bytes)
        return fg_refuse(why, "needs %d bytes of shared memory", shared_bytes(gemm, 2));
    return fg_hopper_input_fits(gemm, why);
}

/* Measured on an H100. */
FG_COST_TERMS struct {
    double shared_bytes_rate;    /* of a unit's shared memory */
    double tf32_split_columns;   /* splitting x for 3xTF32 takes as long as so many */
    double product_slowdown;     /* against the nominal rate */
    double unpipelined_slowdown; /* of a block that is summed apart */
    double unpipelined_us;       /* and the wait for it */
    double refill_us;            /* from freeing a stage to having it full */
    double refill_blocks;        /* and the part of that which grows with a block */
    double tma_results_rate;     /* results that a unit stores through TMA */
    double shared_taps_results_rate;
    double results_rate; /* from registers */
    double epilogue_us;
    double residual_slowdown;            /* of the epilogue */
    double l2_stage_share;               /* of a stage's bytes, that no neighbour has just read */
    double l2_speed;                     /* as a multiple of main memory's */
    double overlapped_epilogue_slowdown; /* beside another tile's main loop */
    double unhidden_share;               /* of the shorter of the two */
    double throttled_slowdown;           /* of products, when every unit multiplies */
    double throttled_share;              /* of the excess, that shows */
    double early_start_us;
    double cluster_us;         /* adding up a split sum in a cluster */
    double cluster_bytes_rate; /* between its units */
    double cluster_round_us;   /* for each work-group on a unit */
    double start_us;
    double byte_pair_slowdown; /* of rounding to bytes in two warpgroups, against three */
} model = {.shared_bytes_rate = 307e3,
           .tf32_split_columns = 11,
           .product_slowdown = 1.03,
           .unpipelined_slowdown = 1.4,
           .unpipelined_us = 0.2,
           .refill_us = 0.35,
           .refill_blocks = 1.36,
           .tma_results_rate = 18.3e3,
           .shared_taps_results_rate = 16e3,
           .results_rate = 21e3,
           .epilogue_us = 0.13,
           .residual_slowdown = 1.2,
           .l2_stage_share = 0.6,
           .l2_speed = 3,
           .overlapped_epilogue_slowdown = 1.3,
           .unhidden_share = 0.12,
           .throttled_slowdown = 1.32,
           .throttled_share = 0.8,
           .early_start_us = 0.36,
           .cluster_us = 0.05,
           .cluster_bytes_rate = 38e3,
           .cluster_round_us = 0.4,
           .start_us = 0.09,
           .byte_pair_slowdown = 1.12};

/* For one block, at the nominal rate. */
static double products_cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    double area = gemm->tile.rows * gemm->tile.columns * (gemm->tf32_parts == 2 ? 3 : 1);
    return area * gemm->taps * gemm->block_bytes * target->units / target->matrix_rate;
}

/* One block on a multiprocessor: wgmma, or its reads of shared memory with TMA's
 * writes. */
static double block_cost(const fg_gemm *gemm)
{

    bool splits = gemm->tf32_parts == 2;
    double columns = gemm->tile.columns * (splits ? 3 : 1), bytes = gemm->taps * gemm->block_bytes;
    double local = gemm->tile.rows * (1 + columns / WGMMA_ROWS) * bytes + stage_bytes(gemm);
    return fmax(products_cost(gemm) * (splits ? 1 + model.tf32_split_columns / gemm->tile.columns
                                              : model.product_slowdown),
                local / model.shared_bytes_rate);
}

/* The main loops of `each` items, where a multiprocessor has `room` for so many at once. */
static double loops_cost(const fg_gemm *gemm, double each, int room)
{
    double blocks = (double)gemm->split_blocks, rounds = ceil(each / room);
    double block = block_cost(gemm), latency = block;
    /* A warpgroup that sums blocks apart waits for each. */
    if (gemm->tf32_parts == 2 && gemm->tile.rows == WGMMA_ROWS * gemm->tile.set_size)
        latency = fmax(latency, model.unpipelined_slowdown * block / gemm->tile.set_size +
                                    model.unpipelined_us);
    int stages = count_stages(gemm);
    if (stages < blocks * rounds)
        latency = fmax(latency, (model.refill_us + model.refill_blocks * block) / (stages - 1));
    return blocks * fmax(each * block, rounds * latency);
}

static double epilogue_cost(const fg_gemm *gemm)
{
    double area = gemm->tile.rows * gemm->tile.columns;
    double results_rate = gemm->box_bytes  ? model.tma_results_rate
                          : gemm->taps > 1 ? model.shared_taps_results_rate
                                           : model.results_rate;
    return model.epilogue_us + fg_gemm_arithmetic_cost(gemm) +
           area / results_rate *
               (fg_gemm_per_result_slots(gemm->task->problem) ? model.residual_slowdown : 1);
}

/* The cache is faster with what several work-groups read at about the same time. */
static double cache_cost(const fg_gemm *gemm)
{
    double x_bytes = copied_rows(gemm) * gemm->block_bytes;
    double block_bytes =
        x_bytes / sqrt((double)gemm->column_tiles) + model.l2_stage_share * stage_bytes(gemm);
    return (double)gemm->items * (double)gemm->split_blocks * block_bytes /
           (model.l2_speed * gemm->task->target->bytes_rate);
}

static double cost(const fg_gemm *gemm)
{
    const fg_target *target = gemm->task->target;
    int room = count_fitting(gemm, shared_bytes(gemm, count_stages(gemm)));
    double load = (double)gemm->items / (usable_share(gemm) * target->units), each = ceil(load);
    double loops = loops_cost(gemm, each, room), epilogue = epilogue_cost(gemm);
    double earlier = (each - 1) * epilogue;
    if (gemm->element_bytes == 1 && count_consumers(gemm) == 2)
        earlier *= model.byte_pair_slowdown;
    double busy = epilogue + (gemm->tile.sets * room > 1
                                  ? fmax(loops, model.overlapped_epilogue_slowdown * earlier) +
                                        model.unhidden_share * fmin(loops, earlier)
                                  : loops + earlier);
    busy = fg_gemm_overlap(busy, cache_cost(gemm));
    /* Power limits the rate at which all the multiprocessors can multiply. */
    double powered = model.throttled_slowdown * products_cost(gemm) *
                     (double)(gemm->items * gemm->split_blocks) / target->units;
    busy += model.throttled_share * fmax(0, powered - busy);
    /* With room left over, a launch starts up while the one before is running. */
    if (load + 1 <= room || load <= 0.5)
        busy -= model.early_start_us;
    if (gemm->cluster > 1)
        busy += model.cluster_us + fg_gemm_peer_sum_bytes(gemm) / model.cluster_bytes_rate +
                model.cluster_round_us * load;
    return fg_gemm_launch_cost(gemm, fmax(busy + model.start_us, 0),
                               fg_problem_bytes(gemm->task->problem));
}

/* Where not everything fits the cache, the result is what the next step will want there. Making
 * room for a much larger result only slows its writes. */
static bool streams(const fg_gemm *gemm)
{
    const fg_problem *problem = gemm->task->problem;
    double result = (double)fg_problem_count(problem) * result_bytes(problem);
    return !fg_gemm_fits_cache(gemm, fg_problem_bytes(problem)) &&
           fg_gemm_fits_cache(gemm, 0.6 * result);
}

static void describe_lines(const fg_gemm *gemm, fg_gemm_hopper *p)
{
    const fg_conv *given = &gemm->task->problem->conv;
    int64_t line = is_transposed(gemm) ? gemm->tap_depth : gemm->conv.window.output[2];
    p->line = fg_gpu_divisor(line);
    p->lines = gemm->rows / line;
    p->kept = is_transposed(gemm) ? given->batch : given->window.output[2];
    if (gemm->taps > 1)
        p->axes[2].kernel = fg_gpu_divisor(1);
}

static fg_launch *append(const fg_gemm *gemm, fg_buffer x, fg_buffer weights,
                         const fg_buffer *buffers, fg_recipe *recipe)
{
    fg_launch *launch = fg_gpu_launch(recipe, gemm->task->target, gemm->wide, "gemm_hopper.hip",
                                      "gemm_hopper", sizeof(fg_gemm_hopper));
    if (!launch)
        return NULL;
    fg_gpu_define(launch, "SETS", gemm->tile.sets);
    fg_gpu_define(launch, "SET_SIZE", gemm->tile.set_size);
    fg_gpu_define(launch, "RESIDENT", gemm->resident);
    fg_gpu_define(launch, "TF32_PARTS", gemm->tf32_parts);
    fg_gpu_define(launch, "TAPS", gemm->taps);
    fg_gpu_define(launch, "TRANSPOSED", is_transposed(gemm));
    fg_gpu_define(launch, "X_ACROSS", reads_x_across(gemm));
    fg_gpu_define(launch, "WEIGHTS_ACROSS", gemm->weights == FG_WEIGHTS_ACROSS);
    fg_gpu_define(launch, "BOXES", count_boxes(gemm));
    fg_gpu_define(launch, "BANKS", count_banks(gemm));
    fg_gpu_define(launch, "BOX_BYTES", gemm->box_bytes);
    fg_gemm_hopper *p = launch->parameters;
    p->x_bytes = copied_rows(gemm) * gemm->block_bytes;
    p->streams = streams(gemm);
    p->keeps_weights = keeps_weights(gemm);
    p->is_plain = gemm->conv.groups == 1 && gemm->splits == 1;
    p->stages = count_stages(gemm);
    p->peer_sums_offset = p->stages * stage_bytes(gemm) + fixed_bytes(gemm);
    p->cluster = fg_gpu_divisor(gemm->cluster);
    p->tap_blocks = fg_gpu_divisor(gemm->tap_depth * gemm->element_bytes / gemm->block_bytes);
    fg_gemm_describe_axes(gemm, p->axes);
    describe_lines(gemm, p);
    fg_gemm_bind_work(gemm, buffers, recipe, launch, &p->work);
    fg_hopper_bind_maps(gemm, x, weights, buffers, recipe, launch);
    int consumers = count_consumers(gemm);
    bool pools_registers = consumers == 2 || (consumers == 3 && gemm->tile.columns > 128);
    launch->block[0] = (uint32_t)(consumers * 128 + (pools_registers ? 128 : 64));
    launch->grid[0] = (uint32_t)count_groups(gemm);
    launch->cluster = gemm->cluster > 1 ? (uint32_t)gemm->cluster : 0;
    launch->reads_unpacked = gemm->weights != FG_WEIGHTS_PACKED;
    launch->shared_bytes = (uint32_t)shared_bytes(gemm, p->stages);
    return launch;
}

/* Each wave measures all that it stores, so a work-group must keep to its columns. */
static int64_t count_parts(const fg_gemm *gemm)
{
    bool can = gemm->box_bytes && gemm->splits == 1 && gemm->conv.groups == 1;
    return can ? count_groups(gemm) / gemm->column_tiles * 4 * count_consumers(gemm) : 0;
}

const fg_gemm_kernel fg_gemm_hopper_kernel = {tiles, FG_COUNT(tiles), shape, fits,
                                              cost,  append,          false, count_parts};
