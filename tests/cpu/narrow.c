/* Convolution and pooling with few filters, or with channels first. */
#include "tests/cpu/levels.h"

#define CONV(x, w, node)               \
    "inputs: {x: {shape: " x "}}\n"    \
    "constants: {w: {shape: " w "}}\n" \
    "nodes: [{in: [x, w], out: y, op: " node "}]\noutputs: [y]"

static void planes_are_convolved(void **state)
{
    (void)state;
    static const char *const graphs[] = {
        CONV("[2, 1, 37, 150]", "[1, 1, 5, 5]", "conv, pad: 2"),
        CONV("[1, 3, 41, 67]", "[6, 3, 3, 4]", "conv, stride: [2, 3], pad: [1, 0, 2, 3]"),
        CONV("[1, 6, 19, 33]", "[6, 1, 3, 3]", "conv, groups: 6, dilation: 2, pad: 2"),
        CONV("[1, 2, 5, 9, 21]", "[3, 2, 3, 2, 3]", "conv, pad: 1"),
        CONV("[2, 2, 5003]", "[1, 2, 31]", "conv, pad: 15")};
    for (int i = 0; i < FG_COUNT(graphs); i++)
        CHECK_LEVELS("cpu_conv_planes", "%s", graphs[i]);
}

static void planes_are_pooled(void **state)
{
    (void)state;
    static const char *const nodes[] = {"max_pool, kernel: 3, stride: 2, pad: 1",
                                        "avg_pool, kernel: [2, 5], stride: 1, pad: [1, 2]",
                                        "avg_pool, kernel: 3, stride: 2, pad: 1, count_pad: true",
                                        "avg_pool, kernel: [23, 38]", "max_pool, kernel: [23, 38]"};
    for (int i = 0; i < FG_COUNT(nodes); i++)
        CHECK_LEVELS("cpu_pool_planes",
                     "inputs: {x: {shape: [2, 5, 23, 38]}}\n"
                     "nodes: [{in: x, out: y, op: %s}]\noutputs: [y]",
                     nodes[i]);
}

static void few_filters_are_dot_products(void **state)
{
    (void)state;
    for (int unit = 13; unit <= 16; unit += 3)
        for (int filters = 1; filters <= 6; filters++)
            CHECK_LEVELS("cpu_conv_dots",
                         CONV("[2, %d, 11, 19], layout: channels_last", "[%d, %d, 3, 3]",
                              "conv, pad: 1, stride: %d, dilation: %d"),
                         unit * filters, filters, unit * filters, 1 + filters % 2, 1 + filters / 5);
}

static void pointwise_filters_run_along_the_pixels(void **state)
{
    (void)state;
    static const char *const shapes[] = {"2, 3, 40, 64", "1, 70, 33, 37", "3, 9, 5, 3",
                                         "1, 576, 8, 16"};
    static const char *const endings[] = {"relu", "silu"};
    static const int channels[] = {3, 70, 9, 576}, filters[] = {3, 29, 6, 13};
    for (int i = 0; i < 2 * FG_COUNT(shapes); i++)
        CHECK_LEVELS("cpu_conv_pointwise",
                     "inputs: {x: {shape: [%s]}}\n"
                     "constants: {w: {shape: [%d, %d, 1, 1]}, b: {shape: [%d]}}\n"
                     "nodes: [{op: conv, in: [x, w, b], out: c}, {op: %s, in: c, out: y}]\n"
                     "outputs: [y]",
                     shapes[i / 2], filters[i / 2], channels[i / 2], filters[i / 2],
                     endings[i % 2]);
    static const char *const types[] = {"f32", "f16", "bf16"};
    for (int i = 0; i < FG_COUNT(types); i++)
        CHECK_LEVELS("cpu_conv_pointwise",
                     "inputs: {x: {shape: [2, 7, 3, 8, 56], dtype: %s},\n"
                     "         w: {shape: [7, 7, 1, 1, 1], dtype: %s}}\n"
                     "nodes: [{op: conv, in: [x, w], out: c}, {op: add, in: [c, x], out: y}]\n"
                     "outputs: [y]",
                     types[i], types[i]);
}

static void one_transposed_filter_is_one_step(void **state)
{
    (void)state;
    for (int kernel = 2; kernel <= 6; kernel++)
        CHECK_LEVELS(
            NULL, CONV("[2, 20, 9, 13]", "[20, 1, %d, %d]", "conv_transpose, stride: 2, pad: %d"),
            kernel, kernel, (kernel - 1) / 2);
}

static void sequences_take_winograd(void **state)
{
    (void)state;
    for (int taps = 3; taps <= 13; taps += 2)
        CHECK_LEVELS("cpu_winograd_sequence",
                     CONV("[2, 19, 131], layout: channels_last", "[37, 19, %d]",
                          "conv, dilation: %d, pad: [%d, 1]"),
                     taps, 1 + taps % 5, taps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(planes_are_convolved),
                                       cmocka_unit_test(planes_are_pooled),
                                       cmocka_unit_test(few_filters_are_dot_products),
                                       cmocka_unit_test(pointwise_filters_run_along_the_pixels),
                                       cmocka_unit_test(one_transposed_filter_is_one_step),
                                       cmocka_unit_test(sequences_take_winograd)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
