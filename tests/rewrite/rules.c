/* Each rule where it must match, and at near misses where it must not. */
#include "tests/rewrite/rewriting.h"

#define GRAPH(nodes, outputs)                                                                 \
    "inputs: {x: {shape: [2, 4, 3, 5]}, z: {shape: [2, 4, 3, 5]}}\n"                          \
    "constants: {w: {shape: [4, 4, 3, 3]}, q: {shape: [4, 4, 3, 3], dtype: i8},\n"            \
    "  b: {shape: [4]}, row: {shape: [15]}, wide: {shape: [6]}, m: {shape: [7, 4]},\n"        \
    "  one: {shape: [], values: 1}, half: {shape: [], values: 0.5},\n"                        \
    "  also_half: {shape: [], values: 0.5}, two: {shape: [], values: 2},\n"                   \
    "  root2: {shape: [], values: 1.4142135}, cubic: {shape: [], values: 0.044715},\n"        \
    "  slope: {shape: [], values: 0.7978846}, deep: {shape: [1, 1, 1, 1, 1], values: 0.5}}\n" \
    "nodes: [" nodes "]\noutputs: [" outputs "]\n"
#define N(op, in, out, ...) "{op: " #op ", in: [" in "], out: " #out ", " #__VA_ARGS__ "}, "
#define CONV "{op: conv, in: [x, w], out: c, pad: 1}, "

/* clang-format off */
static void dead_nodes_and_identities_go(void **state)
{
    (void)state;
    check_rewrite("conv relu", GRAPH(CONV N(identity, "c", d) N(exp, "d", dead) N(cast, "d", e, to: f32)
        N(slice, "e", f, start: 0, end: 9) N(concat, "f", g) N(expand, "g", h, shape: [5])
        N(relu, "h", i) N(identity, "i", y), "y"));
    check_rewrite("identity", GRAPH(N(identity, "x", a) N(identity, "a", y), "y"));
    check_rewrite("conv identity", GRAPH(CONV N(identity, "c", y), "c, y"));
    check_rewrite("conv identity relu", GRAPH(CONV N(identity, "c", d, fuse: false) N(relu, "d", y), "y"));
    check_rewrite("cast exp cast", GRAPH(N(cast, "x", a, to: f16) N(exp, "a", e) N(cast, "e", y, to: f16), "y"));
    check_rewrite("slice", GRAPH(N(slice, "x", y, start: -1, end: -9, step: -1), "y"));
}

static void repeated_subexpressions_are_made_once(void **state)
{
    (void)state;
    check_rewrite("conv mul add", GRAPH(CONV N(conv, "x, w", d, pad: 1) N(mul, "c, half", e)
        N(mul, "also_half, d", f) N(add, "e, f", y), "y"));
    check_rewrite("relu identity", GRAPH(N(relu, "x", y) N(clip, "x", v, min: 0), "y, v"));
    check_rewrite("conv conv add", GRAPH(CONV N(conv, "x, w", d, pad: 2, dilation: 2) N(add, "c, d", y), "y"));
    check_rewrite("sub sub mul", GRAPH(N(sub, "x, z", a) N(sub, "z, x", d) N(mul, "a, d", y), "y"));
    check_rewrite("mul mul add", GRAPH(N(mul, "x, half", a) N(mul, "x, two", d) N(add, "a, d", y), "y"));
    check_rewrite("cast cast", GRAPH(N(cast, "x", y, to: f16) N(cast, "x", v, to: bf16), "y, v"));
    check_rewrite("cumsum cumsum add", GRAPH(N(cumsum, "x", a) N(cumsum, "x", d, reverse: true) N(add, "a, d", y), "y"));
}

#define SIBLINGS(nodes, outputs)                                                               \
    "inputs: {x: {shape: [2, 3, 5, 6]}, z: {shape: [6, 8]}}\n"                                 \
    "constants: {u: {shape: [6, 8]}, v: {shape: [6, 16]}, odd: {shape: [6, 7]},\n"             \
    "  b: {shape: [16]}, f: {shape: [8, 3, 3, 3]}, g: {shape: [16, 3, 3, 3]}, h: {shape: [8]}}\n" \
    "nodes: [" nodes N(cumsum, "p", y) N(cumsum, "q", w) "]\noutputs: [y, w" outputs "]\n"

static void products_of_one_input_merge(void **state)
{
    (void)state;
    check_rewrite("concat* concat* matmul add slice cumsum slice cumsum",
        SIBLINGS(N(matmul, "x, u", p) N(matmul, "x, v", c) N(add, "b, c", q), ""));
    check_rewrite("concat* concat* conv relu slice cumsum slice cumsum",
        SIBLINGS(N(conv, "x, f, h", c) N(relu, "c", p) N(conv, "x, g, b", d) N(relu, "d", q), ""));
    check_rewrite("conv relu cumsum conv tanh cumsum",
        SIBLINGS(N(conv, "x, f", c) N(relu, "c", p) N(conv, "x, g", d) N(tanh, "d", q), ""));
    check_rewrite("conv cumsum conv cumsum", SIBLINGS(N(conv, "x, f", p) N(conv, "x, g", q, pad: 1), ""));
    check_rewrite("matmul cumsum matmul cumsum", SIBLINGS(N(matmul, "x, u", p) N(matmul, "x, z", q), ""));
    check_rewrite("matmul cumsum matmul cumsum", SIBLINGS(N(matmul, "x, u", p) N(matmul, "x, odd", q), ""));
    check_rewrite("matmul cumsum matmul cumsum", SIBLINGS(N(matmul, "x, u", p) N(matmul, "x, v", q), ", q"));
}

static void subnormal_weights_are_raised(void **state)
{
    (void)state;
    static const char text[] =
        "inputs: {x: {shape: [1, 2, 9]}}\n"
        "constants: {w: {shape: [2, 2, 1], values: [%s, 0, 3e-38, %s]}, b: {shape: [2]}}\n"
        "nodes: [" N(conv, "x, w%s", y) "]\noutputs: [y]\n";
    check_rewrite("mul gather conv mul bias", text, "1e-41", "2", ", b");
    check_rewrite("conv mul", text, "-1e-41", "1e-40", "");
    check_rewrite("conv", text, "2e-38", "2", ", b");
}

static void views_merge(void **state)
{
    (void)state;
    check_rewrite("conv", GRAPH(N(reshape, "x", a, shape: [-1]) N(unsqueeze, "a", d, axes: 0)
        N(reshape, "d", e, shape: [2, 4, 3, 5]) N(conv, "e, w", y), "y"));
    check_rewrite("conv", GRAPH(N(transpose, "x", a, perm: [0, 2, 3, 1]) N(transpose, "a", e, perm: [0, 3, 1, 2])
        N(conv, "e, w", y), "y"));
    check_rewrite("transpose", GRAPH(N(transpose, "x", a, perm: [0, 2, 3, 1]) N(transpose, "a", y, perm: [0, 2, 3, 1]), "y"));
    check_rewrite("reshape transpose reshape", GRAPH(N(reshape, "x", a, shape: [8, 15]) N(transpose, "a", d)
        N(reshape, "d", y, shape: [2, 4, 3, 5]), "y"));
    check_rewrite("slice slice sub", GRAPH("{op: split, in: x, out: [a, unread, d], sizes: [1, 2, 1]}, "
        N(sub, "a, d", y), "y"));
}

static void elementwise_nodes_cross_views(void **state)
{
    (void)state;
    check_rewrite("conv relu reshape", GRAPH(CONV N(reshape, "c", d, shape: [2, -1]) N(relu, "d", y), "y"));
    check_rewrite("conv add bias reshape", GRAPH(CONV N(reshape, "c", d, shape: [2, 4, 15]) N(add, "d, row", e)
        N(bias, "e, b", y), "y"));
    check_rewrite("conv mul exp max reshape transpose", GRAPH(CONV N(reshape, "c", d, shape: [2, 4, 15])
        N(transpose, "d", e, perm: [0, 2, 1]) N(mul, "e, b", f) N(exp, "f", g) N(max, "f, g", y), "y"));
    check_rewrite("conv add transpose", GRAPH(CONV N(transpose, "c", d) N(transpose, "z", e) N(add, "e, d", y), "y"));
    /* Six in a row lie along no axes of [3, 5]; and the later anchor keeps its epilogue. */
    check_rewrite("conv reshape add", GRAPH(CONV N(reshape, "c", d, shape: [20, 6]) N(add, "d, wide", y), "y"));
    check_rewrite("conv reshape softmax add", GRAPH(CONV N(reshape, "c", d, shape: [8, 15]) N(softmax, "d", e)
        N(add, "d, e", y), "y"));
    check_rewrite("conv reshape relu", GRAPH(CONV N(reshape, "c", d, shape: [-1], fuse: false) N(relu, "d", y), "y"));
    check_rewrite("reshape abs add cumsum", GRAPH(N(abs, "x", a) N(reshape, "a", d, shape: [8, 15])
        N(add, "d, row", e) N(cumsum, "e", y), "y"));
}

static void constants_are_computed_once(void **state)
{
    (void)state;
    check_rewrite("cast* mul* conv", GRAPH(N(cast, "q", f, to: f32) N(mul, "f, cubic", v) N(conv, "x, v", y), "y"));
    check_rewrite("conv* conv", GRAPH(N(conv, "w, w", v, pad: 1) N(conv, "x, v", y), "y"));
    check_rewrite("conv bias", GRAPH(CONV N(sqrt, "two", r) N(mul, "b, r", s) N(bias, "c, s", y), "y"));
    check_rewrite("transpose* slice* conv", GRAPH(N(transpose, "w", t, perm: [1, 0, 2, 3])
        N(slice, "t", v, start: -1, end: -9, step: -1) N(conv, "x, v", y), "y"));
    check_rewrite("conv relu", GRAPH(N(conv, "w, w", v) N(relu, "v", y), "y"));
    check_rewrite("neg* identity conv", GRAPH(N(neg, "w", v) N(conv, "x, v", y), "v, y"));
}

#define ERF(divisor, addend) N(div, "x, " divisor, u) N(erf, "u", e) N(add, "e, " addend, g)
#define TANH(exponent) N(power, "x", p, gamma: exponent) N(mul, "cubic, p", u) N(add, "x, u", s) \
    N(mul, "s, slope", t) N(tanh, "t", e) N(add, "one, e", g) N(mul, "half, x", h) N(mul, "h, g", y)

static void activations_are_recognised(void **state)
{
    (void)state;
    check_rewrite("gelu", GRAPH(ERF("root2", "one") N(mul, "x, g", h) N(mul, "h, half", y), "y"));
    check_rewrite("gelu", GRAPH(ERF("root2", "one") N(div, "g, two", h) N(mul, "h, x", y), "y"));
    check_rewrite("gelu", GRAPH(TANH(3), "y"));
    check_rewrite("silu", GRAPH(N(sigmoid, "x", s) N(mul, "s, x", y), "y"));
    check_rewrite("hardswish", GRAPH(N(hardsigmoid, "x", s) N(mul, "x, s", y), "y"));

    check_rewrite("div erf add mul mul", GRAPH(ERF("two", "one") N(mul, "x, g", h) N(mul, "h, half", y), "y"));
    check_rewrite("div erf add mul mul", GRAPH(ERF("root2", "two") N(mul, "x, g", h) N(mul, "h, half", y), "y"));
    check_rewrite("div erf add mul mul", GRAPH(ERF("root2", "one") N(mul, "z, g", h) N(mul, "h, half", y), "y"));
    check_rewrite("div erf add mul mul", GRAPH(ERF("root2", "one") N(mul, "x, g", h) N(mul, "h, deep", y), "y"));
    check_rewrite("mul power mul add mul tanh add mul", GRAPH(TANH(2), "y"));
    check_rewrite("sigmoid mul", GRAPH(N(sigmoid, "x", s) N(mul, "s, z", y), "y"));
    check_rewrite("sigmoid mul", GRAPH(N(sigmoid, "x", s, fuse: false) N(mul, "s, x", y), "y"));
    check_rewrite("hardsigmoid mul", GRAPH(N(hardsigmoid, "x", s, alpha: 0.2) N(mul, "x, s", y), "y"));
}

static void steps_name_every_live_node_once(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "cpu"), GRAPH(CONV N(identity, "c", i) N(exp, "i", dead)
        N(reshape, "i", r, shape: [2, -1]) N(sigmoid, "r", s) N(mul, "r, s", y), "y"));
    const char *const *names[] = {FG_NAMES("c", "i", "s", "y"), FG_NAMES("r")};
    for (size_t i = 0; i < 2; i++) {
        const fg_step_info *step = fg_plan_step(plan, i);
        size_t count = 0;
        for (; names[i][count] && count < step->node_count; count++)
            assert_string_equal(step->nodes[count], names[i][count]);
        assert_null(names[i][count]);
        assert_int_equal(step->node_count, count);
    }
    assert_string_equal(fg_plan_step(plan, 1)->algorithm, "view");
    assert_null(fg_plan_step(plan, 2));
    fg_plan_destroy(&plan);
}

/* Changing a constant behind the plan's back makes its GELU a wrong rewrite. */
static void verify_judges_the_graph_as_it_was_written(void **state)
{
    (void)state;
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.device = "cpu"),
        GRAPH(ERF("root2", "one") N(mul, "x, g", h) N(mul, "h, half", v) N(conv, "v, w", y), "y"));
    runner run = runner_open(plan);
    assert_ok(fg_execution_verify(run.execution, NULL, NULL));
    *(float *)fg_graph_tensor(fg_plan_graph(plan), "root2")->data = 1.42f;
    assert_refused(fg_execution_verify(run.execution, NULL, NULL), FG_ERROR_VERIFY, "as it was rewritten");
    runner_close(&run);
    fg_plan_destroy(&plan);
}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(dead_nodes_and_identities_go),
                                       cmocka_unit_test(repeated_subexpressions_are_made_once),
                                       cmocka_unit_test(products_of_one_input_merge),
                                       cmocka_unit_test(subnormal_weights_are_raised),
                                       cmocka_unit_test(views_merge),
                                       cmocka_unit_test(elementwise_nodes_cross_views),
                                       cmocka_unit_test(constants_are_computed_once),
                                       cmocka_unit_test(activations_are_recognised),
                                       cmocka_unit_test(steps_name_every_live_node_once),
                                       cmocka_unit_test(verify_judges_the_graph_as_it_was_written)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
