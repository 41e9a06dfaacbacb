/* Times each distinct step's candidates in a testbed, verifies the fastest and stores it. */
#include <math.h>
#include <string.h>

#include "base/float_scope.h"
#include "base/integer.h"
#include "engine/plan.h"
#include "engine/verify/testbed.h"

static const double CANDIDATE_SECONDS = 0.01;
/* A candidate must beat the planner's own choice by more than timing noise. */
static const double MARGIN = 0.98;

typedef struct contest {
    const fg_step *step;
    fg_candidate *candidates; /* the plan's present choice first */
    int count;
} contest;

typedef struct tuner {
    fg_plan *plan;
    fg_tune_options options;
    double deadline;
    bool stopped;
    size_t done, total;
    contest *contests;
    int contest_count;
} tuner;

/* One contest as it runs. */
typedef struct heat {
    const contest *entries;
    fg_testbed testbed;
    fg_schedule *schedules; /* with no steps if it could not be made */
    double *times;          /* 0 unless it ran */
} heat;

static bool same_decision(const fg_decision *a, const fg_decision *b)
{
    return !strcmp(a->solver, b->solver) && !memcmp(&a->config, &b->config, sizeof a->config);
}

static fg_status add_candidate(fg_arena *arena, contest *entries, fg_decision decision)
{
    if (entries->count && same_decision(&entries->candidates[0].decision, &decision))
        return FG_OK;
    fg_candidate *added = FG_APPEND(arena, entries->candidates, entries->count);
    if (!added)
        return fg_out_of_memory();
    added->decision = decision;
    return FG_OK;
}

static fg_status add_contest(tuner *self, const fg_step *step)
{
    fg_plan *plan = self->plan;
    const fg_request *request = &plan->schedule.request;
    fg_candidate *offered;
    int count;
    FG_TRY(fg_select_all(request, step->region, &step->parts, &plan->arena, &offered, &count));
    contest *entries = FG_APPEND(&plan->arena, self->contests, self->contest_count);
    if (!entries)
        return fg_out_of_memory();
    entries->step = step;
    FG_TRY(
        add_candidate(&plan->arena, entries, fg_solution_decision(&step->solution, &step->parts)));
    for (int i = 0; i < count; i++)
        FG_TRY(add_candidate(&plan->arena, entries, offered[i].decision));
    if (step->region.count > 1 && request->options.fusion != FG_FUSION_REQUIRED)
        FG_TRY(add_candidate(&plan->arena, entries, (fg_decision){0}));
    self->total += (size_t)entries->count;
    return FG_OK;
}

static bool is_candidates_fault(fg_status status)
{
    return status == FG_ERROR_NO_PLAN || status == FG_ERROR_COMPILE || status == FG_ERROR_VERIFY;
}

static fg_status compile_batch(fg_plan *plan, heat *run, int first, int end)
{
    fg_code *code = run->testbed.code;
    for (int i = first; i < end; i++) {
        fg_status status = fg_testbed_schedule(&run->testbed, &run->entries->candidates[i].decision,
                                               &run->schedules[i]);
        if (is_candidates_fault(status))
            run->schedules[i].step_count = 0;
        else
            FG_TRY(status);
        FG_TRY(fg_code_add(code, &run->schedules[i]));
    }
    return fg_plan_compile(plan);
}

static const char *name_of(const fg_decision *decision)
{
    return decision->solver[0] ? decision->solver : "unfused";
}

static fg_status time_candidate(tuner *self, heat *run, int index)
{
    const fg_decision *decision = &run->entries->candidates[index].decision;
    fg_status status = run->schedules[index].step_count
                           ? fg_testbed_time(&run->testbed, &run->schedules[index],
                                             CANDIDATE_SECONDS, &run->times[index])
                           : fg_fail(FG_ERROR_NO_PLAN, "it has no plan under these options");
    if (!is_candidates_fault(status))
        FG_TRY(status);
    fg_trial trial = {++self->done,
                      self->total,
                      run->testbed.graph.nodes[0].info.name,
                      name_of(decision),
                      fg_config_text(&run->testbed.arena, &decision->config),
                      run->times[index],
                      status == FG_OK ? NULL : fg_last_error()};
    if (!trial.config)
        return fg_out_of_memory();
    self->stopped = self->options.progress && !self->options.progress(self->options.user, &trial);
    return FG_OK;
}

static int fastest(const heat *run)
{
    int best = -1;
    for (int i = 0; i < run->entries->count; i++)
        if (run->times[i] > 0 &&
            (best < 0 || run->times[i] < run->times[best] * (best ? 1 : MARGIN)))
            best = i;
    return best;
}

static fg_status store_winner(const fg_plan *plan, heat *run)
{
    for (int best; (best = fastest(run)) >= 0;) {
        const fg_decision *decision = &run->entries->candidates[best].decision;
        fg_status status = fg_testbed_verify(&run->testbed, &run->schedules[best], true);
        if (status == FG_ERROR_VERIFY) {
            fg_log(plan->graph->host, FG_LOG_WARNING, "%s is dropped from tuning: %s",
                   name_of(decision), fg_last_error());
            run->times[best] = 0;
            continue;
        }
        FG_TRY(status);
        const char *label = fg_arena_format(&run->testbed.arena, "%s: %s, %.1f us",
                                            run->testbed.graph.nodes[0].info.name,
                                            name_of(decision), run->times[best]);
        if (!label)
            return fg_out_of_memory();
        fg_record record = {fg_tuning_key(plan, fg_step_key(run->entries->step)),
                            decision,
                            sizeof *decision,
                            "tuning",
                            plan->shared->target.name,
                            label};
        fg_cache_put(plan->shared->context->cache, &record, 1);
        break;
    }
    return FG_OK;
}

static fg_status run_heat(tuner *self, heat *run, double deadline)
{
    int count = run->entries->count, batch = self->plan->graph->host->options.threads;
    run->schedules = FG_NEW(&run->testbed.arena, fg_schedule, count);
    run->times = FG_NEW(&run->testbed.arena, double, count);
    if (!run->schedules || !run->times)
        return fg_out_of_memory();
    for (int i = 0; i < count && !self->stopped && fg_seconds() < deadline; i++) {
        if (i % batch == 0)
            FG_TRY(compile_batch(self->plan, run, i, (int)fg_min(i + batch, count)));
        FG_TRY(time_candidate(self, run, i));
    }
    return store_winner(self->plan, run);
}

static fg_status tune(tuner *self)
{
    fg_plan *plan = self->plan;
    if (!plan->device)
        return fg_fail(FG_ERROR_ARGUMENT, "tuning needs a device, not the named target %s",
                       plan->shared->target.name);
    /* Earlier winners are set aside, so that a region that was split is tried whole again. */
    plan->request.recall = NULL;
    FG_TRY(fg_plan_settle(plan));
    for (int i = 0; i < plan->schedule.step_count; i++) {
        const fg_step *step = &plan->schedule.steps[i];
        if (step->parts.count && !step->repeats)
            FG_TRY(add_contest(self, step));
    }
    size_t listed = 0;
    for (int i = 0; i < self->contest_count && !self->stopped; i++) {
        double now = fg_seconds();
        if (now >= self->deadline)
            break;
        /* Each contest gets its share of what is left; its likeliest candidates go first. */
        heat run = {&self->contests[i]};
        fg_status status = fg_testbed_open(&run.testbed, plan->device, &plan->shared->code,
                                           &plan->schedule, run.entries->step, false, NULL);
        if (status == FG_OK)
            status = run_heat(self, &run, now + (self->deadline - now) / (self->contest_count - i));
        fg_testbed_close(&run.testbed);
        FG_TRY(status);
        self->done = listed += (size_t)run.entries->count;
    }
    return FG_OK;
}

fg_status fg_graph_tune(fg_graph *graph, const fg_plan_options *options,
                        const fg_tune_options *tuning)
{
    FG_FLOAT_SCOPE();
    FG_REQUIRE(graph);
    tuner self = {0};
    FG_TRY(fg_read_options(&self.options, sizeof self.options, tuning, "fg_tune_options"));
    double budget = self.options.budget_seconds;
    if (!(budget >= 0))
        return fg_fail(FG_ERROR_ARGUMENT, "the tuning budget is %g seconds", budget);
    self.deadline = budget > 0 ? fg_seconds() + budget : INFINITY;
    fg_status status = fg_plan_start(graph, options, &self.plan);
    if (status == FG_OK)
        status = tune(&self);
    fg_plan_destroy(&self.plan);
    return status;
}
