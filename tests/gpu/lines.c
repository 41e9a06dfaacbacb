/* Reductions, norms and softmax in the simulator; and, on the CPU too, results that are known
 * without the reference. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan.h"
#include "ops/tensor.h"
#include "tests/support/fixture.h"
#include "tests/support/line_cases.h"

static const char *const waves[] = {"sm_80", "gfx908"};

/* A card that the tests are told to use takes the place of every GPU target. */
static const char *place_for(const char *where)
{
    const char *card = getenv("FUSEGRAPH_TEST_DEVICE");
    if (!card && strcmp(where, "cpu") != 0)
        require_simulator();
    return card && strcmp(where, "cpu") != 0 ? card : where;
}

/* A real card compiles quickly enough for many more, in every configuration. */
static void any_axes_layout_and_type(void **state)
{
    (void)state;
    bool card = getenv("FUSEGRAPH_TEST_DEVICE");
    for (int seed = 0; seed < (card ? 40 : 20); seed += card ? 1 : 2) {
        line_case made = random_line_case((uint64_t)seed, card ? 200000 : 6000);
        char solver[32];
        snprintf(solver, sizeof solver, "gpu_%s", made.kind);
        check_graph(&(check_options){waves[seed / 2 % 2], solver, .wide_offsets = seed % 7 == 0,
                                     .every_config = card && seed % 7 == 4},
                    "%s", made.text);
    }
}

static void hard_data_stays_within_the_bounds(void **state)
{
    (void)state;
    bool card = getenv("FUSEGRAPH_TEST_DEVICE");
    for (int seed = 1001; seed < (card ? 1021 : 1020); seed += card ? 1 : 4)
        check_hard_line_case(place_for(waves[seed / 4 % 2]), 0, (uint64_t)seed,
                             card ? 200000 : 6000);
}

static void a_residual_is_stored_on_the_way(void **state)
{
    (void)state;
    for (int i = 0; i < FG_COUNT(waves); i++)
        check_graph(
            &(check_options){waves[i], "gpu_norm", .steps = 1},
            "inputs: {x: {shape: [13, 776], dtype: f16}, r: {shape: [13, 776], dtype: f16}}\n"
            "constants: {g: {shape: [776]}, b: {shape: [776]}}\n"
            "nodes: [{op: add, in: [x, r], out: s},\n"
            "        {op: layer_norm, in: [s, g, b], out: [y, m, d]}]\n"
            "outputs: [s, y, m, d]");
}

/* Runs a graph of one f32 input, whose element i in memory is fill(i). The caller frees the result.
 */
static void *compute(const char *where, const char *text, float (*fill)(int64_t), int *launches)
{
    fg_plan *plan = plan_graph(
        NULL,
        FG_PLAN_OPTIONS(.device = device_for(place_for(where)), .verification = FG_VERIFY_OFF),
        text);
    size_t bytes = fg_tensor_bytes(fg_graph_input(fg_plan_graph(plan), 0));
    float *values = test_malloc(bytes);
    for (int64_t i = 0; i < (int64_t)(bytes / sizeof *values); i++)
        values[i] = fill(i);
    runner run = runner_open(plan);
    assert_ok(fg_device_upload(fg_plan_device(plan), run.memory[0], values, bytes));
    test_free(values);
    bytes = fg_tensor_bytes(fg_graph_output(fg_plan_graph(plan), 0));
    void *result = test_malloc(bytes), *again = test_malloc(bytes);
    runner_fetch(&run, result);
    runner_fetch(&run, again);
    assert_memory_equal(result, again, bytes);
    test_free(again);
    *launches = 0;
    for (size_t i = 0; fg_plan_step(plan, i); i++)
        *launches += (int)fg_plan_step(plan, i)->launches;
    runner_close(&run);
    fg_plan_destroy(&plan);
    return result;
}

#define GRAPH(x, node) \
    "inputs: {x: {shape: " x "}}\nnodes: [{op: " node ", in: x, out: y}]\noutputs: [y]"

static void assert_near(double got, double wanted, double error)
{
    if (isnan(wanted) ? !isnan(got) : got != wanted && !(fabs(got - wanted) <= error))
        fail_msg("%.9g is not %.9g", got, wanted);
}

/* Gives the launches that it took. */
static int check_values(const char *where, const char *text, float (*fill)(int64_t),
                        const double *wanted, int count)
{
    int launches;
    float *got = compute(where, text, fill, &launches);
    for (int i = 0; i < count; i++)
        assert_near(got[i], wanted[i], isinf(wanted[i]) ? 0 : 1e-5 * fabs(wanted[i]));
    test_free(got);
    return launches;
}

#define CHECK(where, text, fill, ...) \
    check_values(where, text, fill, (double[]){__VA_ARGS__}, FG_COUNT(((double[]){__VA_ARGS__})))

static float flat(int64_t i) { return (void)i, 1.1f; }
/* The mean of each four, and of each other one, lies between two floats. */
static float offset(int64_t i) { return 0x1p23f + (float)(i % 4 == 3) + (float)(i % 4 == 2); }
static float zeros_then_one(int64_t i) { return i == 3; }
static float counting(int64_t i) { return (float)(i + 1); }

static void long_lines_and_large_offsets(void **state)
{
    const char *where = *state;
    assert_int_equal(CHECK(where, GRAPH("[500003]", "reduce_mean"), flat, 1.1), 2);
    CHECK(where, GRAPH("[40001, 8]", "reduce_sum, axes: [0]"), flat, 1.1 * 40001);
    CHECK(where, GRAPH("[3, 1000]", "layer_norm, epsilon: 0"), offset, -1, -1, 1, 1);
    assert_in_range(
        CHECK(where, GRAPH("[1, 12, 160, 160], layout: nhwc", "group_norm, groups: 3, epsilon: 0"),
              offset, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1),
        2, 3);
}

static float special(int64_t i)
{
    static const float rows[][3] = {{-INFINITY, 0, 0},
                                    {-INFINITY, -INFINITY, -INFINITY},
                                    {1, INFINITY, 2},
                                    {5, NAN, NAN},
                                    {-3e38f, -3e38f, -3e38f}};
    return rows[i / 3][i % 3];
}

static float masked_but_last(int64_t i) { return i < 99999 ? -INFINITY : 7; }

static void infinities_and_nan(void **state)
{
    const char *where = *state;
    CHECK(where, GRAPH("[5, 3]", "softmax"), special, 0, 0.5, 0.5, NAN, NAN, NAN, NAN, NAN, NAN,
          NAN, NAN, NAN, 1 / 3.0);
    CHECK(where, GRAPH("[5, 3]", "reduce_logsumexp, axes: [1]"), special, M_LN2, -INFINITY,
          INFINITY, NAN, -3e38);
    CHECK(where, GRAPH("[100000]", "reduce_logsumexp"), masked_but_last, 7);
    for (int last = 0; last < 2; last++) {
        int launches;
        int64_t *places = compute(where,
                                  last ? GRAPH("[5, 3]", "argmax, axis: 1, last: true")
                                       : GRAPH("[5, 3]", "argmax, axis: 1"),
                                  special, &launches);
        const int64_t wanted[] = {1 + last, 2 * last, 1, 1 + last, 2 * last};
        assert_memory_equal(places, wanted, sizeof wanted);
        test_free(places);
    }
}

static float last_is_greatest(int64_t i) { return i % 20000 == 19999; }

static void a_cluster_takes_a_long_line_in_one_launch(void **state)
{
    (void)state;
    const char *card = getenv("FUSEGRAPH_TEST_DEVICE");
    int launches[] = {
        CHECK("sm_90", GRAPH("[1, 40000]", "layer_norm, epsilon: 0"), offset, -1, -1, 1, 1),
        CHECK("sm_90", GRAPH("[100000]", "reduce_logsumexp"), masked_but_last, 7),
        CHECK("sm_90", GRAPH("[2, 20000]", "softmax"), last_is_greatest, 1 / (19999 + M_E))};
    for (int i = 0; i < FG_COUNT(launches) && !card; i++)
        assert_int_equal(launches[i], 1);
}

/* The work-groups in a cluster of the graph's first launch on sm_90, or 0. */
static int cluster_of(const char *text)
{
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "sm_90"), text);
    const fg_step *step = plan->schedule.steps;
    while (!step->parts.count) /* a view */
        step++;
    int size = (int)step->solution.recipes[0].first->cluster;
    fg_plan_destroy(&plan);
    return size;
}

/* The parts are unequal, and some partitions of the last graph have no tile. */
static void clusters_share_lines_along_and_across(void **state)
{
    (void)state;
    static const char *const graphs[] = {
        "inputs: {x: {shape: [2, 40008], dtype: f16}}\n"
        "constants: {g: {shape: [40008], dtype: f16}, b: {shape: [40008], dtype: f16}}\n"
        "nodes: [{op: layer_norm, in: [x, g, b], out: [y, m, d]}]\n"
        "outputs: [y, m, d]",
        GRAPH("[2, 50000]", "argmax, axis: 1"),
        GRAPH("[1, 32, 50, 50], layout: nhwc", "group_norm, groups: 2"),
        GRAPH("[1100, 20]", "softmax, axis: 0")};
    bool card = getenv("FUSEGRAPH_TEST_DEVICE");
    for (int i = 0; i < FG_COUNT(graphs); i++) {
        assert_in_range(cluster_of(graphs[i]), 2, 8);
        check_graph(&(check_options){"sm_90", .every_config = card}, "%s", graphs[i]);
    }
}

static void results_worked_by_hand(void **state)
{
    (void)state;
    CHECK("cpu", GRAPH("[2, 2]", "reduce_prod, axes: [0]"), counting, 3, 8);
    CHECK("cpu", GRAPH("[2, 2]", "reduce_l2, axes: [1]"), counting, sqrt(5), 5);
    CHECK("cpu", GRAPH("[2, 2]", "rms_norm, axis: 0, epsilon: 1.5"), counting, 1 / 3.0, 2 / 3.0, 1);
    CHECK("cpu", GRAPH("[2, 2]", "lp_norm, p: 1, axis: 0"), counting, 0.25, 2 / 6.0, 0.75);
    CHECK("cpu", GRAPH("[2, 2]", "lp_norm"), zeros_then_one, 0, 0, 0, 1);
    CHECK("cpu", GRAPH("[2]", "log_softmax"), counting, -log(1 + M_E), 1 - log(1 + M_E));
    CHECK("cpu", GRAPH("[1, 3]", "lrn, size: 2, alpha: 2, beta: 1"), counting, 1 / 6.0, 2 / 14.0,
          0.3);
}

static void large_groups_of_channels_are_read_as_columns(void **state)
{
    (void)state;
    fg_context *context;
    fg_plan *plan;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_graph *graph =
        parse_graph(context, "inputs: {x: {shape: [1, 320, 96, 96], dtype: f16, layout: nhwc}}\n"
                             "nodes: [{op: group_norm, in: x, out: y, groups: 20}]\n"
                             "outputs: [y]\n");
    assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.target = "sm_90"), &plan));
    size_t launches = 0;
    for (size_t i = 0; fg_plan_step(plan, i); i++)
        launches += fg_plan_step(plan, i)->launches;
    assert_int_equal(launches, 3);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

#define ON(where, test)                             \
    {                                               \
#test " on " where, test, NULL, NULL, where \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_worked_by_hand),
        ON("cpu", long_lines_and_large_offsets),
        ON("cpu", infinities_and_nan),
        cmocka_unit_test(any_axes_layout_and_type),
        cmocka_unit_test(hard_data_stays_within_the_bounds),
        cmocka_unit_test(a_residual_is_stored_on_the_way),
        cmocka_unit_test(large_groups_of_channels_are_read_as_columns),
        cmocka_unit_test(a_cluster_takes_a_long_line_in_one_launch),
        cmocka_unit_test(clusters_share_lines_along_and_across),
        ON("sm_80", long_lines_and_large_offsets),
        ON("gfx908", long_lines_and_large_offsets),
        ON("gfx1100", infinities_and_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
