/* The GPU scans, against the reference, on waves of 64 and of 32 lanes. Sizes are arguments, so a
 * run of lengths under one set of attributes costs few compilations. */
#include <stdlib.h>

#include "tests/support/harness.h"

static const char *const targets[] = {"gfx90a", "gfx1100"};

#define ON(target, name, ...) (&(check_options){target, name, .steps = 1, __VA_ARGS__})

static bool check_sum(const check_options *options, int rows, int length)
{
    return check_graph(options,
                       "inputs: {x: {shape: [%d, %d], dtype: i32}}\n"
                       "nodes: [{op: cumsum, in: x, out: y, reverse: true}]\n"
                       "outputs: [y]\n",
                       rows, length);
}

/* Rounding to a few values makes ties common, and the logarithm of the rare negative one is NaN. */
static void check_indices(const check_options *options, const char *shape, const char *node)
{
    check_graph(
        options,
        "inputs: {x: {shape: [%s], dtype: i8}}\n"
        "constants: {step: {shape: [], values: [0.03]}, lift: {shape: [], values: [3.335]}}\n"
        "nodes:\n"
        "- {op: cast, in: x, out: a, to: f32}\n"
        "- {op: mul, in: [a, step], out: b}\n"
        "- {op: add, in: [b, lift], out: c}\n"
        "- {op: cast, in: c, out: d, to: i32}\n"
        "- {op: cast, in: d, out: e, to: f32}\n"
        "- {op: log, in: e, out: f}\n"
        "- {in: f, out: [y, i], %s}\n"
        "outputs: [y, i]\n",
        shape, node);
}

static void each_solver_takes_its_lengths_and_no_others(void **state)
{
    (void)state;
    static const struct {
        const char *solver;
        int rows, length;
        bool fits;
    } cases[] = {{"gpu_scan_short", 1500, 1, true},   {"gpu_scan_short", 1001, 3, true},
                 {"gpu_scan_short", 9, 255, true},    {"gpu_scan_short", 9, 256, true},
                 {"gpu_scan_short", 9, 257, false},   {"gpu_scan_long", 9, 256, false},
                 {"gpu_scan_long", 9, 257, true},     {"gpu_scan_long", 2, 1 << 20 | 1, false},
                 {"gpu_scan_long", 1, 1 << 20, true}, {"gpu_scan_chained", 3, 4095, false},
                 {"gpu_scan_chained", 3, 4096, true}, {"gpu_scan_columns", 3, 4096, false}};
    for (int t = 0; t < FG_COUNT(targets); t++)
        for (int i = 0; i < FG_COUNT(cases); i++)
            assert_int_equal(check_sum(ON(targets[t], cases[i].solver, .may_not_fit = true),
                                       cases[i].rows, cases[i].length),
                             cases[i].fits);
}

static void ties_nan_and_empty_ranges(void **state)
{
    (void)state;
    for (int t = 0; t < FG_COUNT(targets); t++) {
        check_indices(ON(targets[t], "gpu_scan_short"), "301, 7", "op: cummin, exclusive: true");
        check_indices(ON(targets[t], "gpu_scan_long"), "5, 2501", "op: cummax, reverse: true");
        check_indices(ON(targets[t], "gpu_scan_columns"), "2, 301, 6", "op: cummax, axis: 1");
    }
}

/* A tile holds 1024 to 8192 of these elements, and the board has a level for each power of the
 * wave's width in the count of tiles. */
static void rows_that_end_around_a_tile_or_a_level(void **state)
{
    (void)state;
    for (int t = 0; t < FG_COUNT(targets); t++) {
        const int level = 1024 * (t ? 32 : 64);
        for (int more = 0; more < 2; more++) {
            check_sum(ON(targets[t], "gpu_scan_long", .every_config = true), 2, 8192 + more);
            check_sum(ON(targets[t], "gpu_scan_chained", .every_config = true), 1,
                      level - 1024 + more);
        }
    }
}

/* Enough tiles for the board's second level, with rows that begin inside tiles. */
static void chains_of_many_tiles(void **state)
{
    (void)state;
    for (int t = 0; t < FG_COUNT(targets); t++)
        check_indices(ON(targets[t], "gpu_scan_chained", .wide_offsets = !t), "3, 70001",
                      "op: cummax, exclusive: true, reverse: true");
    check_graph(ON("sm_90", "gpu_scan_chained"), "inputs: {x: {shape: [300001], dtype: i64}}\n"
                                                 "nodes: [{op: cumsum, in: x, out: y}]\n"
                                                 "outputs: [y]\n");
}

static void check_columns(const check_options *options, int length, int columns)
{
    check_graph(options,
                "inputs: {x: {shape: [%d, %d], dtype: i32}}\n"
                "nodes: [{op: cumsum, in: x, out: y, axis: 0, reverse: true, exclusive: true}]\n"
                "outputs: [y]\n",
                length, columns);
}

/* Between them the configurations have lines narrower than a wave, as wide, and wider. */
static void columns_whole_and_in_segments(void **state)
{
    (void)state;
    for (int t = 0; t < FG_COUNT(targets); t++) {
        const check_options *every = ON(targets[t], "gpu_scan_columns", .every_config = true);
        check_columns(every, 3001, 3);
        check_columns(every, 70, 131);
        check_columns(ON(targets[t], "gpu_scan_columns"), 2, 3);
    }
    check_graph(ON("gfx90a", "gpu_scan_columns"),
                "inputs: {x: {shape: [3, 5, 2056], dtype: bf16}}\n"
                "nodes: [{op: cumprod, in: x, out: y, axis: 1}]\n"
                "outputs: [y]\n");
}

/* Spans grow past 32 tiles a unit, which only the smallest tile reaches here. */
static void long_rows_in_longer_spans(void **state)
{
    (void)state;
    setenv("FUSEGRAPH_SIMULATED_UNITS", "1", 1);
    for (int t = 0; t < FG_COUNT(targets); t++)
        check_sum(ON(targets[t], "gpu_scan_long", .every_config = true), 130, 257);
    unsetenv("FUSEGRAPH_SIMULATED_UNITS");
}

static void neighbours_with_broadcasts_share_the_launch(void **state)
{
    (void)state;
    check_graph(ON("gfx1100", "gpu_scan_short"),
                "inputs: {x: {shape: [5, 40, 28], dtype: f16}, gate: {shape: [40, 1]}}\n"
                "constants: {b: {shape: [28]}}\n"
                "nodes:\n"
                "- {op: add, in: [x, b], out: c}\n"
                "- {op: exp, in: c, out: d}\n"
                "- {op: cumsum, in: d, out: e}\n"
                "- {op: sqrt, in: e, out: f}\n"
                "- {op: mul, in: [f, gate], out: y}\n"
                "outputs: [y]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_solver_takes_its_lengths_and_no_others),
        cmocka_unit_test(ties_nan_and_empty_ranges),
        cmocka_unit_test(rows_that_end_around_a_tile_or_a_level),
        cmocka_unit_test(long_rows_in_longer_spans),
        cmocka_unit_test(chains_of_many_tiles),
        cmocka_unit_test(columns_whole_and_in_segments),
        cmocka_unit_test(neighbours_with_broadcasts_share_the_launch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
