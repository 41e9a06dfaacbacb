/* Pooling: a thread for each output, or a partition of them where windows are large or outputs few.
 */
#include <math.h>

#include "base/integer.h"
#include "kernels/gpu/basic/basic_parameters.h"
#include "kernels/gpu/basic/solvers.h"
#include "kernels/gpu/launch.h"

enum { THREADS = 256, MAX_UNROLLED_TAPS = 16 };

/* Configuration values: the threads that share a window. */
enum { MEMBERS };

static int64_t tap_count(const fg_problem *problem)
{
    return fg_product(problem->pool.window.kernel, FG_SPATIAL);
}

static bool channels_last(const fg_problem *problem)
{
    return fg_gpu_unit_axis(problem, FG_SLOT_X) == FG_AXIS_C;
}

/* A large window's joins and epilogue are a chain of latencies, as long as the pack is wide. */
static int width_of(const fg_problem *problem)
{
    int pack = fg_gpu_pack(problem, FG_SLOT_X, FG_AXIS_C);
    return pack == 16 && tap_count(problem) > MAX_UNROLLED_TAPS ? 4 : pack;
}

static fg_gpu_space outputs(const fg_problem *problem)
{
    const int64_t piece[FG_MAX_RANK] = {[FG_AXIS_C] = width_of(problem)};
    return fg_gpu_cut_space(problem, piece);
}

/* One thread unrolls its window. A bound on each member's sum keeps a large mean accurate. */
static bool holds(const fg_task *task, const fg_config *config)
{
    int64_t taps = tap_count(task->problem), members = config->values[MEMBERS];
    if (members == 1)
        return taps <= MAX_UNROLLED_TAPS;
    return members < taps && (members == THREADS || taps / members <= 1024);
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    all[0].values[MEMBERS] = 1;
    if (holds(task, &all[0]))
        return 1;
    int count = 0;
    for (int members = 4; members <= THREADS; members *= 2) {
        const fg_config config = {{[MEMBERS] = members}};
        if (holds(task, &config))
            all[count++] = config;
    }
    return count;
}

FG_COST_TERMS struct {
    double efficiency;           /* as a share of main memory's rate */
    double neighbour_efficiency; /* for each adjacent element, where they are few */
    double join_us;
    double shuffle_rate; /* of a unit */
    double load_latency_us;
} model = {.efficiency = 0.8,
           .neighbour_efficiency = 0.05,
           .join_us = 0.4,
           .shuffle_rate = 6e3,
           .load_latency_us = 0.2};

static double cost(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_target *target = task->target;
    int members = config->values[MEMBERS];
    int neighbours = channels_last(problem) ? THREADS / members * 4 : members;
    double efficiency = members == 1 || neighbours >= 16 ? model.efficiency
                                                         : model.neighbour_efficiency * neighbours;
    /* A thread has four loads in flight, and every member spends instructions on the join. */
    double rounds = (double)fg_divide_up(tap_count(problem), 4 * members);
    double threads = (double)outputs(problem).count * members / target->units;
    double join =
        members > 1 ? model.join_us + threads * fmin(members, 16) / model.shuffle_rate : 0;
    return fg_gpu_stream_cost(target, fg_problem_bytes(problem), efficiency) +
           model.load_latency_us * rounds * ceil(threads / 2048) + join;
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    const fg_problem *problem = task->problem;
    const fg_window *window = &problem->pool.window;
    int members = config->values[MEMBERS], width = width_of(problem);
    int64_t groups = fg_divide_up(outputs(problem).count, THREADS / members);
    /* Only the kernel with wide offsets takes more than one turn over its grid. */
    bool wide = problem->wide || groups > INT32_MAX / THREADS;
    fg_launch *launch = fg_gpu_launch(recipe, task->target, wide, "pool.hip", "pool",
                                      sizeof(fg_gpu_pool_parameters));
    if (!launch)
        return;
    fg_gpu_pool_parameters *parameters = launch->parameters;
    *parameters = (fg_gpu_pool_parameters){.space = outputs(problem),
                                           .window = fg_gpu_window_of(window),
                                           .kernel_height = fg_gpu_divisor(window->kernel[1]),
                                           .kernel_width = fg_gpu_divisor(window->kernel[2]),
                                           .taps = tap_count(problem)};
    fg_gpu_spread(launch, groups, THREADS);
    fg_gpu_define(launch, "MEMBERS", members);
    fg_gpu_define(launch, "INNER", channels_last(problem) ? FG_AXIS_C : FG_AXIS_W);
    fg_gpu_define(launch, "WIDTH", width);
    fg_gpu_define(launch, "RAGGED", problem->shape[FG_AXIS_C] % width != 0);
    fg_gpu_define(launch, "MEAN", problem->pool.reduction == FG_MEAN);
    fg_gpu_define(launch, "COUNT_PAD", problem->pool.count_pad);
    fg_gpu_define(launch, "TAPS", members == 1 ? parameters->taps : 0);
    if (members == 1) {
        fg_gpu_define(launch, "KERNEL_HEIGHT", window->kernel[1]);
        fg_gpu_define(launch, "KERNEL_WIDTH", window->kernel[2]);
    }
    fg_gpu_bind_problem(recipe, launch, problem, NULL, &parameters->tensors);
}

const fg_solver fg_gpu_pool = {.name = "gpu_pool",
                               .algorithm = "pool",
                               .anchor = FG_ANCHOR_POOL,
                               .gpu = true,
                               .configs = configs,
                               .cost = cost,
                               .build = build,
                               .holds = holds};
