/* A convolution whose epilogue also measures each channel of its result, and the batchnorm_train
 * after it, which then reads that result only once. */
#include <string.h>

#include "kernels/gpu/gemm/gemm.h"
#include "kernels/gpu/lines/measured.h"
#include "kernels/lines.h"

/* A configuration is the convolution's, and from here the norm's. */
enum { NORM_VALUES = FG_GEMM_SHARES_TAPS + 1 };

static fg_task task_of(const fg_task *chain, int link)
{
    return fg_link_task(chain, link, fg_gemm_solver_of(chain->solver->variant));
}

static fg_config norm_config(const fg_config *config)
{
    fg_config own = {0};
    memcpy(own.values, config->values + NORM_VALUES, FG_MEASURED_VALUES * sizeof *own.values);
    return own;
}

static void configure(const fg_task *conv, const fg_config *config, fg_gemm *gemm)
{
    fg_gemm_configure(conv, config, gemm);
    gemm->measures = true;
}

static bool can_measure(const fg_task *conv, const fg_config *config)
{
    fg_gemm gemm;
    configure(conv, config, &gemm);
    return gemm.input != FG_GEMM_TRANSPOSED && gemm.kernel->count_parts(&gemm) > 0;
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    fg_config applying = {0};
    fg_gpu_measured_choose(&norm, &applying);
    int count = 0;
    for (int i = 0, offered = conv.solver->configs(&conv, all); i < offered; i++) {
        if (!can_measure(&conv, &all[i]))
            continue;
        all[count] = all[i];
        memcpy(all[count++].values + NORM_VALUES, applying.values,
               FG_MEASURED_VALUES * sizeof *applying.values);
    }
    return count;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    const fg_task conv = task_of(task, 0);
    fg_config all[FG_MAX_CONFIGS] = {0};
    return fg_chain_can_measure(task->chain, why) && conv.solver->applies(&conv, why) &&
           (configs(task, all) ||
            fg_refuse(why, "needs one group, and a result that TMA can store, with channels last"));
}

static bool holds(const fg_task *task, const fg_config *config)
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    const fg_config applying = norm_config(config);
    return fg_chain_can_measure(task->chain, &(fg_reason){0}) &&
           conv.solver->holds(&conv, config) && can_measure(&conv, config) &&
           fg_gpu_measured_holds(&norm, &applying);
}

FG_COST_TERMS struct {
    double boxed_work, shuffled_work; /* for each result, in operations of the vector lanes */
} model = {.boxed_work = 10, .shuffled_work = 40};

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    const fg_config applying = norm_config(config);
    fg_gemm gemm;
    configure(&conv, config, &gemm);
    double work = gemm.box_bytes ? model.boxed_work : model.shuffled_work;
    return conv.solver->cost(&conv, config) +
           work * (double)fg_problem_count(conv.problem) / task->target->vector_rate +
           fg_gpu_measured_cost(&norm, &applying, gemm.kernel->count_parts(&gemm));
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_task conv = task_of(task, 0), norm = task_of(task, 1);
    const fg_config applying = norm_config(config);
    fg_gemm gemm;
    configure(&conv, config, &gemm);
    int64_t parts = gemm.kernel->count_parts(&gemm);
    gemm.moments =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH,
                         fg_lines_count(norm.problem) * parts * (int64_t)sizeof(fg_gpu_moments));
    fg_buffer weights = fg_gemm_append_weights(&gemm, recipe);
    fg_buffer x = fg_gemm_append_input(&gemm, recipe);
    gemm.kernel->append(&gemm, x, weights, NULL, recipe);
    fg_buffer buffers[FG_MAX_SLOTS];
    fg_norm_buffers(task->chain, buffers);
    fg_gpu_measured_append(&norm, &applying, gemm.moments, parts, buffers, recipe);
}

#define SOLVER(solver_name, kernel)                                                              \
    &(const fg_solver)                                                                           \
    {                                                                                            \
        solver_name, "conv_batchnorm_train", FG_ANCHOR_CHAIN,                                    \
            .links = 2, .keeps = true, .normalizes = true, .gpu = true, .variant = (kernel),     \
            .applies = applies, .configs = configs, .cost = cost, .build = build, .holds = holds \
    }

const fg_solver *const fg_gpu_gemm_batchnorm_solvers[] = {
    SOLVER("gpu_gemm_tiled_batchnorm", FG_GEMM_TILED),
    SOLVER("gpu_gemm_halo_batchnorm", FG_GEMM_HALO),
    SOLVER("gpu_gemm_hopper_batchnorm", FG_GEMM_HOPPER), NULL};
