/* Quantise and dequantise pairs become integer kernels, whose tensors stay 8-bit between steps. */
#include <stdlib.h>

#include <stdio.h>

#include "tests/cpu/levels.h"
#include "tests/rewrite/rewriting.h"

#define N(op, in, out, ...) "{op: " #op ", in: [" in "], out: " #out ", " #__VA_ARGS__ "},\n"
/* Quantises `in` with the scale and zero point of that letter, and gives the floats again. */
#define PAIR(in, letter, out)                                 \
    N(quantize, #in ", s" #letter ", z" #letter, out##_codes) \
    N(dequantize, #out "_codes, s" #letter ", z" #letter, out)
#define WEIGHTS(name) N(dequantize, #name ", sw", name##_real, axis : 0)
#define CODING(letter, scale, zero)                              \
    "  s" #letter ": {shape: [], values: " #scale "}, z" #letter \
    ": {shape: [], dtype: i8, values: " #zero "},\n"

/* clang-format off */
#define GRAPH(nodes, outputs)                                                                      \
    "inputs: {x: {shape: [2, 16, 6, 9], layout: channels_last}, rgb: {shape: [1, 3, 12, 20]}}\n"   \
    "constants: {\n" CODING(a, .0213, 7) CODING(b, .1171, -128) CODING(c, .2347, -5)               \
    CODING(d, .00391, -128) CODING(e, .1319, -110) CODING(f, .3023, 0)                             \
    "  sw: {shape: [16], values: [.01, .02, .01, .005, .01, .02, .01, .005, .01, .02, .01, .005, " \
    "    .01, .02, .01, .007]}, bias: {shape: [16]},\n"                                            \
    "  w: {shape: [16, 16, 3, 3], dtype: i8}, p: {shape: [16, 16, 1, 1], dtype: i8},\n"            \
    "  d: {shape: [16, 1, 3, 3], dtype: i8}, stem: {shape: [16, 3, 5, 5], dtype: i8},\n"           \
    "  m: {shape: [16, 16], dtype: i8}, zw: {shape: [], dtype: u8, values: 131},\n"                \
    "  u: {shape: [16, 16, 3, 3], dtype: u8}}\n"                                                   \
    "nodes: [" nodes "]\noutputs: [" outputs "]\n"

static const char plain[] = GRAPH(PAIR(x, a, i) WEIGHTS(w) N(conv, "i, w_real, bias", c, pad: 1)
    N(relu, "c", r) N(quantize, "r, sc, zc", y), "y");
static const char residual[] = GRAPH(PAIR(x, a, i) WEIGHTS(p) WEIGHTS(d)
    N(conv, "i, p_real, bias", c) PAIR(c, b, j) N(conv, "j, d_real", e, pad: 1, groups: 16) PAIR(e, c, k)
    N(conv, "k, p_real", f) PAIR(f, f, l) N(add, "l, j", g) PAIR(g, e, h) N(global_avg_pool, "h", n)
    PAIR(n, c, o) N(reshape, "o", q, shape: [2, 16]) WEIGHTS(m) N(linear, "q, m_real", y), "y");
static const char gated[] = GRAPH(PAIR(x, a, i) WEIGHTS(p) N(conv, "i, p_real", c) PAIR(c, c, j)
    N(sigmoid, "j", s) PAIR(s, d, t) N(mul, "j, t", v) PAIR(v, e, k) N(add, "k, i", g) PAIR(g, b, h)
    N(concat, "h, i", n) N(quantize, "n, sc, zc", y), "y, h_codes");
static const char stem[] = GRAPH(PAIR(rgb, a, i) WEIGHTS(stem) N(conv, "i, stem_real, bias", c, stride: 2, pad: 2)
    PAIR(c, b, j) N(max_pool, "j", k, kernel: 3, stride: 2, pad: 1) PAIR(k, b, l) WEIGHTS(p)
    N(conv, "l, p_real", y), "y");
static const char uneven_weights[] = GRAPH(PAIR(x, a, i) N(dequantize, "u, sd, zw", real)
    N(conv, "i, real", y, pad: [1, 0, 2, 1], stride: 2), "y");
/* clang-format on */

static const char *const graphs[] = {plain, residual, gated, stem, uneven_weights};

static void rewrites_keep_each_result_within_a_step(void **state)
{
    (void)state;
    for (int i = 0; i < FG_COUNT(graphs); i++)
        if (graphs[i] != residual) /* one rounding there moves a later result by many steps */
            check_rewrite(NULL, "%s", graphs[i]);
}

static void every_cpu_kernel_agrees_with_the_reference(void **state)
{
    (void)state;
    for (int i = 0; i < FG_COUNT(graphs); i++)
        for (int level = 0; level <= LEVEL_COUNT; level++)
            check_graph(&(check_options){level < LEVEL_COUNT ? level_name(level) : "cpu:amx-twins",
                                         .every_config = true},
                        "%s", graphs[i]);
    check_graph(&(check_options){"cpu", "cpu_chain"}, "%s", residual);
    check_graph(&(check_options){"cpu", "cpu_depthwise"}, "%s", residual);
}

static void gpus_agree_too(void **state)
{
    (void)state;
    if (!getenv("FUSEGRAPH_TEST_DEVICE"))
        require_simulator();
    check_graph(&(check_options){"sm_90", "gpu_gemm_hopper"}, "%s", residual);
    check_graph(&(check_options){"sm_90", "gpu_gemm_stem_pool"}, "%s", stem);
    check_graph(&(check_options){"gfx942"}, "%s", gated);
    check_graph(&(check_options){"gfx1100"}, "%s", uneven_weights);
}

/* Every tensor of an image's size that a step reads or writes, but for the graph's own, has a byte
 * for each element. */
static void tensors_stay_codes_between_steps(void **state)
{
    (void)state;
    static const char *const targets[] = {"cpu", "sm_90", "gfx942", "gfx1201"};
    for (int i = 0; i < FG_COUNT(targets); i++) {
        fg_plan *plan = plan_graph(
            NULL, FG_PLAN_OPTIONS(.target = targets[i], .disabled = FG_NAMES("chain")), residual);
        const double elements = 2 * 16 * 6 * 9, constants = 1000;
        int large = 0;
        const fg_step_info *step;
        for (size_t index = 0; (step = fg_plan_step(plan, index)); index++) {
            if (!step->launches || step->bytes < elements)
                continue;
            assert_true(step->bytes < (large ? 3 : 5) * elements + constants);
            large++;
        }
        assert_int_equal(large, 5);
        fg_plan_destroy(&plan);
    }
}

/* Each form that the CPU runs in one pass, for each width of its last vector. */
static void epilogues_of_codes(void **state)
{
    (void)state;
    /* clang-format off */
    static const char *const endings[] = {
        N(cast, "t", y, to: u8),
        N(cast, "t", c8, to: i8) N(clip, "c8", y, min: -20, max: 90),
        N(cast, "t", c8, to: u8) N(cast, "c8", f, to: f32) N(power, "f", g, alpha: -3, beta: 0.7)
            N(cast, "r", h, to: f32) N(power, "h", k, beta: 0.4) N(add, "k, g", l) N(cast, "l", y, to: u8),
        N(cast, "t", c8, to: u8) N(cast, "c8", f, to: f32) N(sqrt, "f", g) N(cast, "g", h, to: u8)
            N(cast, "h", k, to: f32) N(cast, "r", l, to: f32) N(add, "k, l", n) N(cast, "n", o, to: u8)
            N(cast, "o", y, to: i8),
        N(gelu, "t", g) N(cast, "g", y, to: bf16)};
    /* clang-format on */
    static const int filters[] = {3, 16, 29, 40, 55, 64, 70};
    for (int i = 0; i < FG_COUNT(endings) * FG_COUNT(filters); i++)
        CHECK_LEVELS(
            "cpu_implicit_gemm",
            "dims: {k: %d}\n"
            "inputs: {x: {shape: [5, 12], dtype: u8}, r: {shape: [5, k], dtype: u8},\n"
            "  o32: {shape: [k], dtype: i32}}\n"
            "constants: {w: {shape: [k, 12], dtype: i8}, a: {shape: [k]}, b: {shape: [k]}}\n"
            "nodes: [{op: linear, in: [x, w], out: s}, {op: sub, in: [s, o32], out: d},\n"
            "  {op: cast, in: d, out: e, to: f32}, {op: mul, in: [e, a], out: m},\n"
            "  {op: add, in: [m, b], out: t}, %s]\noutputs: [y]",
            filters[i / FG_COUNT(endings)], endings[i % FG_COUNT(endings)]);
}

static void any_function_of_a_byte_is_exact(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++)
        CHECK_LEVELS("cpu_elementwise",
                     "inputs: {x: {shape: [3, 1001], dtype: %s}}\n"
                     "nodes: [{op: cast, in: x, out: f, to: f32}, {op: sin, in: f, out: s},\n"
                     "  {op: power, in: s, out: t, beta: 150}, {op: cast, in: t, out: y, to: %s}]\n"
                     "outputs: [y]",
                     i ? "i8" : "u8", i ? "u8" : "i8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rewrites_keep_each_result_within_a_step),
                                       cmocka_unit_test(every_cpu_kernel_agrees_with_the_reference),
                                       cmocka_unit_test(gpus_agree_too),
                                       cmocka_unit_test(tensors_stay_codes_between_steps),
                                       cmocka_unit_test(epilogues_of_codes),
                                       cmocka_unit_test(any_function_of_a_byte_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
