/* A plan's lifetime. Its sizes go together with the last hold on any; before that, only those that
 * nothing holds and that have not been asked for lately. */
#include "engine/plan.h"

#include <string.h>
#include <strings.h>

#include "base/float_scope.h"
#include "engine/sizes.h"
#include "ops/resize.h"

fg_hash fg_tuning_key(const fg_plan *plan, fg_hash step_key)
{
    const fg_target *target = &plan->shared->target;
    const int64_t setting[] = {target->units, target->cpu_features, plan->request.options.math};
    return fg_hash_bytes(fg_hash_text(step_key, target->name), setting, sizeof setting);
}

static const char *recall(void *user, fg_hash key, fg_decision *decision)
{
    fg_plan *plan = user;
    const fg_record *saved = fg_records_find(&plan->shared->saved, key);
    size_t bytes = saved ? saved->bytes : 0;
    const void *data = saved ? saved->data
                             : fg_cache_get(plan->shared->context->cache, fg_tuning_key(plan, key),
                                            &plan->arena, &bytes);
    if (!data || bytes != sizeof *decision)
        return NULL;
    memcpy(decision, data, bytes);
    decision->solver[sizeof decision->solver - 1] = '\0';
    return saved ? "the saved plan" : "tuning";
}

void fg_plan_hide_features(fg_plan *plan)
{
    plan->shared->target.features &= ~fg_request_hidden_features(&plan->request);
    plan->shared->chosen_for.features = plan->shared->target.features;
}

static bool has_tile_types(const fg_graph *graph)
{
    for (const fg_value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->tensor.dtype == FG_BF16 || fg_is_byte(value->tensor.dtype))
            return true;
    return false;
}

static fg_status find_target(fg_plan *plan)
{
    fg_plan_shared *shared = plan->shared;
    fg_plan_options *options = &plan->request.options;
    const char *device = options->device, *target = options->target;
    options->device = options->target = NULL; /* the caller's strings */
    if (!target) {
        FG_TRY(fg_device_get(shared->context, device, &plan->device));
        shared->code.device = plan->verifier.device = plan->device;
        shared->target = plan->device->target;
    } else if (!strcasecmp(target, "cpu")) {
        fg_target_cpu(&shared->context->host, &shared->target);
    } else {
        FG_TRY(fg_target_parse(target, &shared->target));
    }
    fg_target_claim_amx(&shared->target, has_tile_types(plan->graph));
    shared->chosen_for = shared->target;
    fg_plan_hide_features(plan);
    return FG_OK;
}

fg_plan *fg_plan_allocate(fg_plan_shared *shared, fg_graph *graph)
{
    fg_plan *plan = fg_allocate(graph->host, sizeof *plan);
    if (!plan) {
        fg_graph_destroy(&graph);
        return NULL;
    }
    fg_device *device = shared->first ? shared->first->device : NULL;
    *plan = (fg_plan){.shared = shared,
                      .graph = graph,
                      .device = device,
                      .arena = {graph->host},
                      .verifier = {device, &shared->code, &plan->arena},
                      .schedule_arena = {graph->host}};
    fg_sizes_key(graph, NULL, &plan->sizes_key);
    return plan;
}

static fg_status change_graph(fg_plan *plan, const fg_dimension *dims, const char *const *outputs)
{
    fg_graph *copy;
    FG_TRY(fg_graph_copy(plan->graph, dims, outputs, &copy));
    fg_graph_destroy(&plan->graph);
    plan->graph = copy;
    fg_sizes_key(copy, NULL, &plan->sizes_key);
    return FG_OK;
}

fg_status fg_plan_start_at(fg_plan *plan, const fg_dimension *dims)
{
    return change_graph(plan, dims, NULL);
}

fg_status fg_plan_start(fg_graph *graph, const fg_plan_options *options, fg_plan **plan)
{
    *plan = NULL;
    FG_TRY(fg_graph_finish(graph));
    fg_context *context = fg_graph_context(graph);
    fg_plan_shared *shared = fg_allocate(graph->host, sizeof *shared);
    if (!shared)
        return fg_out_of_memory();
    *shared = (fg_plan_shared){.context = context,
                               .arena = {graph->host},
                               .code = {context, &shared->target, &shared->saved, &shared->arena}};
    fg_plan *first = *plan = shared->first = fg_plan_allocate(shared, fg_graph_retain(graph));
    if (!first) {
        fg_release(graph->host, shared);
        return fg_out_of_memory();
    }
    fg_plan_list(first, FG_HELD_BY_HANDLE);
    first->request = (fg_request){.target = &shared->target,
                                  .solver_at = context->solver_at,
                                  .recall = recall,
                                  .user = first};
    FG_TRY(fg_request_read(options, &first->arena, &first->request));
    const char *const *outputs = first->request.options.extra_outputs;
    first->request.options.extra_outputs = NULL; /* the caller's strings */
    if (outputs && *outputs)
        FG_TRY(change_graph(first, NULL, outputs));
    return find_target(first);
}

void fg_plan_free(fg_plan *plan)
{
    fg_executable_release(&plan->executable);
    for (fg_plan *revision; (revision = plan->revision);) {
        plan->revision = revision->revision;
        revision->revision = NULL;
        fg_plan_free(revision);
    }
    fg_graph_destroy(&plan->planned_graph);
    fg_arena_release(&plan->schedule_arena);
    fg_arena_release(&plan->arena);
    fg_graph *graph = plan->graph;
    fg_release(graph->host, plan);
    fg_graph_destroy(&graph);
}

static void free_sizes(fg_plan *list)
{
    for (fg_plan *next; list; list = next) {
        next = list->next;
        fg_plan_free(list);
    }
}

static void free_shared(fg_plan_shared *shared)
{
    fg_host *host = fg_host_retain(&shared->context->host);
    fg_device *device = shared->first->device;
    free_sizes(shared->sizes);
    intptr_t saved = 0;
    bool entered = device && fg_device_enter(device, &saved) == FG_OK;
    fg_code_release(&shared->code, device);
    if (entered)
        fg_device_leave(device, saved);
    fg_arena_release(&shared->arena);
    fg_release(host, shared);
    fg_host_drop(host);
}

/* Takes out of the list the sizes that are no longer kept, and gives them as a list. */
static fg_plan *unlist_surplus(fg_plan_shared *shared)
{
    fg_plan *surplus = NULL;
    int idle = 0;
    for (fg_plan **link = &shared->sizes, *plan; (plan = *link);) {
        bool held = plan == shared->first || plan->holds[FG_HELD_BY_HANDLE] ||
                    plan->holds[FG_HELD_BY_EXECUTION];
        if (held || ++idle <= FG_KEPT_SIZES) {
            link = &plan->next;
            continue;
        }
        *link = plan->next;
        plan->next = surplus;
        surplus = plan;
    }
    return surplus;
}

static void add_hold(fg_plan *plan, fg_holder holder)
{
    plan->holds[holder]++;
    plan->shared->holds++;
}

static void put_in_front(fg_plan *plan, fg_holder holder)
{
    plan->next = plan->shared->sizes;
    plan->shared->sizes = plan;
    add_hold(plan, holder);
}

fg_plan *fg_plan_find(fg_plan_shared *shared, fg_hash sizes_key, fg_holder holder)
{
    fg_lock_take(&shared->listing);
    fg_plan **link = &shared->sizes;
    while (*link && !fg_hash_equal((*link)->sizes_key, sizes_key))
        link = &(*link)->next;
    fg_plan *found = *link;
    if (found) {
        *link = found->next;
        put_in_front(found, holder);
    }
    fg_lock_give(&shared->listing);
    return found;
}

void fg_plan_list(fg_plan *plan, fg_holder holder)
{
    fg_lock_take(&plan->shared->listing);
    put_in_front(plan, holder);
    fg_lock_give(&plan->shared->listing);
}

void fg_plan_hold(fg_plan *plan, fg_holder holder)
{
    fg_lock_take(&plan->shared->listing);
    add_hold(plan, holder);
    fg_lock_give(&plan->shared->listing);
}

void fg_plan_drop(fg_plan *plan, fg_holder holder)
{
    fg_plan_shared *shared = plan->shared;
    fg_lock_take(&shared->listing);
    assert(plan->holds[holder] > 0);
    plan->holds[holder]--;
    fg_plan *surplus = unlist_surplus(shared);
    bool last = !--shared->holds;
    fg_lock_give(&shared->listing);
    free_sizes(surplus);
    if (last)
        free_shared(shared);
}

bool fg_plan_has_handle(const fg_plan *plan)
{
    fg_lock_take(&plan->shared->listing);
    bool held = plan->holds[FG_HELD_BY_HANDLE];
    fg_lock_give(&plan->shared->listing);
    return held;
}

void fg_plan_destroy(fg_plan **handle)
{
    FG_FLOAT_SCOPE();
    if (!handle || !*handle)
        return;
    fg_plan *plan = *handle;
    *handle = NULL;
    fg_plan_drop(plan, FG_HELD_BY_HANDLE);
}
