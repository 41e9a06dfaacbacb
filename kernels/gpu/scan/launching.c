/* The launch and the cost that the scan solvers have in common. */
#include "kernels/gpu/scan/solvers.h"

#include <math.h>

#include "base/integer.h"

_Static_assert(FG_SUM == 0 && FG_PRODUCT == 1 && FG_MAXIMUM == 2 && FG_MINIMUM == 3 &&
                   FG_LOG_SUM == 5 && FG_RECURRENCE == 6,
               "running.h numbers the reductions alike");

fg_launch *fg_gpu_scan_launch(const fg_task *task, const fg_problem *problem, const char *program,
                              const char *kernel, size_t parameter_bytes, fg_recipe *recipe)
{
    fg_launch *launch =
        fg_gpu_launch(recipe, task->target, problem->wide, program, kernel, parameter_bytes);
    if (!launch)
        return NULL;
    fg_text_add(&launch->prelude, "#define KERNEL %s\n", kernel);
    fg_gpu_define_type(launch, "Element", fg_scan_type(problem));
    fg_gpu_define(launch, "RANK", problem->rank);
    fg_gpu_define(launch, "REDUCTION", problem->scan.reduction);
    fg_gpu_define(launch, "EXCLUSIVE", problem->scan.exclusive);
    fg_gpu_define(launch, "REVERSE", problem->scan.reverse);
    return launch;
}

/* A factor that is stored in 16 bits is 1, or too far from it for the roundings of its products to
 * pile up to what 16-bit results show. */
static bool is_coarse(const fg_problem *problem, const fg_expr *factor)
{
    return factor->count == 1 && factor->code->opcode == FG_LOAD &&
           fg_dtype_size(factor->code->type) == 2 && fg_problem_stores_halves(problem);
}

void fg_gpu_scan_bind(fg_recipe *recipe, fg_launch *launch, const fg_problem *problem,
                      fg_gpu_tensors *tensors)
{
    static const char *const names[] = {"Factor", "Initial", "Term"};
    fg_scan_exprs exprs;
    fg_scan_part(problem, &exprs);
    fg_gpu_define(launch, "COMPENSATED",
                  problem->scan.reduction == FG_RECURRENCE && !is_coarse(problem, &exprs.factor));
    fg_problem bound = *problem;
    bound.before = exprs.element;
    fg_gpu_bind_problem(recipe, launch, &bound, NULL, tensors);
    const fg_expr *parts[] = {&exprs.factor, &exprs.initial, &exprs.term};
    for (int i = 0; i < FG_COUNT(parts); i++) {
        if (parts[i]->count)
            fg_print_expr(names[i], parts[i], &launch->prelude);
        else
            fg_text_add(&launch->prelude, "typedef Before %s;\n", names[i]);
    }
}

int fg_gpu_scan_packs(const fg_problem *problem, int width)
{
    unsigned loads =
        fg_expr_slots(&problem->before, FG_LOAD) | fg_expr_slots(&problem->after, FG_LOAD);
    int held = (int)fg_max(__builtin_popcount(loads), fg_scan_is_scaled(problem) ? 2 : 1);
    int words = held * width * (int)fg_dtype_size(fg_scan_type(problem)) / 4;
    int packs = 8;
    while (packs > 1 && packs * words > (problem->wide ? 16 : 32))
        packs /= 2;
    return packs;
}

FG_COST_TERMS struct {
    double tile_latency_us;
    double unhidden_share; /* of the shorter of waiting and moving */
} model = {.tile_latency_us = 1, .unhidden_share = 0.1};

double fg_gpu_scan_cost(const fg_target *target, double bytes, double efficiency, int64_t groups,
                        int64_t rounds)
{
    enum { RESIDENT = 4 }; /* work-groups, whose waiting a unit overlaps */
    double waiting = model.tile_latency_us * (double)rounds *
                     (double)fg_divide_up(groups, RESIDENT * target->units);
    double moving = bytes / (target->bytes_rate * efficiency);
    return target->launch_us + fmax(moving, waiting) + model.unhidden_share * fmin(moving, waiting);
}
