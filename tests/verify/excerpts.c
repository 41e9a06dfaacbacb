/* Default verification follows a bounded excerpt and not the job, and still finds faults there. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "engine/plan.h"
#include "engine/verify/testbed.h"
#include "tests/support/fixture.h"

typedef struct usage {
    size_t now, peak;
    int other_kernels; /* times that a step could not be shrunk and keep its kernels */
} usage;

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    usage *used = user;
    void *memory = bytes < 1 << 29 ? aligned_alloc(alignment, bytes) : NULL;
    used->now += malloc_usable_size(memory);
    used->peak = used->now > used->peak ? used->now : used->peak;
    return memory;
}

static void release(void *user, void *memory)
{
    ((usage *)user)->now -= malloc_usable_size(memory);
    free(memory);
}

static void note(void *user, fg_log_level level, const char *message)
{
    if (level == FG_LOG_WARNING)
        fail_msg("%s", message);
    ((usage *)user)->other_kernels += strstr(message, "compiled for a smaller size") != NULL;
}

static fg_context *counting_context(usage *used)
{
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1, .user = used, .allocate = allocate,
                                                   .release = release, .log = note),
                                &context));
    return context;
}

#define IMAGE "x: {shape: [1, 64, 2160, 3840], layout: nhwc}"
#define PLANES "x: {shape: [1, 24, 2161, 3843], dtype: f16}"
#define ONE(text) "{out: y, op: " text "}"

/* Inputs, constants and nodes. Every job has a tensor of 400 MB or more. */
static const char *const jobs[][3] = {
    {IMAGE ", r: {shape: [1, 64, 2160, 3840], layout: nhwc}", "w: {shape: [64, 64, 3, 3]}",
     "{op: conv, in: [x, w], out: c, pad: 1}," ONE("add, in: [c, r]")},
    {"x: {shape: [536870912, 8, 8, 8], layout: nhwc}", "w: {shape: [8, 8, 1, 1]}",
     "{op: conv, in: [x, w], out: c}," ONE("add, in: [c, x]")},
    {PLANES, "w: {shape: [40, 24, 7, 7], dtype: f16}", ONE("conv, in: [x, w], stride: 7, pad: 2")},
    {IMAGE, "w: {shape: [64, 1, 5, 5]}",
     ONE("conv, in: [x, w], groups: 64, stride: 2, dilation: 3")},
    {"x: {shape: [1, 8, 300, 400, 500]}", "w: {shape: [8, 8, 3, 3, 3]}", ONE("conv, in: [x, w]")},
    {"x: {shape: [1, 16, 10000019], dtype: i8}", "w: {shape: [16, 16, 9], dtype: i8}",
     ONE("conv, in: [x, w]")},
    {IMAGE, "w: {shape: [64, 16, 4, 4]}", ONE("conv_transpose, in: [x, w], stride: 2, pad: 1")},
    {IMAGE, "w: {shape: [64, 8, 3, 3]}",
     ONE("conv_backward_data, in: [x, w], stride: 3, size: [6480, 11522]")},
    {IMAGE ", dy: {shape: [1, 64, 1080, 1920], layout: nhwc}", "",
     ONE("conv_backward_weights, in: [dy, x], kernel: 3, stride: 2, pad: 1")},
    {"x: {shape: [40000, 16, 14, 14]}, dy: {shape: [40000, 16, 14, 14]}", "",
     ONE("conv_backward_weights, in: [dy, x], kernel: 3, pad: 1, groups: 2")},
    {"x: {shape: [1, 3000017, 96]}", "w: {shape: [80, 96]}, b: {shape: [80]}",
     ONE("linear, in: [x, w, b]")},
    {"x: {shape: [4, 16384]}, w: {shape: [50257, 16384]}", "", ONE("linear, in: [x, w]")},
    {PLANES, "", ONE("max_pool, in: x, kernel: 3, stride: 2, ceil_mode: true")},
    {IMAGE, "", ONE("global_avg_pool, in: x")},
    {"x: {shape: [1000000007]}", "", "{op: cummax, in: x, out: [v, y], reverse: true}"},
    {"x: {shape: [100003, 5000]}", "", ONE("cumsum, in: x, axis: 0")},
    {"x: {shape: [3, 200000001]}", "", ONE("softmax, in: x")},
    {"q: {shape: [2, 8, 100003, 64], dtype: f16}, k: {shape: [2, 2, 131072, 64], dtype: f16},"
     "m: {shape: [100003, 131072], dtype: bool}",
     "", ONE("attention, in: [q, k, k, m], causal: true")},
    {PLANES ", b: {shape: [3843]}", "", ONE("mul, in: [x, b]")},
    {"x: {shape: [3, 50, 7], strides: [3000000000, 4000001, 1]}", "", ONE("relu, in: x")},
    {IMAGE, "", ONE("reshape, in: x, shape: [64, -1]")},
    {"x: {shape: [300000000]}, z: {shape: [100000001]}", "", ONE("concat, in: [x, z], axis: 0")},
    /* The convolutions write into their slices of the result. */
    {IMAGE, "w: {shape: [32, 64, 1, 1]}, v: {shape: [16, 64, 1, 1]}",
     "{op: conv, in: [x, w], out: a}, {op: conv, in: [x, v], out: b}," ONE("concat, in: [a, b]")},
    {"x: {shape: [1, 16, 4320, 7680], dtype: bf16, layout: nhwc}",
     "e: {shape: [96, 16, 1, 1], dtype: bf16}, d: {shape: [96, 1, 3, 3], dtype: bf16},"
     "p: {shape: [24, 96, 1, 1], dtype: bf16}",
     "{op: conv, in: [x, e], out: a}, {op: conv, in: [a, d], out: b, groups: 96, stride: 2, pad: "
     "1}," ONE("conv, in: [b, p]")},
    {IMAGE, "w: {shape: [32, 64, 3, 3]}, v: {shape: [16, 32, 3, 3]}",
     "{op: conv, in: [x, w], out: a, stride: 2}, {op: max_pool, in: a, out: b, kernel: 3, stride: "
     "2}," ONE("conv, in: [b, v], pad: 1")},
};

static fg_plan *plan_job(fg_context *context, const fg_plan_options *options, int job)
{
    char text[GRAPH_TEXT_BYTES];
    snprintf(text, sizeof text, "inputs: {%s}\nconstants: {%s}\nnodes: [%s]\noutputs: [y]",
             jobs[job][0], jobs[job][1], jobs[job][2]);
    return plan_graph(context, options, text);
}

static void memory_follows_the_excerpt(void **state)
{
    (void)state;
    for (int job = 0; job < FG_COUNT(jobs); job++) {
        usage used = {0};
        fg_context *context = counting_context(&used);
        bool chain = job == FG_COUNT(jobs) - 1;
        fg_plan *plan = plan_job(
            context, FG_PLAN_OPTIONS(.device = "cpu", .solver = chain ? "chain" : NULL), job);
        assert_true(fg_plan_step(plan, 0)->verified);
        if (used.peak > 48 << 20 || used.other_kernels)
            fail_msg("%zu bytes at the peak for %s", used.peak, jobs[job][2]);
        fg_plan_destroy(&plan);
        fg_context_destroy(&context);
    }
}

/* Opening a testbed compiles and runs nothing, so the host's memory can stand in for a GPU's. */
static void gpu_steps_shrink_too(void **state)
{
    (void)state;
    require_simulator();
    static const char *const targets[] = {"sm_90", "gfx942"};
    for (int i = 0; i < FG_COUNT(targets) * FG_COUNT(jobs); i++) {
        const char *target = targets[i / FG_COUNT(jobs)];
        int job = i % FG_COUNT(jobs);
        usage used = {0};
        fg_context *context = counting_context(&used);
        fg_device *device;
        assert_ok(fg_device_get(context, device_for(target), &device));
        fg_plan *plan = plan_job(context, FG_PLAN_OPTIONS(.target = target), job);
        for (int step = 0; step < plan->schedule.step_count; step++) {
            if (!plan->schedule.steps[step].parts.count)
                continue;
            fg_testbed testbed;
            fg_status status = fg_testbed_open(&testbed, device, NULL, &plan->schedule,
                                               &plan->schedule.steps[step], true, NULL);
            if (status != FG_OK || testbed.bytes > 1 << 28 || used.other_kernels)
                fail_msg("%s on %s: %zu bytes, with %d cuts to other kernels, for %s",
                         fg_plan_step(plan, step)->solver, target, testbed.bytes,
                         used.other_kernels, jobs[job][2]);
            fg_testbed_close(&testbed);
        }
        fg_plan_destroy(&plan);
        fg_context_destroy(&context);
    }
}

/* ---- Solvers that misbehave ---- */

typedef enum quirk { RAGGED_EDGE, SIZE_IN_KERNEL, NEEDS_WIDTH } quirk;

static quirk planted;
static fg_solver quirky;
static const fg_solver *plain;

static bool holds(const fg_task *task, const fg_config *config)
{
    (void)config;
    return planted != NEEDS_WIDTH || task->problem->shape[FG_AXIS_W] >= 1000;
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    fg_problem problem = *task->problem;
    fg_task own = *task;
    own.solver = plain;
    own.problem = &problem;
    assert_true(holds(task, config));
    /* The last column is taken for padding, if it is alone in a tile of 16. */
    if (planted == RAGGED_EDGE && problem.shape[FG_AXIS_W] % 16 == 1)
        problem.conv.window.input[2]--;
    plain->build(&own, config, recipe);
    if (planted == SIZE_IN_KERNEL)
        fg_text_add(&recipe->last->prelude, "%lld", (long long)fg_problem_count(&problem));
}

static const fg_solver *only_quirky(int index) { return index ? NULL : &quirky; }

static fg_status plan_quirky(quirk chosen, int width, usage *used)
{
    planted = chosen;
    plain = fg_solver_find(&(fg_request){.solver_at = fg_solver_at}, "cpu_conv_plain");
    quirky = *plain;
    quirky.build = build;
    quirky.holds = holds;
    fg_context *context;
    assert_ok(fg_context_create(
        FG_CONTEXT_OPTIONS(.threads = 1, .user = used, .allocate = allocate, .release = release),
        &context));
    context->solver_at = only_quirky;
    fg_graph *graph = parse_graph(context,
                                  "inputs: {x: {shape: [1, 2, 90000, %d]}}\n"
                                  "constants: {w: {shape: [2, 2, 3, 3]}}\n"
                                  "nodes: [{op: conv, in: [x, w], out: y, pad: 1}]\noutputs: [y]",
                                  width);
    fg_plan *plan;
    fg_status status = fg_plan_create(graph, FG_PLAN_OPTIONS(.device = "cpu"), &plan);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
    assert_in_range(used->peak, 1, 48 << 20);
    return status;
}

static void a_fault_at_a_ragged_edge_is_found_in_the_excerpt(void **state)
{
    (void)state;
    assert_refused(plan_quirky(RAGGED_EDGE, 3841, &(usage){0}), FG_ERROR_VERIFY, "are wrong");
    assert_ok(plan_quirky(RAGGED_EDGE, 3842, &(usage){0}));
}

static void a_step_that_resists_is_still_bounded(void **state)
{
    (void)state;
    assert_ok(plan_quirky(NEEDS_WIDTH, 50000, &(usage){0}));
    assert_ok(plan_quirky(SIZE_IN_KERNEL, 3840, &(usage){0}));
}

static int pick(uint64_t *seed, int least, int most)
{
    return least + (int)fg_random_below(seed, most - least + 1);
}

/* A cut that broke the relation between a window and its tensors would raise an alarm. */
static void random_windows_raise_no_alarm(void **state)
{
    (void)state;
    static const char *const nodes[] = {"conv, in: [x, w]", "conv_transpose, in: [x, w]",
                                        "avg_pool, in: x, kernel: 3, count_pad: true"};
    uint64_t seed = 3;
    usage used = {0};
    fg_context *context = counting_context(&used);
    for (int draw = 0; draw < 36; draw++) {
        static const int ranges[][2] = {{1, 3}, {1, 70}, {9, 3000}, {200, 3000}, {1, 5},
                                        {1, 3}, {1, 3},  {0, 2},    {0, 2}};
        int sizes[FG_COUNT(ranges)];
        for (int i = 0; i < FG_COUNT(ranges); i++)
            sizes[i] = pick(&seed, ranges[i][0], ranges[i][1]);
        bool common = draw % 2;
        char text[GRAPH_TEXT_BYTES];
        snprintf(text, sizeof text,
                 "dims: {n: %d, c: %d, h: %d, w: %d, r: %d}\n"
                 "inputs: {x: {shape: [n, c, h, w], layout: %s}}\n"
                 "constants: {w: {shape: [c, c, r, r]}}\n"
                 "nodes: [{op: %s, out: y, stride: [%d, %d], pad: [%d, 1, 0, %d]}]\noutputs: [y]",
                 sizes[0], sizes[1], sizes[2], sizes[3], common ? 3 : sizes[4],
                 draw & 4 ? "nchw" : "nhwc", nodes[draw % 3], common ? 1 : sizes[5],
                 common ? 1 : sizes[6], sizes[7], sizes[8]);
        fg_plan *plan = plan_graph(context, FG_PLAN_OPTIONS(.device = "cpu"), text);
        fg_plan_destroy(&plan);
    }
    assert_in_range(used.peak, 1, 48 << 20);
    fg_context_destroy(&context);
}

/* Channels are the longest axis here, and so the first that a cut would take. */
static void wide_layers_raise_no_alarm(void **state)
{
    (void)state;
    static const int groups[] = {1, 2, 7, 84, 672};
    usage used = {0};
    fg_context *context = counting_context(&used);
    for (int draw = 0; draw < 4 * FG_COUNT(groups); draw++) {
        char text[GRAPH_TEXT_BYTES];
        snprintf(text, sizeof text,
                 "inputs: {x: {shape: [1, 672, 40, 40], layout: %s}}\n"
                 "constants: {w: {shape: [672, %d, 1, 3]}, b: {shape: [672]}}\n"
                 "nodes: [{op: %s, in: [x, w, b], out: c, groups: %d},"
                 "{op: hardswish, in: c, out: h}, {op: global_avg_pool, in: h, out: m},"
                 "{op: mul, in: [h, m], out: y}]\noutputs: [y]",
                 draw & 1 ? "nchw" : "nhwc", 672 / groups[draw / 4],
                 draw & 2 ? "conv_transpose" : "conv", groups[draw / 4]);
        fg_plan *plan = plan_graph(context, FG_PLAN_OPTIONS(.device = "cpu"), text);
        fg_plan_destroy(&plan);
    }
    fg_context_destroy(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_follows_the_excerpt),
        cmocka_unit_test(gpu_steps_shrink_too),
        cmocka_unit_test(a_fault_at_a_ragged_edge_is_found_in_the_excerpt),
        cmocka_unit_test(a_step_that_resists_is_still_bounded),
        cmocka_unit_test(random_windows_raise_no_alarm),
        cmocka_unit_test(wide_layers_raise_no_alarm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
