/* Winograd for bytes gives the direct sum's very integers. */
#include <string.h>

#include "tests/cpu/levels.h"

static const char *const types[] = {"u8", "i8"};

/* A level above the portable one may have dot products, which rule the solver out. */
static check_options options_for(int level)
{
    return (check_options){level_name(level), "cpu_winograd_integer", .every_config = true,
                           .may_not_fit = level > 0};
}

static void any_shape_and_padding(void **state)
{
    (void)state;
    uint64_t seed = 18;
    for (int i = 0; i < 4 * LEVEL_COUNT; i++) {
        const check_options options = options_for(i % LEVEL_COUNT);
        const int batch = pick(&seed, 1, 2), channels = pick(&seed, 8, 50);
        const int height = pick(&seed, 3, 13), width = pick(&seed, 3, 21);
        const int filters = pick(&seed, 1, 90), top = pick(&seed, 0, 3), left = pick(&seed, 0, 2);
        check_graph(&options,
                    "inputs: {x: {shape: [%d, %d, %d, %d], dtype: %s, layout: nhwc}}\n"
                    "constants: {w: {shape: [%d, %d, 3, 3], dtype: i8}}\n"
                    "nodes: [{op: conv, in: [x, w], out: y, pad: [%d, %d, 1, 0]}]\n"
                    "outputs: [y]",
                    batch, channels, height, width, types[i % 2], filters, channels, top, left);
    }
}

/* The first is the deepest single chunk of F(4, 3), and the second needs three. */
static void the_largest_sums_do_not_wrap(void **state)
{
    (void)state;
    static const int depths[] = {226, 455}, bytes[] = {0, -128, 255, 127};
    for (int i = 0; i < FG_COUNT(depths) * FG_COUNT(bytes); i++) {
        const check_options options = options_for(i / 2 % 2);
        static const char least[] = "-128,";
        char weights[455 * 9 * sizeof least];
        for (int k = 0; k < 9 * depths[i / 4]; k++)
            memcpy(weights + k * strlen(least), least, sizeof least);
        check_graph(&options,
                    "inputs: {x: {shape: [1, %d, 6, 6], dtype: %s, layout: nhwc}}\n"
                    "constants: {w: {shape: [1, %d, 3, 3], dtype: i8, values: [%s]},\n"
                    "            v: {shape: [], dtype: %s, values: %d}}\n"
                    "nodes: [{op: min, in: [x, v], out: low}, {op: max, in: [low, v], out: flat},\n"
                    "        {op: conv, in: [flat, w], out: y, pad: 1}]\n"
                    "outputs: [y]",
                    depths[i / 4], types[i % 2], depths[i / 4], weights, types[i % 2],
                    bytes[i % 4]);
    }
}

static void padding_stands_for_the_zero_point(void **state)
{
    (void)state;
    static const int zeros[] = {0, -128, 37, 5, 255, 127};
    for (int i = 0; i < FG_COUNT(zeros); i++) {
        const check_options options = options_for(i % LEVEL_COUNT);
        check_graph(&options,
                    "inputs: {x: {shape: [1, 24, 7, 9], dtype: %s, layout: nhwc}}\n"
                    "constants: {w: {shape: [40, 24, 3, 3], dtype: i8},\n"
                    "  small: {shape: [], values: .01}, large: {shape: [], values: .3},\n"
                    "  zero: {shape: [], dtype: %s, values: %d}}\n"
                    "nodes: [{op: dequantize, in: [x, small, zero], out: real},\n"
                    "        {op: dequantize, in: [w, small], out: weights},\n"
                    "        {op: conv, in: [real, weights], out: c, pad: 1},\n"
                    "        {op: quantize, in: [c, large, zero], out: y}]\n"
                    "outputs: [y]",
                    types[i % 2], types[i % 2], zeros[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_shape_and_padding),
                                       cmocka_unit_test(the_largest_sums_do_not_wrap),
                                       cmocka_unit_test(padding_stands_for_the_zero_point)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
