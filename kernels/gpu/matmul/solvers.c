/* Products of two tensors that are read in place. Sizes are arguments. Of alignment a kernel's
 * source knows only whether a tensor can move 16 bytes at a time, so few serve every length. */
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/gpu/gemm/gemm.h"
#include "kernels/gpu/matmul/matmul_parameters.h"

enum { TILE_ROWS, TILE_COLUMNS, SPLITS }; /* a configuration of gpu_matmul_tiled */
enum { SHARERS };                         /* and of gpu_matmul_dots */
enum { PACK_BYTES = 16, BLOCK_BYTES = 128, DOT_THREADS = 256, JOIN_THREADS = 128 };
enum {
    LEAST_SPLIT_BLOCKS = 4,
    MOST_SPLITS = 256,
    MOST_PARTS = 2048,
    PARTS_SLOT = 2,
    SUM_BYTES = 4
};

/* Not fitted: they follow gemm_tiled's. Rates are a unit's. */
FG_COST_TERMS struct {
    double efficiency;       /* of the matrix units */
    double packed_load_rate; /* bytes */
    double scalar_load_rate; /* elements */
    double block_latency_us;
    double start_us;
    double results_rate;
    double memory_efficiency;
    double dot_load_rate; /* accesses */
    double sector_share;  /* of that, where a wave's accesses lie apart */
    double dot_thread_rate;
} model = {.efficiency = 0.5,
           .packed_load_rate = 60e3,
           .scalar_load_rate = 9e3,
           .block_latency_us = 0.4,
           .start_us = 0.8,
           .results_rate = 9.5e3,
           .memory_efficiency = 0.8,
           .dot_load_rate = 18e3,
           .sector_share = 0.25,
           .dot_thread_rate = 3e3};

/* ---- What both solvers share ---- */

static int64_t line_stride(const fg_problem *problem, int slot)
{
    return problem->slots[slot].strides[fg_row_axis(problem) + slot];
}

static bool runs_along_sum(const fg_problem *problem, int slot)
{
    int64_t across = line_stride(problem, slot), step = problem->matmul.steps[slot];
    return !across || (step && step <= across);
}

/* Operands that are expanded along the sum can make it longer than any tensor. */
static bool is_wide(const fg_problem *problem)
{
    return problem->wide || problem->matmul.depth >= INT64_C(1) << 30;
}

static int pack_of(fg_dtype dtype) { return PACK_BYTES / (int)fg_dtype_size(dtype); }

/* Whether A or B is made of whole, aligned packs along the sum, or else from line to line. */
static bool is_packed(const fg_problem *problem, int slot, bool along_sum)
{
    const fg_operand *operand = &problem->slots[slot];
    int own = fg_row_axis(problem) + slot;
    int64_t step = problem->matmul.steps[slot];
    int64_t bits = along_sum ? problem->matmul.depth : problem->shape[own] | step;
    for (int axis = 0; axis < problem->rank; axis++)
        bits |= along_sum || axis != own ? operand->strides[axis] : 0;
    return (along_sum ? step : operand->strides[own]) == 1 && operand->alignment == PACK_BYTES &&
           bits % pack_of(operand->dtype) == 0;
}

/* The results that a thread finishes together: a pack, if every tensor that has adjacent columns
 * keeps it aligned. */
static int result_run(const fg_problem *problem)
{
    int axis = fg_column_axis(problem);
    int run = (int)fg_min(pack_of(problem->slots[fg_problem_result(problem)].dtype), 8);
    for (int slot = FG_SLOT_B + 1; slot < problem->slot_count; slot++) {
        const fg_operand *operand = &problem->slots[slot];
        if (operand->strides[axis] == 1 &&
            fg_gpu_pack(problem, slot, axis) < fg_min(run, pack_of(operand->dtype)))
            return 1;
    }
    return run;
}

/* Describes the slots as if each moved along every outer axis and had no more alignment than the
 * kernel uses, and then passes the true strides. */
static fg_gpu_matmul *bind_slots(const fg_problem *problem, const fg_buffer *buffers, int run,
                                 fg_recipe *recipe, fg_launch *launch)
{
    fg_gpu_matmul *p = launch->parameters;
    fg_problem described = *problem;
    for (int slot = 0; slot < problem->slot_count; slot++) {
        fg_operand *operand = &described.slots[slot];
        for (int axis = 0; axis < fg_column_axis(problem); axis++)
            operand->strides[axis] = PACK_BYTES + operand->strides[axis] % PACK_BYTES;
        int64_t used = (slot > FG_SLOT_B ? run : 1) * (int64_t)fg_dtype_size(operand->dtype);
        operand->alignment = (int)fg_min(operand->alignment, used);
    }
    fg_gpu_bind_problem(recipe, launch, &described, buffers, &p->tensors);
    for (int slot = 0; slot < problem->slot_count; slot++)
        memcpy(p->tensors.stride[slot], problem->slots[slot].strides, sizeof *p->tensors.stride);
    p->space = fg_gpu_cut_space(problem, (int64_t[FG_MAX_RANK]){0});
    p->depth = problem->matmul.depth;
    memcpy(p->steps, problem->matmul.steps, sizeof p->steps);
    fg_gpu_define(launch, "RANK", problem->rank);
    launch->reads_unpacked = true;
    return p;
}

static double launch_cost(const fg_task *task, double busy)
{
    const fg_target *target = task->target;
    double moving =
        fg_problem_bytes(task->problem) / (target->bytes_rate * model.memory_efficiency);
    return target->launch_us + fg_gemm_overlap(busy, moving);
}

/* ---- Tiles ---- */

/* What the matrix units multiply. They have no product with u8 on the right. */
static fg_dtype element_of(const fg_problem *problem)
{
    fg_dtype a = problem->slots[FG_SLOT_A].dtype, b = problem->slots[FG_SLOT_B].dtype;
    if (fg_is_float(a))
        return a == b ? a : FG_F32;
    return b == FG_I8 ? a : FG_I32;
}

static bool moves_packs(const fg_problem *problem, int slot)
{
    return fg_dtype_size(problem->slots[slot].dtype) == fg_dtype_size(element_of(problem)) &&
           is_packed(problem, slot, runs_along_sum(problem, slot));
}

static bool tiled_applies(const fg_task *task, fg_reason *why)
{
    fg_dtype dtype = task->problem->slots[FG_SLOT_A].dtype;
    return (dtype != FG_I32 && dtype != FG_I64) ||
           fg_refuse(why, "needs floats or bytes, got %s", fg_dtype_name(dtype));
}

static int count_threads(const fg_task *task, const fg_config *config)
{
    return config->values[TILE_ROWS] > 64 ? 256 : 4 * task->target->wave;
}

static fg_gpu_space cut_tiles(const fg_problem *problem, const fg_config *config)
{
    int64_t piece[FG_MAX_RANK] = {0};
    piece[fg_row_axis(problem)] = config->values[TILE_ROWS];
    piece[fg_column_axis(problem)] = config->values[TILE_COLUMNS];
    return fg_gpu_cut_space(problem, piece);
}

static int64_t block_terms(const fg_problem *problem)
{
    return BLOCK_BYTES / (int64_t)fg_dtype_size(element_of(problem));
}

/* The terms of the sum that one work-group takes. */
static int64_t share_of(const fg_problem *problem, const fg_config *config)
{
    return fg_round_up(fg_divide_up(problem->matmul.depth, config->values[SPLITS]),
                       block_terms(problem));
}

/* Only a few tiles are split, which bounds the scratch. The parts take an axis of their own. */
static bool tiled_holds(const fg_task *task, const fg_config *config)
{
    int splits = config->values[SPLITS];
    return tiled_applies(task, &(fg_reason){0}) &&
           (splits == 1 || (task->problem->rank < FG_MAX_RANK &&
                            cut_tiles(task->problem, config).count <= MOST_PARTS / splits));
}

/* The largest tile leaves no registers for f32's second set of sums, or for single elements. */
static int tiled_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    static const fg_config tiles[] = {{{32, 32}}, {{64, 64}}, {{128, 64}}, {{128, 128}}};
    const fg_problem *problem = task->problem;
    bool has_room = fg_dtype_size(element_of(problem)) == 2 &&
                    task->target->matrix != FG_MATRIX_NONE && moves_packs(problem, FG_SLOT_A) &&
                    moves_packs(problem, FG_SLOT_B);
    int64_t most_splits = problem->matmul.depth / (LEAST_SPLIT_BLOCKS * block_terms(problem));
    int count = 0;
    for (int tile = 0; tile < FG_COUNT(tiles) - !has_room; tile++) {
        for (int splits = 1; splits <= fg_min(fg_max(most_splits, 1), MOST_SPLITS); splits *= 4) {
            fg_config config = tiles[tile];
            config.values[SPLITS] = splits;
            if (tiled_holds(task, &config))
                configs[count++] = config;
        }
    }
    return count;
}

static double tiled_cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    fg_dtype element = element_of(problem);
    double block = (double)block_terms(problem), splits = config->values[SPLITS];
    double area = config->values[TILE_ROWS] * config->values[TILE_COLUMNS], loads = 0;
    double rate =
        element == FG_I32 ? target->vector_rate / 2 : fg_matrix_rate(target, element, task->math);
    double products = 2 * area * block * target->units / (model.efficiency * rate);
    for (int slot = FG_SLOT_A; slot <= FG_SLOT_B; slot++)
        loads += config->values[TILE_ROWS + slot] * (moves_packs(problem, slot)
                                                         ? BLOCK_BYTES / model.packed_load_rate
                                                         : block / model.scalar_load_rate);
    double blocks = (double)share_of(problem, config) / block;
    double tile = blocks * fg_gemm_overlap(products, loads) + area / model.results_rate;
    double each = ceil((double)cut_tiles(problem, config).count * splits / target->units);
    double registers = (element == FG_F32 ? 2 : 1) * area + 80 * count_threads(task, config);
    double resident = fmax(1, floor(target->unit_registers / registers));
    double alone = model.start_us + tile + blocks * model.block_latency_us;
    double cost = launch_cost(task, fg_gemm_overlap(each * tile, ceil(each / resident) * alone));
    if (splits == 1)
        return cost;
    double part_bytes = 2 * splits * SUM_BYTES * (double)fg_problem_count(problem);
    return cost + fg_gpu_stream_cost(target, part_bytes, model.memory_efficiency) +
           ceil(splits / 8) * model.block_latency_us;
}

static void append_tiles(const fg_task *task, const fg_problem *problem, const fg_config *config,
                         const fg_buffer *buffers, fg_recipe *recipe)
{
    /* With narrow offsets a work-group takes one tile, so the grid must hold them all. */
    bool wide = is_wide(problem) ||
                cut_tiles(problem, config).count > INT32_MAX / count_threads(task, config);
    fg_launch *launch = fg_gpu_launch(recipe, task->target, wide, "matmul_tiled.hip",
                                      "matmul_tiled", sizeof(fg_gpu_matmul));
    if (!launch)
        return;
    fg_gpu_matmul *p = bind_slots(problem, buffers, result_run(problem), recipe, launch);
    p->space = cut_tiles(problem, config);
    p->share = share_of(problem, config);
    launch->main = true;
    fg_gpu_spread(launch, p->space.count, count_threads(task, config));
    fg_gpu_define_type(launch, "Element", element_of(problem));
    fg_gpu_define(launch, "MATH_MODE", element_of(problem) == FG_F32 ? task->math : 0);
    fg_gpu_define(launch, "TILE_ROWS", config->values[TILE_ROWS]);
    fg_gpu_define(launch, "TILE_COLUMNS", config->values[TILE_COLUMNS]);
    fg_gpu_define(launch, "SPLIT_SUM", config->values[SPLITS] > 1);
    fg_gpu_define(launch, "RESULT_RUN", result_run(problem));
    fg_gpu_define(launch, "A_ALONG_SUM", runs_along_sum(problem, FG_SLOT_A));
    fg_gpu_define(launch, "B_ALONG_SUM", runs_along_sum(problem, FG_SLOT_B));
    fg_gpu_define(launch, "A_PACKED", moves_packs(problem, FG_SLOT_A));
    fg_gpu_define(launch, "B_PACKED", moves_packs(problem, FG_SLOT_B));
}

/* The product with a new first axis, over shares of its sum. It stores them, packed, in slot 2. */
static void describe_parts(const fg_problem *problem, int64_t share, fg_problem *parts)
{
    fg_dtype type = fg_is_float(element_of(problem)) ? FG_F32 : FG_I32;
    *parts = (fg_problem){FG_ANCHOR_MATMUL,
                          problem->rank + 1,
                          {fg_divide_up(problem->matmul.depth, share)},
                          .wide = problem->wide,
                          .matmul = problem->matmul,
                          .slot_count = PARTS_SLOT + 1};
    size_t bytes = (size_t)problem->rank * sizeof *problem->shape;
    memcpy(parts->shape + 1, problem->shape, bytes);
    for (int slot = FG_SLOT_A; slot <= FG_SLOT_B; slot++) {
        parts->slots[slot] = problem->slots[slot];
        parts->slots[slot].strides[0] = share * problem->matmul.steps[slot];
        memcpy(parts->slots[slot].strides + 1, problem->slots[slot].strides, bytes);
    }
    fg_operand *sums = &parts->slots[PARTS_SLOT];
    *sums = (fg_operand){type, PACK_BYTES};
    for (int axis = 0; axis < parts->rank; axis++)
        sums->strides[axis] = fg_product(parts->shape + axis + 1, problem->rank - axis);
    int sum = fg_expr_add(&parts->after, (fg_instruction){FG_ANCHOR, type});
    fg_expr_add(&parts->after, (fg_instruction){FG_STORE, type, {sum}, .slot = PARTS_SLOT});
}

static void append_join(const fg_task *task, const fg_problem *parts, fg_buffer sums,
                        fg_recipe *recipe)
{
    fg_problem joined = *task->problem;
    fg_launch *launch = fg_gpu_launch(recipe, task->target, joined.wide, "matmul_join.hip",
                                      "matmul_join", sizeof(fg_gpu_matmul));
    if (!launch)
        return;
    const fg_operand *held = &parts->slots[PARTS_SLOT];
    joined.matmul = (fg_matmul){parts->shape[0], {held->strides[0]}};
    joined.slots[0] = (fg_operand){held->dtype, held->alignment};
    memcpy(joined.slots[0].strides, held->strides + 1, (size_t)joined.rank * sizeof *held->strides);
    fg_buffer buffers[FG_MAX_SLOTS];
    for (int slot = 0; slot < joined.slot_count; slot++)
        buffers[slot] = slot ? fg_slot(slot) : sums;
    const fg_gpu_matmul *p = bind_slots(&joined, buffers, 1, recipe, launch);
    fg_gpu_spread(launch, fg_divide_up(p->space.count, JOIN_THREADS), JOIN_THREADS);
}

static void build_tiled(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    if (config->values[SPLITS] == 1) {
        append_tiles(task, task->problem, config, NULL, recipe);
        return;
    }
    fg_problem parts;
    describe_parts(task->problem, share_of(task->problem, config), &parts);
    const fg_buffer buffers[] = {
        fg_slot(FG_SLOT_A), fg_slot(FG_SLOT_B),
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, fg_problem_count(&parts) * SUM_BYTES)};
    append_tiles(task, &parts, config, buffers, recipe);
    append_join(task, &parts, buffers[PARTS_SLOT], recipe);
}

/* ---- Dot products ---- */

static int dot_run(const fg_problem *problem)
{
    if (!is_packed(problem, FG_SLOT_A, true) || !is_packed(problem, FG_SLOT_B, true))
        return 1;
    return (int)fg_min(pack_of(problem->slots[FG_SLOT_A].dtype),
                       pack_of(problem->slots[FG_SLOT_B].dtype));
}

static int dots_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    static const int sharers[] = {1, 8, 32, DOT_THREADS};
    int count = 0;
    for (; count < FG_COUNT(sharers) && sharers[count] <= task->problem->matmul.depth; count++)
        configs[count].values[SHARERS] = sharers[count];
    return count;
}

static double dots_cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    int sharers = config->values[SHARERS], run = dot_run(problem);
    int neighbours = runs_along_sum(problem, FG_SLOT_B) ? sharers : DOT_THREADS / sharers;
    double accesses = (double)fg_divide_up(problem->matmul.depth, (int64_t)sharers * run);
    double groups = (double)fg_divide_up(fg_problem_count(problem), DOT_THREADS / sharers);
    double threads = ceil(groups / target->units) * DOT_THREADS;
    double rate = model.dot_load_rate * (neighbours < 8 ? model.sector_share : 1) / sqrt(run);
    double busy = threads * (2 * accesses / rate + 1 / model.dot_thread_rate);
    return launch_cost(task, fg_gemm_overlap(busy, ceil(accesses / 4) * model.block_latency_us));
}

static void build_dots(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    fg_launch *launch = fg_gpu_launch(recipe, task->target, is_wide(problem), "matmul_dots.hip",
                                      "matmul_dots", sizeof(fg_gpu_matmul));
    if (!launch)
        return;
    int sharers = config->values[SHARERS];
    bind_slots(problem, NULL, 1, recipe, launch);
    fg_gpu_spread(launch, fg_divide_up(fg_problem_count(problem), DOT_THREADS / sharers),
                  DOT_THREADS);
    fg_gpu_define(launch, "SHARERS", sharers);
    fg_gpu_define(launch, "ALONG_SUM", runs_along_sum(problem, FG_SLOT_B));
    fg_gpu_define(launch, "RUN", dot_run(problem));
}

static bool always_holds(const fg_task *task, const fg_config *config)
{
    (void)task;
    (void)config;
    return true;
}

static const fg_solver tiled = {.name = "gpu_matmul_tiled",
                                .algorithm = "matmul",
                                .anchor = FG_ANCHOR_MATMUL,
                                .gpu = true,
                                .applies = tiled_applies,
                                .configs = tiled_configs,
                                .cost = tiled_cost,
                                .build = build_tiled,
                                .holds = tiled_holds};

static const fg_solver dots = {.name = "gpu_matmul_dots",
                               .algorithm = "matmul",
                               .anchor = FG_ANCHOR_MATMUL,
                               .gpu = true,
                               .configs = dots_configs,
                               .cost = dots_cost,
                               .build = build_dots,
                               .holds = always_holds};

const fg_solver *const fg_gpu_matmul_solvers[] = {&tiled, &dots, &fg_gemm_matmul_solver, NULL};
