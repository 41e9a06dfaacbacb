/* Runs one schedule in a testbed, to check it or to time it. */
#include <string.h>

#include "engine/runner.h"
#include "engine/verify/compare.h"
#include "engine/verify/testbed.h"

typedef struct trial {
    fg_testbed *testbed;
    const fg_schedule *schedule;
    fg_device *device;
    fg_executable executable;
    fg_runner *runner;
    char *workspace; /* with a guard at each end */
    size_t workspace_bytes;
    char *seen; /* a host copy of the block after a run */
} trial;

static fg_status open_trial(trial *self)
{
    fg_testbed *testbed = self->testbed;
    FG_TRY(fg_executable_load(&self->executable, self->device, self->schedule, testbed->code,
                              &testbed->arena));
    FG_TRY(fg_runner_open(&self->executable, &self->runner));
    for (int i = 0; i < testbed->graph.value_count; i++)
        if (fg_testbed_holds(&testbed->graph.values[i]))
            self->runner->addresses.storages[i] = testbed->memory + testbed->offsets[i];
    self->workspace_bytes = (size_t)self->schedule->workspace_bytes;
    if (!self->workspace_bytes)
        return FG_OK;
    FG_TRY(fg_device_allocate(self->device, self->workspace_bytes + 2 * FG_GUARD_BYTES,
                              (void **)&self->workspace));
    self->runner->addresses.workspace = self->workspace + FG_GUARD_BYTES;
    return FG_OK;
}

static void close_trial(trial *self)
{
    fg_runner_close(&self->runner);
    fg_executable_release(&self->executable);
    fg_device_release(self->device, self->workspace);
}

static fg_status upload(const fg_testbed *testbed)
{
    return fg_device_upload(testbed->device, testbed->memory, testbed->host_copy, testbed->bytes);
}

static fg_status check_workspace_guards(const trial *self, int garbage)
{
    unsigned char guard[FG_GUARD_BYTES], untouched[FG_GUARD_BYTES];
    memset(untouched, garbage, FG_GUARD_BYTES);
    for (size_t end = 0; self->workspace && end < 2; end++) {
        const char *at = self->workspace + end * (FG_GUARD_BYTES + self->workspace_bytes);
        FG_TRY(fg_device_download(self->device, guard, at, FG_GUARD_BYTES));
        if (memcmp(guard, untouched, FG_GUARD_BYTES) != 0)
            return fg_fail(FG_ERROR_VERIFY, "it wrote outside its workspace");
    }
    return FG_OK;
}

static fg_status run(trial *self, int garbage)
{
    const fg_testbed *testbed = self->testbed;
    if (self->workspace)
        FG_TRY(fg_device_fill(self->device, self->workspace, garbage,
                              self->workspace_bytes + 2 * FG_GUARD_BYTES));
    FG_TRY(fg_runner_complete(self->runner, FG_ALL_STEPS));
    FG_TRY(fg_device_download(self->device, self->seen, testbed->memory, testbed->bytes));
    return check_workspace_guards(self, garbage);
}

/* A value as it lies in a host copy of the block. */
static fg_tensor tensor_in(const fg_testbed *testbed, const char *block, int value)
{
    fg_tensor tensor = testbed->graph.values[value].tensor;
    tensor.layout = FG_STRIDED;
    tensor.data = block + testbed->offsets[value];
    return tensor;
}

/* From what the last run left to the testbed's host copy. */
static void keep_values(const trial *self, const int *values, int count)
{
    const fg_testbed *testbed = self->testbed;
    for (int i = 0; i < count; i++) {
        fg_tensor tensor = tensor_in(testbed, self->seen, values[i]);
        fg_mirror_copy_tensor(self->device->host, &tensor,
                              testbed->host_copy + testbed->offsets[values[i]]);
    }
}

static fg_status compare_with_reference(const trial *self, const fg_sample *sample)
{
    fg_testbed *testbed = self->testbed;
    const fg_graph *graph = &testbed->graph;
    fg_tensor *known = FG_NEW(&testbed->arena, fg_tensor, graph->value_count);
    fg_result *results = FG_NEW(&testbed->arena, fg_result, graph->output_count);
    int *nodes = FG_NEW(&testbed->arena, int, graph->node_count);
    if (!known || !results || !nodes)
        return fg_out_of_memory();
    for (int i = 0; i < graph->node_count; i++)
        nodes[i] = i;
    for (int i = 0; i < graph->value_count; i++)
        known[i] = graph->values[i].source == FG_FROM_INPUT
                       ? tensor_in(testbed, testbed->host_copy, i)
                       : graph->values[i].tensor;
    for (int i = 0; i < graph->output_count; i++)
        results[i] =
            (fg_result){graph->outputs[i], tensor_in(testbed, self->seen, graph->outputs[i])};
    const fg_step apart = {.region = {nodes, graph->node_count}};
    return fg_compare(graph, self->schedule->step_count == 1 ? self->schedule->steps : &apart,
                      known, testbed->schedule->request.options.math, sample, results,
                      graph->output_count);
}

/* The last run must have left exactly what the testbed's host copy holds. */
static fg_status check_block(const trial *self)
{
    const fg_testbed *testbed = self->testbed;
    if (fg_mirrors_agree(self->device->host, self->seen, testbed->host_copy, testbed->bytes))
        return FG_OK;
    int64_t at = 0;
    while (self->seen[at] == testbed->host_copy[at])
        at++;
    for (int i = 0; i < testbed->graph.value_count; i++) {
        const fg_value *value = &testbed->graph.values[i];
        int64_t inside = at - testbed->offsets[i];
        if (!fg_testbed_holds(value) || inside < 0 ||
            inside >= (int64_t)fg_tensor_bytes(&value->tensor))
            continue;
        if (!value->is_output)
            return fg_fail(FG_ERROR_VERIFY, "it changed its operand '%s'", value->tensor.name);
        return fg_fail(FG_ERROR_VERIFY,
                       "element %lld of '%s' in memory is not written, or differs between runs",
                       (long long)(inside / (int64_t)fg_dtype_size(value->tensor.dtype)),
                       value->tensor.name);
    }
    return fg_fail(FG_ERROR_VERIFY, "it wrote outside its results");
}

static fg_status check_results(trial *self, int garbage, const fg_sample *sample)
{
    const fg_graph *graph = &self->testbed->graph;
    FG_TRY(upload(self->testbed));
    FG_TRY(run(self, garbage));
    FG_TRY(compare_with_reference(self, sample));
    keep_values(self, graph->outputs, graph->output_count);
    return check_block(self);
}

static fg_status check_repeat(trial *self)
{
    fg_testbed *testbed = self->testbed;
    const fg_graph *graph = &testbed->graph;
    fg_mirror_fill(graph->host, testbed->host_copy, FG_SECOND_GARBAGE, testbed->bytes);
    keep_values(self, graph->inputs, graph->input_count);
    FG_TRY(upload(testbed));
    keep_values(self, graph->outputs, graph->output_count);
    FG_TRY(run(self, FG_SECOND_GARBAGE));
    return check_block(self);
}

/* These have a run of their own, since a guard that takes them to a direct sum would leave the
 * rest of the kernel unchecked. */
static fg_status check_outliers(trial *self)
{
    fg_testbed *testbed = self->testbed;
    const fg_graph *graph = &testbed->graph;
    int input = fg_seed_outlier_input(graph, testbed->schedule->request.options.math);
    if (input < 0)
        return FG_OK;
    fg_sites sites;
    fg_seed_outliers(graph, input, testbed->host_copy + testbed->offsets[input], &sites);
    for (const int *output = graph->outputs; output < graph->outputs + graph->output_count;
         output++)
        fg_mirror_fill(graph->host, testbed->host_copy + testbed->offsets[*output],
                       FG_SECOND_GARBAGE, fg_tensor_bytes(&graph->values[*output].tensor));
    fg_status status = check_results(self, FG_SECOND_GARBAGE, &(fg_sample){0, 1, &sites});
    return status == FG_ERROR_VERIFY ? fg_fail(status, "beside outliers, %s", fg_last_error())
                                     : status;
}

static fg_status verify_round(trial *self, fg_sample sample, bool sampled)
{
    fg_testbed_seed(self->testbed, sample.round);
    FG_TRY(open_trial(self));
    self->seen =
        fg_mirror_reserve(self->device->host, &self->testbed->mirrors->seen, self->testbed->bytes);
    if (!self->seen)
        return fg_out_of_memory();
    FG_TRY(check_results(self, FG_FIRST_GARBAGE, sampled ? &sample : NULL));
    if (sample.round)
        return FG_OK;
    FG_TRY(check_repeat(self));
    return check_outliers(self);
}

fg_status fg_testbed_verify(fg_testbed *testbed, const fg_schedule *schedule, bool sampled)
{
    intptr_t saved;
    FG_TRY(fg_device_enter(testbed->device, &saved));
    fg_status status = FG_OK;
    for (fg_sample sample = {0, fg_seed_rounds(&testbed->graph)};
         status == FG_OK && sample.round < sample.rounds; sample.round++) {
        trial self = {testbed, schedule, testbed->device};
        status = verify_round(&self, sample, sampled);
        close_trial(&self);
    }
    fg_device_leave(testbed->device, saved);
    return status;
}

fg_status fg_testbed_run(fg_testbed *testbed, const fg_schedule *schedule)
{
    trial self = {testbed, schedule, testbed->device, .seen = testbed->host_copy};
    fg_status status = upload(testbed);
    if (status == FG_OK)
        status = open_trial(&self);
    if (status == FG_OK)
        status = run(&self, FG_FIRST_GARBAGE);
    close_trial(&self);
    return status;
}

fg_status fg_testbed_time(fg_testbed *testbed, const fg_schedule *schedule, double seconds,
                          double *median_us)
{
    if (!testbed->ready_for_timing) {
        fg_testbed_seed(testbed, FG_ALL_DENSE);
        FG_TRY(upload(testbed));
    }
    trial self = {testbed, schedule, testbed->device};
    fg_status status = open_trial(&self);
    if (status == FG_OK)
        status = fg_runner_time(self.runner, FG_ALL_STEPS, seconds, median_us);
    close_trial(&self);
    return status;
}
