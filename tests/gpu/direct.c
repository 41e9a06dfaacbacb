/* The direct convolutions, against the reference. */
#include "tests/support/harness.h"

#define DIRECT(target, ...) (&(check_options){target, "gpu_direct", .steps = 1, __VA_ARGS__})
#define ASSEMBLY(target, ...) \
    (&(check_options){target, "gpu_direct_1x1_asm", .steps = 1, __VA_ARGS__})

/* A convolution with a bias, a batchnorm and an activation. `x` and `w` are the tensors' keys. */
static bool check_block(const check_options *options, const char *x, const char *w, int filters,
                        const char *attributes)
{
    return check_graph(
        options,
        "dims: {k: %d}\n"
        "inputs: {x: {%s}}\n"
        "constants: {w: {%s}, b: {shape: [k]}, scale: {shape: [k]}, shift: {shape: [k]},\n"
        "            mean: {shape: [k]}, var: {shape: [k]}}\n"
        "nodes:\n"
        "- {op: conv, in: [x, w, b], out: c, %s}\n"
        "- {op: batchnorm, in: [c, scale, shift, mean, var], out: d}\n"
        "- {op: leaky_relu, in: d, out: y}\n"
        "outputs: [y]\n",
        filters, x, w, attributes);
}

static bool check_node(const check_options *options, const char *inputs, const char *node)
{
    return check_graph(options, "inputs: {%s}\nnodes: [{in: [a, b], out: y, %s}]\noutputs: [y]\n",
                       inputs, node);
}

static void every_tiling_of_a_ragged_problem(void **state)
{
    (void)state;
    check_block(DIRECT("gfx906", .every_config = true), "shape: [3, 7, 9, 11]",
                "shape: [k, 7, 3, 3]", 21, "pad: 1");
}

static void filter_sizes(void **state)
{
    (void)state;
    check_block(DIRECT("gfx803"), "shape: [5, 9, 8, 8]", "shape: [k, 9, 1, 1]", 16, "");
    check_block(DIRECT("gfx1030"), "shape: [3, 4, 8, 8]", "shape: [k, 4, 5, 5]", 16, "pad: 2");
    check_block(DIRECT("sm_75"), "shape: [5, 3, 8, 8]", "shape: [k, 3, 11, 11]", 12, "pad: 2");
    /* More taps than a stage holds: 17 is prime, and 15 goes in threes. */
    check_block(DIRECT("gfx900"), "shape: [1, 2, 19, 20]", "shape: [k, 2, 17, 15]", 3, "");
    /* Rows that load in packs, from before their padding. */
    check_block(DIRECT("gfx906"), "shape: [1, 3, 5, 72]", "shape: [k, 3, 3, 3]", 8, "pad: 1");
    /* A filter larger than its input. */
    check_block(DIRECT("gfx900"), "shape: [2, 2, 2, 3]", "shape: [k, 2, 3, 5]", 2, "");
}

static void strides_and_dilations(void **state)
{
    (void)state;
    check_block(DIRECT("gfx908"), "shape: [2, 3, 23, 41]", "shape: [k, 3, 7, 7]", 10,
                "stride: 2, pad: [3, 2, 1, 0]");
    check_block(DIRECT("gfx1100"), "shape: [2, 3, 21, 30]", "shape: [k, 3, 3, 2]", 5,
                "stride: [2, 3], dilation: [4, 2], pad: 2");
    check_block(DIRECT("sm_80"), "shape: [1, 2, 3000]", "shape: [k, 2, 3]", 4,
                "stride: 101, dilation: 700");
}

static void ranks_groups_and_layouts(void **state)
{
    (void)state;
    check_block(DIRECT("gfx90a"), "shape: [2, 3, 5, 4, 6]", "shape: [k, 3, 2, 3, 2]", 6,
                "stride: [2, 1, 1], pad: 1");
    check_block(DIRECT("gfx1201"), "shape: [2, 15, 6, 5], dtype: f16, layout: nhwc",
                "shape: [k, 5, 3, 3], dtype: f16", 18, "groups: 3, pad: 1");
    check_block(DIRECT("gfx1012"), "shape: [2, 6, 9, 9], dtype: bf16", "shape: [k, 1, 3, 3]", 6,
                "groups: 6");
    check_block(DIRECT("gfx1031"), "shape: [2, 5, 4, 7], strides: [400, 3, 90, 11]",
                "shape: [k, 5, 1, 1]", 9, "");
    check_block(DIRECT("gfx942", .wide_offsets = true), "shape: [2, 8, 5, 7], layout: nhwc",
                "shape: [k, 8, 3, 3], layout: nhwc", 20, "pad: 1");
}

static void weights_bound_at_run_time(void **state)
{
    (void)state;
    check_node(DIRECT("gfx906"),
               "a: {shape: [2, 5, 6, 6], dtype: u8}, b: {shape: [7, 5, 3, 3], dtype: i8}",
               "op: conv, pad: 1");
    check_node(DIRECT("gfx906"), "a: {shape: [13, 37]}, b: {shape: [10, 37]}", "op: linear");
    check_node(DIRECT("sm_90"), "a: {shape: [2, 4, 4, 5]}, b: {shape: [4, 3, 3, 3]}",
               "op: conv_backward_data, stride: 2, pad: 1, size: [8, 9]");
}

/* Enough terms that every slice takes its sum in parts. */
static void a_long_sum(void **state)
{
    (void)state;
    check_node(DIRECT("gfx908"), "a: {shape: [1, 1, 300, 310]}, b: {shape: [1, 1, 301, 311]}",
               "op: conv_backward_weights, kernel: 2");
}

static void assembly_in_every_shape(void **state)
{
    (void)state;
    check_block(ASSEMBLY("gfx908", .every_config = true), "shape: [3, 19, 7, 9]",
                "shape: [k, 19, 1, 1]", 70, "");
    check_block(ASSEMBLY("gfx906", .every_config = true), "shape: [2, 22, 9, 9], dtype: f16",
                "shape: [k, 22, 1, 1], dtype: f16", 18, "");
    check_block(ASSEMBLY("gfx803"), "shape: [2, 1, 9, 8], layout: nhwc", "shape: [k, 1, 1, 1]", 3,
                "stride: 2");
    check_node(ASSEMBLY("gfx90a"), "a: {shape: [2, 8, 3, 4, 5]}, b: {shape: [9, 8, 1, 1, 1]}",
               "op: conv");
}

static void assembly_refuses_what_it_cannot_do(void **state)
{
    (void)state;
    const check_options *may = ASSEMBLY("gfx803", .may_not_fit = true);
    assert_false(check_block(may, "shape: [1, 4, 4, 4]", "shape: [k, 4, 1, 1]", 4, "pad: 1"));
    assert_false(check_block(may, "shape: [1, 4, 4, 4]", "shape: [k, 2, 1, 1]", 4, "groups: 2"));
    assert_false(
        check_block(may, "shape: [1, 4, 4, 4], dtype: bf16", "shape: [k, 4, 1, 1]", 4, ""));
    assert_false(check_block(ASSEMBLY("gfx906", .may_not_fit = true),
                             "shape: [1, 3, 4, 4], dtype: f16", "shape: [k, 3, 1, 1], dtype: f16",
                             4, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tiling_of_a_ragged_problem),
        cmocka_unit_test(filter_sizes),
        cmocka_unit_test(strides_and_dilations),
        cmocka_unit_test(ranks_groups_and_layouts),
        cmocka_unit_test(weights_bound_at_run_time),
        cmocka_unit_test(a_long_sum),
        cmocka_unit_test(assembly_in_every_shape),
        cmocka_unit_test(assembly_refuses_what_it_cannot_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
