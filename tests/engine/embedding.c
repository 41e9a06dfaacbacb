/* The library inside another program: bindings, threads, lifetimes and memory. */
#include <malloc.h>
#include <stdalign.h>
#include <string.h>

#include "tests/engine/ledger.h"

static void refuses_bad_bindings(void **state)
{
    (void)state;
    static alignas(256) float memory[4096];
    fg_plan *plan = plan_graph(NULL, FG_PLAN_OPTIONS(.device = "cpu"), small_network);
    fg_execution *execution;
    assert_ok(fg_execution_create(plan, &execution));
    assert_refused(fg_execution_run(execution, NULL), FG_ERROR_ARGUMENT, "input 'x' is not bound");
    assert_refused(fg_execution_bind(execution, "w", memory), FG_ERROR_ARGUMENT, "called 'w'");
    assert_refused(fg_execution_bind(execution, "c", memory), FG_ERROR_ARGUMENT, "called 'c'");
    assert_refused(fg_execution_bind(execution, "x", (char *)memory + 2), FG_ERROR_ARGUMENT,
                   "multiple of 4");
    assert_refused(fg_execution_bind_workspace(execution, memory, 16), FG_ERROR_ARGUMENT,
                   "the plan needs");

    enum { INPUTS = 2 * 4 * 6 * 6 };
    assert_ok(fg_execution_bind(execution, "x", memory + 1));
    assert_ok(fg_execution_bind(execution, "y", memory + INPUTS));
    assert_refused(fg_execution_run(execution, NULL), FG_ERROR_ARGUMENT, "overlaps 'x'");
    assert_ok(fg_execution_bind(execution, "y", memory + INPUTS + 1));
    assert_ok(fg_graph_random_input(fg_plan_graph(plan), "x", memory + 1));
    assert_ok(fg_execution_verify(execution, NULL, NULL));
    assert_ok(fg_execution_bind_workspace(execution, memory, fg_plan_workspace_bytes(plan)));
    assert_refused(fg_execution_run(execution, NULL), FG_ERROR_ARGUMENT, "'workspace'");
    fg_execution_destroy(&execution);
    fg_plan_destroy(&plan);

    plan = plan_graph(NULL, FG_PLAN_OPTIONS(.target = "gfx90a"), small_network);
    assert_refused(fg_execution_create(plan, &execution), FG_ERROR_ARGUMENT, "no device");
    fg_plan_destroy(&plan);
}

static void takes_structs_of_other_releases(void **state)
{
    (void)state;
    fg_context *context;
    fg_context_options older = {.size = offsetof(fg_context_options, threads), .threads = -5};
    assert_ok(fg_context_create(&older, &context));
    fg_context_destroy(&context);
    struct {
        fg_context_options known;
        int64_t added;
    } newer = {{.size = sizeof newer}};
    assert_ok(fg_context_create(&newer.known, &context));
    fg_context_destroy(&context);
    newer.added = 1;
    assert_refused(fg_context_create(&newer.known, &context), FG_ERROR_ARGUMENT, "does not have");
    assert_refused(fg_context_create(&(fg_context_options){0}, &context), FG_ERROR_ARGUMENT,
                   "size is 0");
}

static void assert_reruns_allocate_nothing(const char *where)
{
    ledger book = {0};
    fg_context *context = ledger_context(&book, NULL);
    fg_plan *plan =
        plan_graph(context, FG_PLAN_OPTIONS(.device = device_for(where)), small_network);
    runner run = runner_open(plan);
    /* The execution keeps all that it needs alive. */
    fg_context_destroy(&context);
    fg_plan_destroy(&plan);
    float first[SMALL_NETWORK_RESULTS], again[SMALL_NETWORK_RESULTS];
    runner_fetch(&run, first);
    long allocations = book.allocations;
    runner_fetch(&run, again);
    assert_int_equal(book.allocations, allocations);
    assert_memory_equal(first, again, sizeof first);

    /* A replay must not outlive the bindings that it baked in. */
    fg_device *device = fg_plan_device(run.plan);
    for (int round = 0; round < 3; round++) {
        void *old = run.memory[1];
        assert_ok(fg_device_allocate(device, sizeof again, &run.memory[1]));
        fg_device_release(device, old);
        assert_ok(fg_execution_bind(run.execution, "y", run.memory[1]));
        runner_fetch(&run, again);
        assert_memory_equal(first, again, sizeof first);
    }
    runner_close(&run);
    assert_int_equal(book.alive, 0);
}

static void reruns_allocate_nothing(void **state)
{
    (void)state;
    assert_reruns_allocate_nothing("cpu");
    require_simulator();
    assert_reruns_allocate_nothing("gfx90a");
    assert_reruns_allocate_nothing("sm_80");
}

enum { THREADS = 8 };

typedef struct crowd {
    runner runs[THREADS];
    fg_status statuses[THREADS];
} crowd;

static void run_often(void *argument, size_t index)
{
    crowd *all = argument;
    for (int round = 0; round < 20 && all->statuses[index] == FG_OK; round++)
        all->statuses[index] = fg_execution_run(all->runs[index].execution, NULL);
    /* Planning shares the context's devices and cache with the other threads. */
    fg_plan *own = NULL;
    if (all->statuses[index] == FG_OK)
        all->statuses[index] = fg_plan_create((fg_graph *)fg_plan_graph(all->runs[index].plan),
                                              FG_PLAN_OPTIONS(.device = "cpu"), &own);
    fg_plan_destroy(&own);
}

static void threads_share_one_plan(void **state)
{
    (void)state;
    fg_context *context;
    assert_ok(fg_context_create(
        FG_CONTEXT_OPTIONS(.threads = 3, .parallel_for = parallel_for_threads), &context));
    fg_plan *plan = plan_graph(context, FG_PLAN_OPTIONS(.device = "cpu"),
                               "inputs: {x: {shape: [2, 32, 20, 20]}}\n"
                               "constants: {w: {shape: [32, 32, 3, 3]}, u: {shape: [32, 1, 3, 3]},"
                               " v: {shape: [8, 32, 1, 1]}}\n"
                               "nodes:\n"
                               "- {op: conv, in: [x, w], out: a}\n"
                               "- {op: conv, in: [a, u], out: b, groups: 32}\n"
                               "- {op: conv, in: [b, v], out: c}\n"
                               "- {op: cumsum, in: c, out: y}\n"
                               "outputs: [y]\n");
    crowd all = {0};
    for (int i = 0; i < THREADS; i++)
        all.runs[i] = runner_open(plan);
    static float alone[2 * 8 * 16 * 16];
    runner_fetch(&all.runs[0], alone);
    parallel_for_threads(NULL, THREADS, run_often, &all);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(all.statuses[i], FG_OK);
        assert_memory_equal(all.runs[i].memory[1], alone, sizeof alone);
        runner_close(&all.runs[i]);
    }
    fg_plan_destroy(&plan);
    fg_context_destroy(&context);
}

static void memory_levels_off_over_many_shapes(void **state)
{
    (void)state;
    ledger book = {0};
    fg_context *context = ledger_context(&book, NULL);
    long alive = 0;
    size_t heap = 0;
    for (int shape = 0; shape < 5000; shape++) {
        fg_graph *graph =
            parse_graph(context,
                        "inputs: {x: {shape: [1, %d, %d]}, w: {shape: [%d, %d, 1]}}\n"
                        "nodes: [{op: conv, in: [x, w], out: y}]\noutputs: [y]\n",
                        1 + shape % 20, 1 + shape / 20 % 25, 1 + shape / 500, 1 + shape % 20);
        fg_plan *plan;
        assert_ok(fg_plan_create(graph, FG_PLAN_OPTIONS(.device = "cpu"), &plan));
        fg_plan_destroy(&plan);
        fg_graph_destroy(&graph);
        if (shape == 100) {
            alive = book.alive;
            heap = mallinfo2().uordblks;
        }
    }
    assert_int_equal(book.alive, alive);
    assert_in_range(mallinfo2().uordblks, 0, heap + (256 << 10));
    fg_context_destroy(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_bad_bindings), cmocka_unit_test(takes_structs_of_other_releases),
        cmocka_unit_test(reruns_allocate_nothing), cmocka_unit_test(threads_share_one_plan),
        cmocka_unit_test(memory_levels_off_over_many_shapes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
