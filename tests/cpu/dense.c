/* cpu_implicit_gemm, the general convolution solver. */
#include <stdio.h>

#include <stdlib.h>

#include "kernels/cpu/conv/multiply.h"
#include "tests/cpu/endings.h"
#include "tests/support/fixture.h"

#define DENSE "cpu_implicit_gemm"

static const char *const layouts[] = {"channels_last", "channels_first"};
static const char *const types[][2] = {{"f32", "f32"}, {"u8", "i8"},   {"bf16", "bf16"},
                                       {"i8", "i8"},   {"f16", "f16"}, {"bf16", "f32"},
                                       {"f16", "f32"}};

/* Tiles of 1 to 6 rows and 1 to 4 vectors for each kind of word, with and without a ragged word. */
static void every_register_tile(void **state)
{
    (void)state;
    static const int filters[] = {4, 16, 29, 48, 72};
    for (int type = 0; type < 4; type++)
        for (int rows = 1; rows <= 7; rows++)
            for (int n = 0; n < LEVEL_COUNT * FG_COUNT(filters); n++) {
                int i = n / LEVEL_COUNT, channels = 20 + (rows + i) % 2 * 3;
                check_graph(&(check_options){.where = level_name(n % LEVEL_COUNT),
                                             .solver = DENSE,
                                             .threads = 1},
                            "inputs: {x: {shape: [%d, %d], dtype: %s}}\n"
                            "constants: {w: {shape: [%d, %d], dtype: %s}}\n"
                            "nodes: [{op: linear, in: [x, w], out: y}]\n"
                            "outputs: [y]",
                            rows, channels, types[type][0], filters[i], channels, types[type][1]);
            }
}

static void windows(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"1, 3, 17, 21", "20, 3, 7, 7", "stride: 2, pad: 3"},
        {"2, 8, 5, 6", "16, 8, 5, 5", "pad: 2"},
        {"1, 5, 4, 4", "7, 5, 2, 2", "pad: 3"}, /* windows that miss the input */
        {"1, 4, 2, 3", "9, 4, 5, 7", "pad: [2, 0, 2, 4]"},
        {"2, 6, 40", "5, 6, 4", "stride: 3, dilation: 5, pad: [9, 1]"},
        {"1, 4, 4, 5, 6", "8, 4, 3, 2, 3", "stride: [1, 2, 1], dilation: [2, 1, 1], pad: 1"},
        {"2, 15, 6, 6", "51, 5, 3, 3", "groups: 3, pad: 1"},
        {"1, 1, 9, 9", "1, 1, 3, 3", "pad: 1"},
        {"1, 300, 4, 3", "10, 300, 3, 3", "pad: 1"}, /* chunks that a region has no part in */
        {"1, 2, 24, 24", "3, 2, 20, 20", "dilation: 1"},
        {"3, 9, 5, 7", "150, 9, 1, 1", "stride: 1"}};
    for (int i = 0; i < FG_COUNT(cases); i++)
        for (int variant = 0; variant < 2 * LEVEL_COUNT; variant++) {
            const char *const *type = types[variant < LEVEL_COUNT ? 0 : 1 + (i + variant) % 6];
            CHECK_LEVEL(variant % LEVEL_COUNT, DENSE,
                        "inputs: {x: {shape: [%s], dtype: %s, layout: %s}}\n"
                        "constants: {w: {shape: [%s], dtype: %s, layout: %s}}\n"
                        "nodes: [{op: conv, in: [x, w], out: y, %s}]\n"
                        "outputs: [y]",
                        cases[i][0], type[0], layouts[(i / 2 + variant) % 2], cases[i][1], type[1],
                        layouts[i % 2], cases[i][2]);
        }
}

static void views_and_weights_that_arrive_late(void **state)
{
    (void)state;
    for (int type = 0; type < FG_COUNT(types); type++)
        CHECK_LEVELS(DENSE,
                     "inputs:\n"
                     "  x: {shape: [2, 12, 5, 6], dtype: %s, strides: [1001, %d, 190, 29]}\n"
                     "  w: {shape: [18, 12, 3, 2], dtype: %s, strides: [1, 19, 700, 300]}\n"
                     "nodes: [{op: conv, in: [x, w], out: y, pad: 1}]\n"
                     "outputs: [y]",
                     types[type][0], type < 3 ? 1 : 2, types[type][1]);
}

static void epilogues(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * ENDING_COUNT; i++)
        check_ending(DENSE, i / 2, layouts[i % 2], i % 4 == 0 ? 32 : i % 2 ? 19 : 67);
}

static void activations_after_a_bias(void **state)
{
    (void)state;
    static const char *const ops[] = {"silu", "gelu", "leaky_relu", "hardswish"};
    for (int i = 0; i < 2 * FG_COUNT(ops); i++)
        CHECK_LEVELS(DENSE,
                     "inputs: {x: {shape: [1, 5, 7, 9], layout: channels_last}}\n"
                     "constants: {w: {shape: [%d, 5, 1, 1]}, b: {shape: [%d]}}\n"
                     "nodes: [{op: conv, in: [x, w, b], out: c}, {op: %s, in: c, out: y}]\n"
                     "outputs: [y]",
                     i % 2 ? 88 : 112, i % 2 ? 88 : 112, ops[i / 2]);
}

static void requantisation(void **state)
{
    (void)state;
    CHECK_LEVELS(DENSE, "inputs: {x: {shape: [1, 64, 5, 5], dtype: u8, layout: nhwc}}\n"
                        "constants:\n"
                        "  w: {shape: [32, 64, 3, 3], dtype: i8}\n"
                        "  b: {shape: [32], dtype: i32}\n"
                        "  scale: {shape: [], values: [0.0002]}\n"
                        "nodes:\n"
                        "  - {op: conv, in: [x, w, b], out: c, pad: 1}\n"
                        "  - {op: cast, in: c, out: f, to: f32}\n"
                        "  - {op: mul, in: [f, scale], out: s}\n"
                        "  - {op: cast, in: s, out: y, to: i8}\n"
                        "outputs: [y]");
}

static void gradients(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        const char *layout = layouts[i % 2], *type = i < 2 ? "f32" : "bf16";
        CHECK_LEVELS(DENSE,
                     "inputs: {dy: {shape: [2, 18, 5, 4], dtype: %s, layout: %s}}\n"
                     "constants: {w: {shape: [18, 8, 3, 4], dtype: %s}}\n"
                     "nodes:\n"
                     "  - {op: conv_backward_data, in: [dy, w], out: g, stride: 2, pad: 1, groups: "
                     "2, size: [10, 9]}\n"
                     "  - {op: relu, in: g, out: dx}\n"
                     "outputs: [dx]",
                     type, layout, type);
        /* The sum is long enough to be split among the threads. */
        CHECK_LEVELS(DENSE,
                     "inputs:\n"
                     "  dy: {shape: [7, 6, 30, 31], dtype: %s, layout: %s}\n"
                     "  x: {shape: [7, 4, 30, 31], dtype: %s, layout: %s}\n"
                     "nodes: [{op: conv_backward_weights, in: [dy, x], out: dw, pad: 1, groups: 2, "
                     "kernel: 3}]\n"
                     "outputs: [dw]",
                     type, layout, type, layout);
    }
}

/* The kind of word is a configuration's first value. */
static void dot_products_are_used_where_the_processor_has_them(void **state)
{
    (void)state;
    static const unsigned masks[] = {0, FG_CPU_VNNI | FG_CPU_I8MM, FG_CPU_BF16,
                                     FG_CPU_AVX512 | FG_CPU_NEON};
    static const struct {
        int type;
        unsigned feature;
        fg_word with, without;
    } cases[] = {{1, FG_CPU_VNNI | FG_CPU_I8MM, FG_WORD_U8_QUAD, FG_WORD_I16_PAIR},
                 {2, FG_CPU_BF16, FG_WORD_BF16_PAIR, FG_WORD_F32},
                 {3, FG_CPU_VNNI, FG_WORD_I8_QUAD, FG_WORD_I16_PAIR}};
    for (int i = 0; i < FG_COUNT(masks) * FG_COUNT(cases); i++) {
        int which = i / FG_COUNT(masks);
        fg_context *context;
        fg_target target;
        fg_plan *plan;
        assert_ok(fg_context_create(
            FG_CONTEXT_OPTIONS(.threads = 1,
                               .masked_cpu_features = masks[i % FG_COUNT(masks)] | FG_CPU_AMX),
            &context));
        fg_target_cpu(fg_context_host(context), &target);
        fg_graph *graph =
            parse_graph(context,
                        "inputs: {x: {shape: [1, 32, 9, 9], dtype: %s, layout: nhwc}}\n"
                        "constants: {w: {shape: [32, 32, 3, 3], dtype: %s}}\n"
                        "nodes: [{op: conv, in: [x, w], out: y, pad: 1}]\n"
                        "outputs: [y]",
                        types[cases[which].type][0], types[cases[which].type][1]);
        assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.target = "cpu", .solver = DENSE), &plan));
        assert_string_equal(fg_plan_step(plan, 0)->solver, DENSE);
        bool is_float = cases[which].feature == FG_CPU_BF16;
        bool has = is_float ? target.quick_bf16 : target.cpu_features & cases[which].feature;
        fg_word word = has ? cases[which].with : cases[which].without;
        if (!has && !is_float && target.cpu_features & FG_CPU_DOTPROD)
            word =
                cases[which].with == FG_WORD_U8_QUAD ? FG_WORD_UNSIGNED_QUAD : FG_WORD_SIGNED_QUAD;
        assert_int_equal(strtol(fg_plan_step(plan, 0)->config + 1, NULL, 10), word);
        fg_plan_destroy(&plan);
        fg_graph_destroy(&graph);
        fg_context_destroy(&context);
    }
}

/* Hardswish reads its operand twice, and a bias must not be folded into one of the readings. */
static void hardswish_after_a_bias_takes_one_pass(void **state)
{
    (void)state;
    static const char *const activations[] = {"hardswish", "leaky_relu"};
    double estimates[2];
    for (int i = 0; i < 2; i++) {
        char text[400];
        snprintf(text, sizeof text,
                 "inputs: {x: {shape: [1, 16, 28, 28], layout: nhwc}}\n"
                 "constants: {w: {shape: [96, 16, 1, 1]}, b: {shape: [96]}}\n"
                 "nodes: [{op: conv, in: [x, w, b], out: c}, {op: %s, in: c, out: y}]\n"
                 "outputs: [y]",
                 activations[i]);
        fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "cpu"), text);
        estimates[i] = fg_plan_step(plan, 0)->estimated_us;
        fg_plan_destroy(&plan);
    }
    assert_true(estimates[0] == estimates[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hardswish_after_a_bias_takes_one_pass),
        cmocka_unit_test(every_register_tile),
        cmocka_unit_test(windows),
        cmocka_unit_test(views_and_weights_that_arrive_late),
        cmocka_unit_test(epilogues),
        cmocka_unit_test(activations_after_a_bias),
        cmocka_unit_test(requantisation),
        cmocka_unit_test(gradients),
        cmocka_unit_test(dot_products_are_used_where_the_processor_has_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
