/* Each operator's result, refusals and instructions. */
#include <stdio.h>
#include <string.h>

#include "tests/ops/fixture.h"

#define ONE_NODE                                          \
    "inputs:\n"                                           \
    "  x: {shape: [2, 6, 9, 8], layout: channels_last}\n" \
    "  line: {shape: [2, 6, 9], dtype: f16}\n"            \
    "  volume: {shape: [1, 6, 5, 6, 7]}\n"                \
    "  dy: {shape: [2, 4, 4, 3]}\n"                       \
    "  bytes: {shape: [2, 6, 9, 8], dtype: u8}\n"         \
    "  none: {shape: [0, 6, 9, 8]}\n"                     \
    "  w: {shape: [4, 6, 3, 3]}\n"                        \
    "  w1: {shape: [4, 3, 11]}\n"                         \
    "  w3: {shape: [4, 6, 2, 2, 2]}\n"                    \
    "  w8: {shape: [4, 6, 3, 3], dtype: i8}\n"            \
    "  matrix: {shape: [5, 8]}\n"                         \
    "  b: {shape: [6]}\n"                                 \
    "  column: {shape: [9, 1]}\n"                         \
    "  vast: {shape: [1000000, 1, 1, 1, 1, 1]}\n"         \
    "  wide: {shape: [1000000, 1]}\n"                     \
    "nodes: [{out: y, op: %s}]\n"                         \
    "outputs: [y]\n"

static void results_have_their_types_shapes_and_layouts(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"conv, in: [x, w]", "f32 [2, 4, 7, 6] last"},
        {"CONV, in: [x, w], Stride: [2, 1], pad: [0, 1, 2, 3], dilation: 2",
         "f32 [2, 4, 4, 8] last"},
        {"conv, in: [line, w1], groups: 2", "f16 [2, 4, 1]"},
        {"conv, in: [volume, w3], stride: 2", "f32 [1, 4, 2, 3, 3]"},
        {"conv, in: [bytes, w8], pad: 1", "i32 [2, 4, 9, 8]"},
        {"conv, in: [none, w]", "f32 [0, 4, 7, 6]"},
        {"conv_transpose, in: [dy, w, b], stride: 2, pad: 1, output_pad: [0, 1]",
         "f32 [2, 6, 7, 6]"},
        {"conv_backward_data, in: [dy, w], stride: 2, size: [9, 8], groups: 2",
         "f32 [2, 12, 9, 8]"},
        {"conv_backward_weights, in: [dy, x], stride: 2, kernel: 3, groups: 2", "f32 [4, 3, 3, 3]"},
        {"linear, in: [x, matrix]", "f32 [2, 6, 9, 5] last"},
        {"max_pool, in: bytes, kernel: 2", "u8 [2, 6, 4, 4]"},
        {"max_pool, in: x, kernel: 2, ceil_mode: true", "f32 [2, 6, 5, 4] last"},
        {"avg_pool, in: x, kernel: 2, pad: 1, ceil_mode: true", "f32 [2, 6, 5, 5] last"},
        {"global_avg_pool, in: volume", "f32 [1, 6, 1, 1, 1]"},
        {"reshape, in: x, shape: [2, -1, 4]", "f32 [2, 108, 4]"},
        {"concat, in: [x, none, x], axis: -4", "f32 [4, 6, 9, 8] last"},
        {"add, in: [column, x]", "f32 [2, 6, 9, 8]"},
        {"bias, in: [line, b]", "f16 [2, 6, 9]"},
        {"cast, in: x, to: BF16", "bf16 [2, 6, 9, 8] last"},
    };
    for (int i = 0; i < FG_COUNT(cases); i++) {
        fg_graph *graph = graph_from_text(ONE_NODE, cases[i][0]);
        const fg_tensor *y = fg_graph_output(graph, 0);
        char described[256];
        snprintf(described, sizeof described, "%s %s%s", fg_dtype_name(y->dtype),
                 fg_show_sizes(y->shape, y->rank).text,
                 y->layout == FG_CHANNELS_LAST ? " last" : "");
        assert_string_equal(described, cases[i][1]);
        fg_graph_destroy(&graph);
    }
}

static void refusals_name_the_place_and_the_value(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"conv, in: [x, w], groups: 2",
         "test.yaml:18: node 'y' (conv): 'x' has shape [2, 6, 9, 8]"},
        {"conv, in: [x, w], groups: 4", "groups is 4, which does not divide axis 1 of 'x'"},
        {"conv, in: [x, w], stride: 0", "stride takes whole numbers from 1 to 1048576, not 0"},
        {"conv, in: [x, w], pad: 1.5", "not 1.5"},
        {"conv, in: [x, w], pad: [1, 1, 1]", "pad has 3 numbers"},
        {"conv, in: [x, w, b]", "'b' has shape [6] but must have [4]"},
        {"conv, in: [x, w3]", "'w3' has shape [4, 6, 2, 2, 2] but must have rank 4"},
        {"conv, in: [bytes, w]", "'w' is f32 but must be i8"},
        {"conv, in: x", "'in' takes 2 to 3 names, not 1"},
        {"conv_backward_data, in: [dy, w]", "'size' is missing"},
        {"conv_backward_data, in: [dy, w], size: 9", "must have [2, 4, 7, 7]"},
        {"conv_transpose, in: [dy, w], pad: 3", "pad leaves a size of 0"},
        {"linear, in: [line, matrix]", "must have [5, 9]"},
        {"max_pool, in: x, kernel: 10", "kernel [10, 10] does not fit"},
        {"avg_pool, in: bytes, kernel: 2", "'bytes' is u8 but must be a float"},
        {"add, in: [x, b]", "do not broadcast"},
        {"add, in: [column, line]", "do not broadcast"},
        {"add, in: [x, bytes]", "'bytes' is u8 but 'x' is f32"},
        {"add, in: [vast, wide]", "past the limit"},
        {"div, in: [bytes, bytes]", "must be a float"},
        {"clip, in: bytes, min: 0.5", "must be whole"},
        {"batchnorm, in: [x, b, b, b, b], mode: per_activation", "must have [6, 9, 8]"},
        {"batchnorm, in: [x, b, b, b, b], mode: spacial", "the nearest is 'spatial'"},
        {"reshape, in: x, shape: [5, -1]", "cannot take shape [5, -1]"},
        {"reshape, in: none, shape: [0, -1]", "what -1 stands for"},
        {"concat, in: [x, dy]", "must have [2, 4, 9, 8]"},
        {"softmax, in: x, axis: 4", "no axis 4"},
        {"cumsum, in: bytes", "must be a float, i32 or i64"},
        {"cumsum, in: x, reverse: 2", "true or false"},
        {"reul, in: x", "the nearest is 'relu'"},
        {"relu, in: X", "unknown value 'X'; the nearest is 'x'"},
        {"relu, in: y", "cycle"},
    };
    for (int i = 0; i < FG_COUNT(cases); i++) {
        char text[2048];
        snprintf(text, sizeof text, ONE_NODE, cases[i][0]);
        assert_graph_refused(text, cases[i][1]);
    }
}

/* The opcodes that the node adds after one load for each operand. */
static void assert_lowers_to(const char *node, const fg_opcode *opcodes, int count)
{
    fg_graph *graph = graph_from_text(ONE_NODE, node);
    fg_expr expr = {0};
    int operands[FG_MAX_ELEMENTWISE_OPERANDS] = {0}, loads = graph->nodes[0].in_count;
    for (int i = 0; i < loads; i++)
        operands[i] = fg_expr_add(&expr, (fg_instruction){FG_LOAD, FG_F32, .slot = i});
    assert_int_equal(fg_node_lower(graph, graph->nodes, &expr, operands), loads + count - 1);
    for (int i = 0; i < count; i++)
        assert_int_equal(expr.code[loads + i].opcode, opcodes[i]);
    fg_graph_destroy(&graph);
}

static void common_nodes_lower_to_the_forms_that_kernels_match(void **state)
{
    (void)state;
    assert_lowers_to("identity, in: x", NULL, 0);
    assert_lowers_to("relu, in: x", (fg_opcode[]){FG_CONSTANT, FG_MAX}, 2);
    assert_lowers_to("clip, in: x, min: 0, max: 6",
                     (fg_opcode[]){FG_CONSTANT, FG_MAX, FG_CONSTANT, FG_MIN}, 4);
    assert_lowers_to("power, in: x, gamma: 5", (fg_opcode[]){FG_MUL, FG_MUL, FG_MUL}, 3);
    assert_lowers_to("batchnorm, in: [x, b, b, b, b]",
                     (fg_opcode[]){FG_CONSTANT, FG_ADD, FG_SQRT, FG_DIV, FG_MUL, FG_SUB, FG_FMA},
                     7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_have_their_types_shapes_and_layouts),
        cmocka_unit_test(refusals_name_the_place_and_the_value),
        cmocka_unit_test(common_nodes_lower_to_the_forms_that_kernels_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
