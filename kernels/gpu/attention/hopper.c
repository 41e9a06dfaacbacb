/* 16-bit attention with wgmma and TMA. */
#include <math.h>
#include <stddef.h>

#include "base/integer.h"
#include "kernels/gpu/attention/pieces.h"
#include "kernels/gpu/attention/solvers.h"
#include "kernels/gpu/shortlist.h"

enum { TILE = FG_ATTENTION_TILE, SHORTLIST = 8, WGMMA_ROWS = 64, WGMMA_COLUMNS = 256 };
enum { DEEPEST = 576, ALIGNMENT = 1024 };

/* Configuration values; attention_hopper.hip and its headers say what they are. Any of them is
 * right at any size. */
enum { CONSUMERS, KEYS, SLICE, STAGES, QUERY_STAGES, RESIDENT, SPLITS };

/* Work is in a multiprocessor's cycles for one warpgroup, which has a wave on each scheduler. */
FG_COST_TERMS struct {
    double key_cycles;    /* of the softmax, for each key */
    double mask_cycles;   /* more, under a mask */
    double step_cycles;   /* for each block */
    double result_cycles; /* to store a feature */
    double wait_cycles;   /* in each step, which other warpgroups can use */
    double overlap;       /* the power of the norm that joins what runs side by side */
    double cache_bytes;   /* from L2 in a cycle */
    double start_us;
} model = {.key_cycles = 5.87,
           .mask_cycles = 1.5,
           .step_cycles = 92.3,
           .result_cycles = 4.75,
           .wait_cycles = 389,
           .overlap = 2.71,
           .cache_bytes = 49.5,
           .start_us = 1.42};

static int64_t features_of(const fg_problem *problem, int slot)
{
    return slot == FG_ATTENTION_V ? problem->shape[FG_AXIS_FEATURE] : problem->attention.depth;
}

/* The features in a swizzled row. */
static int64_t panel_of(int64_t features) { return features <= 32 || features == 96 ? 32 : 64; }

static int64_t row_bytes(int64_t features) { return 2 * fg_round_up(features, panel_of(features)); }

/* Of an operand, over its four axes. */
static void find_shape(const fg_problem *problem, int slot, int64_t shape[FG_ATTENTION_RANK])
{
    bool is_q = slot == FG_ATTENTION_Q;
    shape[FG_AXIS_BATCH] = problem->shape[FG_AXIS_BATCH];
    shape[FG_AXIS_HEAD] = is_q ? problem->shape[FG_AXIS_HEAD] : problem->attention.key_heads;
    shape[FG_AXIS_TOKEN] = is_q ? problem->shape[FG_AXIS_TOKEN] : problem->attention.keys;
    shape[FG_AXIS_FEATURE] = features_of(problem, slot);
}

static bool applies(const fg_task *given, fg_reason *why)
{
    if (!fg_target_has(given->target, FG_WARPGROUP_MMA | FG_BULK_COPY))
        return fg_refuse(why, "needs wgmma and TMA, got %s", given->target->name);
    fg_problem posed;
    const fg_problem *problem = fg_attention_pose(given, &posed).problem;
    if (fg_attention_element(problem) == FG_F32)
        return fg_refuse(why, "needs q, k and v all f16 or all bf16");
    if (problem->attention.depth < 1 || problem->attention.depth > DEEPEST)
        return fg_refuse(why, "needs 1 to %d features in q and k, got %lld", DEEPEST,
                         (long long)problem->attention.depth);
    for (int slot = FG_ATTENTION_Q; slot <= FG_ATTENTION_V; slot++) {
        const int64_t *strides = problem->slots[slot].strides;
        int64_t shape[FG_ATTENTION_RANK];
        find_shape(problem, slot, shape);
        bool fits = fg_gpu_pack(problem, slot, FG_AXIS_FEATURE) == 8 &&
                    (strides[FG_AXIS_TOKEN] || shape[FG_AXIS_TOKEN] == 1);
        for (int axis = 0; axis < FG_ATTENTION_RANK; axis++)
            fits &= shape[axis] < INT32_MAX / 2 && !((uint64_t)strides[axis] >> 39);
        if (!fits)
            return fg_refuse(why,
                             "needs each token of %c in a row of its own, aligned to 16 bytes, "
                             "and under 2^30 along each axis",
                             "qkv"[slot]);
    }
    return true;
}

static fg_attention_cut cut_of(const fg_config *config)
{
    const int32_t *values = config->values;
    return (fg_attention_cut){(int64_t)values[CONSUMERS] * WGMMA_ROWS, values[SLICE], values[KEYS],
                              values[SPLITS]};
}

static int64_t shared_bytes(const fg_task *task, const fg_config *config)
{
    const int32_t *values = config->values;
    int64_t key_row = row_bytes(task->problem->attention.depth);
    return values[QUERY_STAGES] * cut_of(config).queries * key_row +
           (int64_t)values[STAGES] * values[KEYS] * (key_row + row_bytes(values[SLICE])) +
           FG_ATTENTION_BARRIER_BYTES + ALIGNMENT;
}

/* Each work-group on a multiprocessor also takes 1 KB for the driver. */
static bool fits_shared(const fg_task *task, const fg_config *config)
{
    return (shared_bytes(task, config) + 1024) * config->values[RESIDENT] <=
           task->target->shared_bytes + 1024;
}

static bool fits_registers(const fg_task *task, const fg_config *config)
{
    enum { OTHERS = 40 };
    static const int alone[] = {[1] = 248, 168, 128, 96}, pooled[] = {[2] = 232, 160};
    const fg_problem *problem = task->problem;
    const int32_t *values = config->values;
    int64_t keys = values[KEYS], sums = keys / 2 + keys / 4 + values[SLICE] / 2, mask = 0;
    if (problem->attention.mask_batch)
        mask = (problem->slots[FG_ATTENTION_MASK].dtype == FG_F32 ? keys / 2 : keys / 4) + 8;
    return sums + mask + OTHERS <=
           (values[CONSUMERS] == 1 ? alone[values[RESIDENT]] : pooled[values[CONSUMERS]]);
}

static double cost(const fg_task *given, const fg_config *config)
{
    enum { CYCLE_OPERATIONS = 4096 };
    fg_problem posed;
    const fg_task task = fg_attention_pose(given, &posed);
    const fg_attention *attention = &task.problem->attention;
    const fg_target *target = task.target;
    const int32_t *values = config->values;
    fg_attention_work work = fg_attention_count(&task, cut_of(config));
    double keys = values[KEYS], slice = values[SLICE];
    double depth = (double)fg_round_up(attention->depth, TILE);

    /* A narrow product waits for shared memory to give it q. */
    double scores = fmax(keys, (keys + WGMMA_ROWS) / 2) * depth * 2 * WGMMA_ROWS / CYCLE_OPERATIONS;
    double sums = keys * slice * 2 * WGMMA_ROWS / CYCLE_OPERATIONS;
    double softmax = keys * (model.key_cycles + (attention->mask_batch ? model.mask_cycles : 0)) +
                     model.step_cycles + slice * model.result_cycles / work.blocks;
    double fetched =
        2 * (keys * (depth + slice) + values[CONSUMERS] * WGMMA_ROWS * depth / work.blocks);

    int64_t rounds = fg_divide_up(work.pieces, target->units);
    double resident = (double)fg_min(values[RESIDENT], rounds);
    double warpgroups = resident * values[CONSUMERS];
    const double limits[] = {warpgroups * (scores + sums), warpgroups * softmax,
                             scores + fmax(softmax, sums) + model.wait_cycles,
                             resident * fetched / model.cache_bytes};
    double step = 0;
    for (int i = 0; i < FG_COUNT(limits); i++)
        step += pow(limits[i], model.overlap);
    step = pow(step, 1 / model.overlap);

    double pieces =
        attention->scoring.causal ? (double)work.pieces / target->units : (double)rounds;
    double steps = fmax(pieces * work.blocks / resident, work.most_blocks) + 1;
    double cycles_rate = target->matrix_rate / target->units / CYCLE_OPERATIONS;
    return target->launch_us + model.start_us + work.join_us +
           fmax(steps * step / cycles_rate, fg_problem_bytes(task.problem) / target->bytes_rate);
}

/* Sets the most stages that there is room for, and that are of use. */
static bool fit_stages(const fg_task *task, fg_config *config)
{
    static const int32_t choices[][2] = {{3, 3}, {2, 2}, {2, 1}};
    for (int i = 0; i < FG_COUNT(choices); i++) {
        config->values[STAGES] = choices[i][0];
        config->values[QUERY_STAGES] = choices[i][1];
        if (fits_shared(task, config))
            return true;
    }
    return false;
}

/* Lists the two or three longest blocks that fit, each as short as covers the keys in as many. */
static void list_blocks(const fg_task *task, fg_config config, fg_shortlist *list)
{
    enum { LENGTHS = 4 };
    int64_t keys = fg_divide_up(task->problem->attention.keys, config.values[SPLITS]);
    int found = 0;
    for (int32_t block = WGMMA_COLUMNS; block > 0 && found < LENGTHS; block -= TILE) {
        config.values[KEYS] = block;
        bool is_least =
            block == TILE || fg_divide_up(keys, block - TILE) > fg_divide_up(keys, block);
        if (is_least && fits_registers(task, &config) && fit_stages(task, &config)) {
            fg_shortlist_add(list, &config, cost(task, &config));
            found++;
        }
    }
}

static int configs(const fg_task *given, fg_config all[FG_MAX_CONFIGS])
{
    static const int32_t groups[][2] = {{2, 1}, {3, 1}, {1, 1}, {1, 2}, {1, 3}, {1, 4}};
    fg_problem posed;
    const fg_task task = fg_attention_pose(given, &posed);
    fg_shortlist list = {all, SHORTLIST};
    int64_t width = task.problem->shape[FG_AXIS_FEATURE];
    int64_t slice = fg_round_up(fg_divide_up(width, fg_divide_up(width, WGMMA_COLUMNS)), TILE);
    for (int i = 0; i < FG_COUNT(groups); i++) {
        fg_config config = {{[CONSUMERS] = groups[i][0],
                             [RESIDENT] = groups[i][1],
                             [SLICE] = (int32_t)slice,
                             [KEYS] = WGMMA_ROWS,
                             [SPLITS] = 1}};
        list_blocks(&task, config, &list);
        config.values[SPLITS] = fg_attention_splits(&task, cut_of(&config), groups[i][1]);
        if (config.values[SPLITS] > 1)
            list_blocks(&task, config, &list);
    }
    return list.count;
}

static bool holds(const fg_task *task, const fg_config *config)
{
    fg_reason why;
    return applies(task, &why) && fits_shared(task, config);
}

/* An axis that is broadcast has a size of 1, and a stride that is never used. */
static void bind_map(const fg_problem *problem, int slot, int64_t features, int64_t rows,
                     fg_recipe *recipe, fg_launch *launch)
{
    fg_attention_hopper *p = launch->parameters;
    const int64_t *strides = problem->slots[slot].strides;
    int64_t shape[FG_ATTENTION_RANK];
    find_shape(problem, slot, shape);
    fg_tensor_map map = {.buffer = fg_slot(slot),
                         .element_bytes = 2,
                         .rank = FG_ATTENTION_RANK,
                         .sizes = {(uint64_t)shape[FG_AXIS_FEATURE]},
                         .box = {(uint32_t)panel_of(features), (uint32_t)rows, 1, 1},
                         .element_strides = {1, 1, 1, 1},
                         .swizzle_bytes = 2 * (int)panel_of(features)};
    for (int i = 1; i < FG_ATTENTION_RANK; i++) {
        int axis = FG_AXIS_FEATURE - i;
        map.sizes[i] = (uint64_t)(strides[axis] ? shape[axis] : 1);
        map.strides[i - 1] = (uint64_t)(strides[axis] ? 2 * strides[axis] : 16);
    }
    p->head_steps[slot] = strides[FG_AXIS_HEAD] != 0;
    p->batch_steps[slot] = strides[FG_AXIS_BATCH] != 0;
    fg_launch_map(recipe, launch, p->maps[slot], &map);
}

static void build(const fg_task *given, const fg_config *config, fg_recipe *recipe)
{
    fg_problem posed;
    const fg_task task = fg_attention_pose(given, &posed);
    const fg_problem *problem = task.problem;
    const int32_t *values = config->values;
    fg_attention_cut cut = cut_of(config);
    fg_launch *launch =
        fg_attention_launch(&task, cut, recipe, "attention_hopper.hip", "attention_hopper",
                            offsetof(fg_attention_hopper, attention), sizeof(fg_attention_hopper));
    if (!launch)
        return;
    fg_attention_hopper *p = launch->parameters;
    int64_t depth = problem->attention.depth;
    bind_map(problem, FG_ATTENTION_Q, depth, cut.queries, recipe, launch);
    bind_map(problem, FG_ATTENTION_K, depth, cut.keys, recipe, launch);
    bind_map(problem, FG_ATTENTION_V, cut.slice, cut.keys, recipe, launch);
    if (problem->attention.scoring.causal)
        fg_launch_point(recipe, launch, &p->taken,
                        fg_recipe_buffer(recipe, FG_SPACE_STATE, sizeof *p->taken));

    /* Registers are pooled among whole warpgroups; a lone consumer needs only a wave beside it. */
    int threads = values[CONSUMERS] == 1 ? 160 : 128 * (values[CONSUMERS] + 1);
    fg_gpu_spread(launch,
                  fg_min(p->attention.pieces, (int64_t)task.target->units * values[RESIDENT]),
                  threads);
    launch->shared_bytes = (uint32_t)shared_bytes(&task, config);
    fg_gpu_define(launch, "SHARED_BYTES", launch->shared_bytes);
    fg_gpu_define(launch, "CONSUMERS", values[CONSUMERS]);
    fg_gpu_define(launch, "RESIDENT", values[RESIDENT]);
    fg_gpu_define(launch, "STAGES", values[STAGES]);
    fg_gpu_define(launch, "QUERY_STAGES", values[QUERY_STAGES]);
    fg_gpu_define(launch, "KEY_PANEL", panel_of(depth));
    fg_gpu_define(launch, "VALUE_PANEL", panel_of(cut.slice));
}

const fg_solver fg_gpu_attention_hopper = {.name = "gpu_attention_hopper",
                                           .algorithm = "attention",
                                           .anchor = FG_ANCHOR_ATTENTION,
                                           .gpu = true,
                                           .applies = applies,
                                           .configs = configs,
                                           .cost = cost,
                                           .build = build,
                                           .holds = holds};
