/* Chains around a depthwise convolution or a residual sum, against the reference. */
#include <stdio.h>

#include "base/random.h"
#include "engine/plan.h"
#include "engine/verify/testbed.h"
#include "tests/support/fixture.h"

#define ON(target, name, ...) (&(check_options){target, name, .steps = 1, __VA_ARGS__})

static const char both[] = "gpu_inverted_residual", either[] = "gpu_separable",
                  pointwise[] = "gpu_pointwise_chain";

/* MobileNetV2's block, from `x` through `wide` channels to `narrow`. */
static void block_text(char *text, const char *x, const char *type, int given, int wide, int narrow,
                       int side, int stride)
{
    snprintf(text, GRAPH_TEXT_BYTES,
             "dims: {c: %d, m: %d, k: %d, r: %d}\n"
             "inputs: {x: {%s, dtype: %s}}\n"
             "constants: {e: {shape: [m, c, 1, 1], dtype: %s}, d: {shape: [m, 1, r, r]},\n"
             "            p: {shape: [k, m, 1, 1], dtype: %s}, s: {shape: [m]}, t: {shape: [m]},\n"
             "            b: {shape: [k]}}\n"
             "nodes:\n"
             "- {op: conv, in: [x, e], out: x1}\n"
             "- {op: batchnorm, in: [x1, s, t, t, s], out: x2}\n"
             "- {op: clip, in: x2, out: x3, min: 0, max: 6}\n"
             "- {op: conv, in: [x3, d, t], out: x4, groups: %d, pad: %d, stride: %d}\n"
             "- {op: relu, in: x4, out: x5}\n"
             "- {op: conv, in: [x5, p, b], out: x6}\n"
             "- {op: add, in: [x6, %s], out: y}\n"
             "outputs: [y]\n",
             given, wide, narrow, side, x, type, type, type, wide, side / 2, stride,
             stride == 1 && given == narrow ? "x" : "x6");
}

/* Runs one configuration, which the solver need not offer for so small a problem. */
static void check_config(const char *where, const char *solver, fg_config config, const char *text)
{
    const char *device = device_for_pinned(&(check_options){where, solver}, text);
    if (!device)
        return;
    fg_plan *plan = plan_graph(
        NULL, FG_PLAN_OPTIONS(.device = device, .solver = solver, .verification = FG_VERIFY_OFF),
        text);
    fg_decision decision = {.config = config};
    snprintf(decision.solver, sizeof decision.solver, "%s", solver);
    fg_testbed testbed;
    fg_schedule schedule;
    assert_ok(fg_testbed_open(&testbed, plan->device, &plan->shared->code, &plan->schedule,
                              plan->schedule.steps, false, NULL));
    assert_ok(fg_testbed_schedule(&testbed, &decision, &schedule));
    assert_ok(fg_code_add(&plan->shared->code, &schedule));
    assert_ok(fg_code_compile(&plan->shared->code));
    assert_ok(fg_testbed_verify(&testbed, &schedule, false));
    fg_testbed_close(&testbed);
    fg_plan_destroy(&plan);
}

static void whole_blocks(void **state)
{
    (void)state;
    char text[GRAPH_TEXT_BYTES];
    block_text(text, "shape: [2, c, 13, 10], layout: nhwc", "f16", 24, 136, 24, 3, 1);
    check_graph(ON("sm_90", both), "%s", text);
    /* Chunks that pass through a ring, the last of them not full. */
    check_config("gfx942", both, (fg_config){{8, 8, 32, 1, 2, 2, 2, 2}}, text);
    block_text(text, "shape: [1, c, 17, 23], layout: nhwc", "bf16", 16, 96, 21, 5, 2);
    check_graph(ON("gfx1100", both, .wide_offsets = true), "%s", text);
}

static void a_cluster_shares_the_channels(void **state)
{
    (void)state;
    char text[GRAPH_TEXT_BYTES];
    block_text(text, "shape: [1, c, 7, 9], layout: nhwc", "f16", 40, 184, 40, 3, 1);
    /* An expansion that covers more than the image, and one that is cropped to it. */
    check_config("sm_90", both, (fg_config){{7, 7, 16, 3, 3, 1, 7, 2}}, text);
    check_config("sm_90", both, (fg_config){{7, 7, 16, 3, 3, 1, 7, 2, 2, 1}}, text);
}

static void a_stem_is_gathered(void **state)
{
    (void)state;
    check_graph(ON("gfx1201", both),
                "inputs: {x: {shape: [2, 3, 21, 18], dtype: f16}}\n"
                "constants: {e: {shape: [32, 3, 3, 3], dtype: f16},\n"
                "            d: {shape: [32, 1, 3, 3], dtype: f16},\n"
                "            p: {shape: [16, 32, 1, 1], dtype: f16}}\n"
                "nodes:\n"
                "- {op: conv, in: [x, e], out: a, stride: 2, pad: 1}\n"
                "- {op: conv, in: [a, d], out: b, groups: 32, pad: [0, 2, 1, 0]}\n"
                "- {op: conv, in: [b, p], out: y}\n"
                "outputs: [y]\n");
}

/* The padding must stay zero though the epilogue before it gives zero no such value, and channels
 * past the last must add nothing though their logarithm is not finite. */
static void epilogues_that_read_more_than_vectors(void **state)
{
    (void)state;
    check_config("sm_80", either, (fg_config){{4, 4, 16, 1, 2, 1, 1, 2}},
                 "inputs: {x: {shape: [2, 40, 9, 7], dtype: f16, layout: nhwc},\n"
                 "         g: {shape: [2, 40, 1, 1], dtype: f16}}\n"
                 "constants: {d: {shape: [40, 1, 3, 3], dtype: f16},\n"
                 "            p: {shape: [8, 40, 1, 1], dtype: f16}}\n"
                 "nodes:\n"
                 "- {op: conv, in: [x, d], out: a, groups: 40, pad: 1}\n"
                 "- {op: softplus, in: a, out: b}\n"
                 "- {op: mul, in: [b, g], out: c}\n"
                 "- {op: conv, in: [c, p], out: e}\n"
                 "- {op: gelu, in: e, out: y}\n"
                 "outputs: [e, y]\n");
    check_graph(
        ON("gfx908", either),
        "inputs: {x: {shape: [2, 8, 37], dtype: f16, layout: channels_last},\n"
        "         g: {shape: [1, 40, 37], dtype: f16}}\n"
        "constants: {e: {shape: [40, 8, 1], dtype: f16}, d: {shape: [40, 1, 4], dtype: f16}}\n"
        "nodes:\n"
        "- {op: conv, in: [x, e], out: a}\n"
        "- {op: add, in: [a, g], out: b}\n"
        "- {op: sigmoid, in: b, out: c}\n"
        "- {op: conv, in: [c, d], out: f, groups: 40, pad: [3, 0]}\n"
        "- {op: silu, in: f, out: y}\n"
        "outputs: [y]\n");
}

/* The end of a ResNet block, and perhaps the start of the next. */
static void residual_text(char *text, const char *type, bool branches, bool projects)
{
    snprintf(text, GRAPH_TEXT_BYTES,
             "inputs: {x: {shape: [3, 24, 5, 7], dtype: %s, layout: nhwc},\n"
             "         r: {shape: [3, %s], dtype: %s, layout: nhwc}}\n"
             "constants: {e: {shape: [168, 24, 1, 1], dtype: %s}, s: {shape: [168]},\n"
             "            d: {shape: [168, 40, 1, 1], dtype: %s}, t: {shape: [168]},\n"
             "            p: {shape: [36, 168, 1, 1], dtype: %s}, b: {shape: [36]}}\n"
             "nodes:\n"
             "- {op: conv, in: [x, e], out: x1}\n"
             "- {op: batchnorm, in: [x1, s, t, t, s], out: x2}\n"
             "- {op: %s, out: x3}\n"
             "- {op: add, in: [x2, x3], out: x4}\n"
             "- {op: relu, in: x4, out: y}\n"
             "- {op: conv, in: [y, p, b], out: z}\n"
             "outputs: [y%s]\n",
             type, branches ? "40, 9, 14" : "168, 5, 7", type, type, type, type,
             branches ? "conv, in: [r, d, s], stride: 2" : "identity, in: r",
             projects ? ", z" : "");
}

static void pointwise_convolutions_around_a_sum(void **state)
{
    (void)state;
    char text[GRAPH_TEXT_BYTES];
    residual_text(text, "f16", true, false);
    check_graph(ON("gfx90a", pointwise), "%s", text);
    residual_text(text, "bf16", true, true);
    check_graph(ON("gfx1201", pointwise, .wide_offsets = true), "%s", text);
    residual_text(text, "f16", false, true);
    check_config("sm_90", pointwise, (fg_config){{48, 32, 2, 2, 4}}, text);
    check_config("sm_80", pointwise, (fg_config){{64, 32, 1, 3, 12}}, text);
}

static void warpgroups_keep_the_wide_tensor_in_registers(void **state)
{
    (void)state;
    const char *format = "inputs: {x: {shape: [2, 96, 9, 11], dtype: f16, layout: nhwc},\n"
                         "         r: {shape: [2, %s], dtype: f16, layout: nhwc}}\n"
                         "constants: {e: {shape: [256, 96, 1, 1], dtype: f16}, s: {shape: [256]},\n"
                         "            d: {shape: [256, 32, 1, 1], dtype: f16}, b: {shape: [96]},\n"
                         "            p: {shape: [96, 256, 1, 1], dtype: f16}}\n"
                         "nodes:\n"
                         "- {op: conv, in: [x, e, s], out: x1}\n"
                         "- {op: %s, out: x2}\n"
                         "- {op: add, in: [x1, x2], out: x3}\n"
                         "- {op: relu, in: x3, out: y}\n"
                         "- {op: conv, in: [y, p, b], out: z}\n"
                         "outputs: [y%s]\n";
    char text[GRAPH_TEXT_BYTES];
    snprintf(text, sizeof text, format, "256, 9, 11", "identity, in: r", ", z");
    /* One work-group takes both tiles, through a ring that turns. */
    check_config("sm_90", "gpu_pointwise_hopper", (fg_config){{2, 1, 3, 1}}, text);
    snprintf(text, sizeof text, format, "32, 17, 22", "conv, in: [r, d, s], stride: 2", "");
    check_config("sm_90", "gpu_pointwise_hopper", (fg_config){{1, 2, 2, 3}}, text);
}

static int pick(uint64_t *seed, int least, int most)
{
    return least + (int)fg_random_below(seed, most - least + 1);
}

/* Any filter, stride and padding, with the links on either side or alone. */
static void random_blocks(void **state)
{
    (void)state;
    enum { DRAWS = 4 };
    static const char *const targets[] = {"sm_90", "gfx942", "sm_80", "gfx1100"};
    static const char *const solvers[] = {"gpu_depthwise_tiled", either, either, both};
    for (int draw = 0; draw < DRAWS; draw++) {
        uint64_t seed = (uint64_t)draw;
        bool expands = draw & 1, projects = draw & 2;
        int wide = 8 * pick(&seed, 1, 12), given = 4 * pick(&seed, 1, 10), sizes[14];
        static const int ranges[][2] = {{1, 3}, {7, 21}, {7, 33}, {1, 45}, {1, 7}, {1, 5}, {1, 2},
                                        {1, 2}, {1, 2},  {0, 4},  {0, 3},  {0, 2}, {0, 3}, {0, 1}};
        for (int i = 0; i < FG_COUNT(sizes); i++)
            sizes[i] = pick(&seed, ranges[i][0], ranges[i][1]);
        check_graph(ON(targets[draw % FG_COUNT(targets)], solvers[draw % 4]),
                    "dims: {c: %d, m: %d, n: %d, h: %d, w: %d, k: %d, r: %d, s: %d}\n"
                    "inputs: {x: {shape: [n, c, h, w], dtype: f16, layout: nhwc}}\n"
                    "constants: {e: {shape: [m, c, 1, 1], dtype: f16}, t: {shape: [m]},\n"
                    "            d: {shape: [m, 1, r, s], dtype: f16},\n"
                    "            p: {shape: [k, m, 1, 1], dtype: f16}}\n"
                    "nodes:\n"
                    "- {op: conv, in: [x, e, t], out: a, stride: [%d, 1]}\n"
                    "- {op: conv, in: [%s, d, t], out: b, groups: %d, stride: [%d, %d],\n"
                    "   pad: [%d, %d, %d, %d]}\n"
                    "- {op: conv, in: [b, p], out: y}\n"
                    "outputs: {%s: {layout: %s}}\n",
                    expands ? given : wide, wide, sizes[0], sizes[1] + 6 * (sizes[6] - 1), sizes[2],
                    sizes[3], sizes[4], sizes[5], sizes[6], expands ? "a" : "x", wide, sizes[7],
                    sizes[8], sizes[9], sizes[10], sizes[11], sizes[12], projects ? "y" : "b",
                    sizes[13] ? "nhwc" : "nchw");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_blocks),
        cmocka_unit_test(a_cluster_shares_the_channels),
        cmocka_unit_test(pointwise_convolutions_around_a_sum),
        cmocka_unit_test(warpgroups_keep_the_wide_tensor_in_registers),
        cmocka_unit_test(random_blocks),
        cmocka_unit_test(a_stem_is_gathered),
        cmocka_unit_test(epilogues_that_read_more_than_vectors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
