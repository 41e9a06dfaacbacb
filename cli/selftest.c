/* The selftest command. Its report is a file of timings, as docs/costs.md describes it, with the
 * verdicts as comments. It is written as the work goes, so it shows where a driver crashed. */
#include "cli/selftest.h"

#include <errno.h>
#include <link.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/cli.h"

static const char USUAL_REPORT[] = "fusegraph-selftest.txt";

typedef struct selftest {
    fg_cli *cli;
    fg_device *device;
    bool is_gpu;
    FILE *file;
    size_t done, total; /* of the bar: each solver at each type, and each problem */
    double deadline;    /* of the problem in hand */
    size_t timings;
    json_t *verified, *unreached, *failures;
} selftest;

/* The library reports a kernel that it had to give up by a warning, from any thread. */
static struct {
    pthread_mutex_t lock;
    char first[1024];
} fault = {PTHREAD_MUTEX_INITIALIZER};

static void keep_fault(const char *message)
{
    pthread_mutex_lock(&fault.lock);
    if (!*fault.first)
        snprintf(fault.first, sizeof fault.first, "%s", message);
    pthread_mutex_unlock(&fault.lock);
}

static void keep_warning(__attribute__((unused)) void *user, fg_log_level level,
                         const char *message)
{
    if (level != FG_LOG_WARNING)
        return;
    fg_cli_warn("%s", message);
    keep_fault(message);
}

static double seconds_now(void)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
}

/* Ends the report's line with a message. A path may name its user and may hold spaces, so each of
 * the message's lines loses all from its first word with a slash to its last. */
static void write_message(FILE *file, const char *message)
{
    for (const char *line = message, *end; *line; line = end + (*end != '\0')) {
        end = line + strcspn(line, "\r\n");
        const char *first = memchr(line, '/', (size_t)(end - line));
        if (first) {
            const char *last = memrchr(line, '/', (size_t)(end - line));
            while (first > line && first[-1] != ' ')
                first--;
            fprintf(file, " %.*s(path)", (int)(first - line), line);
            line = last + strcspn(last, " \r\n");
        }
        fprintf(file, "%s%.*s", first ? "" : " ", (int)(end - line), line);
    }
    fputc('\n', file);
}

static void record_failure(selftest *self, const char *what, const char *type, const char *message)
{
    write_message(self->file, message);
    fg_cli_warn("%s %s failed: %s", what, type, message);
    fg_cli_append(self->failures, json_pack("{s:s, s:s, s:o}", "name", what, "case", type,
                                            "message", fg_cli_string(message)));
}

/* ---- Verifying ---- */

static fg_status bind_tensor(fg_plan *plan, fg_execution *execution, const fg_tensor *tensor,
                             bool is_input, void **memory)
{
    fg_device *device = fg_plan_device(plan);
    size_t bytes = fg_tensor_bytes(tensor);
    void *host = fg_cli_allocated(malloc(bytes));
    fg_status status = fg_device_allocate(device, bytes, memory);
    if (status == FG_OK && is_input)
        status = fg_graph_random_input(fg_plan_graph(plan), tensor->name, host);
    if (status == FG_OK && is_input)
        status = fg_device_upload(device, *memory, host, bytes);
    free(host);
    return status == FG_OK ? fg_execution_bind(execution, tensor->name, *memory) : status;
}

static void keep_worst(void *user, const fg_comparison *comparison)
{
    *(double *)user = fmax(*(double *)user, comparison->worst);
}

/* Compares every element, and then runs the plan as a user would, which on a GPU is a replay. */
static fg_status verify_plan(fg_plan *plan, double *worst)
{
    enum { MOST_TENSORS = 8 };
    void *memory[MOST_TENSORS] = {0};
    const fg_graph *graph = fg_plan_graph(plan);
    fg_execution *execution = NULL;
    fg_status status = fg_execution_create(plan, &execution);
    if (status == FG_OK)
        status = bind_tensor(plan, execution, fg_graph_output(graph, 0), false, memory);
    for (size_t i = 0; status == FG_OK && i + 1 < MOST_TENSORS && fg_graph_input(graph, i); i++)
        status = bind_tensor(plan, execution, fg_graph_input(graph, i), true, &memory[i + 1]);
    if (status == FG_OK)
        status = fg_execution_verify(execution, keep_worst, worst);
    if (status == FG_OK)
        status = fg_execution_run(execution, NULL);
    if (status == FG_OK)
        status = fg_device_wait(fg_plan_device(plan), NULL);
    if (status != FG_OK)
        keep_fault(fg_last_error());
    fg_execution_destroy(&execution);
    for (size_t i = 0; i < MOST_TENSORS; i++)
        fg_device_release(fg_plan_device(plan), memory[i]);
    return status;
}

/* Gives whether a case of that type reached the solver. */
static bool check_solver(selftest *self, const char *solver, const char *type)
{
    fg_cli_draw_progress(self->done++, self->total, solver);
    /* The planner's own check would put another solver in the place of a wrong one. */
    const fg_plan_options *options =
        FG_PLAN_OPTIONS(.device = fg_device_describe(self->device)->name, .solver = solver,
                        .verification = FG_VERIFY_OFF);
    fg_plan *plan;
    *fault.first = '\0';
    fg_status status = fg_selftest_plan_case(self->cli->context, options, type, &plan);
    if (status == FG_ERROR_NO_PLAN && !*fault.first)
        return false;
    if (status != FG_OK)
        keep_fault(fg_last_error());
    fprintf(self->file, "# %s %s:", solver, type);
    fflush(self->file);
    double worst = 0;
    if (!*fault.first && verify_plan(plan, &worst) == FG_OK) {
        fprintf(self->file, " passed, at %.2g of the bound\n", worst);
        fg_cli_append(self->verified, json_pack("{s:s, s:s}", "name", solver, "case", type));
    } else {
        fputs(" FAILED:", self->file);
        record_failure(self, solver, type, fault.first);
    }
    fflush(self->file);
    fg_plan_destroy(&plan);
    return true;
}

/* Every solver gets the first type that it takes, and the other types until the deadline. */
static void check_solvers(selftest *self, const char *const *solvers, size_t count, double deadline)
{
    int *next_types = fg_cli_allocated(calloc(count, sizeof *next_types));
    for (size_t i = 0; i < count; i++) {
        bool reached = false;
        while (!reached && next_types[i] < FG_SELFTEST_TYPES)
            reached = check_solver(self, solvers[i], fg_selftest_types[next_types[i]++]);
        if (reached)
            continue;
        fprintf(self->file, "# %s: no case reached it\n", solvers[i]);
        fg_cli_append(self->unreached, fg_cli_string(solvers[i]));
    }
    for (int type = 1; type < FG_SELFTEST_TYPES; type++)
        for (size_t i = 0; i < count && seconds_now() < deadline; i++)
            if (type >= next_types[i])
                check_solver(self, solvers[i], fg_selftest_types[type]);
    self->done = count * FG_SELFTEST_TYPES;
    free(next_types);
}

/* ---- Timing ---- */

static bool write_trial(void *user, const fg_trial *trial)
{
    selftest *self = user;
    fg_cli_draw_progress(self->done, self->total, "timing");
    if (trial->failure) {
        fprintf(self->file, "# %s %s was not timed:", trial->solver, trial->config);
        write_message(self->file, trial->failure);
    } else {
        fprintf(self->file, " %s %s", trial->solver,
                strpbrk(trial->config, "0123456789") ? "" : "0");
        for (const char *letter = trial->config; *letter; letter++)
            if (!strchr("[] ", *letter))
                fputc(*letter, self->file);
        fprintf(self->file, "=%.4g\n", trial->median_us);
        self->timings++;
    }
    fflush(self->file);
    return seconds_now() < self->deadline;
}

/* The likeliest candidates come first. Tuning verifies the fastest, and warns if it is wrong. */
static void time_problem(selftest *self, size_t index)
{
    char text[FG_SELFTEST_TEXT_BYTES];
    bool is_chain = fg_selftest_problem(index, self->is_gpu, text);
    fg_graph *graph;
    fg_cli_check(fg_graph_parse(self->cli->context, text, strlen(text), "selftest",
                                FG_LOAD_OPTIONS(.allow_missing_data = true), &graph));
    fg_cli_check(fg_graph_fill_random(graph));
    const fg_device_info *info = fg_device_describe(self->device);
    const char *solver = is_chain ? "chain" : NULL;
    fg_plan *plan = NULL;
    /* A GPU without matrix units has no solver for a chain. */
    if (fg_plan_create(graph, FG_PLAN_OPTIONS(.target = info->target, .solver = solver), &plan) !=
        FG_ERROR_NO_PLAN) {
        fprintf(self->file, "%s %s\n", is_chain ? "chain" : "problem", text);
        *fault.first = '\0';
        if (fg_graph_tune(graph,
                          FG_PLAN_OPTIONS(.device = info->name, .solver = solver,
                                          .verification = FG_VERIFY_OFF),
                          FG_TUNE_OPTIONS(.progress = write_trial, .user = self)) != FG_OK)
            keep_fault(fg_last_error());
        if (*fault.first) {
            char number[24];
            snprintf(number, sizeof number, "%zu", index + 1);
            fputs("# FAILED:", self->file);
            record_failure(self, "problem", number, fault.first);
        }
    }
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
}

static void time_problems(selftest *self, double deadline)
{
    size_t count = fg_selftest_problem_count();
    for (size_t i = 0; i < count && (!i || seconds_now() < deadline); i++, self->done++) {
        double now = seconds_now();
        self->deadline = now + (deadline - now) / (double)(count - i);
        time_problem(self, i);
    }
}

/* ---- The report's beginning and end ---- */

static void write_missing(void *file, const fg_device_info *info)
{
    if (!info->missing)
        return;
    fprintf(file, "# %s is missing:", info->name);
    write_message(file, info->missing);
}

/* A vendor's library has its full version in its file's real name. */
static int write_library(struct dl_phdr_info *library, __attribute__((unused)) size_t size,
                         void *file)
{
    static const char *const stems[] = {"/libamdhip64.so", "/libhiprtc.so", "/libamd_comgr.so",
                                        "/libcuda.so", "/libnvrtc.so"};
    char *path = realpath(library->dlpi_name, NULL);
    const char *name = path ? strrchr(path, '/') : "";
    for (size_t i = 0; i < FG_CLI_COUNT(stems); i++)
        if (!strncmp(name, stems[i], strlen(stems[i])))
            fprintf(file, " %s", name + 1);
    free(path);
    return 0;
}

static void write_heading(const selftest *self)
{
    const fg_device_info *info = fg_device_describe(self->device);
    fprintf(self->file, "# %s\n# fusegraph %s selftest\n", info->product, fg_version());
    if (!self->is_gpu && !self->cli->options.plan.device)
        fg_cli_check(fg_device_list(self->cli->context, write_missing, self->file));
    if (*fault.first) {
        fputs("# warning:", self->file);
        write_message(self->file, fault.first);
    }
    fprintf(self->file, "target %s %s\n", info->target, fg_device_figures(self->device));
}

static void conclude(selftest *self, const char *path)
{
    size_t passed = json_array_size(self->verified), failed = json_array_size(self->failures);
    if (self->is_gpu) {
        fputs("# libraries:", self->file);
        dl_iterate_phdr(write_library, self->file);
        fputc('\n', self->file);
    }
    fprintf(self->file, "# finished: %zu passed, %zu failed\n", passed, failed);
    if (ferror(self->file) | fclose(self->file))
        fg_cli_fail(FG_EXIT_FAILED, "%s: cannot write: %s", path, strerror(errno));
    fg_cli_clear_progress();
    const fg_device_info *info = fg_device_describe(self->device);
    json_t *report = self->cli->report;
    fg_cli_set(report, "device", fg_cli_string(info->name));
    fg_cli_set(report, "timings", json_integer((json_int_t)self->timings));
    fg_cli_set(report, "passed", json_boolean(!failed));
    if (!self->cli->options.json) {
        printf("%s (%s): %s passed, %zu failed, %s\n", info->name, info->product,
               fg_cli_show_count(passed, "case", "cases").text, failed,
               fg_cli_show_count(self->timings, "timing", "timings").text);
        size_t unreached = json_array_size(self->unreached);
        for (size_t i = 0; i < unreached; i++)
            printf("%s%s%s", i ? ", " : "no case reached ",
                   json_string_value(json_array_get(self->unreached, i)),
                   i + 1 < unreached ? "" : "\n");
        printf("the report is in %s\n", path);
    }
    if (failed)
        fg_cli_fail(FG_EXIT_FAILED, "%s failed", fg_cli_show_count(failed, "case", "cases").text);
}

/* Those of the device's kind whose names hold `part`. */
static const char **list_solvers(const selftest *self, const char *part, size_t *count)
{
    size_t all = 0;
    while (fg_device_solver(self->device, all))
        all++;
    const char **names = (const char **)fg_cli_allocated(calloc(all + 1, sizeof *names));
    *count = 0;
    for (size_t i = 0; i < all; i++)
        if (!part || strcasestr(fg_device_solver(self->device, i), part))
            names[(*count)++] = fg_device_solver(self->device, i);
    if (!*count) {
        free((void *)names);
        fg_cli_refuse("--only %s: no solver for %s has that in its name", part,
                      fg_device_describe(self->device)->name);
    }
    return names;
}

static json_t *add_list(fg_cli *cli, const char *key)
{
    json_t *list = json_array();
    fg_cli_set(cli->report, key, list);
    return list;
}

void fg_cli_selftest(fg_cli *cli)
{
    fg_cli_options *options = &cli->options;
    fg_cli_parse(cli->command, cli->word_count, cli->words, options);
    cli->report = fg_cli_allocated(json_object());
    if (options->json)
        fg_cli_report_failures(cli->report);
    fg_cli_operand(cli);
    if (options->outputs.count > 1)
        fg_cli_refuse("selftest writes one report; give --output once");
    const char *path = options->outputs.count ? options->outputs.items[0] : USUAL_REPORT;
    fg_cli_claim(cli, "--output", path);

    /* With no cache, every kernel is compiled and judged here. */
    options->context.log = keep_warning;
    fg_cli_check(fg_context_create(&options->context, &cli->context));
    selftest self = {cli, .verified = add_list(cli, "verified"),
                     .unreached = add_list(cli, "unreached"),
                     .failures = add_list(cli, "failures")};
    fg_cli_check(fg_device_get(cli->context, options->plan.device, &self.device));
    self.is_gpu = strcmp(fg_device_describe(self.device)->name, "cpu") != 0;
    size_t count;
    const char **solvers = list_solvers(&self, options->plan.solver, &count);
    self.total = count * FG_SELFTEST_TYPES + fg_selftest_problem_count();
    self.file = fopen(path, "we");
    if (!self.file)
        fg_cli_refuse("%s: cannot write: %s", path, strerror(errno));
    write_heading(&self);

    double start = seconds_now(), budget = options->budget > 0 ? options->budget : INFINITY;
    check_solvers(&self, solvers, count, start + budget / 2);
    free((void *)solvers);
    time_problems(&self, fmax(start + budget, seconds_now() + budget / 4));
    conclude(&self, path);
}
