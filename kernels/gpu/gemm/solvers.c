/* The implicit_gemm solvers: which configurations there are, and in what order. */
#include "kernels/gpu/gemm/gemm.h"

#include "base/integer.h"
#include "kernels/gpu/shortlist.h"

enum { OFFERED_CONFIGS = 16, MOST_SPLITS = 256, MOST_CLUSTER = 8 };

static double total_cost(const fg_gemm *gemm)
{
    return fg_gemm_input_cost(gemm) + fg_gemm_weights_cost(gemm) + gemm->kernel->cost(gemm);
}

static double cost(const fg_task *task, const fg_config *config)
{
    fg_gemm gemm;
    fg_gemm_configure(task, config, &gemm);
    return total_cost(&gemm);
}

/* Sums of 16-bit products have no registers to spare for settling, and matrix units may truncate
 * them at every step. Splits keep that drift under half a unit of an f16 result. */
static int64_t fewest_splits(const fg_gemm *gemm)
{
    enum { MOST_TERMS = 32768 };
    return gemm->element_bytes == 2 ? fg_divide_up(gemm->depth, MOST_TERMS) : 1;
}

/* Ranks a tile whole and, if its tiles would leave units idle, with its best count of splits. */
static void rank_splits(const fg_task *task, const fg_gemm *whole, fg_config config,
                        fg_shortlist *list)
{
    int64_t fewest = fewest_splits(whole);
    if (fewest == 1)
        fg_shortlist_add(list, &config, total_cost(whole));
    int64_t most = fg_min(fg_min(whole->blocks / 2, MOST_SPLITS),
                          (int64_t)task->target->units * whole->resident / whole->tiles);
    if (fewest > 1)
        most = fg_max(most, fg_min(2 * fewest, INT32_MAX / 2));
    fg_config best;
    fg_shortlist splits = {.configs = &best, .room = 1};
    fg_gemm gemm = *whole;
    fg_reason why;
    for (int64_t count = fg_max(2, fewest); count <= most; count += 1 + count / 16) {
        int cluster = gemm.kernel == &fg_gemm_hopper_kernel ? MOST_CLUSTER : 1;
        for (; cluster > 0; cluster--) {
            if (count % cluster || cluster == 5 || cluster == 7)
                continue;
            config.values[FG_GEMM_SPLITS] = (int32_t)count;
            config.values[FG_GEMM_CLUSTER] = cluster > 1 ? cluster : 0;
            fg_gemm_split(&gemm, &config);
            if (gemm.kernel->fits(&gemm, &why))
                fg_shortlist_add(&splits, &config, total_cost(&gemm));
        }
    }
    if (splits.count)
        fg_shortlist_add(list, &best, splits.costs[0]);
}

static bool input_is_useful(const fg_problem *problem, int kernel, fg_gemm_input input)
{
    if (input == FG_GEMM_TRANSPOSED)
        return kernel == FG_GEMM_HOPPER && fg_gemm_may_transpose(problem);
    if (input == FG_GEMM_ACROSS)
        return kernel == FG_GEMM_HOPPER &&
               fg_gemm_dtype(problem) == problem->slots[FG_SLOT_X].dtype &&
               problem->slots[FG_SLOT_X].strides[FG_AXIS_C] > 1;
    if (input == FG_GEMM_IM2COL)
        return fg_gemm_may_im2col(problem);
    if (input == FG_GEMM_FLATTENED && !fg_gemm_may_flatten(problem))
        return false;
    return input == FG_GEMM_COPIED || fg_gemm_dtype(problem) == problem->slots[FG_SLOT_X].dtype;
}

/* Fills the `room` cheapest configurations of one kernel, or fewer, cheapest first. */
static int list_configs(const fg_task *task, int kernel, fg_config *configs, int room,
                        fg_reason *why)
{
    fg_shortlist list = {.configs = configs, .room = room};
    bool needs_copy = true;
    for (int input = FG_GEMM_IN_PLACE; input <= FG_GEMM_ACROSS; input++) {
        if (!input_is_useful(task->problem, kernel, (fg_gemm_input)input) ||
            (input == FG_GEMM_COPIED && !needs_copy))
            continue;
        int ways = 1 + (kernel == FG_GEMM_HOPPER && input <= FG_GEMM_COPIED &&
                        fg_gemm_may_share_taps(task->problem));
        for (int i = 0; i < fg_gemm_kernel_at(kernel)->tile_count * ways; i++) {
            const fg_config config = {{kernel, i / ways, input, 1, 0, i % ways}};
            fg_gemm gemm;
            fg_gemm_configure(task, &config, &gemm);
            if (fg_gemm_is_half_empty(&gemm) || !gemm.kernel->fits(&gemm, why) ||
                !fg_gemm_copies_fit(&gemm, why))
                continue;
            needs_copy &= !fg_gemm_has_whole_chunks(&gemm);
            rank_splits(task, &gemm, config, &list);
        }
    }
    return list.count;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    fg_config cheapest;
    return fg_gemm_has_products(&task->problem->conv, why) &&
           list_configs(task, task->solver->variant, &cheapest, 1, why) > 0;
}

static int offer_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    fg_reason why;
    return list_configs(task, task->solver->variant, configs, OFFERED_CONFIGS, &why);
}

static bool holds(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const int32_t *value = config->values;
    fg_reason why;
    if (!fg_gemm_has_products(&problem->conv, &why) ||
        !input_is_useful(problem, value[FG_GEMM_KERNEL], (fg_gemm_input)value[FG_GEMM_INPUT]) ||
        (value[FG_GEMM_SHARES_TAPS] && !fg_gemm_may_share_taps(problem)))
        return false;
    fg_gemm gemm;
    fg_gemm_configure(task, config, &gemm);
    int splits = value[FG_GEMM_SPLITS];
    return (splits == 1 || splits <= gemm.blocks / 2) && splits >= fewest_splits(&gemm) &&
           gemm.kernel->fits(&gemm, &why) && fg_gemm_copies_fit(&gemm, &why);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_gemm gemm;
    fg_gemm_configure(task, config, &gemm);
    fg_buffer weights = fg_gemm_append_weights(&gemm, recipe);
    fg_buffer x = fg_gemm_append_input(&gemm, recipe);
    gemm.kernel->append(&gemm, x, weights, NULL, recipe);
}

#define SOLVER(solver_name, kernel)                                                               \
    {                                                                                             \
        .name = solver_name, .algorithm = "implicit_gemm", .anchor = FG_ANCHOR_CONV, .gpu = true, \
        .variant = kernel, .applies = applies, .configs = offer_configs, .cost = cost,            \
        .build = build, .holds = holds                                                            \
    }

static const fg_solver tiled = SOLVER("gpu_gemm_tiled", FG_GEMM_TILED);
static const fg_solver halo = SOLVER("gpu_gemm_halo", FG_GEMM_HALO);
const fg_solver fg_gemm_hopper_solver = SOLVER("gpu_gemm_hopper", FG_GEMM_HOPPER);

const fg_solver *fg_gemm_solver_of(int kernel)
{
    return kernel == FG_GEMM_TILED  ? &tiled
           : kernel == FG_GEMM_HALO ? &halo
                                    : &fg_gemm_hopper_solver;
}

const fg_solver *const fg_gpu_gemm_solvers[] = {&tiled,
                                                &halo,
                                                &fg_gemm_hopper_solver,
                                                &fg_gemm_patch_solver,
                                                &fg_gemm_stem_solver,
                                                &fg_gemm_pooled_stem_solver,
                                                NULL};
