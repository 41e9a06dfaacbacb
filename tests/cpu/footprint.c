/* What the CPU's kernels take: stack, floating-point state, workspace and packed weights. */
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/cpu/bare.h"

enum { STACK_BYTES = 1 << 20, PAINT = 0xa5 };
enum { MOST_STACK = 60 << 10 }; /* a run is promised to fit in 64 KiB */

typedef struct painted_run {
    fg_execution *execution;
    fg_status status;
    uintptr_t top;
    int rounding; /* after the run */
} painted_run;

static void *run_on_paint(void *argument)
{
    painted_run *run = argument;
    run->top = (uintptr_t)__builtin_frame_address(0);
    fesetround(FE_UPWARD);
    run->status = fg_execution_run(run->execution, NULL);
    run->rounding = fegetround();
    return NULL;
}

static size_t stack_of_run(fg_execution *execution)
{
    unsigned char *stack = memset(aligned_alloc(4096, STACK_BYTES), PAINT, STACK_BYTES);
    painted_run run = {execution};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, STACK_BYTES), 0);
    assert_int_equal(pthread_create(&thread, &attributes, run_on_paint, &run), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(run.status, FG_OK);
    assert_int_equal(run.rounding, FE_UPWARD);
    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    size_t used = run.top - (uintptr_t)(stack + untouched);
    free(stack);
    return used;
}

/* Each anchor has a program after it that takes all the stack that programs may. */
static void kernels_fit_a_small_stack(void **state)
{
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
    skip();
#endif
    static const char *const cases[][3] = {
        {"cpu_implicit_gemm", "[1, 16, 24, 24]}, w: {shape: [64, 16, 3, 3]", "conv, in: [x, w]"},
        {"cpu_implicit_gemm", "[1, 16, 8, 10]}, w: {shape: [64, 16, 3, 3]", "conv, in: [x, w]"},
        {"cpu_winograd_fused", "[1, 20, 24, 24]}, w: {shape: [64, 20, 5, 5]", "conv, in: [x, w]"},
        {"winograd_multipass", "[1, 3, 24, 24]}, w: {shape: [130, 3, 3, 3]", "conv, in: [x, w]"},
        {"cpu_depthwise", "[1, 600, 4, 12]}, w: {shape: [600, 1, 3, 3]",
         "conv, in: [x, w], groups: 600"},
        {"cpu_pool", "[1, 64, 40, 40]", "avg_pool, in: x, kernel: 2"},
        {"cpu_pool_planes", "[1, 4, 40, 40]", "avg_pool, in: x, kernel: 2"},
        {"cpu_conv_planes", "[1, 2, 40, 40]}, w: {shape: [4, 2, 3, 3]", "conv, in: [x, w]"},
        {"cpu_conv_pointwise", "[1, 20, 40, 41]}, w: {shape: [14, 20, 1, 1]", "conv, in: [x, w]"},
        {"cpu_conv_dots", "[1, 32, 9, 90], layout: channels_last}, w: {shape: [4, 32, 3, 3]",
         "conv, in: [x, w]"},
        {"cpu_winograd_sequence",
         "[1, 32, 400], layout: channels_last}}\nconstants: {w: {shape: [64, 32, 7]",
         "conv, in: [x, w]"},
        {"cpu_softmax", "[100, 200]", "softmax, in: x, axis: 0"},
        {"cpu_scan_rows", "[200, 100]", "cumsum, in: x, axis: 1"},
        {"cpu_scan_along", "[2, 9000]", "cumsum, in: x, axis: 1"},
        {"cpu_scan_across", "[9, 2000]", "cumsum, in: x, axis: 0"},
        {"cpu_scan_across", "[9, 2000]", "recurrence, in: [x, x], axis: 0"},
        {"cpu_elementwise", "[9000]", "neg, in: x"}};
    for (int i = 0; i < LEVEL_COUNT * FG_COUNT(cases); i++) {
        const char *const *given = cases[i / LEVEL_COUNT];
        fg_context *context;
        assert_ok(fg_context_create(
            FG_CONTEXT_OPTIONS(.threads = 1, .masked_cpu_features = level_mask(i % LEVEL_COUNT)),
            &context));
        char text[600];
        snprintf(text, sizeof text,
                 "inputs: {x: {shape: %s}}\n"
                 "nodes: [{op: %s, out: a}, {op: softplus, in: a, out: b}, "
                 "{op: silu, in: a, out: c}, {op: mul, in: [b, c], out: y}]\noutputs: [y]",
                 given[1], given[2]);
        fg_plan *plan = plan_graph(
            context,
            FG_PLAN_OPTIONS(.device = "cpu", .solver = given[0], .verification = FG_VERIFY_OFF),
            text);
        runner run = runner_open(plan);
        ((float *)run.memory[0])[0] = 1e30f; /* so that Winograd takes both routes */
        size_t used = stack_of_run(run.execution);
        if (used > MOST_STACK)
            fail_msg("%s takes %zu bytes of stack", given[0], used);
        runner_close(&run);
        fg_plan_destroy(&plan);
        fg_context_destroy(&context);
    }
}

static const fg_launch *build_packing(const bare_shape *shape, const fg_solver *solver,
                                      fg_config *config, fg_arena *arena)
{
    static bare_conv bare;
    bare_pose(shape, &bare);
    fg_target target = bare_target(LEVEL_COUNT - 1);
    fg_task task = {solver, &bare.problem, &target, FG_MATH_DEFAULT, INT64_MAX};
    fg_config configs[FG_MAX_CONFIGS] = {0};
    if (solver->anchor != FG_ANCHOR_CONV || solver->gpu || !solver->configs ||
        !solver->applies(&task, &(fg_reason){0}))
        return NULL;
    assert_true(solver->configs(&task, configs) > 0);
    if (config->values[0] < 0)
        *config = configs[0];
    fg_recipe recipe = {arena};
    solver->build(&task, config, &recipe);
    assert_true(!recipe.failed && recipe.first->once);
    return recipe.first;
}

/* Plans share a packing if its launch is the same. */
static void packings_do_not_depend_on_batch_or_image(void **state)
{
    (void)state;
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_arena arena = {.host = fg_context_host(context)};
    const fg_solver *solver;
    int compared = 0;
    for (int i = 0; (solver = fg_solver_at(i / 4)); i++) {
        int channels = i % 2 ? 1 : 24;
        bare_shape small = {1, 20, channels, channels, {9, 8}, {3, 3}, {1, 1}, {1, 1}, i / 2 % 2};
        bare_shape large = small;
        large.batch = 8;
        large.input[0] = large.input[1] = 30;
        fg_config config = {{-1}};
        const fg_launch *a = build_packing(&small, solver, &config, &arena);
        const fg_launch *b = build_packing(&large, solver, &config, &arena);
        for (; a && a->once; a = a->next, b = b->next, compared++) {
            assert_true(a->items == b->items && a->parameter_bytes == b->parameter_bytes);
            assert_memory_equal(a->parameters, b->parameters, a->parameter_bytes);
        }
    }
    assert_true(compared >= 56);
    fg_arena_release(&arena);
    fg_context_destroy(&context);
}

static void a_large_input_is_not_converted_whole(void **state)
{
    (void)state;
    static const char *const shapes[][2] = {{"16, 64, 1024, 2048", "1, 64, 3, 3"},
                                            {"1, 512, 4000000", "1, 512, 7"},
                                            {"1, 32, 300, 512, 512", "1, 32, 3, 3, 3"}};
    for (int i = 0; i < 2 * FG_COUNT(shapes); i++) {
        fg_context *context;
        assert_ok(fg_context_create(
            FG_CONTEXT_OPTIONS(.threads = 16, .parallel_for = parallel_for_threads), &context));
        char text[400];
        snprintf(text, sizeof text,
                 "inputs: {x: {shape: [%s], dtype: f16, layout: channels_%s}}\n"
                 "constants: {w: {shape: [%s], dtype: f16}}\n"
                 "nodes: [{op: conv, in: [x, w], out: y, stride: 2}]\noutputs: [y]",
                 shapes[i / 2][0], i % 2 ? "last" : "first", shapes[i / 2][1]);
        fg_plan *plan = plan_graph(
            context, FG_PLAN_OPTIONS(.device = "cpu", .verification = FG_VERIFY_OFF), text);
        assert_in_range(fg_plan_workspace_bytes(plan), 1, 65 << 20);
        fg_plan_destroy(&plan);
        fg_context_destroy(&context);
    }
}

/* A workspace limit makes the slices small. */
static void slices_join_up(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"conv", "5, 16, 20, 20", "8, 16, 3, 3", "pad: 1"},
        {"conv", "2, 12, 61, 70", "6, 6, 5, 3", "pad: [7, 1], stride: [2, 1], groups: 2"},
        {"conv", "1, 8, 9001", "3, 8, 9", "pad: 900, dilation: 3"},
        {"conv", "1, 4, 19, 30, 31", "5, 4, 3, 2, 3", "pad: 1, stride: [1, 2, 1]"},
        {"conv_transpose", "2, 16, 40, 37", "16, 4, 4, 4", "pad: 1, stride: 2"}};
    for (int i = 0; i < FG_COUNT(cases); i++)
        check_graph(&(check_options){.where = "cpu",
                                     .solver = "cpu_implicit_gemm",
                                     .every_config = true,
                                     .workspace_limit = 80000},
                    "inputs: {x: {shape: [%s], dtype: f16}}\n"
                    "constants: {w: {shape: [%s], dtype: f16}}\n"
                    "nodes: [{op: %s, in: [x, w], out: a, %s}, {op: relu, in: a, out: y}]\n"
                    "outputs: [a, y]",
                    cases[i][1], cases[i][2], cases[i][0], cases[i][3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_fit_a_small_stack),
                                       cmocka_unit_test(packings_do_not_depend_on_batch_or_image),
                                       cmocka_unit_test(a_large_input_is_not_converted_whole),
                                       cmocka_unit_test(slices_join_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
