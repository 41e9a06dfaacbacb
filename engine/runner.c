#include "engine/runner.h"

static fg_status acquire(fg_runner *runner)
{
    const fg_executable *executable = runner->executable;
    size_t storages = (size_t)executable->schedule->layouts.storage_count;
    fg_addresses *addresses = &runner->addresses;
    addresses->storages = fg_arena_copy(&runner->arena, executable->constants,
                                        storages * sizeof *executable->constants);
    addresses->parameters =
        fg_allocate(executable->device->host, (size_t)executable->parameter_bytes);
    if (!addresses->storages || !addresses->parameters)
        return fg_out_of_memory();
    size_t bytes = (size_t)executable->state_bytes;
    if (!bytes)
        return FG_OK;
    FG_TRY(fg_device_allocate(executable->device, bytes, (void **)&addresses->state));
    return fg_device_fill(executable->device, addresses->state, 0, bytes);
}

fg_status fg_runner_open(const fg_executable *executable, fg_runner **runner)
{
    const fg_host *host = executable->device->host;
    *runner = fg_allocate(host, sizeof **runner);
    if (!*runner)
        return fg_out_of_memory();
    **runner = (fg_runner){.executable = executable, .arena = {host}};
    fg_status status = acquire(*runner);
    if (status != FG_OK)
        fg_runner_close(runner);
    return status;
}

static void drop_replay(fg_runner *runner)
{
    fg_gpu *gpu = runner->executable->device->gpu;
    if (gpu)
        gpu->driver->replay_destroy(gpu, &runner->replay);
}

void fg_runner_close(fg_runner **handle)
{
    fg_runner *runner = *handle;
    if (!runner)
        return;
    *handle = NULL;
    fg_device *device = runner->executable->device;
    intptr_t saved;
    bool entered = fg_device_enter(device, &saved) == FG_OK;
    drop_replay(runner);
    if (runner->stream)
        device->gpu->driver->stream_destroy(device->gpu, runner->stream);
    fg_device_release(device, runner->addresses.state);
    if (entered)
        fg_device_leave(device, saved);
    fg_release(device->host, runner->addresses.parameters);
    fg_arena_release(&runner->arena);
    fg_release(device->host, runner);
}

void fg_runner_set(fg_runner *runner, char **address, const void *memory)
{
    runner->bound &= *address == memory;
    *address = (char *)memory;
}

fg_status fg_runner_need_stream(fg_runner *runner)
{
    fg_gpu *gpu = runner->executable->device->gpu;
    return gpu && !runner->stream ? gpu->driver->stream_create(gpu, &runner->stream) : FG_OK;
}

fg_status fg_runner_prepare(fg_runner *runner)
{
    if (runner->bound)
        return FG_OK;
    const fg_executable *executable = runner->executable;
    const fg_schedule *schedule = executable->schedule;
    fg_addresses *addresses = &runner->addresses;
    assert(addresses->workspace || !schedule->workspace_bytes);
    for (int i = 0; addresses->workspace && i < schedule->layouts.storage_count; i++)
        if (schedule->layouts.storages[i].kind == FG_STORAGE_WORKSPACE)
            addresses->storages[i] = addresses->workspace + schedule->layouts.storages[i].offset;
    drop_replay(runner);
    for (int i = 0; i < executable->call_count; i++)
        FG_TRY(fg_call_bind(executable, &executable->calls[i], addresses));
    runner->fickle = runner->runs == 1;
    runner->runs = 0;
    runner->bound = true;
    return FG_OK;
}

/* Calls are in the order of their steps. */
static int first_call(const fg_executable *executable, const fg_step *step)
{
    int low = 0;
    for (int high = executable->call_count; low < high;) {
        int middle = (low + high) / 2;
        if (executable->calls[middle].step < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef struct call_range {
    int first, end;
} call_range;

static call_range calls_of(const fg_executable *executable, size_t step)
{
    const fg_step *steps = executable->schedule->steps;
    if (step == FG_ALL_STEPS)
        return (call_range){0, executable->call_count};
    return (call_range){first_call(executable, steps + step),
                        first_call(executable, steps + step + 1)};
}

fg_status fg_runner_launch(const fg_runner *runner, size_t step, void *stream)
{
    const fg_executable *executable = runner->executable;
    call_range calls = calls_of(executable, step);
    for (int i = calls.first; i < calls.end; i++)
        FG_TRY(fg_call_run(executable, &executable->calls[i], &runner->addresses, stream));
    return FG_OK;
}

_Static_assert((int)FG_MAX_STREAMS <= (int)FG_MAX_WAITS, "a step waits for one of each stream");

/* Has a step's first launch wait for the last of each step that it follows. */
static void list_waits(const fg_executable *executable, const fg_step *step,
                       const fg_bound_launch *launches, fg_bound_launch *first)
{
    for (int stream = 0; stream < FG_MAX_STREAMS; stream++) {
        if (!step->follows[stream])
            continue;
        const fg_step *next = executable->schedule->steps + step->follows[stream];
        *(stream == step->stream ? &first->previous : &first->others[first->other_count++]) =
            &launches[first_call(executable, next) - 1];
    }
}

fg_status fg_runner_record(const fg_runner *runner, size_t step, fg_replay *replay)
{
    const fg_executable *executable = runner->executable;
    fg_gpu *gpu = executable->device->gpu;
    call_range calls = calls_of(executable, step);
    int count = calls.end - calls.first;
    fg_bound_launch *launches = fg_allocate_zeroed(gpu->host, (size_t)count, sizeof *launches);
    if (!launches)
        return fg_out_of_memory();
    for (int i = 0; i < count; i++) {
        const fg_call *call = &executable->calls[calls.first + i];
        launches[i] = (fg_bound_launch){call->function, call->launch,
                                        runner->addresses.parameters + call->parameter_offset};
        if (i && call[-1].step == call->step)
            launches[i].previous = &launches[i - 1];
        else if (i)
            list_waits(executable, call->step, launches, &launches[i]);
    }
    fg_status status = gpu->driver->replay_build(gpu, launches, count, replay);
    fg_release(gpu->host, launches);
    return status;
}

/* Recording costs more than it saves on one run, so a caller who rebinds before every run gets
 * plain launches. So does a stream that is itself recording. */
fg_status fg_runner_run(fg_runner *runner, void *stream, bool capturing)
{
    FG_TRY(fg_runner_prepare(runner));
    fg_gpu *gpu = runner->executable->device->gpu;
    bool plain = !gpu || capturing || runner->executable->call_count < 2 ||
                 (runner->fickle && !runner->runs);
    runner->runs += runner->runs < 2;
    if (plain)
        return fg_runner_launch(runner, FG_ALL_STEPS, stream);
    if (!runner->replay.graph)
        FG_TRY(fg_runner_record(runner, FG_ALL_STEPS, &runner->replay));
    return gpu->driver->replay_launch(gpu, &runner->replay, stream);
}

fg_status fg_runner_complete(fg_runner *runner, size_t step)
{
    FG_TRY(fg_runner_need_stream(runner));
    FG_TRY(fg_runner_prepare(runner));
    FG_TRY(fg_runner_launch(runner, step, runner->stream));
    return fg_device_wait(runner->executable->device, runner->stream);
}
