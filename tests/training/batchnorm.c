/* batchnorm_train, batchnorm_backward and activation_backward. */
#include <stdio.h>
#include <string.h>

#include "tests/cpu/levels.h"
#include "tests/support/fixture.h"

typedef struct layer {
    const char *x, *each; /* shapes: of the images, and of a parameter */
    const char *dtype, *layout;
} layer;

static const char *mode_of(const layer *given)
{
    return strchr(given->each, ',') ? "per_activation" : "spatial";
}

static void write_forward(const layer *given, char text[GRAPH_TEXT_BYTES])
{
    snprintf(
        text, GRAPH_TEXT_BYTES,
        "inputs: {x: {shape: [%s], dtype: %s, layout: %s}, g: {shape: [%s]}, b: {shape: [%s]},\n"
        "         m: {shape: [%s]}, v: {shape: [%s]}}\n"
        "nodes:\n"
        "- {op: batchnorm_train, in: [x, g, b, m, v], out: [n, mean, inverse, m1, v1],\n"
        "   mode: %s}\n"
        "- {op: relu, in: n, out: y}\n"
        "outputs: [y, mean, inverse, m1, v1]\n",
        given->x, given->dtype, given->layout, given->each, given->each, given->each, given->each,
        mode_of(given));
}

static void write_backward(const layer *given, char text[GRAPH_TEXT_BYTES])
{
    snprintf(text, GRAPH_TEXT_BYTES,
             "inputs: {dy: {shape: [%s], dtype: %s, layout: %s},\n"
             "         x: {shape: [%s], dtype: %s, layout: %s},\n"
             "         n: {shape: [%s], dtype: %s, layout: %s},\n"
             "         g: {shape: [%s]}, mean: {shape: [%s]}, inverse: {shape: [%s]}}\n"
             "nodes:\n"
             "- {op: activation_backward, in: [dy, n], out: dn, of: leaky_relu}\n"
             "- {op: batchnorm_backward, in: [dn, x, g, mean, inverse], out: [dx, dg, db],\n"
             "   mode: %s}\n"
             "outputs: [dx, dg, db]\n",
             given->x, given->dtype, given->layout, given->x, given->dtype, given->layout, given->x,
             given->dtype, given->layout, given->each, given->each, given->each, mode_of(given));
}

static void check_layer(const char *where, const layer *given, bool every_config)
{
    char text[GRAPH_TEXT_BYTES], solver[64];
    for (int backward = 0; backward < 2; backward++) {
        snprintf(solver, sizeof solver, "%s_batchnorm_%s_%s", *where == 'c' ? "cpu" : "gpu",
                 backward ? "backward" : "train", mode_of(given));
        (backward ? write_backward : write_forward)(given, text);
        check_graph(&(check_options){where, solver, .every_config = every_config, .steps = 1}, "%s",
                    text);
    }
}

static const layer layers[] = {
    {"6, 24, 9, 7", "24", "f16", "nhwc"},      {"5, 3, 9, 7", "3", "f32", "nchw"},
    {"7, 5, 3, 4", "5, 3, 4", "bf16", "nchw"}, {"19, 8, 2, 3", "8, 2, 3", "f32", "nhwc"},
    {"3, 8, 70, 90", "8", "f32", "nhwc"},      {"2, 3, 130, 140", "3", "bf16", "nchw"},
    {"1, 4, 1, 1", "4", "f32", "nchw"},        {"40, 150, 3, 3", "150", "f16", "nchw"}};

static void each_is_one_step_on_the_cpu(void **state)
{
    (void)state;
    for (int i = 0; i < LEVEL_COUNT * FG_COUNT(layers); i++)
        check_layer(level_name(i % LEVEL_COUNT), &layers[i / LEVEL_COUNT], true);
}

/* The fifth layer's lines are shared among work-groups. */
static void each_is_one_step_on_a_gpu(void **state)
{
    (void)state;
    for (int i = 0; i < 5; i++)
        check_layer(i % 2 ? "gfx1100" : "gfx908", &layers[i], false);
}

static const char block[] =
    "inputs: {x: {shape: [%s], dtype: %s, layout: %s}, w: {shape: [%d, %d, 3, 3], dtype: %s},\n"
    "         g: {shape: [%d]}}\n"
    "nodes:\n"
    "- {op: conv, in: [x, w], out: c, pad: 1, groups: %d}\n"
    "- {op: power, in: c, out: d, alpha: %d}\n"
    "- {op: batchnorm_train, in: [d, g, g], out: [n, mean, inverse]}\n"
    "- {op: relu, in: n, out: y}\n"
    "outputs: {y: {layout: %s}, mean: {}, inverse: {}%s}\n";

/* The last tiles are partial on both sides. An offset puts the mean far from the deviations. */
static void a_convolution_delivers_the_statistics(void **state)
{
    (void)state;
    static const struct {
        const char *target, *solver, *dtype, *layout;
        int filters, groups, offset;
        bool keeps;
    } cases[] = {{"cpu", "cpu_implicit_gemm_batchnorm", "f32", "nhwc", 150, 2, 3000},
                 {"cpu:avx2", "cpu_implicit_gemm_batchnorm", "f16", "nhwc", 21, 1, 50, true},
                 {"cpu:portable", "cpu_implicit_gemm_batchnorm", "f32", "nchw", 6, 1, 0},
                 {"gfx942", "gpu_gemm_tiled_batchnorm", "f32", "nchw", 70, 2, 3000},
                 {"gfx1100", "gpu_gemm_tiled_batchnorm", "f16", "nhwc", 40, 1, 0, true},
                 {"sm_86", "gpu_gemm_halo_batchnorm", "bf16", "nhwc", 72, 1, 9},
                 {"sm_80", "gpu_gemm_halo_batchnorm", "f16", "nhwc", 64, 1, 50},
                 {"sm_90", "gpu_gemm_hopper_batchnorm", "f16", "nhwc", 152, 1, 50},
                 {"sm_90", "gpu_gemm_hopper_batchnorm", "bf16", "nhwc", 24, 1, 0},
                 {"sm_90", "gpu_gemm_hopper_batchnorm", "f32", "nhwc", 44, 1, 3000}};
    for (int i = 0; i < FG_COUNT(cases); i++)
        check_graph(&(check_options){cases[i].target, cases[i].solver, .steps = 1}, block,
                    "3, 32, 13, 11", cases[i].dtype, cases[i].layout, cases[i].filters,
                    32 / cases[i].groups, cases[i].dtype, cases[i].filters, cases[i].groups,
                    cases[i].offset, cases[i].layout, cases[i].keeps ? ", d: {layout: nhwc}" : "");
}

static void count_comparison(void *count, const fg_comparison *comparison)
{
    *(int *)count += !strcmp(comparison->name, "d");
}

/* The statistics are those of the rounded results, so the norm is judged on them as they are. */
static void what_was_measured_is_verified_too(void **state)
{
    (void)state;
    char text[GRAPH_TEXT_BYTES];
    snprintf(text, sizeof text, block, "2, 8, 5, 7", "f32", "nhwc", 8, 8, "f32", 8, 1, 2, "nhwc",
             "");
    fg_plan *plan =
        plan_graph(NULL, FG_PLAN_OPTIONS(.device = "cpu", .solver = "conv_batchnorm_train"), text);
    runner run = runner_open(plan);
    int count = 0;
    assert_ok(fg_execution_verify(run.execution, count_comparison, &count));
    assert_int_equal(count, 1);
    runner_close(&run);
    fg_plan_destroy(&plan);
}

static void every_activation_has_its_slope(void **state)
{
    (void)state;
    static const char *const activations[] = {"relu",
                                              "leaky_relu, alpha: 0.2",
                                              "clip, min: -0.5, max: 1",
                                              "elu, alpha: 2",
                                              "selu",
                                              "celu, alpha: 3",
                                              "gelu",
                                              "gelu, approximate: tanh",
                                              "silu",
                                              "mish",
                                              "sigmoid",
                                              "tanh, alpha: 0.5, beta: 2",
                                              "softplus",
                                              "softsign",
                                              "hardsigmoid",
                                              "hardswish",
                                              "power, alpha: 4, gamma: 2.5",
                                              "identity",
                                              "neg",
                                              "abs",
                                              "exp",
                                              "log",
                                              "sqrt",
                                              "reciprocal",
                                              "erf",
                                              "sin",
                                              "cos",
                                              "sign",
                                              "floor",
                                              "prelu"};
    for (int i = 0; i < FG_COUNT(activations); i++)
        check_graph(&(check_options){level_name(i % LEVEL_COUNT), .steps = 1},
                    "inputs: {dy: {shape: [9, 5, 7]}, x: {shape: [9, 5, 7]}, s: {shape: [5]}}\n"
                    "nodes: [{op: activation_backward, in: [dy, x%s], out: dx, of: %s}]\n"
                    "outputs: [dx]\n",
                    strcmp(activations[i], "prelu") ? "" : ", s", activations[i]);
}

static void assert_names(const char *target, const char *text, const char *program,
                         const char *kernel, const char *algorithm)
{
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = target), text);
    const fg_step_info *step = fg_plan_step(plan, 0);
    assert_null(fg_plan_step(plan, 1));
    assert_string_equal(step->program, program);
    assert_string_equal(step->kernel, kernel);
    assert_string_equal(step->algorithm, algorithm);
    fg_plan_destroy(&plan);
}

static void the_names_of_what_runs(void **state)
{
    (void)state;
    static const char *const targets[] = {"gfx803", "gfx90a", "gfx1100", "sm_90"};
    const layer spatial = {"4, 512, 7, 7", "512", "f16", "nchw"};
    const layer large = {"256, 64, 56, 56", "64", "f16", "nhwc"};
    const layer apart = {"32, 64, 8, 8", "64, 8, 8", "f32", "nchw"};
    char text[GRAPH_TEXT_BYTES];
    for (int i = 0; i < FG_COUNT(targets); i++) {
        const char *target = targets[i];
        write_forward(&spatial, text);
        assert_names(target, text, "lines.hip", "lines_whole", "batchnorm_train_spatial");
        write_forward(&large, text);
        assert_names(target, text, "lines.hip", "lines_measure", "batchnorm_train_spatial");
        write_forward(&apart, text);
        assert_names(target, text, "lines.hip", "lines_whole", "batchnorm_train_per_activation");
        write_backward(&spatial, text);
        assert_names(target, text, "lines.hip", "lines_whole", "batchnorm_backward_spatial");
        write_backward(&apart, text);
        assert_names(target, text, "lines.hip", "lines_whole", "batchnorm_backward_per_activation");
        snprintf(text, sizeof text, block, "128, 32, 112, 112", "f16", "nhwc", 128, 32, "f16", 128,
                 1, 0, "nhwc", "");
        if (i == 3)
            assert_names(target, text, "gemm_hopper.hip", "gemm_hopper", "conv_batchnorm_train");
        assert_names(target,
                     "inputs: {a: {shape: [64, 1000]}, b: {shape: [64, 1000]}}\n"
                     "nodes: [{op: recurrence, in: [a, b], out: h}]\noutputs: [h]\n",
                     "scan_rows.hip", "scan_long_rows", "scan");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_is_one_step_on_the_cpu),
                                       cmocka_unit_test(each_is_one_step_on_a_gpu),
                                       cmocka_unit_test(a_convolution_delivers_the_statistics),
                                       cmocka_unit_test(what_was_measured_is_verified_too),
                                       cmocka_unit_test(every_activation_has_its_slope),
                                       cmocka_unit_test(the_names_of_what_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
