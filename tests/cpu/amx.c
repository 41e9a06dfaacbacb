/* The solvers for AMX: on its twins in plain C, and on the tiles where the processor has them. */
#include "kernels/target.h"
#include "tests/cpu/levels.h"
#include "tests/support/attention.h"

static const char *const layouts[] = {"channels_last", "channels_first"};
static const char *const types[][2] = {{"bf16", "bf16"}, {"u8", "i8"}, {"i8", "i8"}};

static check_options on_tiles(const char *solver, bool real)
{
    return (check_options){real ? "cpu" : "cpu:amx-twins",
                           solver,
                           .every_config = true,
                           .may_not_fit = real,
                           .steps = 1,
                           .threads = 2};
}

#define CHECK_BOTH(...)                                           \
    for (int real_ = 0; real_ < 2; real_++) {                     \
        const check_options options = on_tiles("cpu_amx", real_); \
        check_graph(&options, __VA_ARGS__);                       \
    }

/* One or two tiles each way, rows that move back or are copied, and steps of any length. */
static void products_of_any_size(void **state)
{
    (void)state;
    static const int sizes[][3] = {{1, 64, 10},   {15, 3, 33},    {16, 24, 16}, {17, 40, 48},
                                   {50, 144, 70}, {33, 134, 130}, {70, 32, 64}};
    for (int i = 0; i < FG_COUNT(sizes) * FG_COUNT(types); i++) {
        const int *size = sizes[i / FG_COUNT(types)];
        const char *const *type = types[i % FG_COUNT(types)];
        CHECK_BOTH("inputs: {x: {shape: [%d, %d], dtype: %s}}\n"
                   "constants: {w: {shape: [%d, %d], dtype: %s}}\n"
                   "nodes: [{op: linear, in: [x, w], out: y}]\noutputs: [y]",
                   size[0], size[1], type[0], size[2], size[1], type[1]);
    }
}

static void windows(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"1, 3, 17, 41", "20, 3, 7, 7", "stride: 2, pad: 3"},
        {"2, 32, 7, 7", "16, 32, 3, 3", "pad: 1"},
        {"1, 5, 4, 4", "7, 5, 2, 2", "pad: 3"},
        {"1, 4, 2, 3", "9, 4, 5, 7", "pad: [2, 0, 2, 4]"},
        {"2, 6, 140", "5, 6, 4", "stride: 3, dilation: 5, pad: [9, 1]"},
        {"2, 15, 6, 6", "51, 5, 3, 3", "groups: 3, pad: 1"},
        {"1, 8, 9, 20", "8, 8, 3, 3", "pad: 6, dilation: 6"},
        {"1, 16, 9, 9", "40, 16, 1, 1", "stride: 2"},
        {"1, 2, 16, 32", "8, 2, 8, 8", "stride: 8"},
        {"1, 7, 11, 6", "4, 7, 2, 1", "stride: 3, pad: 1"},
        {"3, 8, 5, 7", "70, 8, 1, 1", "stride: 1"}};
    for (int i = 0; i < 2 * FG_COUNT(cases); i++) {
        const char *const *shapes = cases[i / 2], *const *type =
                                                      types[(i + i / 6) % FG_COUNT(types)];
        CHECK_BOTH("inputs: {x: {shape: [%s], dtype: %s, layout: %s}}\n"
                   "constants: {w: {shape: [%s], dtype: %s}}\n"
                   "nodes: [{op: conv, in: [x, w], out: y, %s}]\noutputs: [y]",
                   shapes[0], type[0], layouts[i % 2], shapes[1], type[1], shapes[2]);
    }
}

static void transposed_with_an_epilogue(void **state)
{
    (void)state;
    CHECK_BOTH("inputs: {x: {shape: [1, 8, 5, 19], dtype: bf16, layout: channels_last},\n"
               "  r: {shape: [1, 24, 10, 38], dtype: bf16, layout: channels_last},\n"
               "  w: {shape: [8, 24, 4, 4], dtype: bf16}}\n"
               "constants: {b: {shape: [24]}}\n"
               "nodes: [{op: conv_transpose, in: [x, w, b], out: c, stride: 2, pad: 1},\n"
               "  {op: silu, in: c, out: s}, {op: add, in: [s, r], out: y}]\noutputs: [y]");
}

static void padding_stands_for_the_zero_point(void **state)
{
    (void)state;
    CHECK_BOTH(
        "inputs: {x: {shape: [1, 12, 6, 9], dtype: u8, layout: channels_last}}\n"
        "constants: {w: {shape: [40, 12, 3, 3], dtype: i8}, s: {shape: [], values: [0.02]},\n"
        "  z: {shape: [], dtype: u8, values: [77]}}\n"
        "nodes: [{op: dequantize, in: [x, s, z], out: a}, {op: dequantize, in: [w, s], out: b},\n"
        "  {op: conv, in: [a, b], out: y, pad: 2}]\noutputs: [y]");
}

static void attention(void **state)
{
    (void)state;
    const attention_case cases[] = {
        {1, 2, 2, 49, 49, 32, 32, "bf16", .arrangement = MERGED},
        {2, 2, 1, 70, 150, 40, 20, "bf16", .attributes = ", causal: true, causal_offset: 20"},
        {1, 1, 1, 3, 300, 3, 70, "bf16", .mask = "shape: [3, 300], dtype: bool"},
        {1, 1, 1, 17, 9000, 2, 2, "bf16", .gated = true}};
    for (int i = 0; i < 2 * FG_COUNT(cases); i++) {
        const check_options options = {i % 2 ? "cpu" : "cpu:amx-twins", "cpu_attention_amx",
                                       .may_not_fit = i % 2};
        check_attention(&options, cases[i / 2]);
    }
}

static void a_plan_without_such_types_asks_for_nothing(void **state)
{
    (void)state;
    fg_target target = {.cpu_features = FG_CPU_AVX2 | FG_CPU_AVX512 | FG_CPU_AMX};
    fg_target_claim_amx(&target, false);
    assert_int_equal(target.cpu_features, FG_CPU_AVX2 | FG_CPU_AVX512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_any_size),
        cmocka_unit_test(windows),
        cmocka_unit_test(transposed_with_an_epilogue),
        cmocka_unit_test(padding_stands_for_the_zero_point),
        cmocka_unit_test(attention),
        cmocka_unit_test(a_plan_without_such_types_asks_for_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
