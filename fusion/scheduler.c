#include "fusion/scheduler.h"

#include "base/integer.h"
#include "fusion/chain.h"
#include "fusion/memory.h"
#include "fusion/refusal.h"
#include "fusion/streams.h"

fg_status fg_scheduler_start(fg_scheduler *self, const fg_graph *graph, const fg_request *request,
                             const fg_pins *pins, fg_arena *arena, fg_schedule *schedule)
{
    *schedule = (fg_schedule){.request = *request};
    *self =
        (fg_scheduler){schedule, .lowering = {&schedule->layouts, request->options.wide_offsets},
                       .chooser = {schedule, pins}};
    FG_TRY(
        fg_regions_match(graph, request->options.fusion != FG_FUSION_OFF, arena, &self->regions));
    int anchors = 0;
    for (int i = 0; i < self->regions.count; i++)
        anchors += fg_region_anchor(graph, self->regions.list[i]) != NULL;
    schedule->request.starts_cold = anchors > 1;
    return fg_layouts_choose(graph, request->target, arena, &schedule->layouts);
}

fg_status fg_scheduler_append(fg_scheduler *self, const fg_step *step)
{
    fg_schedule *schedule = self->schedule;
    fg_step *added = FG_APPEND(schedule->layouts.arena, schedule->steps, schedule->step_count);
    if (!added)
        return fg_out_of_memory();
    *added = *step;
    return step->parts.count
               ? fg_schedule_record(schedule, step,
                                    fg_solution_decision(&step->solution, &step->parts))
               : FG_OK;
}

static fg_status add_unfused(fg_scheduler *self, const fg_step *whole, const char *fallback)
{
    const fg_solution *refused =
        fg_arena_copy(self->schedule->layouts.arena, &whole->solution, sizeof *refused);
    if (!refused || !fallback)
        return fg_out_of_memory();
    FG_TRY(fg_schedule_record(self->schedule, whole, (fg_decision){0}));
    for (int i = 0; i < whole->region.count; i++) {
        fg_step step = {.region = {whole->region.nodes + i, 1},
                        .fallback = fallback,
                        .refused = i ? NULL : refused};
        FG_TRY(fg_lower(&self->lowering, step.region, &step.parts));
        FG_TRY(fg_scheduler_add(self, step));
    }
    return FG_OK;
}

fg_status fg_scheduler_add(fg_scheduler *self, fg_step step)
{
    const fg_layouts *layouts = &self->schedule->layouts;
    if (!step.parts.count)
        return fg_scheduler_append(self, &step);
    bool may_split =
        step.region.count > 1 && self->schedule->request.options.fusion != FG_FUSION_REQUIRED;
    if (may_split) {
        fg_decision decision;
        const char *origin = fg_chooser_recall(&self->chooser, &step, &decision);
        if (origin && !decision.solver[0])
            return add_unfused(self, &step,
                               fg_arena_format(layouts->arena, "unfused by %s", origin));
        const fg_step *first =
            fg_pins_find(self->chooser.pins, layouts->graph, (fg_region){step.region.nodes, 1})
                .step;
        if (first && first->fallback)
            return add_unfused(self, &step, fg_arena_format(layouts->arena, "%s", first->fallback));
    }
    FG_TRY(fg_choose(&self->chooser, &step));
    if (step.solution.solver)
        return fg_scheduler_append(self, &step);
    return may_split ? add_unfused(self, &step, "unfused, as no solver took the fused region")
                     : fg_refuse_step(self->schedule, &step);
}

/* A region that is too long for one problem becomes several steps. */
static fg_status lower_regions(fg_scheduler *self, fg_arena *scratch, fg_step **steps, int *count)
{
    for (int i = 0; i < self->regions.count; i++) {
        for (fg_region rest = self->regions.list[i]; rest.count;) {
            int room = fg_lower_room(&self->schedule->layouts, rest);
            fg_step *step = FG_APPEND(scratch, *steps, *count);
            if (!step)
                return fg_out_of_memory();
            step->region = (fg_region){rest.nodes, room};
            FG_TRY(fg_lower(&self->lowering, step->region, &step->parts));
            rest = (fg_region){rest.nodes + room, rest.count - room};
        }
    }
    return FG_OK;
}

static fg_status add_lowered(fg_scheduler *self, const fg_step *steps, int count)
{
    for (int i = 0; i < count;) {
        fg_step chain;
        FG_TRY(fg_chain_follow_pin(&self->chooser, steps + i, count - i, &chain));
        FG_TRY(chain.parts.count ? fg_scheduler_append(self, &chain)
                                 : fg_scheduler_add(self, steps[i]));
        i += (int)fg_max(chain.parts.count, 1);
    }
    return FG_OK;
}

fg_status fg_scheduler_add_regions(fg_scheduler *self)
{
    fg_arena scratch = {self->schedule->layouts.arena->host};
    fg_step *steps = NULL;
    int count = 0;
    fg_status status = lower_regions(self, &scratch, &steps, &count);
    if (status == FG_OK)
        status = add_lowered(self, steps, count);
    fg_arena_release(&scratch);
    return status;
}

fg_status fg_scheduler_finish(fg_scheduler *self)
{
    fg_schedule *schedule = self->schedule;
    fg_table seen = {0};
    for (int i = 0; i < schedule->step_count; i++) {
        fg_step *step = &schedule->steps[i];
        for (int part = 0; part < step->parts.count; part++)
            step->scratch_bytes =
                fg_max(step->scratch_bytes, step->solution.recipes[part].scratch_bytes);
        fg_hash key = fg_hash_integer((fg_hash){0}, (intptr_t)step->solution.recipes);
        step->repeats = step->parts.count && fg_table_find(&seen, key) >= 0;
        if (!fg_table_set(&seen, schedule->layouts.arena, key, i))
            return fg_out_of_memory();
    }
    const fg_plan_options *options = &schedule->request.options;
    if (schedule->request.target->vendor != FG_VENDOR_CPU) {
        FG_TRY(fg_streams_assign(schedule, FG_MAX_STREAMS));
        FG_TRY(fg_memory_assign(schedule, true, &schedule->workspace_bytes));
        if (!options->limit_workspace ||
            (uint64_t)schedule->workspace_bytes <= options->workspace_limit)
            return FG_OK;
        FG_TRY(fg_streams_assign(schedule, 1));
    }
    return fg_memory_assign(schedule, true, &schedule->workspace_bytes);
}
