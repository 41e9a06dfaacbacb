/* When the planner joins steps into a chain, and what becomes of one that fails. The only chain
 * solver here is the test's own, which runs the links in turn through scratch. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan.h"
#include "tests/support/fixture.h"
#include "tests/support/in_turn.h"

typedef enum fault { NONE, DROPPED_CHANNEL, SHIFTED_WINDOW } fault;

static struct {
    double cost;
    fault fault;
    int links; /* 0: any number */
} planted;

static bool applies(const fg_task *task, fg_reason *why)
{
    return !planted.links || planted.links == task->chain->count ||
           fg_refuse(why, "needs %d links", planted.links);
}

/* A verdict is remembered by its configuration. */
static int configs(const fg_task *task, fg_config found[FG_MAX_CONFIGS])
{
    (void)task;
    found->values[0] = (int32_t)planted.fault;
    return 1;
}

static double cost(const fg_task *task, const fg_config *config)
{
    (void)task;
    (void)config;
    return planted.cost;
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_chain chain = *task->chain;
    fg_problem first = *chain.links[0];
    first.conv.channels -= planted.fault == DROPPED_CHANNEL;
    first.conv.window.pad[2] += planted.fault == SHIFTED_WINDOW;
    chain.links[0] = &first;
    fg_task spoiled = *task;
    spoiled.chain = &chain;
    build_links_in_turn(&spoiled, config, recipe);
}

static fg_solver in_turn = {.name = "cpu_in_turn",
                            .algorithm = "chain",
                            .anchor = FG_ANCHOR_CHAIN,
                            .applies = applies,
                            .configs = configs,
                            .cost = cost,
                            .build = build};

static const fg_solver *planted_solver_at(int index)
{
    for (int i = 0; index > 0; i++) {
        const fg_solver *real = fg_solver_at(i);
        if (!real || (real->anchor != FG_ANCHOR_CHAIN && !--index))
            return real;
    }
    return &in_turn;
}

static fg_context *context;

static int set_up(void **state)
{
    (void)state;
    memset(&planted, 0, sizeof planted);
    in_turn.keeps = false;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    context->solver_at = planted_solver_at;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    fg_context_destroy(&context);
    return 0;
}

static const char tensors[] = "inputs: {x: {shape: [2, 8, 19, 21]}}\n"
                              "constants: {p: {shape: [8, 8, 1, 1]}, q: {shape: [8, 8, 1, 1]},\n"
                              "            d: {shape: [8, 1, 3, 3]}, b: {shape: [8]}}\n"
                              "nodes:\n";

#define EXPAND "- {op: conv, in: [x, p, b], out: c}\n- {op: relu, in: c, out: m}\n"
#define SPREAD "- {op: conv, in: [m, d], out: e, pad: 1, groups: 8}\n"
#define BLOCK                                                                           \
    EXPAND SPREAD "- {op: conv, in: [e, q], out: f}\n- {op: add, in: [f, x], out: y}\n" \
                  "outputs: [y]\n"

static fg_plan *plan_nodes(const fg_plan_options *options, const char *nodes)
{
    char text[GRAPH_TEXT_BYTES];
    snprintf(text, sizeof text, "%s%s", tensors, nodes);
    return plan_graph(context, options, text);
}

/* `links` has a digit for each step: how many it joins. The answer must be right too. */
static void assert_plan(fg_plan *plan, const char *links)
{
    char found[16] = {0};
    for (int i = 0; i < plan->schedule.step_count; i++) {
        const fg_chain *chain = plan->schedule.steps[i].parts.chain;
        found[i] = (char)('0' + (chain ? chain->count : 1));
        assert_true(!chain == (strcmp(plan->steps[i].solver, in_turn.name) != 0));
    }
    assert_string_equal(found, links);
    assert_true(!plan->request.bans == !planted.fault);
    runner run = runner_open(plan);
    assert_ok(fg_execution_verify(run.execution, NULL, NULL));
    runner_close(&run);
    fg_plan_destroy(&plan);
}

static void assert_steps(const char *nodes, const char *links)
{
    assert_plan(plan_nodes(NULL, nodes), links);
}

static const char *last_rejection(const fg_plan *plan)
{
    return plan->steps[0].rejected[plan->steps[0].rejected_count - 1].reason;
}

static void neighbours_are_joined(void **state)
{
    (void)state;
    assert_steps(BLOCK, "3");
    assert_steps(EXPAND "- {op: max_pool, in: m, out: y, kernel: 3, stride: 2, pad: 1}\n"
                        "outputs: [y]\n",
                 "2");
    assert_steps(EXPAND "- {op: global_avg_pool, in: m, out: g}\n"
                        "- {op: conv, in: [g, q], out: y}\noutputs: [y]\n",
                 "3");
    /* A branch that is added to another, and a last link with two results. */
    assert_steps(EXPAND SPREAD "- {op: conv, in: [x, q], out: f}\n"
                               "- {op: add, in: [e, f], out: y}\noutputs: [y, f]\n",
                 "3");
    planted.links = 2;
    assert_steps(EXPAND SPREAD "- {op: conv, in: [e, q], out: f}\n"
                               "- {op: conv, in: [f, p], out: y}\noutputs: [y]\n",
                 "22");
}

static void a_value_that_is_needed_elsewhere_is_not_carried(void **state)
{
    (void)state;
    assert_steps(EXPAND SPREAD "outputs: [e, m]\n", "11");
    assert_steps(EXPAND SPREAD "outputs: [e, c]\n", "11");
    assert_steps(EXPAND SPREAD "- {op: softmax, in: m, out: y, axis: 1}\noutputs: [e, y]\n", "111");
    assert_steps(EXPAND SPREAD "- {op: add, in: [e, m], out: y}\noutputs: [y]\n", "11");
    /* A reader that no output depends on does not count. */
    assert_steps(EXPAND SPREAD "- {op: softmax, in: m, out: y, axis: 1}\noutputs: [e]\n", "2");
}

static void a_solver_may_store_it_as_well(void **state)
{
    (void)state;
    in_turn.keeps = true;
    assert_steps(EXPAND SPREAD "outputs: [e, m]\n", "2");
    assert_steps(EXPAND SPREAD "- {op: conv, in: [e, q], out: f}\n"
                               "- {op: softmax, in: e, out: y, axis: 1}\noutputs: [f, y]\n",
                 "31");
    /* The third link would read what the first is writing. */
    planted.links = 3;
    assert_steps(EXPAND SPREAD "- {op: conv, in: [e, q], out: f}\n"
                               "- {op: add, in: [f, m], out: y}\noutputs: [y]\n",
                 "111");
    planted.links = 2;
    planted.fault = DROPPED_CHANNEL;
    assert_steps(EXPAND SPREAD "outputs: [e, m]\n", "11");
}

static void only_plain_reads_are_fed(void **state)
{
    (void)state;
    assert_steps("- {op: global_avg_pool, in: x, out: g}\n- {op: conv, in: [x, p], out: c}\n"
                 "- {op: mul, in: [c, g], out: y}\noutputs: [y]\n",
                 "11");
    assert_steps("- {op: conv, in: [x, q], out: w}\n- {op: conv, in: [x, w], out: y}\n"
                 "outputs: [y]\n",
                 "11");
    assert_steps(EXPAND "- {op: conv_transpose, in: [m, q], out: y}\noutputs: [y]\n", "11");
    assert_steps(EXPAND "- {op: conv, in: [m, q], out: y, fuse: false}\noutputs: [y]\n", "11");
    assert_steps("- {op: conv, in: [x, p], out: m, fuse: false}\n" SPREAD "outputs: [e]\n", "11");
}

static void cost_and_options_decide(void **state)
{
    (void)state;
    assert_plan(plan_nodes(FG_PLAN_OPTIONS(.fusion = FG_FUSION_OFF), BLOCK), "11111");
    assert_plan(plan_nodes(FG_PLAN_OPTIONS(.disabled = FG_NAMES("chain")), BLOCK), "111");
    assert_plan(plan_nodes(FG_PLAN_OPTIONS(.solver = "depthwise"), BLOCK), "111");
    planted.cost = 1e6;
    fg_plan *plan = plan_nodes(NULL, BLOCK);
    assert_contains(last_rejection(plan), "for a chain of 3 steps: estimated at 1000000.0 us");
    assert_plan(plan, "111");
    assert_plan(plan_nodes(FG_PLAN_OPTIONS(.solver = "chain"), BLOCK), "3");
    assert_plan(plan_nodes(FG_PLAN_OPTIONS(.fusion = FG_FUSION_REQUIRED), BLOCK), "3");
}

static void carried_values_take_no_memory(void **state)
{
    (void)state;
    fg_plan *plan = plan_nodes(NULL, BLOCK);
    assert_int_equal(fg_plan_workspace_bytes(plan), plan->schedule.steps[0].scratch_bytes);
    assert_int_equal(plan->steps[0].node_count, 5);
    fg_plan_destroy(&plan);
}

static void a_wrong_chain_falls_back_to_its_steps(void **state)
{
    (void)state;
    planted.links = 3;
    for (planted.fault = DROPPED_CHANNEL; planted.fault <= SHIFTED_WINDOW; planted.fault++) {
        fg_plan *plan = plan_nodes(NULL, BLOCK);
        assert_contains(last_rejection(plan), "failed verification");
        assert_plan(plan, "111");
    }
}

static void saved_plans_keep_the_choice(void **state)
{
    (void)state;
    for (int joined = 0; joined < 2; joined++) {
        planted.cost = joined ? 0 : 1e6;
        fg_plan *plan = plan_nodes(NULL, BLOCK);
        size_t bytes;
        assert_ok(fg_plan_serialize(plan, NULL, &bytes));
        void *memory = malloc(bytes);
        assert_ok(fg_plan_serialize(plan, memory, &bytes));
        fg_plan_destroy(&plan);
        planted.cost = joined ? 1e6 : 0;
        assert_ok(fg_plan_deserialize(context, memory, bytes, NULL, &plan));
        assert_plan(plan, joined ? "3" : "111");
        free(memory);
    }
}

static bool count_trial(void *user, const fg_trial *trial)
{
    assert_null(trial->failure);
    ((int *)user)[!strcmp(trial->solver, "unfused")]++;
    return true;
}

static void tuning_times_the_steps_apart_too(void **state)
{
    (void)state;
    int trials[2] = {0};
    fg_graph *graph = parse_graph(context, "%s%s", tensors, BLOCK);
    assert_ok(fg_graph_tune(graph, NULL, FG_TUNE_OPTIONS(.progress = count_trial, .user = trials)));
    assert_int_equal(trials[0], 1);
    assert_int_equal(trials[1], 1);
    fg_graph_destroy(&graph);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(neighbours_are_joined),
        TEST(a_value_that_is_needed_elsewhere_is_not_carried),
        TEST(a_solver_may_store_it_as_well),
        TEST(only_plain_reads_are_fed),
        TEST(cost_and_options_decide),
        TEST(carried_values_take_no_memory),
        TEST(a_wrong_chain_falls_back_to_its_steps),
        TEST(saved_plans_keep_the_choice),
        TEST(tuning_times_the_steps_apart_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
