/* A convolution that measures each block of its result as it finishes it, and the batchnorm_train
 * after it, which then reads that result from memory only once. */
#include "kernels/cpu/conv/dense_recipe.h"
#include "kernels/cpu/cost.h"
#include "kernels/lines.h"

enum { MOST_PARTS = 128 };

static fg_task task_of(const fg_task *chain, int link)
{
    return fg_link_task(chain, link, &fg_cpu_implicit_gemm);
}

/* One launch gives whole sums, a block of pixels at a time. */
static bool can_measure(const fg_config *config)
{
    const int32_t *values = config->values;
    return values[STAGING] <= STAGED_WHOLE && values[SPLITS] == 1 && !values[FILTERS_OUTER];
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    const fg_task conv = task_of(task, 0);
    int count = 0;
    for (int i = 0, offered = conv.solver->configs(&conv, all); i < offered; i++)
        if (can_measure(&all[i]))
            all[count++] = all[i];
    return count;
}

static bool suits_problems(const fg_task *task, fg_reason *why)
{
    const fg_task conv = task_of(task, 0);
    if (conv.problem->slots[fg_problem_result(conv.problem)].strides[FG_AXIS_C] > 1)
        return fg_refuse(why, "needs the convolution's result with channels last");
    return fg_chain_can_measure(task->chain, why) &&
           (!conv.solver->applies || conv.solver->applies(&conv, why));
}

static bool applies(const fg_task *task, fg_reason *why)
{
    fg_config all[FG_MAX_CONFIGS] = {0};
    return suits_problems(task, why) &&
           (configs(task, all) ||
            fg_refuse(why, "needs to read or copy x whole, and not to split its sums"));
}

static bool holds(const fg_task *task, const fg_config *config)
{
    const fg_task conv = task_of(task, 0);
    return suits_problems(task, &(fg_reason){0}) && can_measure(config) &&
           conv.solver->holds(&conv, config);
}

static int64_t count_parts(const fg_task *conv, const fg_config *config)
{
    fg_dense dense = {0};
    fg_dense_describe(conv, config, &dense);
    return fg_min(dense.blocks, MOST_PARTS);
}

FG_COST_TERMS struct {
    double measuring; /* in cycles for one vector */
} model = {.measuring = 3};

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    int64_t parts = count_parts(&conv, config), units = task->target->units;
    double vectors = (double)fg_problem_count(conv.problem) / fg_isa_lanes(fg_isa_of(task->target));
    double measuring = model.measuring * vectors / FG_CYCLES_PER_US / (double)units;
    return (conv.solver->cost(&conv, config) + measuring) * (double)fg_round_up(parts, units) /
               (double)parts +
           fg_cpu_measured_cost(&norm);
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    int64_t parts = count_parts(&conv, config), channels = conv.problem->shape[FG_AXIS_C];
    fg_buffer moments =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, parts * channels * (int64_t)sizeof(fg_moments));
    fg_dense_build(&conv, config, recipe);
    if (recipe->failed)
        return;
    fg_launch *launch = recipe->last;
    fg_dense *dense = launch->parameters;
    fg_isa isa = fg_isa_of(task->target);
    launch->kernel = FG_PICK_NAME(isa, fg_dense_measure);
    launch->work = FG_PICK(isa, fg_dense_measure);
    launch->items = (size_t)parts;
    dense->parts = parts;
    dense->result = fg_problem_result(conv.problem);
    dense->result_type = conv.problem->slots[dense->result].dtype;
    fg_launch_point(recipe, launch, &dense->moments, moments);
    fg_buffer buffers[FG_MAX_SLOTS];
    fg_norm_buffers(task->chain, buffers);
    fg_cpu_measured_append(&norm, moments, parts, buffers, recipe);
}

static const fg_solver solver = {.name = "cpu_implicit_gemm_batchnorm",
                                 .algorithm = "conv_batchnorm_train",
                                 .anchor = FG_ANCHOR_CHAIN,
                                 .links = 2,
                                 .keeps = true,
                                 .normalizes = true,
                                 .applies = applies,
                                 .configs = configs,
                                 .cost = cost,
                                 .build = build,
                                 .holds = holds};

const fg_solver *const fg_cpu_conv_batchnorm_solvers[] = {&solver, NULL};
