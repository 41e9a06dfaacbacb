/* Fails each allocation, and each device call, in turn: a clean status, no leak and no crash. */
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "tests/engine/ledger.h"
#include "tests/simulator/simulator.h"

static char folder[256], graph_path[300], weights_path[300], plan_path[300], cache_path[300];

typedef struct journey {
    fg_context *context;
    fg_graph *graph;
    fg_plan *plan, *loaded;
    fg_execution *execution;
    void *x, *y;
    float results[SMALL_NETWORK_RESULTS];
} journey;

static fg_status run_loaded(journey *trip)
{
    fg_device *device = fg_plan_device(trip->loaded);
    float input[2 * 4 * 6 * 6];
    FG_TRY(fg_graph_random_input(trip->graph, "x", input));
    FG_TRY(fg_execution_create(trip->loaded, &trip->execution));
    FG_TRY(fg_device_allocate(device, sizeof input, &trip->x));
    FG_TRY(fg_device_allocate(device, sizeof trip->results, &trip->y));
    FG_TRY(fg_device_upload(device, trip->x, input, sizeof input));
    FG_TRY(fg_execution_bind(trip->execution, "x", trip->x));
    FG_TRY(fg_execution_bind(trip->execution, "y", trip->y));
    FG_TRY(fg_execution_verify(trip->execution, NULL, NULL));
    FG_TRY(fg_execution_run(trip->execution, NULL));
    FG_TRY(fg_device_wait(device, NULL));
    return fg_device_download(device, trip->results, trip->y, sizeof trip->results);
}

/* Compiling is slow, so it is a short route of its own, and the long one finds its code cached. */
typedef struct route {
    const char *where;
    bool compiles;
    float results[SMALL_NETWORK_RESULTS];
    bool travelled;
} route;

static fg_status compile_only(journey *trip, const char *target)
{
    static const char text[] = "{fusegraph: 1, inputs: {x: {shape: [4]}},"
                               " nodes: [{op: relu, in: x, out: y}], outputs: [y]}";
    FG_TRY(fg_graph_parse(trip->context, text, strlen(text), "relu.yaml", NULL, &trip->graph));
    return fg_plan_create(trip->graph, FG_PLAN_OPTIONS(.target = target, .compile = true),
                          &trip->plan);
}

static fg_status travel(journey *trip, ledger *book, const route *way)
{
    fg_context_options options = ledger_options(book);
    options.cache_path = way->compiles ? NULL : cache_path;
    const fg_plan_options *planning = FG_PLAN_OPTIONS(.device = device_for(way->where));
    FG_TRY(fg_context_create(&options, &trip->context));
    if (way->compiles)
        return compile_only(trip, way->where);
    FG_TRY(fg_graph_load(trip->context, graph_path, FG_LOAD_OPTIONS(.weights = weights_path),
                         &trip->graph));
    FG_TRY(fg_plan_create(trip->graph, planning, &trip->plan));
    FG_TRY(fg_plan_save(trip->plan, plan_path));
    FG_TRY(fg_plan_load(trip->context, plan_path, planning, &trip->loaded));
    return run_loaded(trip);
}

/* So that every journey verifies. */
static void forget_verdicts(void)
{
    sqlite3 *database;
    sqlite3_open(cache_path, &database);
    sqlite3_exec(database, "PRAGMA synchronous = OFF; DELETE FROM entries WHERE kind = 'verdict'",
                 NULL, NULL, NULL);
    sqlite3_close(database);
}

/* A journey that gets past a fault must still give the right results. */
static fg_status attempt(ledger *book, route *way)
{
    journey trip = {0};
    forget_verdicts();
    fg_status status = travel(&trip, book, way);
    if (status != FG_OK)
        assert_true(*fg_last_error());
    else if (!way->travelled)
        memcpy(way->results, trip.results, sizeof trip.results);
    way->travelled = true;
    for (int i = 0; status == FG_OK && i < SMALL_NETWORK_RESULTS; i++)
        assert_float_equal(trip.results[i], way->results[i], 1e-4);
    fg_device_release(fg_plan_device(trip.loaded), trip.x);
    fg_device_release(fg_plan_device(trip.loaded), trip.y);
    fg_execution_destroy(&trip.execution);
    fg_plan_destroy(&trip.loaded);
    fg_plan_destroy(&trip.plan);
    fg_graph_destroy(&trip.graph);
    fg_context_destroy(&trip.context);
    assert_int_equal(book->alive, 0);
    assert_int_equal(fg_simulator_live(), 0);
    return status;
}

static void fail_each_allocation(route way)
{
    ledger clean = {0};
    assert_ok(attempt(&(ledger){0}, &way));
    assert_ok(attempt(&clean, &way));
    assert_true(clean.allocations > 10);
    /* Each fails alone; on the CPU, which is quick, also together with all that follow. */
    for (int persistent = 0; persistent <= !strcmp(way.where, "cpu"); persistent++) {
        for (long number = 1; number <= clean.allocations; number++) {
            fg_status status =
                attempt(&(ledger){.fail_at = number, .persistent = persistent}, &way);
            if (status != FG_OK && status != FG_ERROR_MEMORY)
                fail_msg("allocation %ld gave status %d: %s", number, status, fg_last_error());
        }
    }
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation((route){"cpu"});
    fail_each_allocation((route){"gfx1030"});
    fail_each_allocation((route){"gfx1030", .compiles = true});
}

static void fail_each_call(route way)
{
    assert_ok(attempt(&(ledger){0}, &way));
    long before = fg_simulator_count().calls;
    assert_ok(attempt(&(ledger){0}, &way));
    long calls = fg_simulator_count().calls - before, refusals = 0;
    for (long call = 0; call < calls; call++) {
        fg_simulator_fail_after(call, call % 4 == 3);
        refusals += attempt(&(ledger){0}, &way) != FG_OK;
        fg_simulator_fail_after(-1, false);
    }
    assert_true(refusals >= calls / 2);
}

static void each_device_call_may_fail(void **state)
{
    (void)state;
    for (int compiles = 0; compiles < 2; compiles++) {
        fail_each_call((route){"gfx1030", compiles});
        fail_each_call((route){"sm_75", compiles});
    }
}

static int write_files(void **state)
{
    (void)state;
    folder_make(folder);
    snprintf(graph_path, sizeof graph_path, "%s/graph.yaml", folder);
    snprintf(weights_path, sizeof weights_path, "%s/weights.safetensors", folder);
    snprintf(plan_path, sizeof plan_path, "%s/plan", folder);
    snprintf(cache_path, sizeof cache_path, "%s/cache.db", folder);
    FILE *file = fopen(graph_path, "w");
    fprintf(file, "fusegraph: 1\n%s", small_network);
    fclose(file);
    fg_context *context;
    assert_ok(fg_context_create(NULL, &context));
    fg_graph *graph = parse_graph(context, "%s", small_network);
    const fg_tensor *weights[] = {fg_graph_tensor(graph, "w"), fg_graph_tensor(graph, "u"),
                                  fg_graph_tensor(graph, "b"), fg_graph_tensor(graph, "v")};
    assert_ok(fg_tensor_file_write(context, weights_path, weights, FG_COUNT(weights)));
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
    return 0;
}

static int remove_files(void **state)
{
    (void)state;
    folder_remove(folder);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_allocation_may_fail),
                                       cmocka_unit_test(each_device_call_may_fail)};
    return cmocka_run_group_tests(tests, write_files, remove_files);
}
