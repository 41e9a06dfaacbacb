/* Each CPU scan solver, on both sides of its thresholds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "tests/cpu/levels.h"
#include "tests/support/fixture.h"

enum { SEGMENT = 32768 };

static const char *const ops[] = {"cumsum, out: y", "cumprod, out: y",     "cummax, out: y",
                                  "cummin, out: y", "cummax, out: [y, i]", "cummin, out: [y, i]"};
static const char *const types[] = {"f32", "i32", "f16", "bf16", "i64"};
static const char *const truth[] = {"false", "true"};

/* `variant` chooses the operator, then whether it is exclusive, then whether it is reversed. */
enum { OPS = FG_COUNT(ops), VARIANTS = 4 * OPS };

static void check_scan(const char *solver, const char *shape, int axis, const char *type,
                       int variant)
{
    CHECK_LEVELS(solver,
                 "inputs: {x: {shape: [%s], dtype: %s}}\n"
                 "nodes: [{op: %s, in: x, axis: %d, exclusive: %s, reverse: %s}]\n"
                 "outputs: [y%s]",
                 shape, type, ops[variant % OPS], axis, truth[variant / OPS % 2],
                 truth[variant / OPS / 2 % 2], variant % OPS >= 4 ? ", i" : "");
}

/* Every variant of every type on the first shape, and a few of them on each of the others. */
static void check_solver(const char *solver, const char *const *shapes, int count, int axis,
                         int type_count)
{
    for (int i = 0; i < VARIANTS * type_count; i++)
        check_scan(solver, shapes[0], axis, types[i / VARIANTS], i);
    uint64_t seed = 1;
    for (int i = OPS; i < OPS * count; i++) {
        int variant = i % OPS + OPS * (int)fg_random_below(&seed, 4);
        int64_t type = fg_random_below(&seed, 2 * type_count);
        check_scan(solver, shapes[i / OPS], axis, types[type < type_count ? type : 0], variant);
    }
}

static void short_rows(void **state)
{
    (void)state;
    static const char *const shapes[] = {"19, 7", "3, 4", "16, 5", "33, 6", "50, 128", "700, 13"};
    check_solver("cpu_scan_rows", shapes, FG_COUNT(shapes), -1, FG_COUNT(types) - 1);
    for (int variant = 0; variant < 4 * OPS; variant++)
        check_scan("cpu_scan_rows", variant % 3 ? "35, 127" : "3, 66", -1, "f32", variant);
}

static void long_rows(void **state)
{
    (void)state;
    static const char *const shapes[] = {"3, 53", "1",       "5, 3", "40, 129",
                                         "2048",  "2, 2049", "4200"};
    check_solver("cpu_scan_along", shapes, FG_COUNT(shapes), -1, FG_COUNT(types));
    check_scan("cpu_scan_along", "2, 70, 19", 1, "f32", 4);
}

static void outer_axes(void **state)
{
    (void)state;
    static const char *const shapes[] = {"2, 5, 21",   "1, 1, 7",    "1, 700, 3",
                                         "1, 3, 1024", "3, 3, 1025", "1, 90, 100"};
    check_solver("cpu_scan_across", shapes, FG_COUNT(shapes), 1, FG_COUNT(types));
    check_scan("cpu_scan_across", "100, 3", 1, "f32", 5);
}

static void huge_rows(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * OPS; i++)
        check_scan("cpu_scan_split", i % 5 ? "32769" : "70001", 0, types[i < OPS ? 0 : i % 4 + 1],
                   i % OPS + OPS * (i % 4));
    check_scan("cpu_scan_split", "2, 33000", 1, "f32", 4 + 2 * OPS);
    check_scan("cpu_scan_split", "33000, 2", 0, "f32", 0);
}

static void solvers_refuse_beyond_their_thresholds(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"cpu_scan_rows", "[20, 3]"},
                                           {"cpu_scan_rows", "[20, 129]"},
                                           {"cpu_scan_rows", "[20, 8], dtype: i64"},
                                           {"cpu_scan_split", "[32768]"},
                                           {"cpu_scan_across", "[9]"}};
    for (int i = 0; i < FG_COUNT(cases); i++)
        assert_false(check_graph(
            &(check_options){.where = "cpu", .solver = cases[i][0], .may_not_fit = true},
            "inputs: {x: {shape: %s}}\n"
            "nodes: [{op: cumsum, in: x, out: y}]\n"
            "outputs: [y]",
            cases[i][1]));
}

static void neighbours_are_fused(void **state)
{
    (void)state;
    static const struct {
        const char *solver;
        int rows, length;
    } cases[] = {{"cpu_scan_rows", 37, 14},    {"cpu_scan_rows", 96, 100},
                 {"cpu_scan_rows", 64, 127},   {"cpu_scan_along", 3, 2100},
                 {"cpu_scan_across", 150, 19}, {"cpu_scan_split", 1, 33000}};
    for (int i = 0; i < FG_COUNT(cases); i++) {
        CHECK_LEVELS(cases[i].solver,
                     "inputs: {x: {shape: [%d, %d]}, b: {shape: [%d]}}\n"
                     "nodes:\n"
                     "  - {op: add, in: [x, b], out: a}\n"
                     "  - {op: exp, in: a, out: e}\n"
                     "  - {op: cumsum, in: e, out: s}\n"
                     "  - {op: sqrt, in: s, out: y}\n"
                     "outputs: [y]",
                     cases[i].rows, cases[i].length, cases[i].length);
        CHECK_LEVELS(cases[i].solver,
                     "inputs: {x: {shape: [%d, %d], strides: [1, %d]}}\n"
                     "nodes: [{op: cummin, in: x, out: [y, i]}]\n"
                     "outputs: [i]",
                     cases[i].rows, cases[i].length, cases[i].rows + 1);
    }
}

typedef struct scan_run {
    const char *solver;
    int rows, length;
    const float *x;
    float *y;
    int64_t *positions; /* for the variants that have them */
} scan_run;

static void run_scan(const scan_run *run, int variant, int level, int threads)
{
    fg_context *context;
    fg_plan *plan;
    fg_execution *execution;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = threads,
                                                   .parallel_for = parallel_for_threads,
                                                   .masked_cpu_features = level_mask(level)),
                                &context));
    fg_graph *graph = parse_graph(context,
                                  "inputs: {x: {shape: [%d, %d]}}\n"
                                  "nodes: [{op: %s, in: x, reverse: %s}]\n"
                                  "outputs: [y%s]",
                                  run->rows, run->length, ops[variant % OPS],
                                  truth[variant / OPS / 2], run->positions ? ", i" : "");
    assert_ok(fg_plan_create(
        graph,
        FG_PLAN_OPTIONS(.device = "cpu", .solver = run->solver, .verification = FG_VERIFY_OFF),
        &plan));
    assert_ok(fg_execution_create(plan, &execution));
    assert_ok(fg_execution_bind(execution, "x", run->x));
    assert_ok(fg_execution_bind(execution, "y", run->y));
    if (run->positions)
        assert_ok(fg_execution_bind(execution, "i", run->positions));
    assert_ok(fg_execution_run(execution, NULL));
    fg_execution_destroy(&execution);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

static void expect_maxima(const scan_run *run, bool reverse)
{
    for (int row = 0; row < run->rows; row++) {
        const float *x = run->x + row * run->length;
        int best = reverse ? run->length - 1 : 0;
        for (int step = 0; step < run->length; step++) {
            int i = reverse ? run->length - 1 - step : step;
            best = isnan(x[i]) || x[i] >= x[best] ? i : best;
            float value = run->y[row * run->length + i];
            assert_int_equal(run->positions[row * run->length + i], best);
            assert_true(isnan(x[best]) ? isnan(value)
                                       : value == x[best] && !signbit(value) == !signbit(x[best]));
        }
    }
}

static void the_last_tie_and_the_last_nan_win(void **state)
{
    (void)state;
    enum { ROOM = 3 * SEGMENT };
    static const float pool[] = {-INFINITY, -INFINITY, -1, -0.0f, 0, 0, -0.0f};
    static float x[ROOM], y[ROOM];
    static int64_t positions[ROOM];
    const scan_run runs[] = {{"cpu_scan_rows", 40, 23, x, y, positions},
                             {"cpu_scan_along", 40, 77, x, y, positions},
                             {"cpu_scan_across", 40, 23, x, y, positions},
                             {"cpu_scan_split", 1, ROOM, x, y, positions}};
    uint64_t seed = 2;
    for (int r = 0; r < FG_COUNT(runs); r++) {
        for (int i = 0; i < ROOM; i++)
            x[i] = fg_random_below(&seed, runs[r].length) < 2
                       ? NAN
                       : pool[fg_random_below(&seed, FG_COUNT(pool))];
        for (int i = 0; i < 2 * LEVEL_COUNT; i++) {
            run_scan(&runs[r], 4 + i % 2 * 2 * OPS, i / 2, 2);
            expect_maxima(&runs[r], i % 2);
        }
    }
}

/* Added one by one in f32, these would be wrong in the third digit. */
static void long_sums_are_accurate_and_the_same_on_any_threads(void **state)
{
    (void)state;
    enum { COUNT = 1 << 20 };
    static float x[COUNT], y[COUNT], again[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = 0.1f;
    scan_run runs[] = {{"cpu_scan_along", 1, COUNT, x, y},
                       {"cpu_scan_split", 1, COUNT, x, y},
                       {"cpu_scan_across", 2, COUNT / 2, x, y}};
    for (int i = 0; i < LEVEL_COUNT * FG_COUNT(runs); i++) {
        scan_run run = runs[i / LEVEL_COUNT];
        run_scan(&run, 0, i % LEVEL_COUNT, 1);
        for (int j = 0; j < run.length; j += 997)
            assert_true(fabs(y[j] / (0.1f * (j + 1.0)) - 1) < 8e-6);
        run.y = again;
        run_scan(&run, 0, i % LEVEL_COUNT, 5);
        assert_memory_equal(y, again, sizeof y);
    }
}

/* The factors after the zero overflow even f64, within a vector and within a segment. */
static void a_product_stays_zero(void **state)
{
    (void)state;
    enum { COUNT = 3 * SEGMENT };
    static float x[COUNT], y[COUNT];
    for (int i = 1; i < COUNT; i++)
        x[i] = 1e30f;
    for (int i = 0; i < 2 * LEVEL_COUNT; i++) {
        run_scan(&(scan_run){i % 2 ? "cpu_scan_along" : "cpu_scan_split", 1, COUNT, x, y}, 1, i / 2,
                 2);
        for (int j = 0; j < COUNT; j++)
            assert_true(y[j] == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_rows),
        cmocka_unit_test(long_rows),
        cmocka_unit_test(outer_axes),
        cmocka_unit_test(huge_rows),
        cmocka_unit_test(solvers_refuse_beyond_their_thresholds),
        cmocka_unit_test(neighbours_are_fused),
        cmocka_unit_test(the_last_tie_and_the_last_nan_win),
        cmocka_unit_test(long_sums_are_accurate_and_the_same_on_any_threads),
        cmocka_unit_test(a_product_stays_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
