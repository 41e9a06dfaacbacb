/* Depthwise and grouped GPU convolutions, against the reference. */
#include "tests/support/harness.h"

#define ON(target, name, ...) (&(check_options){target, name, .steps = 1, __VA_ARGS__})

/* A convolution with a bias and an activation. `x` and `w` are the tensors' keys. */
static bool check_block(const check_options *options, const char *x, const char *w, int filters,
                        const char *attributes)
{
    return check_graph(options,
                       "dims: {k: %d}\n"
                       "inputs: {x: {%s}}\n"
                       "constants: {w: {%s}, b: {shape: [k]}}\n"
                       "nodes:\n"
                       "- {op: conv, in: [x, w, b], out: c, %s}\n"
                       "- {op: leaky_relu, in: c, out: y}\n"
                       "outputs: [y]\n",
                       filters, x, w, attributes);
}

/* MIOpen divided this problem's channels by the group count twice, and so gave 32 groups to a
 * kernel that could not do them. */
static void backward_data_at_every_group_count(void **state)
{
    (void)state;
    static const struct {
        int groups;
        const char *target, *layout, *algorithm;
    } cases[] = {{2, "gfx908", "nhwc", "implicit_gemm"},
                 {4, "sm_90", "nchw", "grouped"},
                 {8, "gfx942", "nhwc", "gpu_grouped_matrix"},
                 {16, "gfx1100", "nchw", "gpu_grouped_matrix"},
                 {32, "gfx908", "nchw", "gpu_grouped_matrix"}};
    for (int i = 0; i < FG_COUNT(cases); i++)
        check_graph(ON(cases[i].target, cases[i].algorithm),
                    "inputs: {dy: {shape: [1, 256, 5, 8], dtype: f16, layout: %s}}\n"
                    "constants: {w: {shape: [256, %d, 3, 3], dtype: f16}}\n"
                    "nodes: [{op: conv_backward_data, in: [dy, w], out: dx, pad: 1, size: [5, 8],\n"
                    "         groups: %d}]\n"
                    "outputs: [dx]\n",
                    cases[i].layout, 256 / cases[i].groups, cases[i].groups);
}

static void depthwise(void **state)
{
    (void)state;
    check_block(ON("gfx90a", "gpu_depthwise"), "shape: [2, 24, 13, 11], dtype: f16, layout: nhwc",
                "shape: [k, 1, 3, 3], dtype: f16", 24, "groups: 24, stride: 2, pad: 1");
    /* Two filters a channel, in three dimensions, with more taps in a row than are unrolled. */
    check_block(ON("gfx1030", "gpu_depthwise", .wide_offsets = true), "shape: [1, 3, 3, 7, 45]",
                "shape: [k, 1, 2, 2, 37]", 6, "groups: 3, pad: 1, dilation: [1, 3, 1]");
}

static void groups_that_straddle_matrix_tiles(void **state)
{
    (void)state;
    check_block(ON("sm_80", "gpu_grouped_matrix"),
                "shape: [2, 72, 9, 11], dtype: bf16, layout: nhwc",
                "shape: [k, 24, 3, 2], dtype: bf16", 72, "groups: 3, stride: [1, 2], pad: 1");
}

/* Two strips, the second ragged, and an odd count of rows; then many steps for each work-group. */
static void channels_first_on_warpgroups(void **state)
{
    (void)state;
    check_block(ON("sm_90", "gpu_grouped_hopper"), "shape: [2, 128, 5, 72], dtype: f16",
                "shape: [k, 32, 3, 3], dtype: f16", 128, "groups: 4, pad: [1, 1, 1, 0]");
    check_block(ON("sm_90", "gpu_grouped_hopper"), "shape: [2, 2112, 10, 8], dtype: bf16",
                "shape: [k, 64, 2, 3], dtype: bf16", 2112, "groups: 33, pad: [0, 1]");
}

/* There a tile multiplies other groups' inputs by zero, which an infinity would turn to NaN. */
static void exact_math_keeps_groups_apart(void **state)
{
    (void)state;
    const char *x = "shape: [1, 16, 6, 6], dtype: f16", *w = "shape: [k, 4, 3, 3], dtype: f16";
    assert_false(
        check_block(ON("gfx1100", "gpu_grouped_matrix", .math = FG_MATH_EXACT, .may_not_fit = true),
                    x, w, 16, "groups: 4"));
    check_block(ON("gfx1100", "gpu_grouped_vector", .math = FG_MATH_EXACT), x, w, 16, "groups: 4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(backward_data_at_every_group_count),
        cmocka_unit_test(depthwise),
        cmocka_unit_test(groups_that_straddle_matrix_tiles),
        cmocka_unit_test(channels_first_on_warpgroups),
        cmocka_unit_test(exact_math_keeps_groups_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
