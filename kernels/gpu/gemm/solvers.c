/* The implicit_gemm solvers: which configurations there are, and in what order. */
#include "kernels/gpu/gemm/gemm.h"

#include "base/integer.h"

enum { OFFERED_CONFIGS = 16, MOST_SPLITS = 256 };

double fg_gemm_cost(const fg_task *task, const fg_config *config)
{
    fg_gemm gemm;
    fg_gemm_pose(task, config, &gemm);
    return fg_gemm_operands_cost(&gemm) + gemm.kernel->cost(&gemm);
}

fg_launch *fg_gemm_append(const fg_task *task, const fg_config *config, const fg_buffer *buffers,
                          fg_recipe *recipe)
{
    fg_gemm gemm;
    fg_gemm_pose(task, config, &gemm);
    fg_buffer weights = fg_gemm_append_weights(&gemm, buffers, recipe);
    fg_buffer x = fg_gemm_append_input(&gemm, buffers, recipe);
    return gemm.kernel->append(&gemm, x, weights, buffers, recipe);
}

/* The cheapest configurations so far, cheapest first. */
typedef struct ranking {
    fg_config *configs;
    double costs[FG_MAX_CONFIGS];
    int count, room;
} ranking;

static void rank(ranking *list, const fg_config *config, double cost)
{
    if (list->count == list->room && cost >= list->costs[list->count - 1])
        return;
    if (list->count < list->room)
        list->count++;
    int place = list->count - 1;
    for (; place > 0 && list->costs[place - 1] > cost; place--) {
        list->costs[place] = list->costs[place - 1];
        list->configs[place] = list->configs[place - 1];
    }
    list->costs[place] = cost;
    list->configs[place] = *config;
}

/* Ranks a tile whole and, if its tiles would leave units idle, with its best count of splits. */
static void rank_splits(const fg_task *task, const fg_gemm *whole, fg_config config, ranking *list)
{
    rank(list, &config, fg_gemm_cost(task, &config));
    int64_t most = fg_min(fg_min(whole->blocks / 2, MOST_SPLITS),
                          (int64_t)task->target->units * whole->resident / whole->tiles);
    fg_config best;
    ranking splits = {.configs = &best, .room = 1};
    for (int count = 2; count <= most; count += 1 + count / 16) {
        config.values[FG_GEMM_SPLITS] = count;
        rank(&splits, &config, fg_gemm_cost(task, &config));
    }
    if (splits.count)
        rank(list, &best, splits.costs[0]);
}

static bool input_is_useful(const fg_problem *problem, fg_gemm_input input)
{
    const fg_window *window = &problem->conv.window;
    fg_dtype dtype = fg_gemm_dtype(problem);
    if (input == FG_GEMM_FOLDED)
        return problem->conv.channels * (int64_t)fg_dtype_size(dtype) <= 16 &&
               window->kernel[2] > 1 && window->dilation[2] == 1;
    return input == FG_GEMM_STAGED || dtype == problem->slots[FG_SLOT_X].dtype;
}

/* Whether a copy of x would be no easier to read. */
static bool is_well_laid_out(const fg_gemm *gemm)
{
    return fg_gemm_aligned_channels(gemm) * gemm->element_bytes == 16 &&
           gemm->conv.channels * gemm->element_bytes % 16 == 0;
}

int fg_gemm_configs(const fg_task *task, int kernel, fg_config *configs, int room, fg_reason *why)
{
    ranking list = {.configs = configs, .room = room};
    bool needs_copy = true;
    for (int input = FG_GEMM_IN_PLACE; input <= FG_GEMM_FOLDED; input++) {
        if (!input_is_useful(task->problem, (fg_gemm_input)input) ||
            (input == FG_GEMM_STAGED && !needs_copy))
            continue;
        for (int tile = 0, tile_count = 1; tile < tile_count; tile++) {
            const fg_config config = {{kernel, tile, input, 1}};
            fg_gemm gemm;
            fg_gemm_pose(task, &config, &gemm);
            tile_count = gemm.kernel->tile_count;
            bool half_empty = gemm.tile.columns >= 2 * fg_max(gemm.conv.filters, 32);
            if (half_empty || !gemm.kernel->fits(&gemm, why))
                continue;
            needs_copy &= !is_well_laid_out(&gemm);
            rank_splits(task, &gemm, config, &list);
        }
    }
    return list.count;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_conv *conv = &task->problem->conv;
    if (conv->groups > 1 && conv->channels * conv->filters == 1)
        return fg_refuse(why, "needs more than one channel or filter in a group");
    fg_config cheapest;
    return fg_gemm_configs(task, task->solver->variant, &cheapest, 1, why) > 0;
}

static int offer_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    fg_reason why;
    return fg_gemm_configs(task, task->solver->variant, configs, OFFERED_CONFIGS, &why);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_gemm_append(task, config, NULL, recipe);
}

#define SOLVER(solver_name, kernel)                                                               \
    {                                                                                             \
        .name = solver_name, .algorithm = "implicit_gemm", .anchor = FG_ANCHOR_CONV, .gpu = true, \
        .variant = kernel, .applies = applies, .configs = offer_configs, .cost = fg_gemm_cost,    \
        .build = build                                                                            \
    }

static const fg_solver tiled = SOLVER("gpu_gemm_tiled", FG_GEMM_TILED);
static const fg_solver hopper = SOLVER("gpu_gemm_hopper", FG_GEMM_HOPPER);

const fg_solver *const fg_gpu_gemm_solvers[] = {&tiled, &hopper, NULL};
