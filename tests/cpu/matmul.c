/* Matrix products on the CPU: any rank, broadcast, strides, type and size, on every solver. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/plan.h"
#include "kernels/epilogue.h"
#include "tests/support/fixture.h"
#include "tests/support/products.h"

enum { PROBLEMS = 150 };

static const char *const in_place_solvers[] = {"cpu_matmul_panels", "cpu_matmul_lines"};

static void any_product_is_computed(void **state)
{
    (void)state;
    static const char *const solvers[] = {"cpu_matmul_panels", "cpu_matmul_lines",
                                          "cpu_matmul_small", "cpu_implicit_gemm"};
    uint64_t seed = 15;
    int accepted[FG_COUNT(solvers)] = {0};
    for (int problem = 0; problem < PROBLEMS; problem++) {
        char text[TEXT_BYTES];
        draw_product(&seed, text);
        bool ran = false;
        for (int i = 0; i < FG_COUNT(solvers); i++) {
            check_options options = {level_name(problem % LEVEL_COUNT), solvers[i],
                                     .threads = 1 + problem % 4, .may_not_fit = true};
            bool fits = check_graph(&options, "%s", text);
            accepted[i] += fits;
            ran |= fits;
        }
        if (!ran)
            fail_msg("no solver took\n%s", text);
    }
    for (int i = 0; i < FG_COUNT(solvers); i++)
        assert_true(accepted[i] >= PROBLEMS / 8);
}

static void scores_are_scaled_and_masked(void **state)
{
    (void)state;
    static const char *const endings[] = {"mul, in: [s, scale]", "add, in: [s, mask]"};
    for (int i = 0; i < 4; i++)
        CHECK_LEVELS(in_place_solvers[i % 2],
                     "inputs: {q: {shape: [2, 2, 19, 270]}, k: {shape: [2, 1, 270, 83]},\n"
                     "         mask: {shape: [2, 1, 1, 83]}}\n"
                     "constants: {scale: {shape: [], values: [0.125]}}\n"
                     "nodes: [{op: matmul, in: [q, k], out: s}, {op: %s, out: y}]\n"
                     "outputs: [y]",
                     endings[i / 2]);
}

static void many_small_matrices(void **state)
{
    (void)state;
    static const int sides[][3] = {{3, 3, 3}, {4, 4, 4}, {1, 40, 1}, {2, 1, 5}, {9, 16, 13}};
    for (int i = 0; i < FG_COUNT(sides); i++)
        CHECK_LEVELS("cpu_matmul_small",
                     "inputs: {a: {shape: [2, 149, %d, %d]}, b: {shape: [149, %d, %d]}}\n"
                     "nodes: [{op: matmul, in: [a, b], out: p}, {op: relu, in: p, out: y}]\n"
                     "outputs: [y]",
                     sides[i][0], sides[i][1], sides[i][1], sides[i][2]);
}

/* Gives the problem of the plan's last step. */
static fg_problem pose(const char *dtype, const char *shape, const char *nodes)
{
    char text[TEXT_BYTES];
    snprintf(text, sizeof text,
             "inputs: {x: {shape: [%s, 48], dtype: %s}}\n"
             "constants: {w: {shape: [32, 48], dtype: %s}, b: {shape: [32], dtype: %s},\n"
             "            narrow: {shape: [32, 48], dtype: i8}}\n"
             "nodes: [%s]\noutputs: [y]",
             shape, dtype, dtype, dtype, nodes);
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.device = "cpu"), text);
    const fg_parts *parts = &plan->schedule.steps[plan->schedule.step_count - 1].parts;
    assert_int_equal(parts->count, 1);
    fg_problem problem;
    memcpy(&problem, parts->list->problem, sizeof problem);
    fg_plan_destroy(&plan);
    return problem;
}

#define BIASED "{op: matmul, in: [x, t], out: p}, {op: add, in: [p, b], out: y}"

static void weights_and_a_vector_are_posed_as_linear_is(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        const char *dtype = i ? "bf16" : "f32";
        fg_problem linear = pose(dtype, "21", "{op: linear, in: [x, w, b], out: y}");
        fg_problem product = pose(dtype, "3, 7", "{op: transpose, in: w, out: t}, " BIASED);
        assert_memory_equal(&product, &linear, sizeof linear);
        assert_true(product.slots[FG_SLOT_W].constant);
        fg_simple_epilogue epilogue;
        assert_true(fg_problem_simple_epilogue(&product, &epilogue));
        assert_true(epilogue.shift >= 0);
    }
    fg_problem cast =
        pose("f32", "3, 7",
             "{op: cast, in: narrow, out: c, to: f32}, {op: transpose, in: c, out: u},"
             "{op: expand, in: u, out: t, shape: [3, 48, 32]}, " BIASED);
    assert_int_equal(cast.anchor, FG_ANCHOR_CONV);
    assert_true(cast.slots[FG_SLOT_W].constant);
    assert_int_equal(cast.conv.batch, 21);
}

static void bad_operands_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"[2, 3]", "[4, 5]", "has rows of 3, but 'b' of shape [4, 5] has columns of 4"},
        {"[2, 1, 3]", "[4, 3, 5]", "do not broadcast"},
        {"[]", "[1]", "must have rank 1 to 8"},
        {"[3], dtype: bool", "[3], dtype: bool", "'a' is bool"},
        {"[3], dtype: i8", "[3], dtype: i32", "'b' is i32 but 'a' is i8"}};
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    for (int i = 0; i < FG_COUNT(cases); i++) {
        char text[TEXT_BYTES];
        snprintf(text, sizeof text,
                 "fusegraph: 1\ninputs: {a: {shape: %s}, b: {shape: %s}}\n"
                 "nodes: [{op: matmul, in: [a, b], out: y}]\noutputs: [y]",
                 cases[i][0], cases[i][1]);
        fg_graph *graph;
        assert_refused(fg_graph_parse(context, text, strlen(text), "bad", NULL, &graph),
                       FG_ERROR_GRAPH, cases[i][2]);
    }
    fg_context_destroy(&context);
}

/* Gives the product of an a that is all `a_value` and a b that is all `b_value`. */
static void multiply_flat(int level, const char *solver, const char *inputs, double a_value,
                          double b_value, void *result)
{
    fg_context *context;
    assert_ok(fg_context_create(
        FG_CONTEXT_OPTIONS(.threads = 1, .masked_cpu_features = level_mask(level)), &context));
    char text[TEXT_BYTES];
    snprintf(text, sizeof text, "inputs: {%s}\nnodes: [{op: matmul, in: [a, b], out: y}]\n%s",
             inputs, "outputs: [y]");
    fg_plan *plan = plan_graph(
        context, FG_PLAN_OPTIONS(.device = "cpu", .solver = solver, .verification = FG_VERIFY_OFF),
        text);
    runner run = runner_open(plan);
    for (size_t i = 0; i < 2; i++) {
        const fg_tensor *input = fg_graph_input(fg_plan_graph(plan), i);
        for (int64_t j = 0; j < fg_tensor_count(input); j++)
            fg_element_write(input->dtype, run.memory[i], j, i ? b_value : a_value);
    }
    runner_fetch(&run, result);
    runner_close(&run);
    fg_plan_destroy(&plan);
    fg_context_destroy(&context);
}

static void long_sums_of_equal_terms_keep_their_precision(void **state)
{
    (void)state;
    static const char *const shapes[] = {"a: {shape: [2, 300001]}, b: {shape: [1, 300001, 3]}",
                                         "a: {shape: [6, 300001]}, b: {shape: [300001]}"};
    for (int i = 0; i < 4 * LEVEL_COUNT; i++) {
        float results[6];
        multiply_flat(i / 4, in_place_solvers[i % 2], shapes[i / 2 % 2], 1.1f, 1, results);
        for (int j = 0; j < FG_COUNT(results); j++)
            assert_true(fabs(results[j] / (300001. * 1.1f) - 1) < 1e-5);
    }
}

static void integers_are_exact_and_wrap(void **state)
{
    (void)state;
    int32_t narrow;
    int64_t wide;
    for (int i = 0; i < 2 * LEVEL_COUNT; i++) {
        multiply_flat(i / 2, in_place_solvers[i % 2],
                      "a: {shape: [40001], dtype: u8}, b: {shape: [40001], dtype: u8}", 255, 255,
                      &narrow);
        assert_int_equal((uint32_t)narrow, 40001u * 255 * 255);
    }
    check_graph(&(check_options){"cpu", "cpu_matmul_lines"},
                "constants: {a: {shape: [2], dtype: i32, values: [2147483647, -2147483647]}}\n"
                "inputs: {b: {shape: [2, 9], dtype: i32}}\n"
                "nodes: [{op: matmul, in: [a, b], out: y}]\noutputs: [y]");
    multiply_flat(0, NULL, "a: {shape: [3], dtype: i64}, b: {shape: [3], dtype: i64}", 0x1p40 + 1,
                  0x1p40 + 1, &wide);
    assert_int_equal(wide, 3 * ((INT64_C(1) << 41) + 1));
}

static void empty_sums_are_zero(void **state)
{
    (void)state;
    float results[6] = {1, 1, 1, 1, 1, 1}, zeros[6] = {0};
    multiply_flat(0, NULL, "a: {shape: [1, 2, 0]}, b: {shape: [1, 0, 3]}", 1, 1, results);
    assert_memory_equal(results, zeros, sizeof zeros);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_product_is_computed),
        cmocka_unit_test(scores_are_scaled_and_masked),
        cmocka_unit_test(many_small_matrices),
        cmocka_unit_test(weights_and_a_vector_are_posed_as_linear_is),
        cmocka_unit_test(bad_operands_are_named),
        cmocka_unit_test(long_sums_of_equal_terms_keep_their_precision),
        cmocka_unit_test(integers_are_exact_and_wrap),
        cmocka_unit_test(empty_sums_are_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
