/* By default a step is not verified again at another size, so whatever a solver says holds there
 * must. Here every size is verified in full. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "engine/plan.h"
#include "tests/support/fixture.h"
#include "tests/support/harness.h"

static void check_sizes(const char *where, const char *solver, const char *dtype, int channels,
                        const char *rest)
{
    char text[1024];
    snprintf(text, sizeof text,
             "dims: {n: 2, h: 14, w: 14}\ninputs: {x: {shape: [n, %d, h, w], dtype: %s, layout: "
             "nhwc}}\n%s\noutputs: [y]\n",
             channels, dtype, rest);
    if (getenv("FUSEGRAPH_TEST_DEVICE") &&
        !check_graph(&(check_options){where, solver}, "%s", text))
        return;
    fg_plan *plan = plan_graph(NULL,
                               FG_PLAN_OPTIONS(.device = device_for(where), .solver = solver,
                                               .verification = FG_VERIFY_FULL),
                               text);
    uint64_t seed = (uint64_t)channels;
    int pinned = 0;
    for (int round = 0; round < 4; round++) {
        fg_dimension dims[] = {{"n", 1 + round % 3}, {"h", 9}, {"w", 9}, {NULL}};
        dims[1].value += fg_random_below(&seed, 11);
        dims[2].value += fg_random_below(&seed, 11);
        fg_plan *resized;
        assert_ok(fg_plan_resize(plan, dims, &resized));
        assert_null(resized->request.bans);
        assert_int_not_equal(resized->verifier.count, 0);
        pinned += resized->schedule.steps[0].solution.pinned;
        fg_plan_destroy(&resized);
    }
    assert_int_not_equal(pinned, 0);
    fg_plan_destroy(&plan);
}

#define CONV "nodes: [{op: conv, in: [x, k], out: y, pad: 1}]"

static void convolutions_hold(void **state)
{
    (void)state;
    check_sizes("sm_90", "gpu_gemm_hopper", "f16", 64,
                "constants: {k: {shape: [32, 64, 3, 3], dtype: f16}}\n" CONV);
    check_sizes("gfx908", "gpu_winograd_multipass_f4", "f32", 16,
                "constants: {k: {shape: [16, 16, 3, 3]}}\n" CONV);
}

static void chains_hold(void **state)
{
    (void)state;
    check_sizes("sm_90", "gpu_inverted_residual", "f16", 16,
                "constants: {e: {shape: [48, 16, 1, 1], dtype: f16},\n"
                "  d: {shape: [48, 1, 3, 3], dtype: f16}, p: {shape: [24, 48, 1, 1], dtype: f16}}\n"
                "nodes: [{op: conv, in: [x, e], out: a}, {op: conv, in: [b, p], out: y},\n"
                "  {op: conv, in: [a, d], out: b, pad: 1, stride: 2, groups: 48}]");
}

/* The second length leaves a cluster fewer parts, and the last would leave it one. */
static void clustered_lines_hold(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(
        NULL, FG_PLAN_OPTIONS(.device = device_for("sm_90"), .verification = FG_VERIFY_FULL),
        "dims: {length: 32000}\ninputs: {x: {shape: [2, length], dtype: f16}}\n"
        "nodes: [{op: softmax, in: x, out: y}]\noutputs: [y]\n");
    static const int64_t lengths[] = {40000, 4000, 2048};
    for (int i = 0; i < FG_COUNT(lengths); i++) {
        fg_plan *resized;
        assert_ok(fg_plan_resize(plan, (fg_dimension[]){{"length", lengths[i]}, {NULL}}, &resized));
        assert_null(resized->request.bans);
        assert_int_not_equal(resized->verifier.count, 0);
        assert_int_not_equal(resized->schedule.steps[0].solution.recipes[0].first->cluster, 1);
        fg_plan_destroy(&resized);
    }
    fg_plan_destroy(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(convolutions_hold),
                                       cmocka_unit_test(chains_hold),
                                       cmocka_unit_test(clustered_lines_hold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
