/* Concats and pixel shuffles that cost no copy, and near misses that must still be right. */
#include <stdio.h>

#include "tests/rewrite/rewriting.h"

#define GRAPH(nodes, outputs)                                                                    \
    "inputs: {x: {shape: [2, 8, 3, 5], layout: nhwc}, live: {shape: [64, 8, 1, 1]}}\n"           \
    "constants: {w: {shape: [8, 8, 1, 1]}, w16: {shape: [8, 16, 1, 1]},\n"                       \
    "  w24: {shape: [8, 24, 1, 1]}, wide: {shape: [16, 8, 1, 1]}, up: {shape: [64, 8, 3, 3]},\n" \
    "  up3: {shape: [144, 8, 1, 1]}, b: {shape: [64]}, slope: {shape: [16]},\n"                  \
    "  half: {shape: [], values: 0.5}, plane: {shape: [3, 5]}}\n"                                \
    "nodes: [" nodes "]\noutputs: {" outputs "}\n"
#define N(op, in, out, ...) "{op: " #op ", in: [" in "], out: " #out ", " #__VA_ARGS__ "}, "
#define Y "y: {layout: nhwc}"

static void check_launches(int launches, const char *text)
{
    check_rewrite(NULL, "%s", text);
    assert_int_equal(check_whole_plan("cpu", text), launches);
}

/* clang-format off */
static void growing_concats_lie_in_one_another(void **state)
{
    (void)state;
    check_launches(4, GRAPH(N(conv, "x, w", a) N(conv, "a, w", c) N(concat, "a, c", ac)
        N(conv, "ac, w16", d) N(concat, "a, c, d", acd) N(conv, "acd, w24", y), Y));
    check_launches(4, GRAPH(N(conv, "x, w", a) N(conv, "a, w", c) N(concat, "c, a", ca)
        N(conv, "ca, w16", d) N(concat, "d, c, a", dca) N(conv, "dca, w24", y), Y));
    /* The earlier concat has another order, or another axis. */
    check_launches(6, GRAPH(N(conv, "x, w", a) N(conv, "a, w", c) N(concat, "c, a", ca)
        N(conv, "ca, w16", d) N(concat, "a, c, d", acd) N(conv, "acd, w24", y), Y));
    check_rewrite(NULL, GRAPH(N(exp, "x", a) N(concat, "a, x", tall, axis: 2)
        N(concat, "a, x, a", y), Y ", tall: {}"));
}

static void neighbouring_slices_join(void **state)
{
    (void)state;
#define HALVES N(conv, "x, wide", a) "{op: split, in: a, out: [p, q]}, " N(conv, "q, w", d)
    check_launches(3, GRAPH(HALVES N(concat, "p, q, d", all) N(conv, "all, w24", y), Y));
    check_launches(5, GRAPH(HALVES N(concat, "q, p, d", all) N(conv, "all, w24", y), Y));
    check_rewrite("slice", GRAPH(N(slice, "x", p, axes: 3, start: 1, end: 2)
        N(slice, "x", q, axes: 3, start: 2, end: 4) N(concat, "p, q", y, axis: 3), Y));
    check_rewrite("slice slice concat", GRAPH(N(slice, "x", p, axes: 3, start: 0, end: 4, step: 2)
        N(slice, "x", q, axes: 3, start: 2, end: 4) N(concat, "p, q", y, axis: 3), Y));
    check_rewrite("slice slice concat", GRAPH(N(slice, "x", p, axes: [2, 3], start: [0, 0], end: [1, 2])
        N(slice, "x", q, axes: [2, 3], start: [1, 2], end: [2, 4]) N(concat, "p, q", y, axis: 3), Y));
}

static void results_are_written_through_views(void **state)
{
    (void)state;
    check_launches(2, GRAPH(N(conv, "x, w", a) N(reshape, "a", p, shape: [2, 8, 15])
        N(conv, "x, w", c, stride: 2) N(reshape, "c", q, shape: [2, 8, 6])
        N(concat, "p, q", y, axis: 2), Y));
    check_rewrite(NULL, GRAPH(N(conv, "x, w", a) N(reshape, "a", p, shape: [2, 8, 15])
        N(transpose, "a", t, perm: [0, 1, 3, 2]) N(reshape, "t", q, shape: [2, 8, 15])
        N(concat, "p, q, p", y, axis: 2), Y));
}

static void scattered_rows_are_copied_only_for_several_readers(void **state)
{
    (void)state;
#define ROWS N(reshape, "live", m, shape: [16, 32]) N(transpose, "m", t) N(softmax, "t", y, axis: 1)
    check_launches(1, GRAPH(ROWS, "y: {}"));
    check_launches(3, GRAPH(ROWS N(log_softmax, "t", z, axis: 1), "y: {}, z: {}"));
}

static void convolutions_write_shuffled_pixels(void **state)
{
    (void)state;
#define UP N(conv, "x, up, b", c, pad: 1)
    for (int crd = 0; crd < 2; crd++) {
        char text[2048];
        snprintf(text, sizeof text, GRAPH(UP N(bias, "c, b", d) N(mul, "d, half", e)
            "{op: depth_to_space, in: e, out: s, block: 2, mode: %s}, " N(prelu, "s, slope", p)
            N(conv, "p, w16", y), Y), crd ? "crd" : "dcr");
        check_launches(3, text);
    }
    check_launches(3, GRAPH(N(conv, "x, up3", c) N(depth_to_space, "c", s, block: 3) N(silu, "s", y), Y));
    check_rewrite(NULL, GRAPH(UP N(depth_to_space, "c", y, block: 2), "y: {layout: nchw}"));
    /* Another reader, a constant that spans the image, filters that vary, and too few channels. */
    check_launches(2, GRAPH(UP N(depth_to_space, "c", y, block: 2), Y ", c: {layout: nhwc}"));
    check_rewrite("conv add reshape transpose reshape",
        GRAPH(UP N(add, "c, plane", d) N(depth_to_space, "d", y, block: 2), Y));
    check_rewrite("conv reshape transpose reshape", GRAPH(N(conv, "x, live", c) N(depth_to_space, "c", y, block: 2), Y));
    check_rewrite("conv reshape transpose reshape", GRAPH(N(conv, "x, wide", c) N(depth_to_space, "c", y, block: 2), Y));
}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(growing_concats_lie_in_one_another),
        cmocka_unit_test(neighbouring_slices_join),
        cmocka_unit_test(results_are_written_through_views),
        cmocka_unit_test(scattered_rows_are_copied_only_for_several_readers),
        cmocka_unit_test(convolutions_write_shuffled_pixels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
