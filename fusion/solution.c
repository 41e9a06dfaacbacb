#include "fusion/solution.h"

#include <string.h>

#include "base/integer.h"

fg_anchor fg_parts_anchor(const fg_parts *parts)
{
    return parts->chain ? FG_ANCHOR_CHAIN : parts->list[parts->main].problem->anchor;
}

bool fg_parts_is_solved(const fg_parts *parts, int part)
{
    return parts->chain ? !part : parts->list[part].problem->anchor == fg_parts_anchor(parts);
}

fg_task fg_parts_task(const fg_parts *parts, int part, const fg_request *request,
                      const fg_solver *solver)
{
    int64_t limit = request->scratch_limit;
    if (request->switches.multipass_scratch && fg_solver_is_named(solver, "winograd_multipass"))
        limit = fg_min(limit, request->switches.multipass_scratch);
    return (fg_task){
        solver,       parts->list[part].problem, request->target, request->options.math, limit,
        parts->chain, request->starts_cold};
}

bool fg_parts_suit(const fg_parts *parts, const fg_solver *solver, fg_reason *why)
{
    if (solver->anchor != fg_parts_anchor(parts))
        return why && fg_refuse(why, "is for another kind of operator");
    if (solver->links && solver->links != parts->count)
        return why && fg_refuse(why, "joins %d steps, not %d", solver->links, parts->count);
    if (solver->normalizes != fg_chain_normalizes(parts->chain))
        return why && fg_refuse(why, solver->normalizes ? "needs a batchnorm_train last"
                                                        : "takes no batchnorm_train");
    for (int link = 0; parts->chain && link < parts->count; link++)
        if (parts->chain->kept[link] && !solver->keeps)
            return why &&
                   fg_refuse(why, "cannot store the result of step %d, which has other readers",
                             link + 1);
    return true;
}

int fg_task_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    memset(configs, 0, FG_MAX_CONFIGS * sizeof *configs);
    return task->solver->configs ? task->solver->configs(task, configs) : 1;
}

bool fg_task_offers(const fg_task *task, const fg_config *config)
{
    fg_config configs[FG_MAX_CONFIGS];
    for (int i = 0, count = fg_task_configs(task, configs); i < count; i++)
        if (!memcmp(&configs[i], config, sizeof *config))
            return true;
    return false;
}

static bool is_whole(const fg_recipe *recipe)
{
    bool whole = !recipe->failed;
    for (const fg_launch *launch = recipe->first; launch; launch = launch->next)
        whole &= !launch->prelude.failed;
    return whole;
}

fg_status fg_solution_build(const fg_request *request, const fg_parts *parts,
                            const fg_solver *solver, const fg_config *configs, fg_arena *arena,
                            fg_solution *solution)
{
    solution->solver = solver;
    solution->configs = fg_arena_copy(arena, configs, parts->count * sizeof(fg_config));
    solution->recipes = FG_NEW(arena, fg_recipe, parts->count);
    if (!solution->configs || !solution->recipes)
        return fg_out_of_memory();
    fg_buffer slots[FG_MAX_SLOTS];
    for (int slot = 0; slot < FG_MAX_SLOTS; slot++)
        slots[slot] = fg_slot(slot);
    for (int part = 0; part < (parts->chain ? 1 : parts->count); part++) {
        fg_recipe *recipe = &solution->recipes[part];
        fg_task task = fg_parts_task(parts, part, request, solver);
        recipe->arena = arena;
        if (fg_parts_is_solved(parts, part))
            solver->build(&task, &configs[part], recipe);
        else if (solver->gpu)
            fg_gpu_append_map(task.target, task.problem, slots, recipe);
        else
            fg_cpu_append_map(task.target, task.problem, slots, recipe);
        if (!is_whole(recipe))
            return fg_out_of_memory();
    }
    return FG_OK;
}

fg_decision fg_solution_decision(const fg_solution *solution, const fg_parts *parts)
{
    return fg_decide(solution->solver, &solution->configs[parts->main]);
}
