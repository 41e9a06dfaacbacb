/* Reductions, norms and softmax. */
#include <stdio.h>
#include <string.h>

#include "tests/cpu/levels.h"
#include "tests/support/fixture.h"
#include "tests/support/line_cases.h"

static void check_levels(const char *solver, const char *text)
{
    for (int level = 0; level < LEVEL_COUNT; level++)
        check_graph(&(check_options){level_name(level), solver}, "%s", text);
}

static void any_axes_layout_and_type(void **state)
{
    (void)state;
    for (int seed = 0; seed < 600; seed++) {
        line_case made = random_line_case((uint64_t)seed, seed % 16 ? 6000 : 90000);
        char solver[32];
        snprintf(solver, sizeof solver, "cpu_%s", made.kind);
        check_graph(&(check_options){level_name(seed / 64 % LEVEL_COUNT), solver}, "%s", made.text);
    }
}

static void hard_data_stays_within_the_bounds(void **state)
{
    (void)state;
    for (int seed = 1000; seed < 1600; seed++)
        check_hard_line_case("cpu", level_mask(seed % LEVEL_COUNT), (uint64_t)seed,
                             seed % 23 ? 3000 : 50000);
}

static void threads_share_few_long_lines(void **state)
{
    (void)state;
    check_levels("cpu_norm", "inputs: {x: {shape: [1, 40, 37, 29], layout: channels_last}}\n"
                             "constants: {g: {shape: [40]}, b: {shape: [40]}}\n"
                             "nodes: [{op: group_norm, in: [x, g, b], out: n, groups: 4},\n"
                             "        {op: silu, in: n, out: y}]\noutputs: [y]");
    check_levels("cpu_norm",
                 "inputs: {x: {shape: [2, 40001], dtype: f16}}\n"
                 "nodes: [{op: layer_norm, in: x, out: [y, m, d]}]\noutputs: [y, m, d]");
    check_levels("cpu_reduce", "inputs: {x: {shape: [70001], dtype: i8}}\n"
                               "nodes: [{op: argmin, in: x, out: y, last: true}]\noutputs: [y]");
    check_levels("cpu_reduce", "inputs: {x: {shape: [9001, 5], dtype: bf16}}\n"
                               "nodes: [{op: argmax, in: x, out: y}]\noutputs: [y]");
}

static void a_norm_is_one_step_with_its_neighbours(void **state)
{
    (void)state;
    CHECK_LEVELS("cpu_norm", "inputs: {x: {shape: [3, 7, 96]}, r: {shape: [3, 7, 96]}}\n"
                             "constants: {g: {shape: [96]}, b: {shape: [96]}}\n"
                             "nodes: [{op: add, in: [x, r], out: s},\n"
                             "        {op: layer_norm, in: [s, g, b], out: n},\n"
                             "        {op: add, in: [n, s], out: t}, {op: gelu, in: t, out: y}]\n"
                             "outputs: [s, y]");
    /* What joins after a reduction has the smaller shape, and may be stored too. */
    CHECK_LEVELS("cpu_reduce",
                 "inputs: {x: {shape: [3, 7, 20]}, m: {shape: [3, 7, 1]}, c: {shape: [3, 20]}}\n"
                 "nodes: [{op: exp, in: c, out: e}, {op: mul, in: [x, m], out: p},\n"
                 "        {op: reduce_sum, in: p, out: s, axes: [1], keep_dims: false},\n"
                 "        {op: div, in: [s, e], out: y}]\noutputs: [y, e, p]");
}

static void statistics_are_read_by_a_later_step(void **state)
{
    (void)state;
    for (int length = 1; length <= 9; length += 8) {
        check_graph(&(check_options){"cpu", .steps = 2},
                    "inputs: {x: {shape: [5, %d]}}\n"
                    "nodes: [{op: layer_norm, in: x, out: [n, m]}, {op: add, in: [n, m], out: y}]\n"
                    "outputs: [y]",
                    length);
        check_graph(
            &(check_options){"cpu", .steps = 1 + (length > 1)},
            "inputs: {x: {shape: [5, %d]}}\n"
            "nodes: [{op: exp, in: x, out: e}, {op: reduce_max, in: e, out: m, axes: [1]},\n"
            "        {op: sub, in: [e, m], out: y}]\noutputs: [y]",
            length);
    }
}

/* Column i has its root of a negative number in row i % 6, which every sixth lacks. */
static void a_nan_in_any_row_wins_its_column(void **state)
{
    (void)state;
    char signs[3 * 5 * 64 + 1];
    for (int i = 0; i < 5 * 64; i++)
        memcpy(signs + 3 * i, i / 64 == i % 64 % 6 ? "-1," : " 1,", 4);
    for (int least = 0; least < 2; least++)
        CHECK_LEVELS(
            "cpu_reduce",
            "inputs: {x: {shape: [5, 64]}}\nconstants: {s: {shape: [5, 64], values: [%s]}}\n"
            "nodes: [{op: exp, in: x, out: e}, {op: mul, in: [e, s], out: p},\n"
            "        {op: sqrt, in: p, out: r}, {op: reduce_%s, in: r, out: y, axes: [0]}]\n"
            "outputs: [y]",
            signs, least ? "min" : "max");
}

static void empty_lines_and_scalars(void **state)
{
    (void)state;
    static const char *const ops[] = {"sum", "mean", "max",       "min",       "prod",
                                      "l1",  "l2",   "logsumexp", "sum_square"};
    static const char *const shapes[] = {"[3, 0, 2]", "[0, 4, 2]", "[1, 1, 1]"};
    for (int i = 0; i < FG_COUNT(ops) * FG_COUNT(shapes); i++)
        check_graph(&(check_options){"cpu"},
                    "inputs: {x: {shape: %s, dtype: %s}}\n"
                    "nodes: [{op: neg, in: x, out: n}, {op: reduce_%s, in: n, out: y, axes: [1]}]\n"
                    "outputs: [y]",
                    shapes[i % 3], i % 2 ? "i64" : "f32", ops[i / 3]);
    check_levels("cpu_reduce",
                 "inputs: {x: {shape: []}}\nnodes: [{op: reduce_l1, in: x, out: y}]\noutputs: [y]");
    check_levels("cpu_reduce", "inputs: {x: {shape: [40, 2], dtype: bool}}\n"
                               "nodes: [{op: reduce_min, in: x, out: y, axes: [1]}]\noutputs: [y]");
}

static void bad_nodes_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"reduce_sum, in: x, out: y, axes: [1, -2]", "axis 1 of 'x' is listed twice"},
        {"reduce_max, in: x, out: y, axes: [3]", "no axis 3"},
        {"reduce_sum, in: bytes, out: y", "must be a float, i32 or i64"},
        {"argmax, in: none, out: y, axis: 1", "no element along axis 1"},
        {"layer_norm, in: none, out: [y, m]", "no mean"},
        {"layer_norm, in: bytes, out: y", "must be a float"},
        {"layer_norm, in: [x, g], out: y", "'g' of shape [6] does not broadcast"},
        {"rms_norm, in: x, out: y, axis: 1, axes: [1]", "not both"},
        {"group_norm, in: [x, g], out: y, groups: 4", "6 channels, which 4 groups"},
        {"instance_norm, in: [x, x], out: y", "must have [6]"},
        {"lp_norm, in: x, out: y, p: 3", "from 1 to 2"}};
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    for (int i = 0; i < FG_COUNT(cases); i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "fusegraph: 1\ninputs: {x: {shape: [2, 6, 5]}, g: {shape: [6]},\n"
                 "  none: {shape: [2, 0]}, bytes: {shape: [4], dtype: u8}}\n"
                 "nodes: [{op: %s}]\noutputs: [y]\n",
                 cases[i][0]);
        fg_graph *graph;
        assert_refused(fg_graph_parse(context, text, strlen(text), "bad", NULL, &graph),
                       FG_ERROR_GRAPH, cases[i][1]);
    }
    fg_context_destroy(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_axes_layout_and_type),
        cmocka_unit_test(hard_data_stays_within_the_bounds),
        cmocka_unit_test(threads_share_few_long_lines),
        cmocka_unit_test(a_norm_is_one_step_with_its_neighbours),
        cmocka_unit_test(statistics_are_read_by_a_later_step),
        cmocka_unit_test(a_nan_in_any_row_wins_its_column),
        cmocka_unit_test(empty_lines_and_scalars),
        cmocka_unit_test(bad_nodes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
