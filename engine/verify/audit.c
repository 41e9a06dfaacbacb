/* fg_execution_verify: the real plan on the caller's data, checked step by step. Each step is
 * judged on the operands that it really got, so errors do not build up through a network. */
#include "base/float_scope.h"
#include "engine/execution.h"
#include "engine/plan.h"
#include "engine/verify/compare.h"
#include "engine/verify/rewrites.h"
#include "engine/verify/testbed.h"
#include "fusion/link.h"
#include "fusion/precompute.h"
#include "ops/data.h"

typedef struct auditor {
    fg_execution *execution;
    const fg_layouts *layouts;
    fg_device *device;
    fg_arena arena;
    fg_tensor *known; /* host copies, each taken as soon as its value is made */
    char **computed;  /* a host copy of each storage that is computed from constants */
    void (*visit)(void *user, const fg_comparison *comparison);
    void *user;
    const fg_sample *sample; /* NULL to compare everything */
    const char *failure;     /* the first */
} auditor;

static char *address_of(const auditor *self, int value)
{
    fg_place place = self->layouts->values[value].place;
    char *storage = self->execution->runner->addresses.storages[place.storage];
    return storage ? storage + place.offset : NULL;
}

static fg_status fetch(auditor *self, int value, fg_tensor *tensor)
{
    *tensor = self->layouts->values[value].tensor;
    fg_place place = self->layouts->values[value].place;
    const char *on_host = self->layouts->graph->values[place.storage].tensor.data;
    if (on_host || (on_host = self->computed[place.storage])) { /* a constant, or a view of one */
        tensor->data = on_host + place.offset;
        return FG_OK;
    }
    size_t bytes = fg_tensor_bytes(tensor);
    void *copy = fg_arena_allocate(&self->arena, bytes, 1);
    tensor->data = copy;
    return copy ? fg_device_download(self->device, copy, address_of(self, value), bytes)
                : fg_out_of_memory();
}

static fg_status fetch_results(auditor *self, fg_region region, fg_result *results, int *count)
{
    for (int i = 0; i < region.count; i++) {
        const fg_node *node = &self->layouts->graph->nodes[region.nodes[i]];
        for (int j = 0; j < node->out_count; j++) {
            if (!fg_region_stores(self->layouts, region, node->out[j]))
                continue;
            results[*count].value = node->out[j];
            FG_TRY(fetch(self, node->out[j], &results[(*count)++].tensor));
        }
    }
    return FG_OK;
}

/* The excerpt's nodes are the step's, in order. */
static fg_status run_on_known(auditor *self, fg_testbed *testbed)
{
    const fg_node *real = self->layouts->graph->nodes;
    const int *nodes = testbed->step->region.nodes;
    const fg_graph *excerpt = &testbed->graph;
    for (int i = 0; i < excerpt->node_count; i++) {
        for (int j = 0; j < excerpt->nodes[i].in_count; j++) {
            fg_value *operand = &excerpt->values[excerpt->nodes[i].in[j]];
            if (operand->source == FG_FROM_CONSTANT)
                operand->tensor.data = self->known[real[nodes[i]].in[j]].data;
        }
    }
    fg_schedule schedule;
    FG_TRY(fg_testbed_schedule(testbed, NULL, &schedule));
    FG_TRY(fg_code_add(testbed->code, &schedule));
    FG_TRY(fg_code_compile(testbed->code));
    FG_TRY(fg_testbed_run(testbed, &schedule));
    for (int i = 0; i < excerpt->node_count; i++) {
        for (int j = 0; j < excerpt->nodes[i].out_count; j++) {
            int own = excerpt->nodes[i].out[j];
            if (!excerpt->values[own].is_output)
                continue;
            fg_place place = self->layouts->values[real[nodes[i]].out[j]].place;
            fg_tensor result = excerpt->values[own].tensor;
            result.layout = FG_STRIDED;
            result.data = testbed->host_copy + testbed->offsets[own];
            FG_TRY(fg_tensor_copy(&result, self->computed[place.storage] + place.offset, &result));
        }
    }
    return FG_OK;
}

/* What a step computed from constants may since have been packed and dropped. Its readers must be
 * judged on those very bits, so it runs again. */
static fg_status compute_again(auditor *self, const fg_step *step)
{
    fg_plan *plan = self->execution->plan;
    fg_testbed testbed;
    fg_lock_take(&plan->shared->building);
    fg_status status = fg_testbed_open(&testbed, self->device, &plan->shared->code, &plan->schedule,
                                       step, false, NULL);
    if (status == FG_OK)
        status = run_on_known(self, &testbed);
    fg_testbed_close(&testbed);
    fg_lock_give(&plan->shared->building);
    return status;
}

static fg_status make_room_for_computed(auditor *self)
{
    const fg_layouts *layouts = self->layouts;
    self->computed = FG_NEW(&self->arena, char *, layouts->storage_count);
    for (int i = 0; self->computed && i < layouts->storage_count; i++)
        if (layouts->storages[i].kind == FG_STORAGE_COMPUTED &&
            !(self->computed[i] = FG_NEW(&self->arena, char, layouts->storages[i].bytes)))
            return fg_out_of_memory();
    return self->computed ? FG_OK : fg_out_of_memory();
}

static fg_status audit_step(auditor *self, size_t index)
{
    fg_execution *execution = self->execution;
    const fg_step *step = &execution->plan->schedule.steps[index];
    fg_region region = step->region;
    FG_TRY(step->parts.count && fg_step_runs_once(self->layouts, step)
               ? compute_again(self, step)
               : fg_runner_complete(execution->runner, index));
    int most = 0;
    for (int i = 0; i < region.count; i++)
        most += self->layouts->graph->nodes[region.nodes[i]].out_count;
    fg_result *results = FG_NEW(&self->arena, fg_result, most);
    if (!results)
        return fg_out_of_memory();
    int count = 0;
    FG_TRY(fetch_results(self, region, results, &count));
    fg_status status =
        fg_compare(self->layouts->graph, step, self->known, execution->plan->request.options.math,
                   self->sample, results, count);
    if (status != FG_OK && status != FG_ERROR_VERIFY)
        return status;
    if (status == FG_ERROR_VERIFY && !self->failure &&
        !(self->failure = fg_arena_format(&self->arena, "step %zu: %s", index, fg_last_error())))
        return fg_out_of_memory();
    for (int i = 0; i < count; i++) {
        self->known[results[i].value] = results[i].tensor;
        results[i].comparison.step = index;
        if (self->visit)
            self->visit(self->user, &results[i].comparison);
    }
    return FG_OK;
}

static fg_status audit(auditor *self)
{
    const fg_graph *graph = self->layouts->graph;
    FG_TRY(fg_execution_prepare(self->execution));
    FG_TRY(make_room_for_computed(self));
    self->known = FG_NEW(&self->arena, fg_tensor, graph->value_count);
    if (!self->known)
        return fg_out_of_memory();
    for (int value = 0; value < graph->value_count; value++) {
        const fg_value *about = &graph->values[value];
        /* An earlier run's right answers must not hide an output that is not written. */
        if (about->is_output && fg_tensor_count(&about->tensor))
            FG_TRY(fg_device_fill(self->device, address_of(self, value), 0xff,
                                  fg_tensor_bytes(&about->tensor)));
        else if (about->source == FG_FROM_INPUT)
            FG_TRY(fetch(self, value, &self->known[value]));
        else if (about->source == FG_FROM_CONSTANT)
            self->known[value] = about->tensor;
    }
    for (int step = 0; step < self->execution->runner->executable->schedule->step_count; step++)
        FG_TRY(audit_step(self, (size_t)step));
    if (self->failure)
        return fg_fail(FG_ERROR_VERIFY, "%s", self->failure);
    return self->sample ? FG_OK
                        : fg_verify_rewrites(self->execution->plan->graph, graph, self->known);
}

static fg_status verify(fg_execution *execution, const fg_sample *sample,
                        void (*visit)(void *user, const fg_comparison *comparison), void *user)
{
    FG_FLOAT_SCOPE();
    const fg_executable *executable = execution->runner->executable;
    auditor self = {execution,          &executable->schedule->layouts,
                    executable->device, {executable->device->host},
                    .visit = visit,     .user = user,
                    .sample = sample};
    intptr_t saved;
    FG_TRY(fg_device_enter(self.device, &saved));
    fg_graph_pin_constants(execution->plan->graph);
    fg_status status = audit(&self);
    fg_graph_unpin_constants(execution->plan->graph);
    fg_device_leave(self.device, saved);
    fg_arena_release(&self.arena);
    return status;
}

fg_status fg_execution_verify(fg_execution *execution,
                              void (*visit)(void *user, const fg_comparison *comparison),
                              void *user)
{
    FG_REQUIRE(execution);
    return verify(execution, NULL, visit, user);
}

fg_status fg_execution_verify_sample(fg_execution *execution, uint64_t terms,
                                     void (*visit)(void *user, const fg_comparison *comparison),
                                     void *user)
{
    FG_REQUIRE(execution);
    fg_sample sample = {.rounds = 1, .terms = terms < INT64_MAX ? (int64_t)terms : INT64_MAX};
    return verify(execution, &sample, visit, user);
}
