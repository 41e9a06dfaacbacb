#include "engine/verify/testbed.h"

#include "base/integer.h"
#include "engine/verify/excerpt.h"
#include "engine/verify/seed.h"
#include "engine/verify/shrink.h"

/* What a shrunk step's tensors aim for: enough tiles to fill a GPU twice, or to give every thread
 * several. */
enum { GPU_ELEMENTS = 1 << 22, CPU_ELEMENTS = 1 << 17 };
/* In multiples of that: what is worth shrinking, what is large, and what must shrink even to other
 * kernels. */
enum { WORTH_SHRINKING = 2, LARGE = 4, TOO_LARGE = 16 };

static fg_status schedule_in(const fg_testbed *testbed, const fg_decision *decision, bool shrunk,
                             fg_arena *arena, fg_schedule *schedule)
{
    fg_request request = testbed->schedule->request;
    /* A shrunk step must address as the real one does, or it would run other kernels. */
    const fg_parts *parts = &testbed->step->parts;
    request.options.wide_offsets |= shrunk && parts->list[parts->main].problem->wide;
    /* A smaller size must be asked whether the configurations hold. Copies have none, and an
     * excerpt has more of them where the real operands lie in place. */
    fg_decision own = fg_solution_decision(&testbed->step->solution, parts);
    if (!decision && (!shrunk || fg_parts_anchor(parts) == FG_ANCHOR_MAP))
        decision = &own;
    return fg_schedule_pin(&testbed->graph, &request, testbed->step, decision, arena, schedule);
}

fg_status fg_testbed_schedule(fg_testbed *testbed, const fg_decision *decision,
                              fg_schedule *schedule)
{
    return schedule_in(testbed, decision, testbed->shrunk, &testbed->arena, schedule);
}

static bool has_kernel(const fg_step *step, const fg_launch *launch)
{
    fg_hash key = fg_launch_key(launch);
    for (fg_walk walk = {step}; fg_walk_next(&walk);)
        if (walk.launch->work == launch->work && fg_hash_equal(fg_launch_key(walk.launch), key))
            return true;
    return false;
}

static bool has_kernels_of(const fg_step *step, const fg_step *other)
{
    for (fg_walk walk = {other}; fg_walk_next(&walk);)
        if (!has_kernel(step, walk.launch))
            return false;
    return true;
}

typedef struct stand_in {
    fg_testbed *testbed;
    bool any_kernels;
} stand_in;

static fg_status can_stand_in(void *user, bool *accepted)
{
    const stand_in *self = user;
    fg_testbed *testbed = self->testbed;
    fg_arena arena = {testbed->arena.host};
    fg_schedule schedule;
    fg_status status = schedule_in(testbed, NULL, true, &arena, &schedule);
    *accepted =
        status == FG_OK && (self->any_kernels || (has_kernels_of(schedule.steps, testbed->step) &&
                                                  has_kernels_of(testbed->step, schedule.steps)));
    fg_arena_release(&arena);
    testbed->shrunk |= *accepted;
    if (*accepted && self->any_kernels)
        fg_log(arena.host, FG_LOG_DEBUG, "verifying %s as it is compiled for a smaller size",
               testbed->step->solution.solver->name);
    return status == FG_ERROR_NO_PLAN ? FG_OK : status;
}

static fg_status shrink_excerpt(fg_testbed *testbed)
{
    int64_t aim = testbed->device->gpu ? GPU_ELEMENTS : CPU_ELEMENTS;
    /* Attention's work grows with the square of its tensors, and so is large sooner. */
    int64_t large = fg_parts_anchor(&testbed->step->parts) == FG_ANCHOR_ATTENTION ? 1 : LARGE;
    FG_TRY(fg_shrink(&testbed->graph, fg_min(large, WORTH_SHRINKING) * aim, aim, can_stand_in,
                     &(stand_in){testbed}));
    /* A step that reads a tensor both plainly and through a view has other kernels in its excerpt
     * at any size, so nothing speaks for keeping that one large. */
    bool shrunk = testbed->shrunk, same = true;
    if (!shrunk)
        FG_TRY(can_stand_in(&(stand_in){testbed}, &same));
    testbed->shrunk = shrunk;
    return fg_shrink(&testbed->graph, (same ? TOO_LARGE : large) * aim, aim, can_stand_in,
                     &(stand_in){testbed, true});
}

static fg_status replace_constants(fg_testbed *testbed)
{
    const fg_graph *graph = &testbed->graph;
    for (int i = 0; i < graph->value_count; i++) {
        fg_tensor *tensor = &graph->values[i].tensor;
        if (graph->values[i].source != FG_FROM_CONSTANT)
            continue;
        void *data = fg_arena_take(&testbed->arena, fg_tensor_bytes(tensor));
        if (!data)
            return fg_out_of_memory();
        if (!fg_seed_varies(graph, i))
            fg_seed_value(graph, i, FG_ALL_DENSE, data);
        tensor->data = data;
    }
    return FG_OK;
}

fg_status fg_testbed_open(fg_testbed *testbed, fg_device *device, fg_code *code,
                          const fg_schedule *schedule, const fg_step *step, bool shrink,
                          fg_mirrors *mirrors)
{
    const fg_host *host = device->host;
    const fg_graph *graph = &testbed->graph;
    *testbed = (fg_testbed){device, code, schedule, step, .arena = {host}, .bytes = FG_GUARD_BYTES};
    testbed->mirrors = mirrors ? mirrors : &testbed->own;
    FG_TRY(fg_excerpt(schedule, step->region, &testbed->arena, &testbed->graph));
    if (shrink)
        FG_TRY(shrink_excerpt(testbed));
    FG_TRY(replace_constants(testbed));
    testbed->offsets = FG_NEW(&testbed->arena, int64_t, graph->value_count);
    if (!testbed->offsets)
        return fg_out_of_memory();
    for (int i = 0; i < graph->value_count; i++) {
        int64_t bytes = (int64_t)fg_tensor_bytes(&graph->values[i].tensor);
        testbed->offsets[i] = (int64_t)testbed->bytes;
        if (fg_testbed_holds(&graph->values[i]))
            testbed->bytes += fg_round_up(bytes, 256) + FG_GUARD_BYTES;
    }
    testbed->host_copy = fg_mirror_reserve(host, &testbed->mirrors->given, testbed->bytes);
    if (!testbed->host_copy)
        return fg_out_of_memory();
    return fg_device_allocate(device, testbed->bytes, (void **)&testbed->memory);
}

void fg_testbed_close(fg_testbed *testbed)
{
    fg_device_release(testbed->device, testbed->memory);
    fg_mirrors_release(testbed->arena.host, &testbed->own);
    fg_arena_release(&testbed->arena);
}

void fg_testbed_seed(fg_testbed *testbed, int round)
{
    const fg_graph *graph = &testbed->graph;
    fg_mirror_fill(graph->host, testbed->host_copy, FG_FIRST_GARBAGE, testbed->bytes);
    for (int i = 0; i < graph->value_count; i++) {
        const fg_value *value = &graph->values[i];
        if (value->source == FG_FROM_INPUT)
            fg_seed_value(graph, i, round, testbed->host_copy + testbed->offsets[i]);
        else if (value->source == FG_FROM_CONSTANT && fg_seed_varies(graph, i))
            fg_seed_value(graph, i, round, (void *)value->tensor.data);
    }
    testbed->ready_for_timing = round == FG_ALL_DENSE;
}
