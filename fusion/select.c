#include "fusion/select.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/integer.h"
#include "kernels/preference.h"

/* One solver's answer for a step. */
typedef struct offer {
    const fg_solver *solver;
    bool fits;
    fg_reason why; /* it does not fit, or was not chosen */
    int preference;
    double cost;
    fg_config *configs; /* for each part */
} offer;

typedef struct selector {
    const fg_request *request;
    fg_region region;
    const fg_parts *parts;
    fg_arena scratch;
    bool out_of_memory;
    offer *offers;
    int offer_count;
} selector;

bool fg_request_bans(const fg_request *request, fg_region region)
{
    for (int i = 0; request->bans && i < region.count; i++)
        if (request->bans[region.nodes[i]])
            return true;
    return false;
}

bool fg_solver_is_named(const fg_solver *solver, const char *name)
{
    return !strcasecmp(name, solver->name) || !strcasecmp(name, solver->algorithm) ||
           (solver->assembly && !strcasecmp(name, "assembly"));
}

const fg_solver *fg_solver_find(const fg_request *request, const char *name)
{
    const fg_solver *solver;
    for (int i = 0; (solver = request->solver_at(i)); i++)
        if (fg_solver_is_named(solver, name))
            break;
    return solver;
}

static fg_anchor step_anchor(const fg_parts *parts)
{
    return parts->chain ? FG_ANCHOR_CHAIN : parts->list[parts->main].problem->anchor;
}

/* The other parts are maps that serve these, or a chain's later links. */
static bool is_solvers_part(const fg_parts *parts, int part)
{
    return parts->chain ? !part : parts->list[part].problem->anchor == step_anchor(parts);
}

static fg_task task_for(const selector *self, const fg_solver *solver, int part)
{
    const fg_request *request = self->request;
    int64_t limit = request->scratch_limit;
    if (request->switches.multipass_scratch && fg_solver_is_named(solver, "winograd_multipass"))
        limit = fg_min(limit, request->switches.multipass_scratch);
    return (fg_task){solver,          self->parts->list[part].problem,
                     request->target, request->options.math,
                     limit,           self->parts->chain};
}

static bool is_allowed(const selector *self, const fg_solver *solver, fg_reason *why)
{
    const fg_request *request = self->request;
    for (const char *const *name = request->options.disabled; name && *name; name++)
        if (fg_solver_is_named(solver, *name))
            return fg_refuse(why, "disabled as '%s'", *name);
    if (request->switches.no_assembly && solver->assembly)
        return fg_refuse(why, "disabled by FUSEGRAPH_DEBUG_GCN_ASM_KERNELS");
    if (request->switches.no_fused_winograd && fg_solver_is_named(solver, "winograd_fused"))
        return fg_refuse(why, "disabled by FUSEGRAPH_DEBUG_AMD_FUSED_WINOGRAD");
    for (int i = 0; request->bans && i < self->region.count; i++)
        for (const fg_ban *ban = request->bans[self->region.nodes[i]]; ban; ban = ban->next)
            if (ban->solver == solver)
                return fg_refuse(why, "%s", ban->reason);
    return true;
}

static int list_configs(const fg_task *task, fg_config configs[FG_MAX_CONFIGS])
{
    memset(configs, 0, FG_MAX_CONFIGS * sizeof *configs);
    return task->solver->configs ? task->solver->configs(task, configs) : 1;
}

static bool fits_scratch(selector *self, const fg_task *task, const fg_config *config,
                         fg_reason *why)
{
    if (task->scratch_limit == INT64_MAX)
        return true;
    fg_recipe recipe = {.arena = &self->scratch};
    task->solver->build(task, config, &recipe);
    self->out_of_memory |= recipe.failed;
    return recipe.scratch_bytes <= task->scratch_limit ||
           fg_refuse(why, "needs %lld bytes of workspace, and the limit leaves %lld",
                     (long long)recipe.scratch_bytes, (long long)task->scratch_limit);
}

/* The cost of the cheapest configuration that fits, or infinity. */
static double cheapest(selector *self, const fg_task *task, fg_config *best, fg_reason *why)
{
    fg_config configs[FG_MAX_CONFIGS];
    double least = INFINITY;
    fg_refuse(why, "has no configuration for this problem");
    for (int i = 0, count = list_configs(task, configs); i < count; i++) {
        double cost = task->solver->cost(task, &configs[i]);
        if (cost < least && fits_scratch(self, task, &configs[i], why)) {
            least = cost;
            *best = configs[i];
        }
    }
    return least;
}

static bool price(selector *self, offer *made)
{
    for (int part = 0; part < self->parts->count; part++) {
        if (!is_solvers_part(self->parts, part))
            continue;
        fg_task task = task_for(self, made->solver, part);
        if (made->solver->applies && !made->solver->applies(&task, &made->why))
            return false;
        made->preference = fg_solver_preference(&task);
        made->cost += cheapest(self, &task, &made->configs[part], &made->why);
        if (isinf(made->cost))
            return false;
    }
    return true;
}

static bool is_for(const fg_solver *solver, const fg_parts *parts)
{
    for (int link = 0; parts->chain && link < parts->count; link++)
        if (parts->chain->kept[link] && !solver->keeps)
            return false;
    return solver->anchor == step_anchor(parts) &&
           (!solver->links || solver->links == parts->count);
}

static fg_status collect_offers(selector *self)
{
    bool gpu = self->request->target->vendor != FG_VENDOR_CPU;
    const fg_solver *solver;
    int count = 0;
    for (int i = 0; (solver = self->request->solver_at(i)); i++)
        count += solver->gpu == gpu && is_for(solver, self->parts);
    if (!(self->offers = FG_NEW(&self->scratch, offer, count)))
        return fg_out_of_memory();
    for (int i = 0; (solver = self->request->solver_at(i)); i++) {
        if (solver->gpu != gpu || !is_for(solver, self->parts))
            continue;
        offer *made = &self->offers[self->offer_count++];
        fg_config *configs = FG_NEW(&self->scratch, fg_config, self->parts->count);
        if (!configs)
            return fg_out_of_memory();
        *made = (offer){.solver = solver, .configs = configs};
        made->fits = is_allowed(self, solver, &made->why) && price(self, made);
    }
    return self->out_of_memory ? fg_out_of_memory() : FG_OK;
}

static bool is_asked_for(const selector *self, const fg_solver *solver)
{
    const char *name = self->request->options.solver;
    return name && (solver->last_resort ? !strcasecmp(name, solver->name)
                                        : fg_solver_is_named(solver, name));
}

/* Drops the offers that the solver option passes over, and last resorts that are not needed. */
static void narrow_offers(selector *self, const fg_decision *decision)
{
    bool asked = false, ordinary = false;
    for (const offer *made = self->offers; made < self->offers + self->offer_count; made++) {
        asked |= made->fits && is_asked_for(self, made->solver);
        ordinary |= made->fits && !made->solver->last_resort;
    }
    for (offer *made = self->offers; made < self->offers + self->offer_count; made++) {
        if (!made->fits || is_asked_for(self, made->solver))
            continue;
        bool recalled = decision && !strcmp(decision->solver, made->solver->name);
        if (asked)
            made->fits = fg_refuse(&made->why, "'%s' was asked for", self->request->options.solver);
        else if (made->solver->last_resort && (self->region.count > 1 || (ordinary && !recalled)))
            made->fits = fg_refuse(&made->why, "a last resort, for an unfused operator");
    }
}

static offer *find_offer(const selector *self, const char *name)
{
    for (offer *made = self->offers; made < self->offers + self->offer_count; made++)
        if (made->fits && !strcmp(made->solver->name, name))
            return made;
    return NULL;
}

static void reconfigure(const selector *self, offer *made, const fg_config *config)
{
    fg_task task = task_for(self, made->solver, self->parts->main);
    fg_config *current = &made->configs[self->parts->main];
    made->cost += made->solver->cost(&task, config) - made->solver->cost(&task, current);
    *current = *config;
}

static offer *recalled_offer(selector *self, const fg_decision *decision)
{
    offer *made = decision ? find_offer(self, decision->solver) : NULL;
    if (!made)
        return NULL;
    fg_task task = task_for(self, made->solver, self->parts->main);
    fg_config configs[FG_MAX_CONFIGS];
    for (int i = 0, count = list_configs(&task, configs); i < count; i++) {
        if (!memcmp(&configs[i], &decision->config, sizeof *configs) &&
            fits_scratch(self, &task, &configs[i], &made->why)) {
            reconfigure(self, made, &configs[i]);
            return made;
        }
    }
    return NULL;
}

static bool is_better(const offer *a, const offer *b)
{
    return a->preference != b->preference ? a->preference > b->preference : a->cost < b->cost;
}

static offer *best_offer(const selector *self, int *rivals)
{
    offer *best = NULL;
    *rivals = -1;
    for (offer *made = self->offers; made < self->offers + self->offer_count; made++) {
        *rivals += made->fits;
        if (made->fits && (!best || is_better(made, best)))
            best = made;
    }
    return best;
}

static bool is_whole(const fg_recipe *recipe)
{
    bool whole = !recipe->failed;
    for (const fg_launch *launch = recipe->first; launch; launch = launch->next)
        whole &= !launch->prelude.failed;
    return whole;
}

static fg_status build(const selector *self, const offer *chosen, fg_arena *arena,
                       fg_solution *solution)
{
    const fg_parts *parts = self->parts;
    solution->solver = chosen->solver;
    solution->cost = chosen->cost;
    solution->configs = fg_arena_copy(arena, chosen->configs, parts->count * sizeof(fg_config));
    solution->recipes = FG_NEW(arena, fg_recipe, parts->count);
    if (!solution->configs || !solution->recipes)
        return fg_out_of_memory();
    fg_buffer slots[FG_MAX_SLOTS];
    for (int slot = 0; slot < FG_MAX_SLOTS; slot++)
        slots[slot] = fg_slot(slot);
    for (int part = 0; part < (parts->chain ? 1 : parts->count); part++) {
        fg_recipe *recipe = &solution->recipes[part];
        fg_task task = task_for(self, chosen->solver, part);
        recipe->arena = arena;
        if (is_solvers_part(parts, part))
            chosen->solver->build(&task, &chosen->configs[part], recipe);
        else if (chosen->solver->gpu)
            fg_gpu_append_map(task.target, task.problem, slots, recipe);
        else
            fg_cpu_append_map(task.target, task.problem, slots, recipe);
        if (!is_whole(recipe))
            return fg_out_of_memory();
    }
    return FG_OK;
}

static fg_status list_rejections(const selector *self, const offer *chosen, const char *origin,
                                 fg_arena *arena, fg_solution *solution)
{
    for (offer *made = self->offers; made < self->offers + self->offer_count; made++) {
        if (made == chosen)
            continue;
        if (made->fits && origin)
            fg_refuse(&made->why, "%s chose another", origin);
        else if (made->fits && chosen && made->preference < chosen->preference)
            fg_refuse(&made->why, "this architecture's rules prefer %s", chosen->solver->algorithm);
        else if (made->fits && chosen)
            fg_refuse(&made->why, "estimated at %.1f us against %.1f us", made->cost, chosen->cost);
        const char *reason = fg_arena_format(arena, "%s", made->why.text);
        fg_rejection *added = FG_APPEND(arena, solution->rejected, solution->rejected_count);
        if (!reason || !added)
            return fg_out_of_memory();
        *added = (fg_rejection){made->solver->name, reason};
    }
    return FG_OK;
}

static fg_status choose(selector *self, const fg_decision *decision, const char *origin,
                        fg_arena *arena, fg_solution *solution)
{
    FG_TRY(collect_offers(self));
    narrow_offers(self, decision);
    int rivals;
    const offer *best = best_offer(self, &rivals);
    solution->least_cost = best ? best->cost : INFINITY;
    const offer *recalled = recalled_offer(self, decision), *chosen = recalled ? recalled : best;
    FG_TRY(list_rejections(self, chosen, recalled ? origin : NULL, arena, solution));
    if (!chosen)
        return FG_OK;
    solution->insisted = is_asked_for(self, chosen->solver) || chosen->preference;
    solution->reason = recalled ? fg_arena_format(arena, "chosen by %s", origin)
                       : is_asked_for(self, chosen->solver) ? "asked for"
                       : chosen->preference                 ? "this architecture's rules prefer it"
                       : rivals || self->parts->chain       ? "the least estimated time"
                                                            : "the only solver that fits";
    if (!solution->reason || self->out_of_memory)
        return fg_out_of_memory();
    return build(self, chosen, arena, solution);
}

fg_status fg_select(const fg_request *request, fg_region region, const fg_parts *parts,
                    const fg_decision *decision, const char *origin, fg_arena *arena,
                    fg_solution *solution)
{
    selector self = {request, region, parts, {arena->host}};
    *solution = (fg_solution){0};
    fg_status status = choose(&self, decision, origin, arena, solution);
    fg_arena_release(&self.scratch);
    return status;
}

fg_status fg_select_pinned(const fg_request *request, const fg_parts *parts,
                           const fg_decision *decision, fg_arena *arena, fg_solution *solution)
{
    selector self = {.request = request, .parts = parts, .scratch = {arena->host}};
    *solution = (fg_solution){.reason = "pinned"};
    fg_status status = collect_offers(&self);
    offer *made = status == FG_OK ? find_offer(&self, decision->solver) : NULL;
    if (made) {
        reconfigure(&self, made, &decision->config);
        status = build(&self, made, arena, solution);
    }
    fg_arena_release(&self.scratch);
    return status;
}

static fg_decision decide(const fg_solver *solver, const fg_config *config)
{
    fg_decision decision = {.config = *config};
    snprintf(decision.solver, sizeof decision.solver, "%s", solver->name);
    return decision;
}

fg_decision fg_solution_decision(const fg_solution *solution, const fg_parts *parts)
{
    return decide(solution->solver, &solution->configs[parts->main]);
}

static int compare_costs(const void *a, const void *b)
{
    double first = ((const fg_candidate *)a)->cost, second = ((const fg_candidate *)b)->cost;
    return (first > second) - (first < second);
}

static fg_status list_candidates(selector *self, fg_arena *arena, fg_candidate **candidates,
                                 int *count)
{
    FG_TRY(collect_offers(self));
    narrow_offers(self, NULL);
    for (offer *made = self->offers; made < self->offers + self->offer_count; made++) {
        fg_task task = task_for(self, made->solver, self->parts->main);
        fg_config configs[FG_MAX_CONFIGS];
        for (int i = 0, total = made->fits ? list_configs(&task, configs) : 0; i < total; i++) {
            if (!fits_scratch(self, &task, &configs[i], &made->why))
                continue;
            fg_candidate *added = FG_APPEND(arena, *candidates, *count);
            if (!added)
                return fg_out_of_memory();
            *added = (fg_candidate){decide(made->solver, &configs[i]),
                                    made->solver->cost(&task, &configs[i])};
        }
    }
    if (*count)
        qsort(*candidates, (size_t)*count, sizeof **candidates, compare_costs);
    return self->out_of_memory ? fg_out_of_memory() : FG_OK;
}

fg_status fg_select_all(const fg_request *request, fg_region region, const fg_parts *parts,
                        fg_arena *arena, fg_candidate **candidates, int *count)
{
    selector self = {request, region, parts, {arena->host}};
    *candidates = NULL;
    *count = 0;
    fg_status status = list_candidates(&self, arena, candidates, count);
    fg_arena_release(&self.scratch);
    return status;
}
