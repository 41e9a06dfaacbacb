/* A solver: a stable name and pure functions from a problem to a recipe. */
#pragma once

#include "kernels/chain.h"
#include "kernels/recipe.h"
#include "kernels/target.h"

typedef struct fg_task {
    const struct fg_solver *solver;
    const fg_problem *problem;
    const fg_target *target;
    fg_math math;
    /* The scratch that the recipe may use, or INT64_MAX. The planner drops configurations that
     * need more, so only a solver that can work in pieces need read it. */
    int64_t scratch_limit;
    const fg_chain *chain; /* for FG_ANCHOR_CHAIN alone; `problem` is then its first link */
    bool starts_cold;      /* other steps push its code and weights out of the caches */
} fg_task;

/* A slot of a chain's link, as a buffer for the chain's recipe. */
static inline fg_buffer fg_link_slot(int link, int slot)
{
    return fg_slot(link * FG_MAX_SLOTS + slot);
}

/* A link's problem, as a task for a solver that takes it alone. */
static inline fg_task fg_link_task(const fg_task *task, int link, const struct fg_solver *solver)
{
    fg_task own = *task;
    own.solver = solver;
    own.problem = task->chain->links[link];
    own.chain = NULL;
    return own;
}

/* A solver's own tuning numbers; unused ones are zero. */
enum { FG_CONFIG_VALUES = 12, FG_MAX_CONFIGS = 64 };
typedef struct fg_config {
    int32_t values[FG_CONFIG_VALUES];
} fg_config;

typedef struct fg_reason {
    char text[200];
} fg_reason;

/* Says what is needed and what was found, as in "needs a 1x1 filter, got 3x3". Gives false. */
bool fg_refuse(fg_reason *why, const char *format, ...) FG_PRINTF(2);

/* Defines the measured numbers of a cost model, as a struct of doubles:
 *
 *   FG_COST_TERMS struct { double start_us; } model = {.start_us = 0.3};
 *
 * A file has at most one, of that name, and every term is positive. tests/costs/fit.py builds with
 * FG_FITTING, varies the terms in memory and writes what it finds back into the initialiser. */
#ifdef FG_FITTING
#define FG_COST_TERMS __attribute__((visibility("default")))
#else
#define FG_COST_TERMS static const
#endif

/* Verification, and a plan that runs at another size, build the chosen configuration again for the
 * same problem with other outer sizes. So a configuration must be correct for any batch, and
 * whatever shapes the kernel's source should come from the configuration and not from those sizes.
 * It must never come from the target's count of units: a saved plan serves every card of a target.
 */
typedef struct fg_solver {
    const char *name;      /* unique; "cpu_" or "gpu_" and then what it is */
    const char *algorithm; /* shared across back ends */
    fg_anchor anchor;      /* it is asked about no other */
    int links;             /* if not 0, it is asked about no chain of another length */
    bool keeps;            /* it can also store what a chain passes on; see fg_chain */
    bool normalizes;       /* it is asked about the chains that end in a norm, and no others */
    bool gpu;
    bool assembly;    /* switched off by `--disable assembly` */
    bool last_resort; /* for a single node alone, when no other solver is left */
    int variant;      /* for solvers that share their functions, such as a tile size */

    bool (*applies)(const fg_task *task, fg_reason *why); /* NULL: to every problem */
    /* Fills zeroed configurations and gives their count, 0 if none fits. NULL: one, all zeros. */
    int (*configs)(const fg_task *task, fg_config configs[FG_MAX_CONFIGS]);
    /* Estimated microseconds for a run, launch overheads and conversions included. Untuned, the
     * cheapest configuration of the cheapest solver wins. */
    double (*cost)(const fg_task *task, const fg_config *config);
    void (*build)(const fg_task *task, const fg_config *config, fg_recipe *recipe);
    /* Whether the solver applies, and a configuration that it offered for the same nodes at other
     * sizes is correct at these. It makes no search. NULL: if `configs` offers it here too. */
    bool (*holds)(const fg_task *task, const fg_config *config);
    /* For kernels that are cut to the image: given the planned task and its configuration, sets one
     * other that holds at any size, so that a step never needs a third kernel. False if there is
     * none. May be NULL. */
    bool (*spare)(const fg_task *task, const fg_config *config, fg_config *spare);
} fg_solver;

/* A `holds` for solvers whose configurations are correct at any size. */
bool fg_holds_where_it_applies(const fg_task *task, const fg_config *config);

/* Every solver, in a fixed order; NULL past the last. */
const fg_solver *fg_solver_at(int index);

/* The registry's lists, one in each family's folder. Each ends with NULL. */
extern const fg_solver *const fg_cpu_basic_solvers[];
extern const fg_solver *const fg_cpu_scan_solvers[];
extern const fg_solver *const fg_cpu_conv_solvers[];
extern const fg_solver *const fg_cpu_grouped_solvers[];
extern const fg_solver *const fg_cpu_narrow_solvers[];
extern const fg_solver *const fg_cpu_chain_solvers[];
extern const fg_solver *const fg_gpu_basic_solvers[];
extern const fg_solver *const fg_gpu_scan_solvers[];
extern const fg_solver *const fg_gpu_direct_solvers[];
extern const fg_solver *const fg_gpu_gemm_solvers[];
extern const fg_solver *const fg_gpu_grouped_solvers[];
extern const fg_solver *const fg_gpu_winograd_solvers[];
extern const fg_solver *const fg_gpu_chain_solvers[];

/* Appends a map, such as one from fg_problem_copy, to another solver's recipe, with buffers[i] in
 * place of slot i. Gives its launch, or NULL when memory ran out. */
fg_launch *fg_cpu_append_map(const fg_target *target, const fg_problem *map,
                             const fg_buffer *buffers, fg_recipe *recipe);
fg_launch *fg_gpu_append_map(const fg_target *target, const fg_problem *map,
                             const fg_buffer *buffers, fg_recipe *recipe);
