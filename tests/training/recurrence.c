/* recurrence, logcumsumexp and selective scans, on the CPU and on waves of 64 and of 32 lanes. */
#include <stdio.h>

#include "tests/cpu/levels.h"
#include "tests/support/fixture.h"

static const char *const waves[] = {"gfx90a", "gfx1100"};
static const char *const truth[] = {"false", "true"};

typedef struct regime {
    const char *solver, *shape;
    const char *initial; /* the shape with 1 on the axis */
    int axis;
} regime;

static const regime cpu_regimes[] = {
    {"cpu_scan_along", "3, 2500", "3, 1", 1},     {"cpu_scan_along", "40, 7", "40, 1", 1},
    {"cpu_scan_split", "2, 70001", "2, 1", 1},    {"cpu_scan_across", "2, 70, 37", "2, 1, 37", 1},
    {"cpu_scan_across", "9, 1100", "1, 1100", 0}, {"cpu_scan_across", "50, 6", "50, 1", 1}};
static const regime gpu_regimes[] = {{"gpu_scan_short", "301, 7", "301, 1", 1},
                                     {"gpu_scan_long", "3, 5001", "3, 1", 1},
                                     {"gpu_scan_chained", "2, 20003", "2, 1", 1},
                                     {"gpu_scan_columns", "2, 301, 6", "2, 1, 6", 1}};

static void check_recurrence(const check_options *options, const regime *in, int variant)
{
    const char *type = variant % 3 ? variant % 3 == 1 ? "f16" : "bf16" : "f32";
    check_graph(options,
                "inputs: {a: {shape: [%s], dtype: %s}, b: {shape: [%s], dtype: %s},\n"
                "         h0: {shape: [%s]}}\n"
                "nodes:\n"
                "- {op: %s, in: a, out: g}\n"
                "- {op: recurrence, in: [g, b%s], out: h, axis: %d, reverse: %s}\n"
                "- {op: %s, in: h, out: y}\n"
                "outputs: [y]\n",
                variant % 5 == 4 ? in->initial : in->shape, type, in->shape, type, in->initial,
                variant & 4 && variant % 5 != 4 ? "sigmoid" : "identity", variant & 2 ? "" : ", h0",
                in->axis, truth[variant & 1], variant & 4 ? "tanh" : "identity");
}

/* Scaled up, the elements pass what exp can take. */
static void check_log_sum(const check_options *options, const regime *in, int variant)
{
    check_graph(options,
                "inputs: {x: {shape: [%s], dtype: %s}}\n"
                "constants: {scale: {shape: [], values: [%d]}}\n"
                "nodes:\n"
                "- {op: mul, in: [x, scale], out: s}\n"
                "- {op: logcumsumexp, in: s, out: y, axis: %d, reverse: %s, exclusive: %s}\n"
                "outputs: [y]\n",
                in->shape, variant % 3 ? "f32" : "f16", variant & 4 ? 200 : 1, in->axis,
                truth[variant & 1], truth[variant / 2 & 1]);
}

static void each_regime_on_the_cpu(void **state)
{
    (void)state;
    for (int i = 0; i < 8 * FG_COUNT(cpu_regimes); i++) {
        const regime *in = &cpu_regimes[i / 8];
        const check_options options = {level_name(i % LEVEL_COUNT), in->solver,
                                       .every_config = true, .steps = 1};
        check_recurrence(&options, in, i);
        check_log_sum(&options, in, i);
    }
}

static void check_bare_halves(const char *where, const regime *in, const char *type, bool reverse)
{
    check_graph(&(check_options){where, in->solver, .steps = 1},
                "inputs: {a: {shape: [%s], dtype: %s}, b: {shape: [%s], dtype: %s},\n"
                "         h0: {shape: [%s]}}\n"
                "nodes: [{op: recurrence, in: [a, b, h0], out: y, axis: %d, reverse: %s}]\n"
                "outputs: [y]\n",
                in->shape, type, in->shape, type, in->initial, in->axis, truth[reverse]);
}

/* With nothing fused, these are scanned where they lie. A GPU takes long columns deeply. */
static void sixteen_bits_alone(void **state)
{
    (void)state;
    static const char *const types[] = {"f16", "bf16"};
    for (int i = 0; i < 4 * LEVEL_COUNT; i++) {
        const char *where = level_name(i / 4), *type = types[i % 2];
        for (int j = 0; j < FG_COUNT(cpu_regimes); j++)
            check_bare_halves(where, &cpu_regimes[j], type, i & 2);
        check_bare_halves(where, &(regime){"cpu_scan_across", "3, 5, 4099", "3, 1, 4099", 1}, type,
                          i & 2);
    }
    check_bare_halves("sm_90", &(regime){"gpu_scan_columns", "515, 4104", "1, 4104", 0}, "f16",
                      true);
}

static void a_state_comes_back_from_beyond_f32(void **state)
{
    (void)state;
    char factors[2048] = "";
    for (int i = 0, used = 0; i < 128; i++)
        used += snprintf(factors + used, sizeof factors - (size_t)used, "%s, ",
                         i % 50 / 2 == 9 ? "1e30"
                         : i % 50 == 20  ? "0"
                                         : "0.5");
    for (int level = 0; level < LEVEL_COUNT; level++)
        check_graph(&(check_options){level_name(level), "cpu_scan_along", .steps = 1},
                    "inputs: {b: {shape: [128], dtype: bf16}}\n"
                    "constants: {a: {shape: [128], dtype: bf16, values: [%s]}}\n"
                    "nodes: [{op: recurrence, in: [a, b], out: y, axis: 0}]\n"
                    "outputs: [y]\n",
                    factors);
}

static void each_regime_on_a_gpu(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * FG_COUNT(gpu_regimes); i++) {
        const regime *in = &gpu_regimes[i / 2];
        const check_options options = {waves[i % 2], in->solver, .steps = 1};
        check_recurrence(&options, in, 3 * i + 1);
        check_log_sum(&options, in, 3 * i + 2);
    }
}

static void check_selective_scan(const char *where, int length, int channels, int states,
                                 bool reverse)
{
    check_graph(
        &(check_options){where, *where == 'c' ? "cpu_scan_across" : "gpu_scan_columns", .steps = 1},
        "dims: {l: %d, d: %d, n: %d}\n"
        "inputs: {u: {shape: [2, l, d, 1]}, dt: {shape: [2, l, d, 1]},\n"
        "         B: {shape: [2, l, 1, n]}, C: {shape: [2, l, 1, n]},\n"
        "         z: {shape: [2, l, d]}, h0: {shape: [2, 1, d, n]}}\n"
        "constants: {A: {shape: [d, n]}}\n"
        "nodes:\n"
        "- {op: mul, in: [dt, A], out: e}\n"
        "- {op: sigmoid, in: e, out: a}\n"
        "- {op: mul, in: [dt, u], out: du}\n"
        "- {op: mul, in: [du, B], out: b}\n"
        "- {op: recurrence, in: [a, b, h0], out: h, axis: 1, reverse: %s}\n"
        "- {op: mul, in: [h, C], out: t}\n"
        "- {op: reduce_sum, in: t, out: s, axes: [3], keep_dims: false}\n"
        "- {op: mul, in: [s, z], out: y}\n"
        "outputs: [y]\n",
        length, channels, states, truth[reverse]);
}

static void a_selective_scan_is_one_step(void **state)
{
    (void)state;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        check_selective_scan(level_name(level), 45, 70, 16, level == 1);
        check_selective_scan(level_name(level), 9, 1, 3, level == 2);
        check_selective_scan(level_name(level), 5, 6, 256, false);
    }
    check_selective_scan(waves[0], 45, 20, 16, false);
    check_selective_scan(waves[1], 37, 3, 11, true);
}

/* The CPU computes once what is the same for every state: part of an operand, or all of one. */
static void states_share_their_common_terms(void **state)
{
    (void)state;
    static const char *const operands[] = {"a, b", "decay, b"};
    for (int level = 0; level < LEVEL_COUNT; level++)
        for (int i = 0; i < FG_COUNT(operands); i++)
            check_graph(&(check_options){level_name(level), "cpu_scan_across", .steps = 1},
                        "inputs: {u: {shape: [2, 37, 96, 1]}, dt: {shape: [2, 37, 96, 1]},\n"
                        "         B: {shape: [2, 37, 1, 16]}, C: {shape: [2, 37, 1, 16]}}\n"
                        "constants: {A: {shape: [96, 16]}}\n"
                        "nodes:\n"
                        "- {op: softplus, in: dt, out: delta}\n"
                        "- {op: sigmoid, in: delta, out: decay}\n"
                        "- {op: mul, in: [delta, A], out: e}\n"
                        "- {op: sigmoid, in: e, out: a}\n"
                        "- {op: mul, in: [delta, u], out: du}\n"
                        "- {op: mul, in: [du, B], out: b}\n"
                        "- {op: recurrence, in: [%s], out: h, axis: 1}\n"
                        "- {op: mul, in: [h, C], out: t}\n"
                        "- {op: reduce_sum, in: t, out: y, axes: [3], keep_dims: false}\n"
                        "outputs: [y]\n",
                        operands[i]);
}

static void a_real_sized_selective_scan_stores_no_state(void **state)
{
    (void)state;
    static const char *const targets[] = {"cpu", "sm_90", "gfx942"};
    fg_context *context;
    fg_graph *graph;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    const fg_dimension dims[] = {{"batch", 8}, {"length", 4096}, {"channels", 1536}, {NULL}};
    assert_ok(fg_graph_load(context, SOURCE_ROOT "/graphs/selective_scan.yaml",
                            FG_LOAD_OPTIONS(.dims = dims, .allow_missing_data = true), &graph));
    for (int i = 0; i < FG_COUNT(targets); i++) {
        fg_plan *plan;
        assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.target = targets[i]), &plan));
        assert_in_range(fg_plan_workspace_bytes(plan), 0, 64 << 20);
        fg_plan_destroy(&plan);
    }
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

static void states_that_are_read_elsewhere_are_stored(void **state)
{
    (void)state;
    check_graph(&(check_options){"cpu", .steps = 2},
                "inputs: {a: {shape: [9, 5, 4]}, b: {shape: [9, 5, 4]}}\n"
                "nodes: [{op: recurrence, in: [a, b], out: h, axis: 0},\n"
                "        {op: reduce_sum, in: h, out: y, axes: [2]}]\n"
                "outputs: [h, y]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_regime_on_the_cpu),
        cmocka_unit_test(sixteen_bits_alone),
        cmocka_unit_test(a_state_comes_back_from_beyond_f32),
        cmocka_unit_test(each_regime_on_a_gpu),
        cmocka_unit_test(a_selective_scan_is_one_step),
        cmocka_unit_test(states_share_their_common_terms),
        cmocka_unit_test(a_real_sized_selective_scan_stores_no_state),
        cmocka_unit_test(states_that_are_read_elsewhere_are_stored)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
