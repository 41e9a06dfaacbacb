#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan.h"
#include "engine/verify/testbed.h"
#include "tests/support/fixture.h"

static const char *card(const check_options *options)
{
    const char *device = getenv("FUSEGRAPH_TEST_DEVICE");
    return device && *device && strncmp(options->where, "cpu", 3) != 0 ? device : NULL;
}

/* Each check has a context of its own, and a driver takes long to start a card that none holds. */
static void hold_card(const char *name)
{
    static fg_context *holder;
    fg_device *device;
    if (!holder)
        assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &holder));
    assert_ok(fg_device_get(holder, name, &device));
}

static void check_configs(fg_plan *plan, const fg_step *step, const char *text)
{
    fg_testbed testbed;
    fg_candidate *candidates;
    int count;
    assert_ok(fg_testbed_open(&testbed, plan->device, &plan->shared->code, &plan->schedule, step,
                              false, NULL));
    assert_ok(fg_select_all(&plan->schedule.request, step->region, &step->parts, &testbed.arena,
                            &candidates, &count));
    fg_schedule *schedules = FG_NEW(&testbed.arena, fg_schedule, count);
    for (int i = 0; i < count; i++) {
        assert_ok(fg_testbed_schedule(&testbed, &candidates[i].decision, &schedules[i]));
        assert_ok(fg_code_add(&plan->shared->code, &schedules[i]));
    }
    assert_ok(fg_code_compile(&plan->shared->code));
    for (int i = 0; i < count; i++)
        if (fg_testbed_verify(&testbed, &schedules[i], false) != FG_OK)
            fail_msg("%s %s on %s: %s\n%s", candidates[i].decision.solver,
                     fg_config_text(&testbed.arena, &candidates[i].decision.config),
                     plan->shared->target.name, fg_last_error(), text);
    fg_testbed_close(&testbed);
}

static void check_plan(fg_plan *plan, const check_options *options, const char *text)
{
    /* A fallback would give the right answer and hide the fault. */
    for (int node = 0; plan->request.bans && node < plan->schedule.layouts.graph->node_count;
         node++)
        if (plan->request.bans[node])
            fail_msg("%s on %s: %s\n%s", plan->request.bans[node]->solver->name,
                     plan->shared->target.name, plan->request.bans[node]->reason, text);
    if (options->steps && plan->schedule.step_count != options->steps)
        fail_msg("%d steps, not %d\n%s", plan->schedule.step_count, options->steps, text);
    for (int i = 0; options->every_config && i < plan->schedule.step_count; i++) {
        const fg_step *step = &plan->schedule.steps[i];
        if (step->parts.count &&
            (!options->solver || fg_solver_is_named(step->solution.solver, options->solver)))
            check_configs(plan, step, text);
    }
    /* Each step has passed on its own; this checks how they are joined. */
    if (plan->schedule.step_count > 1 || !plan->schedule.steps[0].parts.count) {
        runner run = runner_open(plan);
        if (fg_execution_verify(run.execution, NULL, NULL) != FG_OK)
            fail_msg("on %s: %s\n%s", plan->shared->target.name, fg_last_error(), text);
        runner_close(&run);
    }
}

static bool is_passed_over(const char *where)
{
    const char *levels = getenv("FUSEGRAPH_TEST_PASS_OVER");
    return levels && !strncmp(where, "cpu:", 4) && strstr(levels, where);
}

bool check_graph(const check_options *options, const char *format, ...)
{
    if (is_passed_over(options->where))
        return true;
    char text[GRAPH_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    if (card(options))
        hold_card(card(options));
    unsigned mask = !strcmp(options->where, "cpu:portable") ? ~0u
                    : !strcmp(options->where, "cpu:avx2")   ? ~(unsigned)LOWER_VECTORS
                                                            : 0;
    fg_context *context;
    assert_ok(fg_context_create(
        FG_CONTEXT_OPTIONS(.threads = options->threads ? options->threads : 3,
                           .masked_cpu_features = mask, .parallel_for = parallel_for_threads),
        &context));
    fg_context_host(context)->emulates_amx = !strcmp(options->where, "cpu:amx-twins");
    fg_graph *graph = parse_graph(context, "%s", text);
    fg_plan *plan;
    fg_status status = fg_plan_create(
        graph,
        FG_PLAN_OPTIONS(.device = card(options) ? card(options) : device_for(options->where),
                        .math = options->math, .verification = FG_VERIFY_FULL,
                        .solver = options->solver, .limit_workspace = options->workspace_limit != 0,
                        .workspace_limit = (uint64_t)options->workspace_limit,
                        .wide_offsets = options->wide_offsets),
        &plan);
    bool excused = status == FG_ERROR_NO_PLAN && (options->may_not_fit || card(options));
    if (status == FG_OK)
        check_plan(plan, options, text);
    else if (!excused)
        fail_msg("on %s: %s\n%s", options->where, fg_last_error(), text);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
    return status == FG_OK;
}

const char *device_for_pinned(const check_options *options, const char *text)
{
    if (!card(options))
        return device_for(options->where);
    fg_context *context;
    fg_device *device;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    assert_ok(fg_device_get(context, card(options), &device));
    const char *target = fg_device_describe(device)->target;
    bool same = strcspn(target, ":") == strlen(options->where) &&
                !strncmp(target, options->where, strlen(options->where));
    fg_context_destroy(&context);
    if (same)
        return card(options);
    check_options offered = *options;
    offered.every_config = true;
    check_graph(&offered, "%s", text);
    return NULL;
}
