/* The selftest command, shortened, and that its graphs reach every solver. */
#include "cli/selftest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/context.h"
#include "tests/cli/shell.h"
#include "tests/costs/timings.h"

#define SIMULATED(target) \
    "ROCM_PATH='" SIMULATOR "' CUDA_PATH='" SIMULATOR "' FUSEGRAPH_SIMULATED_TARGET=" target " "
#define SHORT "fusegraph selftest --budget 0.001 --json "

static bool is_reached(fg_context *context, const char *solver, const char *target)
{
    for (int type = 0; type < FG_SELFTEST_TYPES; type++) {
        fg_plan *plan;
        fg_status status =
            fg_selftest_plan_case(context, FG_PLAN_OPTIONS(.target = target, .solver = solver),
                                  fg_selftest_types[type], &plan);
        fg_plan_destroy(&plan);
        if (status == FG_OK)
            return true;
        if (status != FG_ERROR_NO_PLAN)
            fail_msg("%s: %s", solver, fg_last_error());
    }
    return false;
}

static void every_registered_solver_has_a_case(void **state)
{
    (void)state;
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 2), &context));
    fg_context_host(context)->emulates_amx = true;
    int missing = 0;
    const fg_solver *solver;
    for (int i = 0; (solver = fg_solver_at(i)); i++) {
        if (is_reached(context, solver->name, solver->gpu ? "gfx942" : "cpu") ||
            (solver->gpu && is_reached(context, solver->name, "sm_90")))
            continue;
        print_error("%s needs a case in cli/selftest_graphs.c\n", solver->name);
        missing++;
    }
    fg_context_destroy(&context);
    assert_int_equal(missing, 0);
}

static void every_problem_is_one_step_that_the_fit_can_read(void **state)
{
    (void)state;
    for (int gpu = 0; gpu < 2; gpu++) {
        FILE *file = fopen("problems.txt", "w");
        fputs(gpu ? "target gfx1100\n"
                  : "target cpu units=2 bytes_rate=32000 vector_rate=460800 features=0 lanes=4 "
                    "l1_bytes=49152 l2_bytes=2097152\n",
              file);
        for (size_t i = 0; i < fg_selftest_problem_count(); i++) {
            char text[FG_SELFTEST_TEXT_BYTES];
            bool is_chain = fg_selftest_problem(i, gpu, text);
            fprintf(file, "%s %s\n", is_chain ? "chain" : "problem", text);
        }
        fclose(file);
        timings *read = timings_open("problems.txt");
        if (!read)
            fail_msg("%s", fg_last_error());
        for (int i = 0; read && i < read->count; i++)
            if (!read->problems[i].whole)
                fail_msg("problem %d is not one step on %s", i, read->target.name);
        timings_close(read);
    }
}

/* Gives its text. */
static const char *check_report(const char *path)
{
    timings *read = timings_open(path);
    if (!read)
        fail_msg("%s", fg_last_error());
    double estimates[256] = {0};
    assert_in_range(timings_list(read, NULL, NULL, NULL), 1, FG_COUNT(estimates));
    timings_list(read, NULL, NULL, estimates);
    assert_true(estimates[0] > 0);
    timings_close(read);
    const char *text = read_whole(path, NULL);
    assert_null(strchr(text, '/'));
    return text;
}

static void on_the_cpu_every_solver_passes(void **state)
{
    (void)state;
    shell(0, "HOME=$PWD/home XDG_CACHE_HOME= " SHORT "--device cpu --threads 2 && ! test -e home");
    fg_context *context;
    assert_ok(fg_context_create(NULL, &context));
    bool has_amx = is_reached(context, "cpu_amx", "cpu");
    fg_context_destroy(&context);
    int solvers = 0;
    for (int i = 0; fg_solver_at(i); i++)
        solvers += !fg_solver_at(i)->gpu && (has_amx || !strstr(fg_solver_at(i)->name, "_amx"));
    assert_int_equal(json_array_size(member(printed_json(), "verified")), solvers);
    assert_contains(check_report("fusegraph-selftest.txt"), "passed, 0 failed");
    shell(2, SHORT "--device cpu --only nothing");
    shell(2, SHORT "--device cpu -o missing/report.txt");
}

static void a_gpus_report_names_what_was_not_reached(void **state)
{
    (void)state;
    shell(0, SIMULATED("gfx950") SHORT "--only pointwise -o report.txt");
    assert_string_equal(text_at(printed_json(), "verified/0/name"), "gpu_pointwise_chain");
    assert_string_equal(text_at(printed_json(), "unreached/0"), "gpu_pointwise_hopper");
    assert_contains(check_report("report.txt"), "target gfx950 units=256");
}

static void a_failure_is_reported_without_its_paths(void **state)
{
    (void)state;
    shell(1, SIMULATED("gfx1151") "FUSEGRAPH_SIMULATOR_FLAGS='-specs=/home/alice/absent' " SHORT
                                  "--only gpu_pool -o report.txt");
    assert_string_equal(text_at(printed_json(), "failures/0/name"), "gpu_pool");
    const char *text = read_whole("report.txt", NULL);
    assert_contains(complained, "alice");
    assert_contains(text, "gpu_pool f16: FAILED");
    assert_true(!strchr(text, '/') && !strstr(text, "alice"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_registered_solver_has_a_case),
        cmocka_unit_test(every_problem_is_one_step_that_the_fit_can_read),
        cmocka_unit_test(on_the_cpu_every_solver_passes),
#ifdef HAS_SIMULATOR
        cmocka_unit_test(a_gpus_report_names_what_was_not_reached),
        cmocka_unit_test(a_failure_is_reported_without_its_paths),
#endif
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
