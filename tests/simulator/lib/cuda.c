/* Stands in for libcuda. */
#include <stdio.h>
#include <string.h>

#include "engine/gpu/cuda_api.h"
#include "tests/simulator/runtime.h"

FG_CUDA_FUNCTIONS(DECLARE)
FG_CUDA_EDGE_FUNCTIONS(DECLARE)

_Static_assert(sizeof(fg_simulator_map) <= sizeof(fg_cuda_map), "the model fits a tensor map");

static char primary_context;
static _Thread_local int pushed_contexts;

/* Unlike HIP, the driver does nothing for a thread that has no current context. */
#define IN_CONTEXT(call) (pushed_contexts ? (call) : INVALID_CONTEXT)

static unsigned describe(int device, fg_target *target)
{
    CHECK(fg_simulator_call());
    int count = fg_simulator_devices(FG_VENDOR_NVIDIA, target);
    return !count ? NO_DEVICE : device < 0 || device >= count ? INVALID_DEVICE : SUCCESS;
}

unsigned cuInit(unsigned flags) { return flags ? INVALID_VALUE : describe(0, &(fg_target){0}); }

unsigned cuDriverGetVersion(int *version)
{
    *version = fg_simulator_setting("CUDA", 13000);
    return fg_simulator_call();
}

unsigned cuGetErrorName(unsigned error, const char **name)
{
    *name = fg_simulator_error_name(error);
    return SUCCESS;
}

unsigned cuDeviceGetCount(int *count)
{
    *count = fg_simulator_devices(FG_VENDOR_NVIDIA, &(fg_target){0});
    return fg_simulator_call();
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return describe(ordinal, &(fg_target){0});
}

unsigned cuDeviceGetName(char *name, int room, int device)
{
    fg_target target;
    CHECK(describe(device, &target));
    snprintf(name, (size_t)room, "Simulated %s", target.name);
    return SUCCESS;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    enum { BUS_BITS = 4000 }; /* at which a kilohertz moves a byte each microsecond */
    fg_target target;
    CHECK(describe(device, &target));
    *value = attribute == FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? target.generation / 10
             : attribute == FG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? target.generation % 10
             : attribute == FG_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? target.units
             : attribute == FG_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE        ? (int)target.bytes_rate
             : attribute == FG_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH  ? BUS_BITS
             : attribute == FG_CU_DEVICE_ATTRIBUTE_CLOCK_RATE ? fg_simulator_setting("KILOHERTZ", 0)
             : attribute == FG_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
                 ? fg_simulator_setting("L2_BYTES", 0)
             : attribute == FG_CU_DEVICE_ATTRIBUTE_INTEGRATED
                 ? device < fg_simulator_setting("INTEGRATED", 0)
                 : -1;
    return *value < 0 ? INVALID_VALUE : SUCCESS;
}

unsigned cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
    CHECK(describe(device, &(fg_target){0}));
    *context = (struct CUctx_st *)&primary_context;
    fg_simulator_add_contexts(1);
    return SUCCESS;
}

unsigned cuDevicePrimaryCtxRelease_v2(int device)
{
    fg_simulator_add_contexts(-1);
    return device < 0 ? INVALID_DEVICE : SUCCESS;
}

/* Pushing cannot be made to fail, since releasing anything needs it. A context that is left pushed
 * counts as a live one. */
unsigned cuCtxPushCurrent_v2(struct CUctx_st *context)
{
    if (context != (struct CUctx_st *)&primary_context)
        return INVALID_CONTEXT;
    pushed_contexts++;
    fg_simulator_add_contexts(1);
    return SUCCESS;
}

unsigned cuCtxPopCurrent_v2(struct CUctx_st **context)
{
    CHECK(IN_CONTEXT(SUCCESS));
    *context = (struct CUctx_st *)&primary_context;
    pushed_contexts--;
    fg_simulator_add_contexts(-1);
    return SUCCESS;
}

unsigned cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    return fg_simulator_exchange_capture_mode(mode);
}

static void *pointer_to(fg_cuda_address address) { return (void *)(uintptr_t)address; }

unsigned cuMemAlloc_v2(fg_cuda_address *address, size_t bytes)
{
    void *memory;
    CHECK(IN_CONTEXT(bytes ? fg_simulator_allocate(&memory, bytes) : INVALID_VALUE));
    *address = (uintptr_t)memory;
    return SUCCESS;
}

unsigned cuMemFree_v2(fg_cuda_address address)
{
    return IN_CONTEXT(fg_simulator_release(pointer_to(address)));
}
/* Copies are made at once and after the default stream's work, as befits a blocking stream. */
unsigned cuMemcpyHtoDAsync_v2(fg_cuda_address to, const void *from, size_t bytes,
                              struct CUstream_st *stream)
{
    CHECK(IN_CONTEXT(fg_simulator_stream_wait(stream)));
    return fg_simulator_copy(pointer_to(to), from, bytes, pointer_to(to));
}
unsigned cuMemcpyDtoHAsync_v2(void *to, fg_cuda_address from, size_t bytes,
                              struct CUstream_st *stream)
{
    CHECK(IN_CONTEXT(fg_simulator_stream_wait(stream)));
    return fg_simulator_copy(to, pointer_to(from), bytes, pointer_to(from));
}
unsigned cuModuleLoadData(struct CUmod_st **module, const void *code)
{
    return IN_CONTEXT(fg_simulator_module_load(module, code));
}
unsigned cuModuleUnload(struct CUmod_st *module)
{
    return IN_CONTEXT(fg_simulator_module_unload(module));
}
unsigned cuModuleGetFunction(struct CUfunc_st **function, struct CUmod_st *module, const char *name)
{
    return IN_CONTEXT(fg_simulator_function_find(function, module, name));
}

/* The size of static local memory on the host says little about the GPU's, so it counts as none. */
unsigned cuFuncGetAttribute(int *value, unsigned attribute, struct CUfunc_st *function)
{
    *value = 0;
    return function && attribute == FG_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? fg_simulator_call()
                                                                           : INVALID_VALUE;
}

unsigned cuFuncSetAttribute(struct CUfunc_st *function, unsigned attribute, int value)
{
    return attribute == FG_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
               ? fg_simulator_function_allow(function, value)
               : INVALID_VALUE;
}

unsigned cuLaunchKernelEx(const struct CUlaunchConfig_st *launch, struct CUfunc_st *function,
                          void **parameters, void **extra)
{
    const fg_cuda_launch *config = (const fg_cuda_launch *)launch;
    dispatch shape = dispatch_of(config->grid, config->block, config->shared_bytes, parameters);
    for (unsigned i = 0; i < config->attribute_count; i++)
        if (config->attributes[i].id == FG_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            shape.cluster = config->attributes[i].value[0];
    return IN_CONTEXT(extra ? INVALID_VALUE : fg_simulator_launch(function, shape, config->stream));
}

/* ---- Tensor maps, under the limits that the driver's documentation gives ---- */

#define REQUIRE(condition)                                                   \
    do {                                                                     \
        if (!(condition)) {                                                  \
            fputs("simulator: a tensor map needs " #condition "\n", stderr); \
            return INVALID_VALUE;                                            \
        }                                                                    \
    } while (0)

static unsigned describe_tensor(fg_simulator_map *map, unsigned type, uint32_t rank, void *address,
                                const uint64_t *sizes, const uint64_t *strides,
                                const uint32_t *element_strides, unsigned swizzle)
{
    CHECK(IN_CONTEXT(fg_simulator_call()));
    REQUIRE(rank >= 1 && rank <= 5);
    REQUIRE((uintptr_t)address % 16 == 0);
    memset(map, 0, sizeof(fg_cuda_map));
    map->address = address;
    map->rank = (unsigned char)rank;
    map->swizzle_bytes = swizzle ? 16 << swizzle : 0;
    map->strides[0] = type == FG_CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8 : 1 << type;
    for (uint32_t axis = 0; axis < rank; axis++) {
        REQUIRE(sizes[axis] >= 1 && sizes[axis] <= UINT32_MAX);
        REQUIRE(element_strides[axis] >= 1 && element_strides[axis] <= 8);
        map->sizes[axis] = (unsigned)sizes[axis];
        map->element_strides[axis] = (unsigned char)element_strides[axis];
    }
    for (uint32_t axis = 1; axis < rank; axis++) {
        REQUIRE(strides[axis - 1] % 16 == 0 && strides[axis - 1] >> 40 == 0);
        map->strides[axis] = strides[axis - 1];
    }
    return SUCCESS;
}

static unsigned check_rows(const fg_simulator_map *map, unsigned interleave, unsigned promotion,
                           unsigned fill)
{
    unsigned long long row_bytes = map->box[0] * map->strides[0];
    REQUIRE(row_bytes % 16 == 0);
    REQUIRE(!map->swizzle_bytes || row_bytes <= map->swizzle_bytes);
    REQUIRE(!interleave && promotion <= 3 && !fill);
    return SUCCESS;
}

unsigned cuTensorMapEncodeTiled(struct CUtensorMap_st *encoded, unsigned type, uint32_t rank,
                                void *address, const uint64_t *sizes, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *element_strides,
                                unsigned interleave, unsigned swizzle, unsigned promotion,
                                unsigned fill)
{
    fg_simulator_map *map = (fg_simulator_map *)encoded;
    CHECK(describe_tensor(map, type, rank, address, sizes, strides, element_strides, swizzle));
    for (uint32_t axis = 0; axis < rank; axis++) {
        REQUIRE(box[axis] >= 1 && box[axis] <= 256);
        map->box[axis] = (unsigned short)box[axis];
    }
    return check_rows(map, interleave, promotion, fill);
}

unsigned cuTensorMapEncodeIm2col(struct CUtensorMap_st *encoded, unsigned type, uint32_t rank,
                                 void *address, const uint64_t *sizes, const uint64_t *strides,
                                 const int *lower, const int *upper, uint32_t channels,
                                 uint32_t pixels, const uint32_t *element_strides,
                                 unsigned interleave, unsigned swizzle, unsigned promotion,
                                 unsigned fill)
{
    fg_simulator_map *map = (fg_simulator_map *)encoded;
    CHECK(describe_tensor(map, type, rank, address, sizes, strides, element_strides, swizzle));
    REQUIRE(rank >= 3);
    REQUIRE(channels >= 1 && channels <= 256 && pixels >= 1 && pixels <= 1024);
    int reach = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
    for (uint32_t axis = 0; axis < rank - 2; axis++) {
        REQUIRE(lower[axis] >= -reach && lower[axis] < reach);
        REQUIRE(upper[axis] >= -reach && upper[axis] < reach);
        REQUIRE((int64_t)sizes[axis + 1] + upper[axis] > lower[axis]);
        map->lower_corner[axis] = (short)lower[axis];
        map->upper_corner[axis] = (short)upper[axis];
    }
    map->im2col = true;
    map->box[0] = (unsigned short)channels;
    map->box[1] = (unsigned short)pixels;
    return check_rows(map, interleave, promotion, fill);
}

/* ---- Streams, graphs and events ---- */

unsigned cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
    return IN_CONTEXT(flags <= FG_CU_STREAM_NON_BLOCKING ? fg_simulator_stream_create(stream)
                                                         : INVALID_VALUE);
}
unsigned cuStreamDestroy_v2(struct CUstream_st *stream)
{
    return IN_CONTEXT(fg_simulator_stream_destroy(stream));
}
unsigned cuStreamSynchronize(struct CUstream_st *stream)
{
    return IN_CONTEXT(fg_simulator_stream_wait(stream));
}
unsigned cuStreamIsCapturing(struct CUstream_st *stream, unsigned *capturing)
{
    return IN_CONTEXT(fg_simulator_stream_capturing(stream, capturing));
}
unsigned cuGraphCreate(struct CUgraph_st **graph, unsigned flags)
{
    return flags ? INVALID_VALUE : fg_simulator_graph_create(graph);
}

unsigned cuGraphAddKernelNode_v2(struct CUgraphNode_st **added, struct CUgraph_st *graph,
                                 struct CUgraphNode_st *const *before, size_t count,
                                 const struct CUDA_KERNEL_NODE_PARAMS_v2_st *parameters)
{
    const fg_cuda_node *node = (const fg_cuda_node *)parameters;
    if (node->extra || !before != !count)
        return INVALID_VALUE;
    dispatch shape = dispatch_of(node->grid, node->block, node->shared_bytes, node->parameters);
    CHECK(IN_CONTEXT(fg_simulator_node_add(added, graph, node->function, shape)));
    for (size_t i = 0; i < count; i++)
        CHECK(fg_simulator_node_follow(*added, before[i], false));
    return SUCCESS;
}

unsigned cuGraphKernelNodeSetAttribute(struct CUgraphNode_st *node, unsigned attribute,
                                       const union CUlaunchAttributeValue_union *value)
{
    return attribute == FG_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
               ? fg_simulator_node_set_cluster(node, *(const unsigned *)value)
               : INVALID_VALUE;
}

unsigned cuGraphAddDependencies_v2(struct CUgraph_st *graph, struct CUgraphNode_st *const *from,
                                   struct CUgraphNode_st *const *to,
                                   const struct CUgraphEdgeData_st *data, size_t count)
{
    CHECK(fg_simulator_call());
    const fg_cuda_edge *edge = (const fg_cuda_edge *)data;
    bool overlaps = edge && edge->type == FG_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                    edge->from_port == FG_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    return graph && count == 1 ? fg_simulator_node_follow(*to, *from, overlaps) : INVALID_VALUE;
}

unsigned cuGraphInstantiateWithFlags(struct CUgraphExec_st **replay, struct CUgraph_st *graph,
                                     unsigned long long flags)
{
    return IN_CONTEXT(flags ? INVALID_VALUE : fg_simulator_graph_copy(replay, graph));
}
unsigned cuGraphDestroy(struct CUgraph_st *graph)
{
    return IN_CONTEXT(fg_simulator_graph_destroy(graph));
}
unsigned cuGraphLaunch(struct CUgraphExec_st *replay, struct CUstream_st *stream)
{
    return IN_CONTEXT(fg_simulator_graph_launch(replay, stream));
}
unsigned cuGraphExecDestroy(struct CUgraphExec_st *replay)
{
    return IN_CONTEXT(fg_simulator_graph_destroy(replay));
}
unsigned cuEventCreate(struct CUevent_st **event, unsigned flags)
{
    return IN_CONTEXT(flags ? INVALID_VALUE : fg_simulator_event_create(event));
}
unsigned cuEventDestroy_v2(struct CUevent_st *event)
{
    return IN_CONTEXT(fg_simulator_event_destroy(event));
}
unsigned cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
    return IN_CONTEXT(fg_simulator_event_record(event, stream));
}
unsigned cuEventSynchronize(struct CUevent_st *event)
{
    return IN_CONTEXT(fg_simulator_event_wait(event));
}
unsigned cuEventElapsedTime(float *milliseconds, struct CUevent_st *start, struct CUevent_st *stop)
{
    return IN_CONTEXT(fg_simulator_event_elapsed(milliseconds, start, stop));
}
