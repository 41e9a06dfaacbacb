#include <string.h>

#include "engine/gpu/driver.h"
#include "engine/gpu/hip_api.h"

typedef struct hip_gpu {
    fg_gpu base;
    int ordinal;
    bool graphs_outlive_launches;
} hip_gpu;

static struct {
    FG_HIP_FUNCTIONS(FG_FUNCTION_MEMBER)
    unsigned (*hipGetDeviceProperties)(fg_hip_properties *, int);
    bool rocm6_properties;
} api;

static fg_status check(const char *call, unsigned error)
{
    if (!error)
        return FG_OK;
    /* From ROCm 7 an error stays until it is read, and the host program would take it for its own.
     */
    api.hipGetLastError();
    return fg_fail(error == FG_hipErrorOutOfMemory ? FG_ERROR_MEMORY : FG_ERROR_DEVICE,
                   "%s failed with %s (%u)", call, api.hipGetErrorName(error), error);
}

#define CALL(name, ...) check(#name, api.name(__VA_ARGS__))

static fg_status load_runtime(void)
{
    void *library;
    FG_TRY(fg_library_open(
        &fg_rocm_installation,
        FG_NAMES("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"),
        &library));
    FG_HIP_FUNCTIONS(FG_FUNCTION_FIND)
    void *query = &api.hipGetDeviceProperties;
    api.rocm6_properties = fg_library_find(library, "hipGetDevicePropertiesR0600", query) == FG_OK;
    return api.rocm6_properties ? FG_OK : fg_library_find(library, "hipGetDeviceProperties", query);
}

static fg_status count_devices(int *count)
{
    static fg_once loading = {.work = load_runtime};
    FG_TRY(fg_once_run(&loading));
    if (CALL(hipInit, 0) != FG_OK || CALL(hipGetDeviceCount, count) != FG_OK)
        return fg_fail(FG_ERROR_UNAVAILABLE, "the HIP runtime has no device: %s", fg_last_error());
    return *count > 0 ? FG_OK : fg_fail(FG_ERROR_UNAVAILABLE, "the HIP runtime has no device");
}

/* The memory's clock is left out: its transfers in a cycle differ from one kind to the next. */
static fg_status read_card(int ordinal, int version, fg_card *card)
{
    enum { ROCM_7 = 70000000 };
    FG_TRY(CALL(hipDeviceGetAttribute, &card->units, FG_hipDeviceAttributeMultiprocessorCount,
                ordinal));
    FG_TRY(CALL(hipDeviceGetAttribute, &card->kilohertz, FG_hipDeviceAttributeClockRate, ordinal));
    FG_TRY(
        CALL(hipDeviceGetAttribute, &card->bus_bits, FG_hipDeviceAttributeMemoryBusWidth, ordinal));
    FG_TRY(CALL(hipDeviceGetAttribute, &card->die_l2_bytes, FG_hipDeviceAttributeL2CacheSize,
                ordinal));
    return version < ROCM_7 ? FG_OK
                            : CALL(hipDeviceGetAttribute, &card->dies,
                                   FG_hipDeviceAttributeNumberOfXccs, ordinal);
}

static fg_status describe(int ordinal, int version, fg_gpu *gpu)
{
    fg_hip_properties properties;
    fg_card card = {0};
    int integrated;
    FG_TRY(CALL(hipGetDeviceProperties, &properties, ordinal));
    FG_TRY(CALL(hipDeviceGetAttribute, &integrated, FG_hipDeviceAttributeIntegrated, ordinal));
    FG_TRY(read_card(ordinal, version, &card));
    const char *architecture =
        api.rocm6_properties ? properties.rocm6.architecture : properties.rocm5.architecture;
    if (fg_target_parse(architecture, &gpu->target) != FG_OK)
        return fg_fail(FG_ERROR_UNAVAILABLE, "hip:%d: %s", ordinal, fg_last_error());
    fg_target_fit(&gpu->target, &card);
    gpu->integrated = integrated;
    memcpy(gpu->product, properties.name, sizeof gpu->product - 1);
    return FG_OK;
}

static fg_status open_device(const fg_host *host, int ordinal, fg_gpu **gpu)
{
    int count;
    FG_TRY(count_devices(&count));
    if (ordinal < 0 || ordinal >= count)
        return fg_fail(FG_ERROR_UNAVAILABLE, "there is no hip:%d; the last is hip:%d", ordinal,
                       count - 1);
    hip_gpu found = {.base = {.driver = &fg_hip_driver, .host = host}, .ordinal = ordinal};
    enum { ROCM_6_2 = 60200000 };
    int version;
    FG_TRY(CALL(hipRuntimeGetVersion, &version));
    FG_TRY(describe(ordinal, version, &found.base));
    found.graphs_outlive_launches = version >= ROCM_6_2;
    hip_gpu *self = fg_allocate(host, sizeof *self);
    if (!self)
        return fg_out_of_memory();
    *self = found;
    *gpu = &self->base;
    return FG_OK;
}

static void close_device(fg_gpu *gpu) { fg_release(gpu->host, gpu); }

/* What enter saves: the caller's device and capture mode. */
enum { CAPTURE_MODES = 4 };

/* In the relaxed mode our allocations do not spoil a capture that the host program has open. */
static fg_status enter(fg_gpu *gpu, intptr_t *saved)
{
    int previous, ordinal = ((hip_gpu *)gpu)->ordinal;
    unsigned mode = FG_hipStreamCaptureModeRelaxed;
    FG_TRY(CALL(hipGetDevice, &previous));
    FG_TRY(CALL(hipThreadExchangeStreamCaptureMode, &mode));
    *saved = (intptr_t)previous * CAPTURE_MODES + mode;
    fg_status status = previous == ordinal ? FG_OK : CALL(hipSetDevice, ordinal);
    if (status != FG_OK)
        api.hipThreadExchangeStreamCaptureMode(&mode);
    return status;
}

static void leave(fg_gpu *gpu, intptr_t saved)
{
    int previous = (int)(saved / CAPTURE_MODES);
    unsigned mode = (unsigned)(saved % CAPTURE_MODES);
    if (previous != ((hip_gpu *)gpu)->ordinal)
        api.hipSetDevice(previous);
    api.hipThreadExchangeStreamCaptureMode(&mode);
}

static fg_status allocate(fg_gpu *gpu, size_t bytes, void **memory)
{
    fg_status status = CALL(hipMalloc, memory, bytes ? bytes : 1);
    if (status != FG_OK)
        return fg_fail(status, "%zu bytes on %s: %s", bytes, gpu->product, fg_last_error());
    return FG_OK;
}

static void release(FG_UNUSED_GPU, void *memory) { api.hipFree(memory); }

/* Plain hipMemcpy fails, and spoils the capture, while any stream of the process captures. */
static fg_status upload(FG_UNUSED_GPU, void *memory, const void *host, size_t bytes)
{
    /* The copy may return once the data is staged. */
    FG_TRY(CALL(hipMemcpyWithStream, memory, host, bytes, FG_hipMemcpyHostToDevice, NULL));
    return CALL(hipStreamSynchronize, NULL);
}

static fg_status download(FG_UNUSED_GPU, void *host, const void *memory, size_t bytes)
{
    return CALL(hipMemcpyWithStream, host, memory, bytes, FG_hipMemcpyDeviceToHost, NULL);
}

static fg_status module_load(FG_UNUSED_GPU, const void *code, void **module)
{
    struct ihipModule_t *loaded;
    FG_TRY(CALL(hipModuleLoadData, &loaded, code));
    *module = loaded;
    return FG_OK;
}

static void module_unload(FG_UNUSED_GPU, void *module) { api.hipModuleUnload(module); }

static fg_status function_find(FG_UNUSED_GPU, void *module, const char *name, void **function)
{
    struct ihipModuleSymbol_t *found;
    FG_TRY(CALL(hipModuleGetFunction, &found, module, name));
    *function = found;
    return FG_OK;
}

static fg_status launch_kernel(FG_UNUSED_GPU, void *function, const fg_launch *launch,
                               void *parameters, void *stream)
{
    const uint32_t *grid = launch->grid, *block = launch->block;
    return CALL(hipModuleLaunchKernel, function, grid[0], grid[1], grid[2], block[0], block[1],
                block[2], launch->shared_bytes, stream, &parameters, NULL);
}

static fg_status stream_create(FG_UNUSED_GPU, void **stream)
{
    struct ihipStream_t *created;
    FG_TRY(CALL(hipStreamCreateWithFlags, &created, FG_hipStreamNonBlocking));
    *stream = created;
    return FG_OK;
}

static void stream_destroy(FG_UNUSED_GPU, void *stream) { api.hipStreamDestroy(stream); }

static fg_status stream_wait(FG_UNUSED_GPU, void *stream)
{
    return CALL(hipStreamSynchronize, stream);
}

static fg_status stream_is_capturing(FG_UNUSED_GPU, void *stream, bool *capturing)
{
    /* The default stream cannot capture. */
    unsigned state = FG_hipStreamCaptureStatusNone;
    if (stream)
        FG_TRY(CALL(hipStreamIsCapturing, stream, &state));
    *capturing = state != FG_hipStreamCaptureStatusNone;
    return FG_OK;
}

static fg_status create_event(unsigned flags, void **event)
{
    struct ihipEvent_t *created;
    FG_TRY(CALL(hipEventCreateWithFlags, &created, flags));
    *event = created;
    return FG_OK;
}

static fg_status add_node(struct ihipGraph *graph, fg_bound_launch *bound)
{
    fg_hip_node node = {.function = bound->function,
                        .parameters = &bound->parameters,
                        .shared_bytes = bound->launch->shared_bytes};
    memcpy(node.grid, bound->launch->grid, sizeof node.grid);
    memcpy(node.block, bound->launch->block, sizeof node.block);
    struct hipGraphNode *added, *before[FG_MAX_WAITS];
    size_t count = 0;
    if (bound->previous)
        before[count++] = bound->previous->node;
    for (int i = 0; i < bound->other_count; i++)
        before[count++] = bound->others[i]->node;
    FG_TRY(CALL(hipGraphAddKernelNode, &added, graph, count ? before : NULL, count,
                (const struct hipKernelNodeParams *)&node));
    bound->node = added;
    return FG_OK;
}

static void replay_destroy(FG_UNUSED_GPU, fg_replay *replay)
{
    if (replay->finished) {
        api.hipEventSynchronize(replay->finished);
        api.hipEventDestroy(replay->finished);
    }
    if (replay->graph)
        api.hipGraphExecDestroy(replay->graph);
    *replay = (fg_replay){0};
}

static fg_status replay_build(fg_gpu *gpu, fg_bound_launch *launches, int count, fg_replay *replay)
{
    struct ihipGraph *graph;
    struct hipGraphExec *executable;
    *replay = (fg_replay){0};
    FG_TRY(CALL(hipGraphCreate, &graph, 0));
    fg_status status = FG_OK;
    if (!((hip_gpu *)gpu)->graphs_outlive_launches)
        status = create_event(FG_hipEventDisableTiming, &replay->finished);
    for (int i = 0; status == FG_OK && i < count; i++)
        status = add_node(graph, &launches[i]);
    if (status == FG_OK)
        status = CALL(hipGraphInstantiateWithFlags, &executable, graph, 0);
    api.hipGraphDestroy(graph);
    if (status == FG_OK)
        replay->graph = executable;
    else
        replay_destroy(gpu, replay);
    return status;
}

static fg_status replay_launch(FG_UNUSED_GPU, const fg_replay *replay, void *stream)
{
    FG_TRY(CALL(hipGraphLaunch, replay->graph, stream));
    return replay->finished ? CALL(hipEventRecord, replay->finished, stream) : FG_OK;
}

static fg_status event_create(FG_UNUSED_GPU, void **event)
{
    return create_event(FG_hipEventDefault, event);
}

static void event_destroy(FG_UNUSED_GPU, void *event) { api.hipEventDestroy(event); }

static fg_status event_record(FG_UNUSED_GPU, void *event, void *stream)
{
    return CALL(hipEventRecord, event, stream);
}

static fg_status event_elapsed(FG_UNUSED_GPU, void *start, void *stop, double *microseconds)
{
    float milliseconds;
    FG_TRY(CALL(hipEventSynchronize, stop));
    FG_TRY(CALL(hipEventElapsedTime, &milliseconds, start, stop));
    *microseconds = 1e3 * milliseconds;
    return FG_OK;
}

const fg_driver fg_hip_driver = {
    .name = "hip",
    .count = count_devices,
    .open = open_device,
    .close = close_device,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .module_load = module_load,
    .module_unload = module_unload,
    .function_find = function_find,
    .launch = launch_kernel,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .stream_is_capturing = stream_is_capturing,
    .replay_build = replay_build,
    .replay_launch = replay_launch,
    .replay_destroy = replay_destroy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_elapsed = event_elapsed,
};
