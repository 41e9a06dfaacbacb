#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "engine/gpu/cuda_api.h"
#include "engine/gpu/driver.h"

typedef struct cuda_gpu {
    fg_gpu base;
    int device;
    /* The primary context, which the CUDA runtime and so the host program use too. */
    struct CUctx_st *_Atomic context; /* NULL until the GPU is first entered */
    struct CUstream_st *copies;
    fg_lock starting;
    bool launches_overlap;
} cuda_gpu;

static struct {
    FG_CUDA_FUNCTIONS(FG_FUNCTION_MEMBER)
    FG_CUDA_EDGE_FUNCTIONS(FG_FUNCTION_MEMBER)
    bool has_edge_types;
} api;

static fg_status check(const char *call, unsigned error)
{
    if (!error)
        return FG_OK;
    const char *name = NULL;
    api.cuGetErrorName(error, &name);
    return fg_fail(error == FG_CUDA_ERROR_OUT_OF_MEMORY ? FG_ERROR_MEMORY : FG_ERROR_DEVICE,
                   "%s failed with %s (%u)", call, name ? name : "an unknown error", error);
}

#define CALL(name, ...) check(#name, api.name(__VA_ARGS__))

static fg_status load_driver(void)
{
    void *library;
    FG_TRY(fg_library_open(&fg_cuda_installation, FG_NAMES("libcuda.so.1"), &library));
    FG_CUDA_FUNCTIONS(FG_FUNCTION_FIND)
    api.has_edge_types = fg_library_find(library, "cuGraphAddDependencies_v2",
                                         &api.cuGraphAddDependencies_v2) == FG_OK;
    return FG_OK;
}

static fg_status count_devices(int *count)
{
    static fg_once loading = {.work = load_driver};
    FG_TRY(fg_once_run(&loading));
    if (CALL(cuInit, 0) != FG_OK || CALL(cuDeviceGetCount, count) != FG_OK)
        return fg_fail(FG_ERROR_UNAVAILABLE, "the CUDA driver has no device: %s", fg_last_error());
    return *count > 0 ? FG_OK : fg_fail(FG_ERROR_UNAVAILABLE, "the CUDA driver has no device");
}

static fg_status read_target(int device, fg_gpu *gpu)
{
    int major, minor, integrated, version;
    fg_card card = {0};
    const struct {
        unsigned attribute;
        int *value;
    } queries[] = {{FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                   {FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
                   {FG_CU_DEVICE_ATTRIBUTE_INTEGRATED, &integrated},
                   {FG_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &card.units},
                   {FG_CU_DEVICE_ATTRIBUTE_CLOCK_RATE, &card.kilohertz},
                   {FG_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &card.bus_bits},
                   {FG_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &card.memory_kilohertz},
                   {FG_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &card.die_l2_bytes}};
    for (int i = 0; i < FG_COUNT(queries); i++)
        FG_TRY(CALL(cuDeviceGetAttribute, queries[i].value, queries[i].attribute, device));
    FG_TRY(CALL(cuDriverGetVersion, &version));
    char name[32];
    snprintf(name, sizeof name, "sm_%d%d", major, minor);
    FG_TRY(fg_target_parse(name, &gpu->target));
    fg_target_fit(&gpu->target, &card);
    gpu->target.driver_release = version / 1000;
    gpu->integrated = integrated;
    return FG_OK;
}

static fg_status describe(int ordinal, cuda_gpu *self)
{
    FG_TRY(CALL(cuDeviceGet, &self->device, ordinal));
    FG_TRY(CALL(cuDeviceGetName, self->base.product, sizeof self->base.product, self->device));
    FG_TRY(read_target(self->device, &self->base));
    self->launches_overlap =
        fg_target_has(&self->base.target, FG_DEPENDENT_LAUNCH) && api.has_edge_types;
    return FG_OK;
}

static fg_status open_device(const fg_host *host, int ordinal, fg_gpu **gpu)
{
    int count;
    FG_TRY(count_devices(&count));
    if (ordinal < 0 || ordinal >= count)
        return fg_fail(FG_ERROR_UNAVAILABLE, "there is no cuda:%d; the last is cuda:%d", ordinal,
                       count - 1);
    cuda_gpu found = {.base = {.driver = &fg_cuda_driver, .host = host}};
    FG_TRY(describe(ordinal, &found));
    cuda_gpu *self = fg_allocate(host, sizeof *self);
    if (!self)
        return fg_out_of_memory();
    *self = found;
    *gpu = &self->base;
    return FG_OK;
}

static void close_device(fg_gpu *gpu)
{
    cuda_gpu *self = (cuda_gpu *)gpu;
    struct CUctx_st *ours;
    if (self->context) {
        if (!api.cuCtxPushCurrent_v2(self->context)) {
            api.cuStreamDestroy_v2(self->copies);
            api.cuCtxPopCurrent_v2(&ours);
        }
        api.cuDevicePrimaryCtxRelease_v2(self->device);
    }
    fg_release(gpu->host, gpu);
}

/* A blocking stream follows the default stream's work. The default stream itself would also wait
 * for the host program's blocking streams, and so spoil a capture on one of them. */
static fg_status create_copy_stream(struct CUctx_st *context, struct CUstream_st **stream)
{
    FG_TRY(CALL(cuCtxPushCurrent_v2, context));
    fg_status status = CALL(cuStreamCreate, stream, FG_CU_STREAM_DEFAULT);
    api.cuCtxPopCurrent_v2(&context);
    return status;
}

static fg_status retain_context(cuda_gpu *self)
{
    struct CUctx_st *context;
    FG_TRY(CALL(cuDevicePrimaryCtxRetain, &context, self->device));
    fg_status status = create_copy_stream(context, &self->copies);
    if (status == FG_OK)
        self->context = context;
    else
        api.cuDevicePrimaryCtxRelease_v2(self->device);
    return status;
}

/* A context takes hundreds of megabytes of the card, so a GPU that is only listed gets none. */
static fg_status push_context(cuda_gpu *self)
{
    if (!self->context) {
        fg_lock_take(&self->starting);
        fg_status status = self->context ? FG_OK : retain_context(self);
        fg_lock_give(&self->starting);
        FG_TRY(status);
    }
    return CALL(cuCtxPushCurrent_v2, self->context);
}

/* In the relaxed mode our allocations do not spoil a capture that the host program has open. */
static fg_status enter(fg_gpu *gpu, intptr_t *saved)
{
    unsigned mode = FG_CU_STREAM_CAPTURE_MODE_RELAXED;
    FG_TRY(CALL(cuThreadExchangeStreamCaptureMode, &mode));
    *saved = mode;
    fg_status status = push_context((cuda_gpu *)gpu);
    if (status != FG_OK)
        api.cuThreadExchangeStreamCaptureMode(&mode);
    return status;
}

static void leave(FG_UNUSED_GPU, intptr_t saved)
{
    struct CUctx_st *ours;
    unsigned mode = (unsigned)saved;
    api.cuCtxPopCurrent_v2(&ours);
    api.cuThreadExchangeStreamCaptureMode(&mode);
}

static fg_status allocate(fg_gpu *gpu, size_t bytes, void **memory)
{
    fg_cuda_address address;
    fg_status status = CALL(cuMemAlloc_v2, &address, bytes ? bytes : 1);
    if (status != FG_OK)
        return fg_fail(status, "%zu bytes on %s: %s", bytes, gpu->product, fg_last_error());
    *memory = (void *)(uintptr_t)address;
    return FG_OK;
}

static void release(FG_UNUSED_GPU, void *memory) { api.cuMemFree_v2((uintptr_t)memory); }

static fg_status upload(fg_gpu *gpu, void *memory, const void *host, size_t bytes)
{
    struct CUstream_st *stream = ((cuda_gpu *)gpu)->copies;
    FG_TRY(CALL(cuMemcpyHtoDAsync_v2, (uintptr_t)memory, host, bytes, stream));
    return CALL(cuStreamSynchronize, stream);
}

static fg_status download(fg_gpu *gpu, void *host, const void *memory, size_t bytes)
{
    struct CUstream_st *stream = ((cuda_gpu *)gpu)->copies;
    FG_TRY(CALL(cuMemcpyDtoHAsync_v2, host, (uintptr_t)memory, bytes, stream));
    return CALL(cuStreamSynchronize, stream);
}

static fg_status module_load(FG_UNUSED_GPU, const void *code, void **module)
{
    struct CUmod_st *loaded;
    FG_TRY(CALL(cuModuleLoadData, &loaded, code));
    *module = loaded;
    return FG_OK;
}

static void module_unload(FG_UNUSED_GPU, void *module) { api.cuModuleUnload(module); }

static fg_status function_find(fg_gpu *gpu, void *module, const char *name, void **function)
{
    struct CUfunc_st *found;
    int static_bytes;
    FG_TRY(CALL(cuModuleGetFunction, &found, module, name));
    FG_TRY(CALL(cuFuncGetAttribute, &static_bytes, FG_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, found));
    FG_TRY(CALL(cuFuncSetAttribute, found, FG_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                gpu->target.shared_bytes - static_bytes));
    *function = found;
    return FG_OK;
}

static fg_status launch_kernel(fg_gpu *gpu, void *function, const fg_launch *launch,
                               void *parameters, void *stream)
{
    fg_cuda_attribute attributes[2];
    fg_cuda_launch config = {
        .shared_bytes = launch->shared_bytes, .stream = stream, .attributes = attributes};
    memcpy(config.grid, launch->grid, sizeof config.grid);
    memcpy(config.block, launch->block, sizeof config.block);
    if (launch->cluster)
        attributes[config.attribute_count++] =
            (fg_cuda_attribute){FG_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {launch->cluster, 1, 1}};
    if (launch->overlaps && ((cuda_gpu *)gpu)->launches_overlap)
        attributes[config.attribute_count++] =
            (fg_cuda_attribute){FG_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    return CALL(cuLaunchKernelEx, (const struct CUlaunchConfig_st *)&config, function, &parameters,
                NULL);
}

static fg_status map_encode(FG_UNUSED_GPU, const fg_tensor_map *map, void *address, void *encoded)
{
    /* Copies move bits and fill with zeros, so only an element's size matters. */
    unsigned type = map->element_bytes == 1   ? FG_CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : map->element_bytes == 2 ? FG_CU_TENSOR_MAP_DATA_TYPE_UINT16
                    : map->element_bytes == 4 ? FG_CU_TENSOR_MAP_DATA_TYPE_UINT32
                                              : FG_CU_TENSOR_MAP_DATA_TYPE_UINT64;
    unsigned swizzle = map->swizzle_bytes == 128  ? FG_CU_TENSOR_MAP_SWIZZLE_128B
                       : map->swizzle_bytes == 64 ? FG_CU_TENSOR_MAP_SWIZZLE_64B
                       : map->swizzle_bytes == 32 ? FG_CU_TENSOR_MAP_SWIZZLE_32B
                                                  : FG_CU_TENSOR_MAP_SWIZZLE_NONE;
    fg_cuda_map aligned;
    struct CUtensorMap_st *result = (struct CUtensorMap_st *)&aligned;
    if (map->im2col)
        FG_TRY(CALL(cuTensorMapEncodeIm2col, result, type, map->rank, address, map->sizes,
                    map->strides, map->lower_corner, map->upper_corner, map->box[0], map->box[1],
                    map->element_strides, FG_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                    FG_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, FG_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    else
        FG_TRY(CALL(cuTensorMapEncodeTiled, result, type, map->rank, address, map->sizes,
                    map->strides, map->box, map->element_strides, FG_CU_TENSOR_MAP_INTERLEAVE_NONE,
                    swizzle, FG_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    FG_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    memcpy(encoded, &aligned, sizeof aligned);
    return FG_OK;
}

static fg_status stream_create(FG_UNUSED_GPU, void **stream)
{
    struct CUstream_st *created;
    FG_TRY(CALL(cuStreamCreate, &created, FG_CU_STREAM_NON_BLOCKING));
    *stream = created;
    return FG_OK;
}

static void stream_destroy(FG_UNUSED_GPU, void *stream) { api.cuStreamDestroy_v2(stream); }

static fg_status stream_wait(FG_UNUSED_GPU, void *stream)
{
    return CALL(cuStreamSynchronize, stream);
}

static fg_status stream_is_capturing(FG_UNUSED_GPU, void *stream, bool *capturing)
{
    /* The default stream cannot capture. */
    unsigned state = FG_CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream)
        FG_TRY(CALL(cuStreamIsCapturing, stream, &state));
    *capturing = state != FG_CU_STREAM_CAPTURE_STATUS_NONE;
    return FG_OK;
}

/* Puts a node after *last, which becomes that node. */
static fg_status add_node(const cuda_gpu *self, struct CUgraph_st *graph, fg_bound_launch *bound)
{
    const fg_launch *launch = bound->launch;
    fg_cuda_node node = {.function = bound->function,
                         .shared_bytes = launch->shared_bytes,
                         .parameters = &bound->parameters};
    memcpy(node.grid, launch->grid, sizeof node.grid);
    memcpy(node.block, launch->block, sizeof node.block);
    struct CUgraphNode_st *added, *before[FG_MAX_WAITS];
    int count = bound->other_count;
    for (int i = 0; i < count; i++)
        before[i] = bound->others[i]->node;
    before[count] = bound->previous ? bound->previous->node : NULL;
    bool overlaps = bound->previous && launch->overlaps && self->launches_overlap;
    size_t waits = (size_t)count + (bound->previous && !overlaps);
    FG_TRY(CALL(cuGraphAddKernelNode_v2, &added, graph, waits ? before : NULL, waits,
                (const struct CUDA_KERNEL_NODE_PARAMS_v2_st *)&node));
    bound->node = added;
    fg_cuda_attribute cluster = {FG_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {launch->cluster, 1, 1}};
    if (launch->cluster)
        FG_TRY(CALL(cuGraphKernelNodeSetAttribute, added, cluster.id,
                    (const union CUlaunchAttributeValue_union *)cluster.value));
    /* What programmatic stream serialization is to a launch. */
    fg_cuda_edge edge = {.from_port = FG_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                         .type = FG_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    return overlaps ? CALL(cuGraphAddDependencies_v2, graph, &before[count], &added,
                           (const struct CUgraphEdgeData_st *)&edge, 1)
                    : FG_OK;
}

static fg_status replay_build(fg_gpu *gpu, fg_bound_launch *launches, int count, fg_replay *replay)
{
    struct CUgraph_st *graph;
    struct CUgraphExec_st *executable;
    *replay = (fg_replay){0};
    FG_TRY(CALL(cuGraphCreate, &graph, 0));
    fg_status status = FG_OK;
    for (int i = 0; status == FG_OK && i < count; i++)
        status = add_node((cuda_gpu *)gpu, graph, &launches[i]);
    if (status == FG_OK)
        status = CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
    api.cuGraphDestroy(graph);
    if (status == FG_OK)
        replay->graph = executable;
    return status;
}

static fg_status replay_launch(FG_UNUSED_GPU, const fg_replay *replay, void *stream)
{
    return CALL(cuGraphLaunch, replay->graph, stream);
}

static void replay_destroy(FG_UNUSED_GPU, fg_replay *replay)
{
    if (replay->graph)
        api.cuGraphExecDestroy(replay->graph);
    replay->graph = NULL;
}

static fg_status event_create(FG_UNUSED_GPU, void **event)
{
    struct CUevent_st *created;
    FG_TRY(CALL(cuEventCreate, &created, FG_CU_EVENT_DEFAULT));
    *event = created;
    return FG_OK;
}

static void event_destroy(FG_UNUSED_GPU, void *event) { api.cuEventDestroy_v2(event); }

static fg_status event_record(FG_UNUSED_GPU, void *event, void *stream)
{
    return CALL(cuEventRecord, event, stream);
}

static fg_status event_elapsed(FG_UNUSED_GPU, void *start, void *stop, double *microseconds)
{
    float milliseconds;
    FG_TRY(CALL(cuEventSynchronize, stop));
    FG_TRY(CALL(cuEventElapsedTime, &milliseconds, start, stop));
    *microseconds = 1e3 * milliseconds;
    return FG_OK;
}

const fg_driver fg_cuda_driver = {
    .name = "cuda",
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
    .map_encode = map_encode,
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
