/* Which nodes share a step, where values lie, and what the options do. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "engine/plan.h"
#include "kernels/epilogue.h"
#include "tests/support/fixture.h"

#define CONV_TENSORS                                                 \
    "inputs: {x: {shape: [2, 8, 6, 6]}, z: {shape: [2, 8, 6, 6]}}\n" \
    "constants: {w: {shape: [8, 8, 3, 3]}, b: {shape: [8]}, v: {shape: [8]}}\n"

#define BLOCK                                                       \
    CONV_TENSORS "nodes:\n"                                         \
                 "- {op: conv, in: [x, w], out: c, pad: 1}\n"       \
                 "- {op: bias, in: [c, b], out: d}\n"               \
                 "- {op: batchnorm, in: [d, b, b, b, v], out: e}\n" \
                 "- {op: relu, in: e, out: y}\n"                    \
                 "outputs: [y]\n"

/* The plan's steps as "a b | c", after checking its results. */
static void assert_steps(const char *text, const char *expected)
{
    check_graph(&(check_options){"cpu"}, "%s", text);
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "cpu"), text);
    fg_text steps = {.arena = &plan->arena};
    const fg_step_info *step;
    for (size_t i = 0; (step = fg_plan_step(plan, i)); i++) {
        for (size_t j = 0; j < step->node_count; j++)
            fg_text_add(&steps, "%s%s", j ? " " : i ? " | " : "", step->nodes[j]);
        fg_text_add(&steps, "%s", step->launches ? "" : " (view)");
    }
    assert_string_equal(steps.data, expected);
    fg_plan_destroy(&plan);
}

static void fuses_any_elementwise_graph(void **state)
{
    (void)state;
    assert_steps(BLOCK, "c d e y");
    /* A diamond, a side branch that comes later in the file, and a value with another reader. */
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: sigmoid, in: c, out: s}\n"
                              "- {op: tanh, in: z, out: t}\n"
                              "- {op: mul, in: [c, s], out: m}\n"
                              "- {op: add, in: [t, m], out: y}\n"
                              "- {op: global_avg_pool, in: s, out: p}\n"
                              "outputs: [y, p]\n",
                 "c s t m y | p");
}

static void never_makes_a_cycle(void **state)
{
    (void)state;
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: global_avg_pool, in: c, out: p}\n"
                              "- {op: mul, in: [c, p], out: y}\n"
                              "outputs: [y]\n",
                 "c | p | y");
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: conv, in: [c, w], out: d, pad: 1}\n"
                              "- {op: add, in: [c, d], out: y}\n"
                              "outputs: [y]\n",
                 "c | d y");
}

static void obeys_fuse_false_and_skips_dead_nodes(void **state)
{
    (void)state;
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: exp, in: c, out: unused}\n"
                              "- {op: relu, in: c, out: r, fuse: false}\n"
                              "- {op: abs, in: r, out: y}\n"
                              "outputs: [y]\n",
                 "c | r | y");
}

static void fuses_around_a_scan(void **state)
{
    (void)state;
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: add, in: [x, z], out: a}\n"
                              "- {op: cummax, in: a, out: [m, i], axis: 2}\n"
                              "- {op: sub, in: [a, m], out: y}\n"
                              "outputs: [y, i, a]\n",
                 "a m y");
}

static void leaves_views_in_place(void **state)
{
    (void)state;
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: relu, in: z, out: r}\n"
                              "- {op: concat, in: [c, r], out: j}\n"
                              "- {op: reshape, in: j, out: y, shape: [2, -1]}\n"
                              "outputs: [y]\n",
                 "c | r | j (view) | y (view)");
    /* An operand that a later step also reads, and a concat inside another. */
    assert_steps(CONV_TENSORS "nodes:\n"
                              "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                              "- {op: max_pool, in: c, out: p, kernel: 3, stride: 1, pad: 1}\n"
                              "- {op: concat, in: [c, p], out: j}\n"
                              "- {op: relu, in: z, out: r}\n"
                              "- {op: concat, in: [j, r], out: y}\n"
                              "outputs: [y]\n",
                 "c | p | j (view) | r | y (view)");
    assert_steps("inputs: {x: {shape: [2, 3, 4, 5], layout: nhwc}}\n"
                 "nodes: [{op: reshape, in: x, out: y, shape: [2, 4, 15]}]\n"
                 "outputs: {y: {layout: channels_last}}\n",
                 "y");
}

static void folds_bias_and_batchnorm_to_a_scale_and_a_shift(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "gfx908"), BLOCK);
    const fg_problem *problem = plan->schedule.steps[0].parts.list[0].problem;
    fg_simple_epilogue epilogue;
    assert_true(fg_problem_simple_epilogue(problem, &epilogue));
    assert_int_equal(problem->slot_count, 5);
    assert_true(epilogue.scale >= 0 && epilogue.shift >= 0 && epilogue.low == 0);
    assert_false(fg_plan_step(plan, 0)->verified);
    fg_plan_destroy(&plan);
}

static void lowers_the_odd_shapes(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "inputs: {x: {shape: [2, 3, 2, 2, 3, 2, 5]}}\nconstants: {w: {shape: [4, 5]}, b: {shape: "
        "[4]}}\n"
        "nodes: [{op: linear, in: [x, w, b], out: l}, {op: relu, in: l, out: y}]",
        "inputs: {x: {shape: [5]}, w: {shape: [4, 5]}}\nnodes: [{op: linear, in: [x, w], out: y}]",
        "inputs: {x: {shape: [2, 0, 4, 4]}}\nconstants: {w: {shape: [3, 0, 1, 1]}, b: {shape: "
        "[3]}}\n"
        "nodes: [{op: conv, in: [x, w, b], out: y}]",
        "inputs: {x: {shape: [0, 2, 4]}, w: {shape: [3, 2, 1]}}\nnodes: [{op: conv, in: [x, w], "
        "out: y}]",
        "inputs: {x: {shape: []}}\nnodes: [{op: exp, in: x, out: y}]",
        "inputs: {x: {shape: [1, 4, 3, 3]}}\nconstants: {w: {shape: [4, 3, 2, 3]}, b: {shape: "
        "[6]}}\n"
        "nodes: [{op: conv_transpose, in: [x, w, b], out: y, stride: [3, 4], dilation: [1, 2], "
        "groups: 2}]",
        "inputs: {dy: {shape: [2, 4, 3], dtype: f16}, x: {shape: [2, 6, 7]}}\n"
        "nodes: [{op: conv_backward_weights, in: [dy, x], out: y, kernel: 3, stride: 2, groups: "
        "2}]"};
    for (int i = 0; i < FG_COUNT(cases); i++)
        check_graph(&(check_options){"cpu", .steps = 1}, "%s\noutputs: [y]\n", cases[i]);
}

static void strided_gradient_multiplies_no_zeros(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(
        NULL, FG_PLAN_OPTIONS(.target = "cpu"),
        "inputs: {dy: {shape: [1, 4, 8, 8]}, w: {shape: [4, 5, 3, 3]}}\n"
        "nodes: [{op: conv_backward_data, in: [dy, w], out: y, size: 16, stride: 2, pad: 1}]\n"
        "outputs: [y]\n");
    assert_int_equal((int)fg_plan_step(plan, 0)->operations, 2 * (4 * 8 * 8) * (5 * 3 * 3));
    fg_plan_destroy(&plan);
}

/* Every value has one shape, so any may feed any node. */
static void add_random_node(fg_text *text, uint64_t *seed, int index)
{
    static const char *const unary[] = {"relu", "tanh", "abs", "identity", "cumsum", "softmax"};
    static const char *const binary[] = {"add", "sub", "mul", "max"};
    int a = (int)fg_max(index - 1 - fg_random_below(seed, 3), 0);
    int b = (int)fg_random_below(seed, index);
    switch (fg_random_below(seed, 8)) {
    case 0:
        fg_text_add(text, "- {op: conv, in: [v%d, w, b], out: v%d, pad: 1}\n", a, index);
        break;
    case 1:
        fg_text_add(text, "- {op: concat, in: [v%d, v%d], out: j%d}\n", a, b, index);
        fg_text_add(text, "- {op: conv, in: [j%d, u], out: v%d}\n", index, index);
        break;
    case 2:
        fg_text_add(text, "- {op: reshape, in: v%d, out: r%d, shape: [-1]}\n", a, index);
        fg_text_add(text, "- {op: reshape, in: r%d, out: v%d, shape: [2, 4, 3, 5]}\n", index,
                    index);
        break;
    case 3:
        fg_text_add(text, "- {op: batchnorm, in: [v%d, b, b, b, s], out: v%d}\n", a, index);
        break;
    case 4:
    case 5:
        fg_text_add(text, "- {op: %s, in: v%d, out: v%d}\n",
                    unary[fg_random_below(seed, FG_COUNT(unary))], a, index);
        break;
    default:
        fg_text_add(text, "- {op: %s, in: [v%d, v%d], out: v%d}\n",
                    binary[fg_random_below(seed, FG_COUNT(binary))], a, b, index);
    }
}

static void random_graphs_match_the_reference(void **state)
{
    (void)state;
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round;
        fg_arena arena = {fg_context_host(context)};
        fg_text text = {.arena = &arena};
        fg_text_add(&text,
                    "inputs: {v0: {shape: [2, 4, 3, 5], layout: %s}}\n"
                    "constants: {w: {shape: [4, 4, 3, 3]}, u: {shape: [4, 8, 1, 1]},"
                    " b: {shape: [4]}, s: {shape: [4]}}\nnodes:\n",
                    round % 2 ? "nhwc" : "nchw");
        int count = 3 + (int)fg_random_below(&seed, 14);
        for (int index = 1; index <= count; index++)
            add_random_node(&text, &seed, index);
        check_graph(&(check_options){"cpu", .threads = 1}, "%soutputs: [v%d, v%d]\n", text.data,
                    count, 1 + (int)fg_random_below(&seed, count - 1));
        fg_arena_release(&arena);
    }
    fg_context_destroy(&context);
}

static void a_long_chain_is_cut_into_steps(void **state)
{
    (void)state;
    enum { LENGTH = 10000 };
    fg_context *context;
    fg_graph *graph;
    fg_plan *plan;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    assert_ok(fg_graph_create(context, "chain", &graph));
    assert_ok(fg_graph_add_input(graph, FG_TENSOR(.name = "v0", .rank = 1, .shape = {64})));
    char in[16], out[16];
    for (int i = 0; i < LENGTH; i++) {
        snprintf(in, sizeof in, "v%d", i);
        snprintf(out, sizeof out, "v%d", i + 1);
        assert_ok(fg_graph_add_node(
            graph, FG_NODE(.op = "neg", .in = FG_NAMES(in), .out = FG_NAMES(out))));
    }
    assert_ok(fg_graph_add_output(graph, out, FG_LAYOUT_DEFAULT));
    assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.device = "cpu"), &plan));
    assert_in_range(plan->schedule.step_count, LENGTH / FG_MAX_INSTRUCTIONS, LENGTH / 64);
    assert_int_equal(fg_plan_workspace_bytes(plan), 2 * 64 * sizeof(float));
    float input[64], output[64];
    assert_ok(fg_graph_random_input(graph, "v0", input));
    runner run = runner_open(plan);
    runner_fetch(&run, output);
    assert_memory_equal(input, output, sizeof input);
    runner_close(&run);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

/* Hundreds of branches wait for a sum, and short-lived tensors come and go among them. */
static void a_crowd_of_tensors_does_not_overlap(void **state)
{
    (void)state;
    enum { BRANCHES = 400 };
    fg_context *context;
    fg_graph *graph;
    fg_plan *plan;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    assert_ok(fg_graph_create(context, "crowd", &graph));
    assert_ok(fg_graph_add_input(graph, FG_TENSOR(.name = "v0", .rank = 1, .shape = {64})));
    char last[16], next[16], kept[16];
    for (int i = 0; i < 4 * BRANCHES; i++) {
        snprintf(last, sizeof last, "v%d", i);
        snprintf(next, sizeof next, "v%d", i + 1);
        snprintf(kept, sizeof kept, "v%d", i % BRANCHES * 7 % BRANCHES * 3);
        bool sums = i >= 3 * BRANCHES;
        assert_ok(fg_graph_add_node(graph, FG_NODE(.op = sums    ? "add"
                                                         : i % 2 ? "softplus"
                                                                 : "neg",
                                                   .in = FG_NAMES(last, sums ? kept : NULL),
                                                   .out = FG_NAMES(next), .no_fuse = true)));
    }
    assert_ok(fg_graph_add_output(graph, next, FG_LAYOUT_DEFAULT));
    assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.device = "cpu"), &plan));
    assert_in_range(fg_plan_workspace_bytes(plan), BRANCHES * 256, (BRANCHES + 8) * 256);
    runner run = runner_open(plan);
    assert_ok(fg_execution_verify(run.execution, NULL, NULL));
    runner_close(&run);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

/* Found by the fuzzer: the cost of this was summed over 10^10 kinds of border. */
static void plans_a_vast_padded_filter(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "cpu"),
                               "inputs: {x: {shape: [1, 1, 3000, 3000, 3000]},"
                               " w: {shape: [1, 1, 3000, 3000, 3000]}}\n"
                               "nodes: [{op: conv, in: [x, w], out: y, pad: 2000}]\n"
                               "outputs: [y]\n");
    assert_string_equal(fg_plan_step(plan, 0)->solver, "cpu_conv_plain");
    fg_plan_destroy(&plan);
}

static void refuses_options_that_leave_no_plan(void **state)
{
    (void)state;
    fg_context *context;
    fg_plan *plan;
    assert_ok(fg_context_create(NULL, &context));
    fg_graph *graph =
        parse_graph(context, CONV_TENSORS "nodes:\n"
                                          "- {op: conv, in: [x, w], out: c}\n"
                                          "- {op: max_pool, in: c, out: y, kernel: 2}\n"
                                          "outputs: [y]\n");
#define REFUSED(status, words, ...)                                                             \
    assert_refused(fg_plan_create(graph, FG_PLAN_OPTIONS(.target = "cpu", __VA_ARGS__), &plan), \
                   status, words)
    REFUSED(FG_ERROR_NO_PLAN, "cannot join 'y' (max_pool) to 'c' (conv)",
            .fusion = FG_FUSION_REQUIRED, .disabled = FG_NAMES("chain"));
    REFUSED(FG_ERROR_NO_PLAN, "cpu_pool: disabled as 'POOL'", .disabled = FG_NAMES("POOL"));
    REFUSED(FG_ERROR_NO_PLAN, "'scan' fits no step", .solver = "scan");
    REFUSED(FG_ERROR_NO_PLAN, "need 1024 bytes", .limit_workspace = true, .workspace_limit = 1023);
    REFUSED(FG_ERROR_ARGUMENT, "the nearest is 'winograd_fused'", .solver = "winograd_fuse");
    REFUSED(FG_ERROR_ARGUMENT, "not both", .device = "cpu");
    REFUSED(FG_ERROR_ARGUMENT, "math is 7", .math = 7);
    setenv("FUSEGRAPH_DEBUG_GCN_ASM_KERNELS", "maybe", 1);
    REFUSED(FG_ERROR_ARGUMENT, "is 'maybe'", .math = FG_MATH_DEFAULT);
    unsetenv("FUSEGRAPH_DEBUG_GCN_ASM_KERNELS");
    assert_null(plan);

    assert_ok(fg_plan_create(
        graph, FG_PLAN_OPTIONS(.device = "cpu", .limit_workspace = true, .workspace_limit = 1024),
        &plan));
    assert_int_equal(fg_plan_workspace_bytes(plan), 1024);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

/* The most bytes of tensors that are alive during one step. */
static int64_t most_alive(const fg_schedule *schedule)
{
    int64_t most = 0;
    for (int now = 0; now < schedule->step_count; now++) {
        int64_t alive = 0;
        for (int storage = 0; storage < schedule->layouts.storage_count; storage++) {
            bool before = false, after = false;
            for (int step = 0; step < schedule->step_count; step++) {
                const fg_parts *parts = &schedule->steps[step].parts;
                for (int part = 0; part < parts->count; part++) {
                    for (int slot = 0; slot < parts->list[part].problem->slot_count; slot++) {
                        before |= parts->list[part].places[slot].storage == storage && step <= now;
                        after |= parts->list[part].places[slot].storage == storage && step >= now;
                    }
                }
            }
            const fg_storage *held = &schedule->layouts.storages[storage];
            alive += before && after && held->kind == FG_STORAGE_WORKSPACE ? held->bytes : 0;
        }
        most = fg_max(most, alive);
    }
    return most;
}

static void resnet50_reuses_its_memory(void **state)
{
    (void)state;
    fg_context *context;
    fg_graph *graph;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 2), &context));
    assert_ok(fg_graph_load(context, SOURCE_ROOT "/graphs/resnet50.yaml",
                            FG_LOAD_OPTIONS(.dims = (fg_dimension[]){{"batch", 32}, {NULL}},
                                            .float_type = FG_F16, .allow_missing_data = true),
                            &graph));
    for (const char *const *target = FG_NAMES("cpu", "sm_90", "gfx942", "gfx1030"); *target;
         target++) {
        fg_plan *plan;
        assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.target = *target), &plan));
        int64_t alive = most_alive(&plan->schedule);
        assert_in_range(fg_plan_workspace_bytes(plan), alive, alive * 3 / 2);
        fg_plan_destroy(&plan);
    }
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fuses_any_elementwise_graph),
        cmocka_unit_test(never_makes_a_cycle),
        cmocka_unit_test(obeys_fuse_false_and_skips_dead_nodes),
        cmocka_unit_test(fuses_around_a_scan),
        cmocka_unit_test(leaves_views_in_place),
        cmocka_unit_test(folds_bias_and_batchnorm_to_a_scale_and_a_shift),
        cmocka_unit_test(lowers_the_odd_shapes),
        cmocka_unit_test(strided_gradient_multiplies_no_zeros),
        cmocka_unit_test(random_graphs_match_the_reference),
        cmocka_unit_test(a_long_chain_is_cut_into_steps),
        cmocka_unit_test(a_crowd_of_tensors_does_not_overlap),
        cmocka_unit_test(plans_a_vast_padded_filter),
        cmocka_unit_test(refuses_options_that_leave_no_plan),
        cmocka_unit_test(resnet50_reuses_its_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
