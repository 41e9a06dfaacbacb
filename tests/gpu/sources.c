/* What a GPU kernel's source, and a packing, may depend on. It needs no device and no compiler. */
#include <stdio.h>
#include <string.h>

#include "engine/plan.h"
#include "tests/support/fixture.h"

enum { MOST_SOLVERS = 128, CONFIGS_TRIED = 4 };

#define X(channels, more) "inputs: {x: {shape: [n, " #channels ", h, w], " more "}}\n"
#define HALF_LAST "dtype: f16, layout: nhwc"
#define W(name, shape) #name ": {shape: [" shape "], dtype: f16}, "
#define ONE(op, more) "nodes: [{op: " op ", in: x, out: y" more "}]\n"
#define CONV(more) "nodes: [{op: conv, in: [x, a], out: y" more "}]\n"
#define BATCHNORM(shape, mode)       \
    "constants: {p: {shape: [" shape \
    "]}}\nnodes: [{op: batchnorm, in: [x, p, p, p, p], out: y, mode: " mode "}]\n"
#define TRAINING(shape, node) \
    "constants: {p: {shape: [" shape "]}}\nnodes: [{op: batchnorm_" node ", out: y}]\n"

typedef struct example {
    const char *text;
    bool any_batch; /* every solver's kernels serve any batch */
    bool any_size;  /* and any other size */
} example;

static const example examples[] = {
    {X(64, HALF_LAST) "constants: {" W(a, "64, 64, 3, 3") "}\n" CONV(", pad: 1"), true},
    {X(32, "dtype: f32") "constants: {a: {shape: [64, 32, 3, 3]}}\n" CONV(", pad: 1"), true},
    {X(3, "dtype: f16") "constants: {" W(a, "64, 3, 7, 7") "}\n" CONV(", pad: 3, stride: 2"), true},
    {X(3, "dtype: f16") "constants: {" W(
         a, "64, 3, 7, 7") "}\n"
                           "nodes: [{op: conv, in: [x, a], out: c, pad: 3, stride: 2},\n"
                           "        {op: max_pool, in: c, out: y, kernel: 3, stride: 2, pad: 1}]\n",
     true},
    {X(96, HALF_LAST) "constants: {" W(a, "96, 1, 3, 3") "}\n" CONV(", pad: 1, groups: 96"), true},
    {X(128, "dtype: f16") "constants: {" W(a, "128, 16, 3, 3") "}\n" CONV(", pad: 1, groups: 8"),
     true},
    {X(32, HALF_LAST) "constants: {" W(a, "192, 32, 1, 1")
         W(b, "192, 1, 3, 3") "}\n"
                              "nodes: [{op: conv, in: [x, a], out: c}, {op: conv, in: [c, b], out: "
                              "y, pad: 1, groups: 192}]\n",
     true},
    {X(32, HALF_LAST) "constants: {" W(a, "192, 32, 1, 1") W(b, "192, 1, 3, 3")
         W(c, "32, 192, 1, 1") "}\n"
                               "nodes: [{op: conv, in: [x, a], out: d}, {op: conv, in: [d, b], "
                               "out: e, pad: 1, groups: 192},\n"
                               "        {op: conv, in: [e, c], out: y}]\n",
     true},
    {X(64, HALF_LAST) "constants: {" W(a, "256, 64, 1, 1")
         W(b, "64, 256, 1, 1") "}\n"
                               "nodes: [{op: conv, in: [x, a], out: c}, {op: conv, in: [c, b], "
                               "out: y}]\n",
     true},
    {X(64, HALF_LAST) ONE("global_avg_pool", ""), true},
    {X(64, "dtype: f32") ONE("relu", ""), true},
    {"inputs: {x: {shape: [n, 2, h, 64], dtype: f16}, m: {shape: [n, 1, h, h]}}\n"
     "nodes: [{op: attention, in: [x, x, x, m], out: y}]\n",
     true, true},
    /* At a batch of 1 these have an axis fewer. */
    {X(64, HALF_LAST) ONE("resize", ", scales: [1, 1, 2, 2], mode: linear")},
    {"inputs: {i: {shape: [n, h], dtype: i64}}\nconstants: {" W(
        a, "99, 64") "}\n"
                     "nodes: [{op: gather, in: [a, i], out: y}]\n"},
    {X(32, "dtype: f32") "constants: {a: {shape: [64, 32, 1, 1]}}\n" CONV("")},
    {X(64, "dtype: f32") BATCHNORM("64", "spatial")},
    {"inputs: {x: {shape: [n, 64, 9, 9]}}\n" BATCHNORM("64, 9, 9", "per_activation")},
    {X(64, HALF_LAST) TRAINING("64", "train, in: [x, p, p]")},
    {X(64, HALF_LAST) "constants: {" W(
        a, "64, 64, 3, 3") "p: {shape: [64]}}\n"
                           "nodes: [{op: conv, in: [x, a], out: c, pad: 1}, {op: batchnorm_train, "
                           "in: [c, p, p], out: y}]\n"},
    {X(64, HALF_LAST) TRAINING("64", "backward, in: [x, x, p, p, p]")},
    {"inputs: {x: {shape: [n, 64]}}\n" TRAINING("64",
                                                "train, in: [x, p, p], mode: per_activation")},
    {"inputs: {x: {shape: [n, 64]}}\n" TRAINING(
        "64", "backward, in: [x, x, p, p, p], mode: per_activation")},
    {X(64, "dtype: f32") ONE("softmax", ", axis: 1")},
    {X(64, HALF_LAST) ONE("instance_norm", "")},
    {X(64, "dtype: f32") ONE("reduce_max", ", axes: [2, 3]")},
    {X(64, "dtype: f32") ONE("cumsum", "")},
    {X(640, "dtype: f32") ONE("cumsum", ", axis: 1")},
    {"inputs: {x: {shape: [n, h, 8192]}}\n" ONE("cumsum", "")},
    {"inputs: {x: {shape: [n, 3, h, w], dtype: f16}, v: {shape: [n, 3, w, 64], dtype: f16}}\n"
     "nodes: [{op: matmul, in: [x, v], out: y}]\n",
     true},
    /* Its phases' results are put in place by maps. */
    {X(64, HALF_LAST) "constants: {" W(
        a, "64, 64, 1, 1") "}\n"
                           "nodes: [{op: conv_transpose, in: [x, a], out: y, stride: 2}]\n"}};

static fg_context *context;

/* NULL unless the graph is one step of that solver. */
static fg_plan *plan_at(const example *given, const char *target, const fg_solver *solver,
                        const int size[3])
{
    char text[2048];
    snprintf(text, sizeof text, "fusegraph: 1\ndims: {n: %d, h: %d, w: %d}\n%soutputs: [y]\n",
             size[0], size[1], size[2], given->text);
    fg_graph *graph;
    fg_plan *plan = NULL;
    assert_ok(fg_graph_parse(context, text, strlen(text), "example",
                             FG_LOAD_OPTIONS(.allow_missing_data = true), &graph));
    const char *others[MOST_SOLVERS] = {0};
    for (int i = 0, count = 0; fg_solver_at(i); i++)
        if (fg_solver_at(i) != solver &&
            (solver->anchor != FG_ANCHOR_CHAIN || !strcmp(fg_solver_at(i)->algorithm, "direct")))
            others[count++] = fg_solver_at(i)->name;
    fg_status status = fg_plan_create(
        graph, FG_PLAN_OPTIONS(.target = target, .solver = solver->name, .disabled = others),
        &plan);
    fg_graph_destroy(&graph);
    if (status == FG_OK &&
        (plan->schedule.step_count != 1 || plan->schedule.steps->solution.solver != solver))
        fg_plan_destroy(&plan);
    return plan;
}

typedef struct fingerprint {
    fg_hash sources, packing;
} fingerprint;

static fg_task task_of(const fg_plan *plan)
{
    const fg_step *step = plan->schedule.steps;
    return fg_parts_task(&step->parts, step->parts.main, &plan->schedule.request,
                         step->solution.solver);
}

/* Builds the plan's step with that configuration for its main part, on a card of so many units. */
static fingerprint build(fg_plan *plan, const fg_config *config, int units)
{
    fg_target target = *plan->schedule.request.target;
    fg_target_set_units(&target, units);
    fg_request request = plan->schedule.request;
    request.target = &target;
    fg_step step = *plan->schedule.steps;
    fg_config configs[16];
    assert_true(step.parts.count <= FG_COUNT(configs));
    memcpy(configs, step.solution.configs, step.parts.count * sizeof *configs);
    configs[step.parts.main] = *config;
    assert_ok(fg_solution_build(&request, &step.parts, step.solution.solver, configs, &plan->arena,
                                &step.solution));
    fingerprint made = {0};
    for (fg_walk walk = {&step}; fg_walk_next(&walk);) {
        const fg_launch *launch = walk.launch;
        made.sources = fg_hash_join(made.sources, fg_launch_key(launch));
        if (!launch->once)
            continue;
        made.packing = fg_hash_join(made.packing, fg_launch_key(launch));
        made.packing = fg_hash_bytes(made.packing, launch->parameters, launch->parameter_bytes);
        made.packing = fg_hash_bytes(made.packing, launch->grid, sizeof launch->grid);
    }
    return made;
}

static int faults;

static void expect_equal(fg_hash a, fg_hash b, const fg_plan *plan, const example *given,
                         const char *what)
{
    if (!fg_hash_equal(a, b)) {
        print_error("example %d, %s on %s: %s\n", (int)(given - examples),
                    task_of(plan).solver->name, task_of(plan).target->name, what);
        faults++;
    }
}

static const int PLANNED[3] = {8, 16, 16};

static void check_size(fg_plan *plan, const example *given, const fg_config *configs, int count,
                       const int size[3])
{
    fg_task task = task_of(plan);
    fg_plan *resized = plan_at(given, task.target->name, task.solver, size);
    if (!resized)
        return;
    fg_task other = task_of(resized);
    for (int i = 0; i < count; i++) {
        if (!(task.solver->holds ? task.solver->holds(&other, &configs[i])
                                 : fg_task_offers(&other, &configs[i])))
            continue;
        fingerprint own = build(plan, &configs[i], 0), there = build(resized, &configs[i], 0);
        expect_equal(own.packing, there.packing, plan, given, "packing follows the sizes");
        if (given->any_batch && size[1] == PLANNED[1] && size[2] == PLANNED[2])
            expect_equal(own.sources, there.sources, plan, given, "source follows the batch");
        if (given->any_size)
            expect_equal(own.sources, there.sources, plan, given, "source follows the sizes");
    }
    fg_plan_destroy(&resized);
}

static void check_example(fg_plan *plan, const example *given)
{
    static const int unit_counts[] = {1, 38, 80, 1000};
    static const int sizes[][3] = {{1, 16, 16}, {29, 16, 16}, {8, 23, 40}};
    fg_task task = task_of(plan);
    fg_config configs[FG_MAX_CONFIGS];
    int count = (int)fg_min(fg_task_configs(&task, configs), CONFIGS_TRIED);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < FG_COUNT(unit_counts); j++)
            expect_equal(build(plan, &configs[i], 0).sources,
                         build(plan, &configs[i], unit_counts[j]).sources, plan, given,
                         "source follows the count of units");
    for (int i = 0; i < FG_COUNT(sizes); i++)
        check_size(plan, given, configs, count, sizes[i]);
}

static void no_source_follows_the_units_or_the_batch_and_no_packing_the_sizes(void **state)
{
    (void)state;
    static const char *const targets[] = {"sm_90", "gfx942"};
    const fg_solver *solver;
    for (int i = 0; (solver = fg_solver_at(i)); i++) {
        int met = 0;
        for (int j = 0; solver->gpu && j < FG_COUNT(examples) * FG_COUNT(targets); j++) {
            const example *given = &examples[j / FG_COUNT(targets)];
            fg_plan *plan = plan_at(given, targets[j % FG_COUNT(targets)], solver, PLANNED);
            if (plan)
                check_example(plan, given);
            met += plan != NULL;
            fg_plan_destroy(&plan);
        }
        if (solver->gpu && !met)
            fail_msg("%s needs an example here", solver->name);
    }
    assert_int_equal(faults, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_source_follows_the_units_or_the_batch_and_no_packing_the_sizes),
    };
    if (fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context) != FG_OK)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    fg_context_destroy(&context);
    return failures;
}
