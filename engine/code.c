#include "engine/code.h"

#include <pthread.h>
#include <string.h>

#include "engine/gpu/compiler.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/source_files.h"

const fg_record *fg_records_find(const fg_records *set, fg_hash key)
{
    int index = fg_table_find(&set->index, key);
    return index < 0 ? NULL : &set->list[index];
}

fg_status fg_records_add(fg_records *set, fg_arena *arena, fg_record record)
{
    fg_record *added = record.data ? FG_APPEND(arena, set->list, set->count) : NULL;
    if (!added || !fg_table_set(&set->index, arena, record.key, set->count - 1))
        return fg_out_of_memory();
    *added = record;
    return FG_OK;
}

fg_hash fg_release_stamp(void)
{
    return fg_hash_text(fg_hash_text((fg_hash){0}, FG_VERSION), fg_gpu_source_files.digest);
}

fg_kernel *fg_code_find(const fg_code *code, const fg_launch *launch)
{
    int index = code->count ? fg_table_find(&code->index, fg_launch_key(launch)) : -1;
    return index < 0 ? NULL : code->kernels[index];
}

static fg_status add_kernel(fg_code *code, const fg_launch *launch)
{
    fg_text source = {.arena = code->arena};
    fg_gpu_source(launch, &source);
    fg_kernel *kernel = FG_NEW(code->arena, fg_kernel, 1);
    const char *name = fg_arena_format(code->arena, "%s", launch->kernel);
    const char *program = fg_arena_format(code->arena, "%s", launch->program);
    if (source.failed || !kernel || !name || !program)
        return fg_out_of_memory();
    *kernel = (fg_kernel){.info = {program, name, source.data}, .key = fg_launch_key(launch)};
    fg_kernel **added = FG_APPEND(code->arena, code->kernels, code->count);
    if (!added)
        return fg_out_of_memory();
    *added = kernel;
    return fg_table_set(&code->index, code->arena, kernel->key, code->count - 1)
               ? FG_OK
               : fg_out_of_memory();
}

fg_status fg_code_add(fg_code *code, const fg_schedule *schedule)
{
    for (int i = 0; code->target->vendor != FG_VENDOR_CPU && i < schedule->step_count; i++) {
        for (fg_walk walk = {&schedule->steps[i]}; !walk.step->repeats && fg_walk_next(&walk);) {
            fg_kernel *kernel = fg_code_find(code, walk.launch);
            if (!kernel) {
                FG_TRY(add_kernel(code, walk.launch));
                kernel = code->kernels[code->count - 1];
            }
            if (kernel->info.code || kernel->failure || kernel->is_pending)
                continue;
            kernel->is_pending = true;
            kernel->next_pending = code->pending;
            code->pending = kernel;
        }
    }
    return FG_OK;
}

typedef struct batch {
    fg_code *code;
    fg_kernel **kernels;
    fg_record *records;
    char (*messages)[FG_MESSAGE_BYTES]; /* each thread's own message does not outlive its work */
    int count;
    pthread_t caller;
    atomic_size_t done;
    atomic_bool cancelled;
} batch;

static fg_status report(batch *work)
{
    if (!work->cancelled && pthread_equal(pthread_self(), work->caller))
        work->cancelled = fg_progress_report(&work->code->progress, "compiling", work->done,
                                             (size_t)work->count) != FG_OK;
    return work->cancelled ? fg_cancelled("compiling") : FG_OK;
}

static void compile_one(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    batch *work = (batch *)argument;
    fg_kernel *kernel = work->kernels[item];
    kernel->status = report(work);
    if (kernel->status == FG_OK)
        kernel->status = fg_compile(&work->code->context->host, work->code->target,
                                    kernel->info.source, &kernel->owned, &kernel->info.code_bytes);
    if (kernel->status != FG_OK)
        memcpy(work->messages[item], fg_last_error(), strlen(fg_last_error()) + 1);
    work->done++;
}

/* A GPU takes long to enter for the first time, so the first item does that beside the compilers.
 * If it fails, so will whatever enters next. */
static void compile_or_enter(const void *argument, size_t item, size_t worker)
{
    const batch *work = argument;
    intptr_t saved;
    if (item)
        compile_one(work, item - 1, worker);
    else if (work->code->device && fg_device_enter(work->code->device, &saved) == FG_OK)
        fg_device_leave(work->code->device, saved);
}

/* Takes what the saved plan and the cache have, and lists the rest. The compiler is not even looked
 * for while the saved plan serves. */
static fg_status gather(fg_code *code, batch *work)
{
    fg_hash compiler = {0};
    bool identified = false;
    for (fg_kernel *kernel = code->pending; kernel; kernel = kernel->next_pending) {
        const fg_record *saved = fg_records_find(code->saved, kernel->key);
        if (saved) {
            kernel->info.code = saved->data;
            kernel->info.code_bytes = saved->bytes;
            continue;
        }
        if (!identified) {
            FG_TRY(fg_compiler_identify(code->target, &compiler));
            compiler = fg_hash_join(compiler, fg_release_stamp());
            identified = true;
        }
        fg_hash key = fg_hash_join(compiler, kernel->key);
        kernel->info.code =
            fg_cache_get(code->context->cache, key, code->arena, &kernel->info.code_bytes);
        if (!kernel->info.code) {
            work->records[work->count].key = key;
            work->kernels[work->count++] = kernel;
        }
    }
    return FG_OK;
}

/* Keeps what was built, whatever became of the rest. */
static fg_status collect(fg_code *code, batch *work)
{
    int built = 0;
    fg_status status = FG_OK;
    for (int i = 0; i < work->count; i++) {
        fg_kernel *kernel = work->kernels[i];
        if (kernel->status == FG_OK) {
            kernel->info.code = kernel->owned;
            kernel->info.compiled_here = true;
            work->records[built++] = (fg_record){work->records[i].key,    kernel->owned,
                                                 kernel->info.code_bytes, "code",
                                                 code->target->name,      kernel->info.kernel};
        } else if (kernel->status != FG_ERROR_COMPILE) {
            status = fg_fail(kernel->status, "%s", work->messages[i]);
        } else if (!(kernel->failure = fg_arena_format(code->arena, "%s did not compile: %s",
                                                       kernel->info.program, work->messages[i]))) {
            status = fg_out_of_memory();
        }
    }
    fg_cache_put(code->context->cache, work->records, built);
    return status;
}

static fg_status compile_pending(fg_code *code, fg_arena *scratch)
{
    int count = 0;
    for (const fg_kernel *kernel = code->pending; kernel; kernel = kernel->next_pending)
        count++;
    batch work = {code, FG_NEW(scratch, fg_kernel *, count), FG_NEW(scratch, fg_record, count),
                  fg_arena_allocate(scratch, (size_t)count, FG_MESSAGE_BYTES),
                  .caller = pthread_self()};
    if (!work.kernels || !work.records || !work.messages)
        return fg_out_of_memory();
    FG_TRY(gather(code, &work));
    double start = fg_seconds();
    fg_parallel(scratch->host, work.count ? (size_t)work.count + 1 : 0, compile_or_enter, &work);
    FG_TRY(collect(code, &work));
    fg_log(scratch->host, FG_LOG_INFO, "compiled %d of %d kernels for %s in %.2f s", work.count,
           count, code->target->name, fg_seconds() - start);
    return work.count ? report(&work) : FG_OK;
}

fg_status fg_code_compile(fg_code *code)
{
    if (!code->pending)
        return FG_OK;
    fg_arena scratch = {&code->context->host};
    fg_status status = compile_pending(code, &scratch);
    fg_arena_release(&scratch);
    for (; code->pending; code->pending = code->pending->next_pending)
        code->pending->is_pending = false;
    return status;
}

const char *fg_code_failure(const fg_code *code, const fg_step *step)
{
    for (fg_walk walk = {step}; fg_walk_next(&walk);) {
        const fg_kernel *kernel = fg_code_find(code, walk.launch);
        if (kernel && kernel->failure)
            return kernel->failure;
    }
    return NULL;
}

fg_status fg_code_load(fg_code *code, fg_gpu *gpu, const fg_launch *launch, void **function)
{
    fg_kernel *kernel = fg_code_find(code, launch);
    if (kernel->failure)
        return fg_fail(FG_ERROR_COMPILE, "%s", kernel->failure);
    if (!kernel->module)
        FG_TRY(gpu->driver->module_load(gpu, kernel->info.code, &kernel->module));
    if (!kernel->function)
        FG_TRY(gpu->driver->function_find(gpu, kernel->module, launch->kernel, &kernel->function));
    *function = kernel->function;
    return FG_OK;
}

void fg_code_release(fg_code *code, const fg_device *device)
{
    for (int i = 0; i < code->count; i++) {
        if (code->kernels[i]->module)
            device->gpu->driver->module_unload(device->gpu, code->kernels[i]->module);
        fg_release(&code->context->host, code->kernels[i]->owned);
    }
    code->count = 0;
}
