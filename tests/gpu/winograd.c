/* The GPU Winograd solvers against the reference, and what they refuse. */
#include <stdio.h>
#include <string.h>

#include "engine/plan.h"
#include "engine/verify/testbed.h"
#include "kernels/winograd.h"
#include "tests/support/fixture.h"

typedef struct layer {
    int batch, channels, filters, height, width;
    int filter_height, filter_width; /* 0: 3 */
    int groups;                      /* 0: 1 */
    const char *pad;                 /* NULL: 1 */
    const char *dtype;               /* NULL: f32 */
    const char *layout;              /* NULL: nchw */
    const char *result_layout;       /* NULL: the same */
    bool backward;                   /* height and width are those of the gradient that is read */
    bool filter_is_input;
    bool epilogue; /* bias, residual and an activation; the result must be as large as x */
} layer;

typedef struct graph_text {
    char text[1024];
} graph_text;

static graph_text describe(layer l)
{
    const char *dtype = l.dtype ? l.dtype : "f32", *layout = l.layout ? l.layout : "nchw";
    int groups = l.groups ? l.groups : 1;
    char filter[128], residual[128] = "";
    snprintf(filter, sizeof filter, "w: {shape: [%d, %d, %d, %d], dtype: %s}, ",
             l.backward ? l.channels : l.filters, (l.backward ? l.filters : l.channels) / groups,
             l.filter_height ? l.filter_height : 3, l.filter_width ? l.filter_width : 3, dtype);
    if (l.epilogue)
        snprintf(residual, sizeof residual, "r: {shape: [%d, %d, %d, %d], dtype: %s, layout: %s}",
                 l.batch, l.filters, l.height, l.width, dtype, layout);
    graph_text graph;
    snprintf(graph.text, sizeof graph.text,
             "inputs: {x: {shape: [%d, %d, %d, %d], dtype: %s, layout: %s}, %s%s}\n"
             "constants: {%sb: {shape: [%d]}}\n"
             "nodes:\n"
             "  - {op: %s, in: [x, w], out: %s, pad: %s, groups: %d}\n"
             "%s"
             "outputs: {y: {layout: %s}}\n",
             l.batch, l.channels, l.height, l.width, dtype, layout, l.filter_is_input ? filter : "",
             residual, l.filter_is_input ? "" : filter, l.filters,
             l.backward ? "conv_transpose" : "conv", l.epilogue ? "c" : "y", l.pad ? l.pad : "1",
             groups,
             l.epilogue ? "  - {op: bias, in: [c, b], out: d}\n"
                          "  - {op: add, in: [d, r], out: e}\n"
                          "  - {op: leaky_relu, in: e, out: y, alpha: 0.25}\n"
                        : "",
             l.result_layout ? l.result_layout : layout);
    return graph;
}

static void check(check_options options, layer l)
{
    options.steps = 1;
    check_graph(&options, "%s", describe(l).text);
}

static const char *const multipass[] = {[2] = "gpu_winograd_multipass_f2",
                                        "gpu_winograd_multipass_f3",
                                        "gpu_winograd_multipass_f4",
                                        "gpu_winograd_multipass_f5",
                                        "gpu_winograd_multipass_f6"};

/* Between them, tiles overhang 13 by 14 by none, one and more. */
static void every_tile_size_in_both_directions(void **state)
{
    (void)state;
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++)
        for (int backward = 0; backward < 2; backward++)
            check(
                (check_options){"gfx908", multipass[m]},
                (layer){2, 35, 9, 13, 14, .layout = m % 2 ? "nhwc" : "nchw", .backward = backward});
}

static void multipass_with_groups_and_an_epilogue(void **state)
{
    (void)state;
    check((check_options){"gfx1030", multipass[4], .wide_offsets = true},
          (layer){2, 10, 12, 6, 10, .groups = 2, .result_layout = "nhwc", .epilogue = true});
    check((check_options){"sm_80", multipass[5]},
          (layer){2, 9, 18, 9, 7, .groups = 3, .layout = "nhwc", .result_layout = "nchw",
                  .filter_is_input = true, .epilogue = true});
}

static void multipass_on_images_of_many_regions_or_of_one_tile(void **state)
{
    (void)state;
    check((check_options){"gfx908", multipass[4], .every_config = true},
          (layer){1, 4, 4, 9, 45, .pad = "[0, 3, 2, 0]"});
    check((check_options){"gfx908", multipass[6]}, (layer){3, 4, 4, 1, 2});
    /* Backward-data with more padding than the filter reaches crops its input. */
    check((check_options){"gfx908", multipass[4]},
          (layer){1, 4, 4, 13, 14, .pad = "3", .backward = true});
}

/* At 14x15 the last tiles do without points that they would need at 8x4. */
static void a_configuration_serves_another_image_size(void **state)
{
    (void)state;
    const fg_plan_options *options = FG_PLAN_OPTIONS(.target = "gfx908", .solver = multipass[4]);
    fg_plan *usual = plan_graph(NULL, options, describe((layer){2, 4, 4, 14, 15}).text);
    const fg_solution *solution = &usual->schedule.steps->solution;
    const fg_decision decision = fg_decide(solution->solver, solution->configs);
    fg_plan_destroy(&usual);

    options = FG_PLAN_OPTIONS(.device = device_for("gfx908"), .solver = multipass[4],
                              .verification = FG_VERIFY_OFF);
    fg_plan *plan = plan_graph(NULL, options, describe((layer){2, 4, 4, 8, 4}).text);
    fg_testbed testbed;
    fg_schedule schedule;
    assert_ok(fg_testbed_open(&testbed, plan->device, &plan->shared->code, &plan->schedule,
                              plan->schedule.steps, false, NULL));
    assert_ok(fg_testbed_schedule(&testbed, &decision, &schedule));
    assert_memory_equal(schedule.steps->solution.configs, &decision.config, sizeof decision.config);
    assert_ok(fg_code_add(&plan->shared->code, &schedule));
    assert_ok(fg_code_compile(&plan->shared->code));
    assert_ok(fg_testbed_verify(&testbed, &schedule, false));
    fg_testbed_close(&testbed);
    fg_plan_destroy(&plan);
}

static void multipass_on_hopper(void **state)
{
    (void)state;
    check((check_options){"sm_90", multipass[4]}, (layer){40, 40, 36, 7, 7, .epilogue = true});
    check((check_options){"sm_90", multipass[4], FG_MATH_FAST},
          (layer){2, 40, 36, 7, 7, .dtype = "f16"});
}

static void fused_without_matrix_units(void **state)
{
    (void)state;
    check((check_options){"gfx803", "gpu_winograd_fused", .every_config = true},
          (layer){2, 19, 37, 7, 9, .epilogue = true});
    check((check_options){"gfx1030", "gpu_winograd_fused", .wide_offsets = true},
          (layer){2, 6, 70, 6, 5, .groups = 2, .layout = "nhwc", .backward = true});
}

static void fused_on_matrix_units(void **state)
{
    (void)state;
    layer block = {2, 19, 37, 7, 9, .epilogue = true};
    check((check_options){"gfx908", "gpu_winograd_fused"}, block);
    check((check_options){"sm_80", "gpu_winograd_fused"}, block);
    block.layout = "nhwc";
    block.dtype = "f16";
    check((check_options){"gfx1100", "gpu_winograd_fused", FG_MATH_FAST}, block);
    block.dtype = "bf16";
    check((check_options){"gfx942", "gpu_winograd_fused", FG_MATH_FAST}, block);
}

static void fused_sums_other_filters_from_pieces(void **state)
{
    (void)state;
    static const layer layers[] = {
        {2, 5, 6, 8, 8, 4, 4, .pad = "0"},
        {2, 5, 6, 8, 8, 5, 5, .pad = "2", .backward = true},
        {2, 3, 6, 8, 8, 11, 11, .pad = "2"},
        {2, 5, 6, 8, 8, 2, 7, .pad = "[0, 4, 3, 1]", .filter_is_input = true},
        {2, 5, 6, 8, 8, 3, 1, .pad = "3"}};
    for (int i = 0; i < FG_COUNT(layers); i++)
        check((check_options){"gfx900", "gpu_winograd_fused"}, layers[i]);
}

/* What a plan says, without a device. */
typedef struct outcome {
    fg_status status;
    size_t workspace, launches;
    char solver[64];
} outcome;

static outcome plan_text(const char *text, const fg_plan_options *options)
{
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_graph *graph = parse_graph(context, "%s", text);
    fg_plan *plan;
    outcome result = {fg_plan_create(graph, options, &plan)};
    if (result.status == FG_OK) {
        result.workspace = fg_plan_workspace_bytes(plan);
        result.launches = fg_plan_step(plan, 0)->launches;
        snprintf(result.solver, sizeof result.solver, "%s", fg_plan_step(plan, 0)->solver);
    }
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
    return result;
}

static outcome plan_under(layer l, fg_math math, uint64_t limit)
{
    return plan_text(describe(l).text,
                     FG_PLAN_OPTIONS(.target = "gfx908", .solver = multipass[4], .math = math,
                                     .limit_workspace = true, .workspace_limit = limit));
}

static void a_workspace_limit_cuts_the_batch_into_pieces(void **state)
{
    (void)state;
    layer l = {5, 16, 16, 8, 8};
    const size_t image = 36 * 4 * (16 + 16) * sizeof(float); /* points, tiles and channels */
    static const struct {
        size_t room, images, pieces;
    } cases[] = {{9, 5, 1}, {4, 3, 2}, {2, 2, 3}, {1, 1, 5}};
    for (int i = 0; i < FG_COUNT(cases); i++) {
        outcome planned = plan_under(l, FG_MATH_FAST, cases[i].room * image);
        assert_ok(planned.status);
        assert_int_equal(planned.workspace, cases[i].images * image);
        assert_int_equal(planned.launches, 3 * cases[i].pieces);
    }
    assert_refused(plan_under(l, FG_MATH_FAST, image - 1).status, FG_ERROR_NO_PLAN,
                   "needs 18432 bytes");

    /* The guard adds a last launch, and three more to prepare a filter that is not constant. */
    l.epilogue = l.filter_is_input = true;
    size_t limit = plan_under(l, FG_MATH_DEFAULT, UINT32_MAX).workspace - 3 * image;
    assert_int_equal(plan_under(l, FG_MATH_DEFAULT, limit).launches, 4 + 3 * 3 + 1);
    check((check_options){"gfx908", multipass[4], .workspace_limit = (int64_t)limit}, l);
}

static void fused_is_one_launch_without_workspace(void **state)
{
    (void)state;
    outcome planned = plan_text(describe((layer){8, 31, 64, 8, 8, .epilogue = true}).text,
                                FG_PLAN_OPTIONS(.target = "sm_90", .solver = "winograd_fused"));
    assert_ok(planned.status);
    assert_int_equal(planned.launches, 1);
    assert_int_equal(planned.workspace, 0);
}

static void refusals_give_their_reasons(void **state)
{
    (void)state;
    static const char *const algorithms[] = {"winograd_fused", "winograd_multipass"};
    static const struct {
        const char *dtype, *attribute;
        fg_math math;
        const char *reason;
    } cases[] = {{"f32", "stride: 1", FG_MATH_EXACT, "got exact"},
                 {"f16", "stride: 1", FG_MATH_DEFAULT, "needs math mode fast for f16"},
                 {"i8", "stride: 1", FG_MATH_FAST, "needs a float input"},
                 {"f32", "stride: 2", FG_MATH_DEFAULT, "needs stride 1, got 2"},
                 {"f32", "dilation: 2", FG_MATH_DEFAULT, "needs dilation 1, got 2"}};
    for (int i = 0; i < 2 * FG_COUNT(cases); i++) {
        graph_text graph;
        snprintf(
            graph.text, sizeof graph.text,
            "inputs: {x: {shape: [1, 8, 9, 9], dtype: %s}, w: {shape: [8, 8, 3, 3], dtype: %s}}\n"
            "nodes: [{op: conv, in: [x, w], out: y, %s}]\n"
            "outputs: [y]\n",
            cases[i / 2].dtype, cases[i / 2].dtype, cases[i / 2].attribute);
        const fg_plan_options *options =
            FG_PLAN_OPTIONS(.target = "gfx90a", .solver = algorithms[i % 2],
                            .math = cases[i / 2].math);
        assert_refused(plan_text(graph.text, options).status, FG_ERROR_NO_PLAN,
                       cases[i / 2].reason);
    }
}

static void the_tile_size_follows_the_image(void **state)
{
    (void)state;
    static const struct {
        int channels, side, m;
    } cases[] = {{128, 28, 6}, {256, 14, 5}, {512, 7, 4}};
    for (int i = 0; i < FG_COUNT(cases); i++) {
        layer l = {256,           cases[i].channels, cases[i].channels,
                   cases[i].side, cases[i].side,     .filter_is_input = true};
        outcome planned = plan_text(describe(l).text, FG_PLAN_OPTIONS(.target = "sm_90"));
        assert_ok(planned.status);
        assert_string_equal(planned.solver, multipass[cases[i].m]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_size_in_both_directions),
        cmocka_unit_test(multipass_with_groups_and_an_epilogue),
        cmocka_unit_test(multipass_on_images_of_many_regions_or_of_one_tile),
        cmocka_unit_test(a_configuration_serves_another_image_size),
        cmocka_unit_test(multipass_on_hopper),
        cmocka_unit_test(fused_without_matrix_units),
        cmocka_unit_test(fused_on_matrix_units),
        cmocka_unit_test(fused_sums_other_filters_from_pieces),
        cmocka_unit_test(a_workspace_limit_cuts_the_batch_into_pieces),
        cmocka_unit_test(fused_is_one_launch_without_workspace),
        cmocka_unit_test(refusals_give_their_reasons),
        cmocka_unit_test(the_tile_size_follows_the_image)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
