/* Attention over the portable matrix tile, for every GPU, float type and head size. */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/attention/pieces.h"
#include "kernels/gpu/attention/solvers.h"
#include "kernels/gpu/shortlist.h"

enum { TILE = FG_ATTENTION_TILE, SHORTLIST = 6 };

/* Configuration values; attention.hip says what they are. Any of them is right at any size. */
enum { WAVES, ROW_TILES, KEYS, CHUNK, SLICE, MORE_SPLITS };

/* These follow from the instruction counts, and have not been fitted to timings. */
FG_COST_TERMS struct {
    double operand_share;    /* a tile's loads from shared memory, as a share of its product */
    double score_operations; /* for a score to become a weight */
    double cache_rate;       /* of L2, as a multiple of main memory's */
    double busy_waves;       /* that a unit needs to hide their latencies */
    double wait_us;          /* for each tile that a work-group awaits */
} model = {
    .operand_share = 1, .score_operations = 20, .cache_rate = 2, .busy_waves = 8, .wait_us = 0.2};

static int64_t element_bytes(const fg_task *task)
{
    return (int64_t)fg_dtype_size(fg_attention_element(task->problem));
}

static bool weights_stay(const fg_task *task)
{
    return task->target->matrix == FG_MATRIX_MMA && element_bytes(task) == 2;
}

/* Of the products, for the whole device; 0 if they use no matrix unit. */
static double matrix_rate(const fg_task *task)
{
    const fg_target *target = task->target;
    const fg_matrix_unit *unit = &target->matrix_unit;
    fg_dtype dtype = fg_attention_element(task->problem);
    double split = task->math == FG_MATH_EXACT ? 0 : unit->tf32 / 3;
    return target->matrix_rate * target->wave_share *
           (dtype == FG_F32    ? fmax(unit->f32, split)
            : dtype == FG_BF16 ? unit->bf16
                               : 1);
}

static int64_t queries_of(const fg_config *config)
{
    return (int64_t)config->values[WAVES] * config->values[ROW_TILES] * TILE;
}

static int64_t shared_bytes(const fg_task *task, const fg_config *config)
{
    const int32_t *values = config->values;
    int64_t bytes = element_bytes(task), queries = queries_of(config), keys = values[KEYS];
    int64_t operands = (queries + keys) * (values[CHUNK] * bytes + 16);
    return operands + (weights_stay(task) ? keys * (values[SLICE] * bytes + 16)
                                          : (values[SLICE] + queries) * (keys * bytes + 16));
}

/* A lane's scores and results. f32 also keeps what their rounding loses. */
static int64_t sum_registers(const fg_task *task, const fg_config *config)
{
    const int32_t *values = config->values;
    int64_t columns = values[KEYS] + (int64_t)values[SLICE] * (element_bytes(task) == 4 ? 2 : 1);
    return columns * values[ROW_TILES] * TILE / task->target->wave;
}

static fg_attention_cut cut_of(const fg_config *config)
{
    const int32_t *values = config->values;
    return (fg_attention_cut){queries_of(config), values[SLICE], values[KEYS],
                              1 + (int64_t)values[MORE_SPLITS]};
}

/* The work-groups that a unit has room for. */
static int64_t room_for(const fg_task *task, const fg_config *config)
{
    enum { OTHER_REGISTERS = 64 };
    const fg_target *target = task->target;
    int64_t registers =
        (sum_registers(task, config) + OTHER_REGISTERS) * config->values[WAVES] * target->wave;
    return fg_max(fg_min(target->shared_bytes / shared_bytes(task, config),
                         target->unit_registers / registers),
                  1);
}

static double cost(const fg_task *given, const fg_config *config)
{
    fg_problem posed;
    const fg_task own = fg_attention_pose(given, &posed), *task = &own;
    const fg_problem *problem = task->problem;
    const fg_attention *attention = &problem->attention;
    const fg_target *target = task->target;
    const int32_t *values = config->values;
    double chunks = (double)fg_divide_up(fg_max(attention->depth, 1), values[CHUNK]);
    fg_attention_work work = fg_attention_count(task, cut_of(config));
    double blocks = work.pieces > target->units ? work.blocks : work.most_blocks;
    double queries = (double)queries_of(config), keys = blocks * values[KEYS];
    double depth = chunks * values[CHUNK], features = depth + values[SLICE];
    double rate = matrix_rate(task) > 0 ? matrix_rate(task) : target->vector_rate / 2;
    double products = 2 * features * (1 + model.operand_share / values[ROW_TILES]) / rate;
    double operations = model.score_operations + 2.0 * values[SLICE] / values[KEYS]; /* to fade */
    double fetched = keys * features + queries * depth * (chunks > 1 ? blocks : 1);
    double on_unit =
        target->units *
        (queries * keys * (products + operations / target->vector_rate) +
         fetched * (double)element_bytes(task) / (model.cache_rate * target->bytes_rate));

    int64_t groups = fg_divide_up(work.pieces, target->units);
    double resident = (double)fg_min(room_for(task, config), groups);
    double busy = fmin(1, sqrt(resident * values[WAVES] / model.busy_waves));
    double waits = (blocks * (chunks + 1) + 1) * model.wait_us / resident;
    return target->launch_us + work.join_us +
           fmax((double)groups * (on_unit / busy + waits),
                fg_problem_bytes(problem) / target->bytes_rate);
}

/* The next smaller size, a multiple of `unit`, for equal parts of `whole`; 0 past the least. */
static int32_t smaller_part(int64_t whole, int64_t size, int64_t unit)
{
    if (size <= unit)
        return 0;
    whole = fg_max(whole, 1);
    return (int32_t)fg_round_up(fg_divide_up(whole, fg_divide_up(whole, size - unit)), unit);
}

/* Sets the widest slice, and then the deepest chunk, that there is room for. */
static bool fit_features(const fg_task *task, fg_config *config)
{
    enum { WIDEST = 256, DEEPEST = 512 };
    const fg_problem *problem = task->problem;
    int64_t most_sums = weights_stay(task) ? 160 : task->target->wave == 64 ? 72 : 80;
    int64_t step = fg_max(task->target->matrix_unit.step_bytes / element_bytes(task), TILE);
    int32_t *slice = &config->values[SLICE], *chunk = &config->values[CHUNK];
    *slice = WIDEST + TILE;
    do
        *slice = smaller_part(problem->shape[FG_AXIS_FEATURE], *slice, TILE);
    while (*slice && sum_registers(task, config) > most_sums);
    *chunk = (int32_t)(DEEPEST + step);
    do
        *chunk = smaller_part(problem->attention.depth, *chunk, step);
    while (*chunk && shared_bytes(task, config) > task->target->shared_bytes);
    return *slice && *chunk;
}

static int configs(const fg_task *given, fg_config all[FG_MAX_CONFIGS])
{
    fg_problem posed;
    const fg_task own = fg_attention_pose(given, &posed), *task = &own;
    fg_shortlist list = {all, SHORTLIST};
    bool roomy = weights_stay(task);
    for (int waves = 2; waves * task->target->wave <= 256; waves *= 2) {
        for (int row_tiles = 1; row_tiles <= 1 + roomy; row_tiles++) {
            for (int keys = 32; keys <= (roomy ? 128 : 64); keys *= 2) {
                fg_config config = {{[WAVES] = waves, [ROW_TILES] = row_tiles, [KEYS] = keys}};
                if (!fit_features(task, &config))
                    continue;
                fg_shortlist_add(&list, &config, cost(task, &config));
                config.values[MORE_SPLITS] =
                    fg_attention_splits(task, cut_of(&config), room_for(task, &config)) - 1;
                if (config.values[MORE_SPLITS])
                    fg_shortlist_add(&list, &config, cost(task, &config));
            }
        }
    }
    return list.count;
}

static bool holds(const fg_task *task, const fg_config *config)
{
    return shared_bytes(task, config) <= task->target->shared_bytes;
}

static void print_sources(const fg_task *task, fg_launch *launch)
{
    const fg_problem *problem = task->problem;
    fg_text_add(&launch->prelude, "template <int SLOT> struct Source;\n");
    for (int slot = FG_ATTENTION_Q; slot <= FG_ATTENTION_V; slot++) {
        int64_t features =
            slot == FG_ATTENTION_V ? problem->shape[FG_AXIS_FEATURE] : problem->attention.depth;
        int64_t run = fg_min(fg_gpu_pack(problem, slot, FG_AXIS_FEATURE), 16 / element_bytes(task));
        while (features % run)
            run /= 2;
        fg_text_add(&launch->prelude,
                    "template <> struct Source<%d> {\n"
                    "    static constexpr int RUN = %d;\n"
                    "    static constexpr bool TOKENS_FIRST = %d;\n"
                    "};\n",
                    slot, (int)run, problem->slots[slot].strides[FG_AXIS_FEATURE] > 1);
    }
}

static void build(const fg_task *given, const fg_config *config, fg_recipe *recipe)
{
    fg_problem posed;
    const fg_task own = fg_attention_pose(given, &posed), *task = &own;
    fg_launch *launch = fg_attention_launch(task, cut_of(config), recipe, "attention.hip",
                                            "attention", 0, sizeof(fg_attention_parameters));
    if (!launch)
        return;
    const fg_attention_parameters *parameters = launch->parameters;
    fg_gpu_spread(launch, parameters->pieces, config->values[WAVES] * task->target->wave);
    launch->grid[1] = (uint32_t)fg_divide_up(parameters->pieces, launch->grid[0]);
    launch->shared_bytes = (uint32_t)shared_bytes(task, config);
    fg_gpu_define(launch, "ELEMENT_BYTES", element_bytes(task));
    fg_gpu_define(launch, "SHARED_BYTES", launch->shared_bytes);
    fg_gpu_define(launch, "ROW_TILES", config->values[ROW_TILES]);
    fg_gpu_define(launch, "CHUNK", config->values[CHUNK]);
    print_sources(task, launch);
}

const fg_solver fg_gpu_attention = {.name = "gpu_attention",
                                    .algorithm = "attention",
                                    .anchor = FG_ANCHOR_ATTENTION,
                                    .gpu = true,
                                    .configs = configs,
                                    .cost = cost,
                                    .build = build,
                                    .holds = holds};
