/* Builds a plan at one size: schedule, compile and verify, and again without each solver that
 * failed. */
#include "base/float_scope.h"
#include "engine/plan.h"
#include "fusion/footprint.h"
#include "fusion/rewrite/rewrite.h"

static bool is_first(const fg_plan *plan) { return plan == plan->shared->first; }

static fg_progress progress_of(const fg_plan *plan)
{
    return (fg_progress){plan->request.options.progress, plan->request.options.user};
}

/* Only the first size looks at what other plans have packed, and the rest follow it. A saved plan's
 * decisions leave nothing to choose. */
static fg_status choose_first(fg_plan *plan, const fg_graph *graph, const fg_request *request,
                              fg_arena *arena)
{
    FG_TRY(fg_schedule_make(graph, request, arena, &plan->chosen));
    if (plan->shared->saved.count)
        return FG_OK;
    fg_table packed = {0};
    if (plan->device && !fg_missing_constant(&plan->chosen))
        FG_TRY(fg_store_list_packed(plan->device, plan->graph, arena, &packed));
    return fg_schedule_shrink(graph, packed.count ? &packed : NULL, arena, &plan->chosen);
}

/* Under `compiles_nothing` the first size's choices stand wherever they are correct. */
static fg_status choose(fg_plan *plan, const fg_graph *graph, bool compiles_nothing)
{
    const fg_plan_shared *shared = plan->shared;
    fg_arena *arena = &plan->schedule_arena;
    fg_request request = plan->request;
    request.target = &shared->chosen_for;
    if (is_first(plan))
        return choose_first(plan, graph, &request, arena);
    if (compiles_nothing)
        return fg_schedule_follow(graph, &request, &shared->pins, arena, &plan->chosen);
    return fg_schedule_resize(graph, &request, &shared->first->chosen, &shared->pins, arena,
                              &plan->chosen);
}

static fg_status schedule(fg_plan *plan, const fg_graph *graph, bool compiles_nothing)
{
    fg_arena *arena = &plan->schedule_arena;
    fg_arena_release(arena);
    FG_TRY(choose(plan, graph, compiles_nothing));
    plan->schedule = plan->chosen;
    const fg_target *saved = &plan->shared->chosen_for, *own = &plan->shared->target;
    if (saved->units == own->units && saved->vector_rate == own->vector_rate &&
        saved->bytes_rate == own->bytes_rate)
        return FG_OK;
    fg_pins pins = {0};
    FG_TRY(fg_pins_take(&pins, &plan->chosen, arena));
    return fg_schedule_follow(plan->chosen.layouts.graph, &plan->request, &pins, arena,
                              &plan->schedule);
}

/* A solver that failed at the first size stays away from those nodes at every other. */
static fg_status inherit_bans(fg_plan *plan, const fg_graph *graph)
{
    const fg_plan *first = plan->shared->first;
    if (is_first(plan) || !first->request.bans)
        return FG_OK;
    const fg_graph *earlier = first->chosen.layouts.graph;
    fg_table nodes = {0};
    plan->request.bans = FG_NEW(&plan->arena, const fg_ban *, graph->node_count);
    if (!plan->request.bans || !fg_table_reserve(&nodes, &plan->arena, (size_t)earlier->node_count))
        return fg_out_of_memory();
    for (int node = 0; node < earlier->node_count; node++)
        fg_table_set(&nodes, &plan->arena, fg_region_identity(earlier, (fg_region){&node, 1}),
                     node);
    for (int node = 0; node < graph->node_count; node++) {
        int found = fg_table_find(&nodes, fg_region_identity(graph, (fg_region){&node, 1}));
        plan->request.bans[node] = found < 0 ? NULL : first->request.bans[found];
    }
    return FG_OK;
}

static fg_status ban(fg_plan *plan, const fg_step *step, const char *reason)
{
    const fg_graph *graph = plan->schedule.layouts.graph;
    fg_request *request = &plan->request;
    if (!request->bans)
        request->bans = FG_NEW(&plan->arena, const fg_ban *, graph->node_count);
    fg_ban *bans = FG_NEW(&plan->arena, fg_ban, step->region.count);
    if (!request->bans || !bans)
        return fg_out_of_memory();
    for (int i = 0; i < step->region.count; i++) {
        const fg_ban **list = &request->bans[step->region.nodes[i]];
        bans[i] = (fg_ban){*list, step->solution.solver, reason};
        *list = &bans[i];
    }
    fg_log(graph->host, FG_LOG_WARNING, "%s is rejected at '%s': %s", step->solution.solver->name,
           graph->nodes[step->region.nodes[0]].info.name, reason);
    return FG_OK;
}

/* It leaves out the constants, which may follow the sizes. */
static fg_hash hash_operations(fg_hash key, const fg_expr *expr)
{
    for (int i = 0; i < expr->count; i++)
        key = fg_hash_integer(key,
                              (int64_t)expr->code[i].opcode * FG_DTYPE_COUNT + expr->code[i].type);
    return key;
}

/* What a step is but for its sizes and its kernels. */
static fg_hash choice_key(const fg_plan *plan, const fg_step *step)
{
    fg_hash key = fg_region_identity(plan->schedule.layouts.graph, step->region);
    key = fg_hash_text(key, step->solution.solver->name);
    for (int part = 0; part < step->parts.count; part++) {
        const fg_problem *problem = step->parts.list[part].problem;
        key = hash_operations(hash_operations(key, &problem->before), &problem->after);
    }
    return fg_hash_bytes(key, step->solution.configs, step->parts.count * sizeof(fg_config));
}

/* Sampled verification already lets a smaller step stand for a large one that has the same
 * configuration and kernels. So a step that has passed stands for itself at other sizes. */
static bool passed_at_another_size(const fg_plan *plan, const fg_step *step)
{
    if (is_first(plan) || plan->request.options.verification != FG_VERIFY_SAMPLED)
        return false;
    fg_hash choice = choice_key(plan, step);
    for (fg_walk walk = {step}; fg_walk_next(&walk);)
        if (fg_table_find(&plan->shared->verified,
                          fg_hash_join(choice, fg_launch_key(walk.launch))) < 0)
            return false;
    return true;
}

static fg_status verify(fg_plan *plan, const fg_step *step, const char **failure)
{
    fg_plan_shared *shared = plan->shared;
    if (passed_at_another_size(plan, step))
        return FG_OK;
    FG_TRY(fg_verify_step(&plan->verifier, &plan->schedule, step, failure));
    fg_hash choice = choice_key(plan, step);
    for (fg_walk walk = {step}; !*failure && fg_walk_next(&walk);)
        if (!fg_table_set(&shared->verified, &shared->arena,
                          fg_hash_join(choice, fg_launch_key(walk.launch)), 0))
            return fg_out_of_memory();
    return FG_OK;
}

/* Bans the solver of each step that fails, and counts them. */
static fg_status check_steps(fg_plan *plan, int *failures)
{
    const fg_code *code = &plan->shared->code;
    const fg_progress progress = progress_of(plan);
    bool verifies = plan->device && plan->request.options.verification != FG_VERIFY_OFF;
    size_t total = (size_t)plan->schedule.step_count;
    for (size_t i = 0; i < total; i++) {
        const fg_step *step = &plan->schedule.steps[i];
        const char *failure = fg_code_failure(code, step);
        if (verifies)
            FG_TRY(fg_progress_report(&progress, "verifying", i, total));
        if (!failure && verifies && step->parts.count)
            FG_TRY(verify(plan, step, &failure));
        if (failure)
            FG_TRY(ban(plan, step, failure));
        *failures += failure != NULL;
    }
    return verifies ? fg_progress_report(&progress, "verifying", total, total) : FG_OK;
}

fg_status fg_plan_compile(fg_plan *plan)
{
    fg_code *code = &plan->shared->code;
    code->progress = progress_of(plan);
    fg_status status = fg_code_compile(code);
    code->progress = (fg_progress){0};
    return status;
}

static fg_status schedule_and_compile(fg_plan *plan, const fg_graph *graph, bool compiles_nothing)
{
    FG_TRY(schedule(plan, graph, compiles_nothing));
    FG_TRY(fg_code_add(&plan->shared->code, &plan->schedule));
    return plan->device || plan->request.options.compile ? fg_plan_compile(plan) : FG_OK;
}

static fg_rewriting choose_rewriting(const fg_request *request)
{
    bool on_cpu = request->target->vendor == FG_VENDOR_CPU;
    return (fg_rewriting){.optimizes = request->options.fusion != FG_FUSION_OFF,
                          .for_cpu = on_cpu,
                          .widens = on_cpu && request->options.fusion != FG_FUSION_REQUIRED,
                          .avoids_subnormals = on_cpu && request->options.math != FG_MATH_EXACT,
                          .bf16_products = request->target->cpu_features & FG_CPU_AMX
                                               ? FG_BF16_DENSE
                                           : request->target->quick_bf16 ? FG_BF16_POINTWISE
                                                                         : FG_BF16_NEVER};
}

fg_status fg_plan_settle(fg_plan *plan)
{
    const fg_graph *graph;
    FG_TRY(fg_rewrite(plan->graph, choose_rewriting(&plan->request), &plan->arena, &graph));
    FG_TRY(inherit_bans(plan, graph));
    for (int failures = 1; failures;) {
        fg_status status = schedule_and_compile(plan, graph, false);
        /* Where there is no compiler, a slow size is better than none. */
        if (status == FG_ERROR_UNAVAILABLE && !is_first(plan))
            status = schedule_and_compile(plan, graph, true);
        FG_TRY(status);
        failures = 0;
        status = check_steps(plan, &failures);
        fg_mirrors_release(graph->host, &plan->verifier.mirrors);
        FG_TRY(status);
    }
    /* In memory, the CPU's verdicts would grow with every shape that a long-lived context meets. */
    bool keeps =
        plan->device && (plan->device->gpu || fg_cache_has_path(plan->shared->context->cache));
    return keeps ? fg_verifier_keep(&plan->verifier) : FG_OK;
}

static fg_status load(fg_plan *plan)
{
    fg_code *code = &plan->shared->code;
    code->progress = progress_of(plan);
    fg_status status = fg_executable_load(&plan->executable, plan->device, &plan->schedule, code,
                                          &plan->schedule_arena);
    code->progress = (fg_progress){0};
    return status;
}

fg_status fg_plan_finish(fg_plan *plan)
{
    fg_plan_shared *shared = plan->shared;
    double start = fg_seconds();
    FG_TRY(fg_plan_settle(plan));
    if (plan->device && !fg_missing_constant(&plan->schedule))
        FG_TRY(load(plan));
    if (is_first(plan))
        FG_TRY(fg_pins_take(&shared->pins, &plan->chosen, &plan->arena));
    fg_log(plan->graph->host, is_first(plan) ? FG_LOG_INFO : FG_LOG_DEBUG,
           "planned %d steps for %s in %.3f s", plan->schedule.step_count, shared->target.name,
           fg_seconds() - start);
    return fg_plan_report(plan);
}

fg_status fg_plan_create(fg_graph *graph, const fg_plan_options *options, fg_plan **plan)
{
    FG_FLOAT_SCOPE();
    FG_REQUIRE(plan);
    *plan = NULL;
    FG_REQUIRE(graph);
    fg_status status = fg_plan_start(graph, options, plan);
    if (status == FG_OK)
        status = fg_plan_finish(*plan);
    if (status != FG_OK)
        fg_plan_destroy(plan);
    return status;
}
