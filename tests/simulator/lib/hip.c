/* Stands in for libamdhip64. */
#include <stdio.h>
#include <string.h>

#include "engine/gpu/hip_api.h"
#include "tests/simulator/runtime.h"

FG_HIP_FUNCTIONS(DECLARE)
unsigned hipGetDevicePropertiesR0600(fg_hip_properties *properties, int device);
/* To show what it does to a capture. */
unsigned hipMemcpy(void *to, const void *from, size_t bytes, unsigned kind);

static _Thread_local int current_device;

static unsigned describe(int device, fg_target *target)
{
    CHECK(fg_simulator_call());
    int count = fg_simulator_devices(FG_VENDOR_AMD, target);
    return !count ? NO_DEVICE : device < 0 || device >= count ? INVALID_DEVICE : SUCCESS;
}

unsigned hipInit(unsigned flags) { return flags ? INVALID_VALUE : describe(0, &(fg_target){0}); }
unsigned hipGetLastError(void) { return SUCCESS; }
const char *hipGetErrorName(unsigned error) { return fg_simulator_error_name(error); }

unsigned hipRuntimeGetVersion(int *version)
{
    *version = fg_simulator_rocm_version();
    return fg_simulator_call();
}

unsigned hipGetDeviceCount(int *count)
{
    *count = fg_simulator_devices(FG_VENDOR_AMD, &(fg_target){0});
    return fg_simulator_call();
}

unsigned hipGetDevicePropertiesR0600(fg_hip_properties *properties, int device)
{
    fg_target target;
    CHECK(describe(device, &target));
    memset(properties, 0, sizeof *properties);
    snprintf(properties->name, sizeof properties->name, "Simulated %s", target.name);
    memcpy(properties->rocm6.architecture, target.name, sizeof target.name);
    return SUCCESS;
}

unsigned hipDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    fg_target target;
    CHECK(describe(device, &target));
    bool knows_dies = fg_simulator_rocm_version() >= 70000000;
    *value = attribute == FG_hipDeviceAttributeMultiprocessorCount ? target.units
             : attribute == FG_hipDeviceAttributeClockRate   ? fg_simulator_setting("KILOHERTZ", 0)
             : attribute == FG_hipDeviceAttributeL2CacheSize ? fg_simulator_setting("L2_BYTES", 0)
             : attribute == FG_hipDeviceAttributeMemoryBusWidth
                 ? fg_simulator_setting("BUS_BITS", 0)
             : attribute == FG_hipDeviceAttributeIntegrated
                 ? device < fg_simulator_setting("INTEGRATED", 0)
             : attribute == FG_hipDeviceAttributeNumberOfXccs && knows_dies
                 ? fg_simulator_setting("DIES", 0)
                 : -1;
    return *value < 0 ? INVALID_VALUE : SUCCESS;
}

unsigned hipGetDevice(int *device)
{
    *device = current_device;
    return fg_simulator_call();
}

unsigned hipSetDevice(int device)
{
    current_device = device;
    return SUCCESS;
}

unsigned hipThreadExchangeStreamCaptureMode(unsigned *mode)
{
    return fg_simulator_exchange_capture_mode(mode);
}
unsigned hipMalloc(void **memory, size_t bytes) { return fg_simulator_allocate(memory, bytes); }
unsigned hipFree(void *memory) { return fg_simulator_release(memory); }

unsigned hipMemcpyWithStream(void *to, const void *from, size_t bytes, unsigned kind,
                             struct ihipStream_t *stream)
{
    if (stream)
        CHECK(fg_simulator_stream_wait(stream));
    return fg_simulator_copy(to, from, bytes, kind == FG_hipMemcpyHostToDevice ? to : from);
}

unsigned hipMemcpy(void *to, const void *from, size_t bytes, unsigned kind)
{
    CHECK(fg_simulator_forbid_captures());
    return hipMemcpyWithStream(to, from, bytes, kind, NULL);
}

unsigned hipModuleLoadData(struct ihipModule_t **module, const void *code)
{
    return fg_simulator_module_load(module, code);
}
unsigned hipModuleUnload(struct ihipModule_t *module) { return fg_simulator_module_unload(module); }
unsigned hipModuleGetFunction(struct ihipModuleSymbol_t **function, struct ihipModule_t *module,
                              const char *name)
{
    return fg_simulator_function_find(function, module, name);
}

unsigned hipModuleLaunchKernel(struct ihipModuleSymbol_t *function, unsigned grid_x,
                               unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                               unsigned block_z, unsigned shared_bytes, struct ihipStream_t *stream,
                               void **parameters, void **extra)
{
    if (extra)
        return INVALID_VALUE;
    dispatch shape = {.parameters = parameters[0],
                      .grid = {grid_x, grid_y, grid_z},
                      .block = {block_x, block_y, block_z},
                      .cluster = 1,
                      .shared_bytes = shared_bytes};
    return fg_simulator_launch(function, shape, stream);
}

unsigned hipStreamCreateWithFlags(struct ihipStream_t **stream, unsigned flags)
{
    return flags == FG_hipStreamNonBlocking ? fg_simulator_stream_create(stream) : INVALID_VALUE;
}
unsigned hipStreamDestroy(struct ihipStream_t *stream)
{
    return fg_simulator_stream_destroy(stream);
}
unsigned hipStreamSynchronize(struct ihipStream_t *stream)
{
    return fg_simulator_stream_wait(stream);
}
unsigned hipStreamIsCapturing(struct ihipStream_t *stream, unsigned *capturing)
{
    return fg_simulator_stream_capturing(stream, capturing);
}
unsigned hipGraphCreate(struct ihipGraph **graph, unsigned flags)
{
    return flags ? INVALID_VALUE : fg_simulator_graph_create(graph);
}

unsigned hipGraphAddKernelNode(struct hipGraphNode **added, struct ihipGraph *graph,
                               struct hipGraphNode *const *before, size_t count,
                               const struct hipKernelNodeParams *parameters)
{
    const fg_hip_node *node = (const fg_hip_node *)parameters;
    if (node->extra || !before != !count)
        return INVALID_VALUE;
    dispatch shape = dispatch_of(node->grid, node->block, node->shared_bytes, node->parameters);
    CHECK(fg_simulator_node_add(added, graph, node->function, shape));
    for (size_t i = 0; i < count; i++)
        CHECK(fg_simulator_node_follow(*added, before[i], false));
    return SUCCESS;
}

unsigned hipGraphInstantiateWithFlags(struct hipGraphExec **replay, struct ihipGraph *graph,
                                      unsigned long long flags)
{
    return flags ? INVALID_VALUE : fg_simulator_graph_copy(replay, graph);
}
unsigned hipGraphDestroy(struct ihipGraph *graph) { return fg_simulator_graph_destroy(graph); }
unsigned hipGraphLaunch(struct hipGraphExec *replay, struct ihipStream_t *stream)
{
    return fg_simulator_graph_launch(replay, stream);
}
unsigned hipGraphExecDestroy(struct hipGraphExec *replay)
{
    if (fg_simulator_rocm_version() < 60200000)
        fg_simulator_graph_abandon(replay);
    return fg_simulator_graph_destroy(replay);
}
unsigned hipEventCreateWithFlags(struct ihipEvent_t **event, unsigned flags)
{
    return flags & ~FG_hipEventDisableTiming ? INVALID_VALUE : fg_simulator_event_create(event);
}
unsigned hipEventDestroy(struct ihipEvent_t *event) { return fg_simulator_event_destroy(event); }
unsigned hipEventRecord(struct ihipEvent_t *event, struct ihipStream_t *stream)
{
    return fg_simulator_event_record(event, stream);
}
unsigned hipEventSynchronize(struct ihipEvent_t *event) { return fg_simulator_event_wait(event); }
unsigned hipEventElapsedTime(float *milliseconds, struct ihipEvent_t *start,
                             struct ihipEvent_t *stop)
{
    return fg_simulator_event_elapsed(milliseconds, start, stop);
}
