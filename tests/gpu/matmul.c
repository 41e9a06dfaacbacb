/* Matrix products in the simulator, at 32 and 64 lanes. Each case is a kernel of its own.
 * An argument gives the number of random problems. */
#include <stdlib.h>

#include "engine/plan.h"
#include "tests/support/fixture.h"
#include "tests/support/products.h"

#define TILED(target, ...) (&(check_options){target, "gpu_matmul_tiled", __VA_ARGS__})
#define HOPPER (&(check_options){"sm_90", "gpu_matmul_hopper"})
#define DOTS(target, ...) (&(check_options){target, "gpu_matmul_dots", __VA_ARGS__})

/* `operands` names a or its transpose at, and b or bt. Both have rank 3. */
static void check_product(const check_options *options, const char *a, const char *b,
                          const char *operands)
{
    check_graph(options,
                "inputs: {a: {%s}, b: {%s}}\n"
                "nodes: [{op: transpose, in: a, out: at, perm: [0, 2, 1]},\n"
                "        {op: transpose, in: b, out: bt, perm: [0, 2, 1]},\n"
                "        {op: matmul, in: [%s], out: y}]\n"
                "outputs: [y]\n",
                a, b, operands);
}

static void aligned_operands_in_each_orientation(void **state)
{
    (void)state;
    check_product(TILED("sm_90", .every_config = true), "shape: [2, 133, 72], dtype: f16",
                  "shape: [2, 72, 136], dtype: f16", "a, b");
    check_product(TILED("gfx942", .every_config = true), "shape: [1, 88, 136], dtype: bf16",
                  "shape: [2, 131, 88], dtype: bf16", "at, bt");
    check_product(TILED("sm_80"), "shape: [3, 36, 164]", "shape: [3, 164, 44]", "a, b");
    check_product(TILED("gfx1100"), "shape: [2, 144, 48], dtype: u8",
                  "shape: [2, 144, 80], dtype: i8", "at, b");
}

static void batches_on_hopper(void **state)
{
    (void)state;
    check_product(HOPPER, "shape: [3, 72, 136], dtype: f16", "shape: [3, 72, 88], dtype: f16",
                  "at, b");
    check_product(HOPPER, "shape: [1, 75, 144], dtype: u8", "shape: [3, 44, 144], dtype: i8",
                  "a, bt");
    /* The heads of the result lie side by side, and every batch has the same mask. */
    check_graph(
        HOPPER,
        "inputs: {a: {shape: [2, 3, 21, 50], dtype: f16}, b: {shape: [2, 3, 50, 13], dtype: f16},\n"
        "         m: {shape: [3, 21, 13], dtype: f16}}\n"
        "nodes: [{op: matmul, in: [a, b], out: p}, {op: add, in: [p, m], out: q},\n"
        "        {op: transpose, in: q, out: y, perm: [0, 2, 1, 3]}]\n"
        "outputs: [y]\n");
}

static void ragged_and_mixed_operands(void **state)
{
    (void)state;
    check_product(TILED("gfx1201", .wide_offsets = true), "shape: [2, 37, 67], dtype: f16",
                  "shape: [2, 67, 45], dtype: f16", "a, b");
    check_product(TILED("gfx803"), "shape: [2, 139, 35], dtype: f16", "shape: [2, 33, 139]",
                  "at, bt");
    check_product(TILED("sm_90"), "shape: [2, 21, 70], dtype: i8", "shape: [2, 70, 19], dtype: u8",
                  "a, b");
}

static void few_tiles_split_a_long_sum(void **state)
{
    (void)state;
    check_product(TILED("sm_90", .every_config = true), "shape: [2, 37, 601]",
                  "shape: [2, 21, 601]", "a, bt");
    check_product(TILED("gfx908"), "shape: [1, 9001, 20], dtype: i8",
                  "shape: [2, 9001, 19], dtype: i8", "at, b");
}

static void heads_of_one_projection_with_a_mask(void **state)
{
    (void)state;
    check_graph(
        TILED("gfx90a"),
        "inputs: {x: {shape: [2, 40, 6, 16]}, mask: {shape: [2, 1, 1, 40]}}\n"
        "nodes: [{op: split, in: x, out: [q, k], axis: 2},\n"
        "        {op: transpose, in: q, out: qt, perm: [0, 2, 1, 3]},\n"
        "        {op: transpose, in: k, out: kt, perm: [0, 2, 3, 1]},\n"
        "        {op: matmul, in: [qt, kt], out: s}, {op: add, in: [s, mask], out: t},\n"
        "        {op: tanh, in: t, out: u}, {op: transpose, in: u, out: y, perm: [0, 3, 1, 2]}]\n"
        "outputs: [y, s]\n");
}

/* f32 runs as three TF32 products here, whose parts must not turn an infinity into NaN. */
static void infinities_are_kept(void **state)
{
    (void)state;
    for (int side = 0; side < 2; side++)
        check_graph(TILED("sm_90"),
                    "inputs: {x: {shape: [2, 2, 2]}}\n"
                    "constants: {c: {shape: [2, 2, 2], values: [.inf, 1, 2, 3, 1, 0, 5, -.inf]}}\n"
                    "nodes: [{op: matmul, in: [%s], out: y}]\noutputs: [y]\n",
                    side ? "x, c" : "c, x");
}

static void single_rows_and_integers(void **state)
{
    (void)state;
    check_product(DOTS("sm_90", .every_config = true), "shape: [3, 1, 1096], dtype: f16",
                  "shape: [3, 7, 1096], dtype: f16", "a, bt");
    check_product(DOTS("gfx908"), "shape: [2, 1, 4501]", "shape: [2, 4501, 37]", "a, b");
    check_product(DOTS("gfx906"), "shape: [50, 3, 19], dtype: i64", "shape: [1, 19, 3], dtype: i64",
                  "a, b");
}

static void weights_on_either_side_are_a_convolution(void **state)
{
    (void)state;
    for (int side = 0; side < 2; side++)
        check_graph(&(check_options){side ? "sm_90" : "gfx942", "gpu_gemm_tiled", .steps = 1},
                    "inputs: {x: {shape: [2, 40, 40], dtype: f16}}\n"
                    "constants: {w: {shape: [40, 40], dtype: f16}, b: {shape: [40], dtype: f16}}\n"
                    "nodes: [{op: matmul, in: [%s], out: p}, {op: add, in: [p, b], out: y}]\n"
                    "outputs: [y]\n",
                    side ? "x, w" : "w, x");
}

static int random_problems = 3;

static void any_product_is_computed(void **state)
{
    (void)state;
    static const char *const targets[] = {"sm_90", "gfx942", "gfx1100", "gfx906"};
    static const char *const solvers[] = {"gpu_matmul_tiled", "gpu_matmul_dots", "gpu_gemm_tiled"};
    uint64_t seed = 16;
    for (int problem = 0; problem < random_problems; problem++) {
        char text[TEXT_BYTES];
        draw_product(&seed, text);
        int ran = 0;
        for (int i = 0; i < FG_COUNT(solvers) && (i < 2 || !ran); i++)
            ran += check_graph(&(check_options){targets[problem % FG_COUNT(targets)], solvers[i],
                                                .may_not_fit = true},
                               "%s", text);
        if (!ran)
            fail_msg("no solver took\n%s", text);
    }
}

/* Adds the keys of the plan's kernels and packings to a set. */
static void note_launches(const fg_plan *plan, fg_hash *known, int room, int *count)
{
    for (int i = 0; i < plan->schedule.step_count; i++) {
        for (fg_walk walk = {&plan->schedule.steps[i]}; fg_walk_next(&walk);) {
            fg_hash key = fg_launch_key(walk.launch);
            if (walk.launch->once)
                key = fg_hash_bytes(key, walk.launch->parameters, walk.launch->parameter_bytes);
            int place = 0;
            while (place < *count && !fg_hash_equal(known[place], key))
                place++;
            assert_true(place < room);
            known[place] = key;
            *count += place == *count;
        }
    }
}

/* The kernels and packings that lengths from 2 to 101, at three batch sizes, add to a plan's. */
static int count_further_launches(const char *target, const char *nodes)
{
    char text[1024];
    snprintf(text, sizeof text,
             "dims: {n: 1, length: 64}\n"
             "inputs: {x: {shape: [n, length, 384], dtype: f16}}\n"
             "constants: {w: {shape: [384, 384], dtype: f16}, b: {shape: [384], dtype: f16}}\n"
             "nodes: [%s]\noutputs: [y]\n",
             nodes);
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = target), text);
    fg_hash known[64];
    int count = 0;
    note_launches(plan, known, FG_COUNT(known), &count);
    int planned = count;
    for (int length = 2; length <= 101; length++) {
        fg_plan *resized;
        fg_dimension dims[] = {{"n", 1 + length % 3}, {"length", length}, {NULL}};
        assert_ok(fg_plan_resize(plan, dims, &resized));
        note_launches(resized, known, FG_COUNT(known), &count);
        fg_plan_destroy(&resized);
    }
    fg_plan_destroy(&plan);
    return count - planned;
}

static void lengths_share_their_kernels(void **state)
{
    (void)state;
    static const char *const targets[] = {"sm_90", "gfx942"};
    for (int i = 0; i < FG_COUNT(targets); i++) {
        assert_int_equal(count_further_launches(targets[i], "{op: matmul, in: [x, w], out: p},"
                                                            "{op: add, in: [p, b], out: y}"),
                         0);
        /* Rows of scores that are not aligned take other kernels, and on Hopper a copy. */
        assert_in_range(count_further_launches(targets[i],
                                               "{op: transpose, in: x, out: t, perm: [0, 2, 1]},"
                                               "{op: matmul, in: [x, t], out: s},"
                                               "{op: matmul, in: [s, x], out: y}"),
                        0, i ? 2 : 7);
    }
}

int main(int count, char **arguments)
{
    if (count > 1)
        random_problems = (int)strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aligned_operands_in_each_orientation),
        cmocka_unit_test(batches_on_hopper),
        cmocka_unit_test(ragged_and_mixed_operands),
        cmocka_unit_test(few_tiles_split_a_long_sum),
        cmocka_unit_test(heads_of_one_projection_with_a_mask),
        cmocka_unit_test(infinities_are_kept),
        cmocka_unit_test(single_rows_and_integers),
        cmocka_unit_test(any_product_is_computed),
        cmocka_unit_test(lengths_share_their_kernels),
        cmocka_unit_test(weights_on_either_side_are_a_convolution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
