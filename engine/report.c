/* What a plan says about itself. */
#include "engine/plan.h"

#include <math.h>
#include <stdlib.h>

#include "fusion/link.h"
#include "fusion/precompute.h"

const char *fg_config_text(fg_arena *arena, const fg_config *config)
{
    int count = FG_CONFIG_VALUES;
    while (count && !config->values[count - 1])
        count--;
    fg_text text = {.arena = arena};
    fg_text_add(&text, "[");
    for (int i = 0; i < count; i++)
        fg_text_add(&text, "%s%d", i ? ", " : "", config->values[i]);
    fg_text_add(&text, "]");
    return text.failed ? NULL : text.data;
}

/* After a fallback, the step also lists why the fused region was refused. */
static fg_status describe_rejections(fg_arena *arena, const fg_step *step, fg_step_info *info)
{
    int own = step->solution.rejected_count,
        fused = step->refused ? step->refused->rejected_count : 0;
    info->rejected = step->solution.rejected;
    info->rejected_count = (size_t)own;
    if (!fused)
        return FG_OK;
    fg_rejection *all = FG_NEW(arena, fg_rejection, own + fused);
    if (!all)
        return fg_out_of_memory();
    for (int i = 0; i < own; i++)
        all[i] = step->solution.rejected[i];
    for (int i = 0; i < fused; i++) {
        const fg_rejection *rejection = &step->refused->rejected[i];
        all[own + i] =
            (fg_rejection){rejection->solver,
                           fg_arena_format(arena, "for the fused region: %s", rejection->reason)};
        if (!all[own + i].reason)
            return fg_out_of_memory();
    }
    info->rejected = all;
    info->rejected_count += (size_t)fused;
    return FG_OK;
}

static bool is_read_before(const fg_graph *graph, fg_region region, int position, int value)
{
    for (int i = 0; i < position; i++) {
        const fg_node *node = &graph->nodes[region.nodes[i]];
        for (int operand = 0; operand < node->in_count; operand++)
            if (node->in[operand] == value)
                return true;
    }
    return false;
}

/* Each of the region's operands and stored results, once. */
static double traffic(const fg_layouts *layouts, fg_region region)
{
    double bytes = 0;
    for (int i = 0; i < region.count; i++) {
        const fg_node *node = &layouts->graph->nodes[region.nodes[i]];
        for (int j = 0; j < node->in_count + node->out_count; j++) {
            bool result = j >= node->in_count;
            int index = result ? node->out[j - node->in_count] : node->in[j];
            const fg_value *value = &layouts->graph->values[index];
            bool counted = !result && (fg_region_makes(layouts->graph, region, index) ||
                                       is_read_before(layouts->graph, region, i, index));
            if (result ? fg_region_stores(layouts, region, index) : !counted)
                bytes += (double)fg_tensor_count(&value->tensor) *
                         (double)fg_dtype_size(value->tensor.dtype);
        }
    }
    return bytes;
}

/* Operations a microsecond. f32 counts at the vector rate, though Winograd and split products on
 * matrix units can pass it. */
static double operation_rate(const fg_target *target, const fg_problem *problem)
{
    bool multiplies = problem->anchor == FG_ANCHOR_CONV || problem->anchor == FG_ANCHOR_MATMUL;
    bool narrow = multiplies && problem->slots[FG_SLOT_X].dtype != FG_F32;
    return narrow ? fmax(target->matrix_rate, target->vector_rate) : target->vector_rate;
}

static fg_status describe_solution(fg_plan *plan, const fg_step *step, fg_step_info *info)
{
    fg_arena *arena = &plan->arena;
    const fg_solution *solution = &step->solution;
    const fg_launch *main = fg_step_main_launch(step);
    info->algorithm = solution->solver->algorithm;
    info->solver = solution->solver->name;
    info->program = main->program;
    info->kernel = main->kernel;
    info->reason = step->fallback
                       ? fg_arena_format(arena, "%s; %s", step->fallback, solution->reason)
                       : solution->reason;
    info->config = fg_config_text(arena, &solution->configs[step->parts.main]);
    if (fg_step_runs_once(&plan->schedule.layouts, step)) {
        info->reason = "it reads only constants, so it ran when the plan was built";
        return info->config ? describe_rejections(arena, step, info) : fg_out_of_memory();
    }
    info->estimated_us = solution->cost;
    info->bytes = traffic(&plan->schedule.layouts, step->region);
    for (int i = 0; i < step->parts.count; i++)
        info->operations += fg_problem_operations(step->parts.list[i].problem);
    double rate = operation_rate(&plan->shared->target, step->parts.list[step->parts.main].problem);
    if (rate > 0 && plan->shared->target.bytes_rate > 0)
        info->limit_us =
            fmax(info->operations / rate, info->bytes / plan->shared->target.bytes_rate);
    for (fg_walk walk = {step}; fg_walk_next(&walk);)
        info->launches += !walk.launch->once;
    return info->reason && info->config ? describe_rejections(arena, step, info)
                                        : fg_out_of_memory();
}

static int compare_indices(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The user's nodes that the step stands for, in their order. A step that stands for none, such as
 * the second of two that one node became, names the node that it came from. */
static const char **name_nodes(fg_plan *plan, fg_region region, int *count)
{
    const fg_node *nodes = plan->schedule.layouts.graph->nodes;
    int total = 0;
    for (int i = 0; i < region.count; i++)
        total += nodes[region.nodes[i]].source_count;
    int *sources = FG_NEW(&plan->arena, int, total);
    const char **names = FG_NEW(&plan->arena, const char *, total + 2);
    if (!sources || !names)
        return NULL;
    for (int i = 0, listed = 0; i < region.count; i++)
        for (int j = 0; j < nodes[region.nodes[i]].source_count; j++)
            sources[listed++] = nodes[region.nodes[i]].sources[j];
    qsort(sources, (size_t)total, sizeof *sources, compare_indices);
    names[0] = nodes[region.nodes[0]].info.name;
    for (int i = 0; i < total; i++)
        names[i] = plan->graph->nodes[sources[i]].info.name;
    *count = total ? total : 1;
    return names;
}

static fg_status describe_step(fg_plan *plan, const fg_step *step, fg_step_info *info)
{
    int count;
    const char **nodes = name_nodes(plan, step->region, &count);
    if (!nodes)
        return fg_out_of_memory();
    *info = (fg_step_info){.nodes = nodes,
                           .node_count = (size_t)count,
                           .algorithm = "view",
                           .solver = "",
                           .program = "",
                           .kernel = "",
                           .config = "",
                           .reason = "its result is in place already, or is empty",
                           .verified =
                               plan->device && plan->request.options.verification != FG_VERIFY_OFF};
    return step->parts.count ? describe_solution(plan, step, info) : FG_OK;
}

static fg_status list_kernels(fg_plan *plan, const fg_step *step, fg_table *listed)
{
    for (fg_walk walk = {step}; !step->repeats && fg_walk_next(&walk);) {
        const fg_kernel *kernel = fg_code_find(&plan->shared->code, walk.launch);
        if (!kernel || fg_table_find(listed, kernel->key) >= 0)
            continue;
        const fg_kernel **added = FG_APPEND(&plan->arena, plan->kernels, plan->kernel_count);
        if (!added || !fg_table_set(listed, &plan->arena, kernel->key, 0))
            return fg_out_of_memory();
        *added = kernel;
    }
    return FG_OK;
}

fg_status fg_plan_report(fg_plan *plan)
{
    plan->steps = FG_NEW(&plan->arena, fg_step_info, plan->schedule.step_count);
    if (!plan->steps)
        return fg_out_of_memory();
    fg_table listed = {0};
    for (int i = 0; i < plan->schedule.step_count; i++) {
        FG_TRY(describe_step(plan, &plan->schedule.steps[i], &plan->steps[i]));
        FG_TRY(list_kernels(plan, &plan->schedule.steps[i], &listed));
    }
    return FG_OK;
}

const fg_graph *fg_plan_graph(const fg_plan *plan) { return plan ? plan->graph : NULL; }

fg_device *fg_plan_device(const fg_plan *plan) { return plan ? plan->device : NULL; }

const char *fg_plan_target(const fg_plan *plan) { return plan ? plan->shared->target.name : NULL; }

size_t fg_plan_workspace_bytes(const fg_plan *plan)
{
    return plan ? (size_t)plan->schedule.workspace_bytes : 0;
}

const fg_step_info *fg_plan_step(const fg_plan *plan, size_t index)
{
    return plan && index < (size_t)plan->schedule.step_count ? &plan->steps[index] : NULL;
}

const fg_kernel_info *fg_plan_kernel(const fg_plan *plan, size_t index)
{
    return plan && index < (size_t)plan->kernel_count ? &plan->kernels[index]->info : NULL;
}
