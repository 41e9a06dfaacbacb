/* The simulated device and compiler behind the four stand-in libraries. Any thread may call it. */
#pragma once

#include <stddef.h>

#include "kernels/target.h"
#include "tests/simulator/waves.h"

/* HIP and CUDA give these the same numbers. */
enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    NOT_WHILE_CAPTURING = 900,
    CAPTURE_SPOILED = 901,
    PLANTED_FAILURE = 999
};
/* And so do hipRTC and NVRTC. */
enum { COMPILER_OUT_OF_MEMORY = 1, INVALID_OPTION = 5, COMPILATION_FAILED = 6 };

#define CHECK(call)               \
    do {                          \
        unsigned error_ = (call); \
        if (error_)               \
            return error_;        \
    } while (0)

/* For the lists in engine/gpu, so that each stand-in has the type that the library expects. */
#define DECLARE(result, name, parameters) result name parameters;

/* Begins each call that can fail: counts it, and gives PLANTED_FAILURE when a test has asked. */
unsigned fg_simulator_call(void);
const char *fg_simulator_error_name(unsigned error);

/* How many devices the vendor has and, if any, what they are. */
int fg_simulator_devices(fg_vendor vendor, fg_target *target);
void fg_simulator_add_contexts(int change);
void fg_simulator_add_programs(int change);
void fg_simulator_add_compilation(void);
/* The number in FUSEGRAPH_SIMULATED_ and then `name`; see simulator.h. */
int fg_simulator_setting(const char *name, int usual);
int fg_simulator_rocm_version(void); /* as hipRuntimeGetVersion gives it */

unsigned fg_simulator_exchange_capture_mode(unsigned *mode);
/* Begins a call that fails, and spoils every capture, while any stream of the process captures. */
unsigned fg_simulator_forbid_captures(void);
/* The same, unless this thread has asked for the relaxed capture mode. */
unsigned fg_simulator_forbid_captures_unless_relaxed(void);

unsigned fg_simulator_allocate(void **memory, size_t bytes);
unsigned fg_simulator_release(void *memory);
/* `device` is whichever of the two is device memory. */
unsigned fg_simulator_copy(void *to, const void *from, size_t bytes, const void *device);

/* Handles are untyped here, since each vendor has its own names for them. */
unsigned fg_simulator_module_load(void *module_out, const void *code);
unsigned fg_simulator_module_unload(void *module);
unsigned fg_simulator_function_find(void *function_out, void *module, const char *name);
/* The most dynamic local memory that launches may ask for: at first what needs no asking. */
unsigned fg_simulator_function_allow(void *function, int shared_bytes);

static inline dispatch dispatch_of(const unsigned grid[3], const unsigned block[3],
                                   unsigned shared_bytes, void **parameters)
{
    return (dispatch){.parameters = parameters[0],
                      .grid = {grid[0], grid[1], grid[2]},
                      .block = {block[0], block[1], block[2]},
                      .cluster = 1,
                      .shared_bytes = shared_bytes};
}

/* `shape` needs only its sizes and parameters. */
unsigned fg_simulator_launch(void *function, dispatch shape, void *stream);
/* The same for a node of a graph. */
unsigned fg_simulator_node_add(void *node_out, void *graph, void *function, dispatch shape);
unsigned fg_simulator_node_set_cluster(void *node, unsigned cluster);
/* An edge from a node that was added earlier. */
unsigned fg_simulator_node_follow(void *node, void *before, bool overlaps);

unsigned fg_simulator_stream_create(void *stream_out);
unsigned fg_simulator_stream_destroy(void *stream);
unsigned fg_simulator_stream_wait(void *stream);
unsigned fg_simulator_device_wait(void); /* which no capture allows */
unsigned fg_simulator_stream_capturing(void *stream, unsigned *capturing);
unsigned fg_simulator_capture_begin(void *stream);
unsigned fg_simulator_capture_end(void *stream, void *graph_out);
unsigned fg_simulator_graph_create(void *graph_out);
unsigned fg_simulator_graph_copy(void *graph_out, void *graph);
unsigned fg_simulator_graph_launch(void *graph, void *stream);
unsigned fg_simulator_graph_destroy(void *graph);
/* Fails each stream on which a launch of the graph is still queued. */
void fg_simulator_graph_abandon(void *graph);

unsigned fg_simulator_event_create(void *event_out);
unsigned fg_simulator_event_destroy(void *event);
unsigned fg_simulator_event_record(void *event, void *stream);
unsigned fg_simulator_event_wait(void *event);
unsigned fg_simulator_event_elapsed(float *milliseconds, void *start, void *stop);

/* A code object names a host library in the simulator's cache. */
typedef struct code_object {
    char magic[16];
    char target[48];
    char path[512];
} code_object;
#define CODE_MAGIC "simulated code"

unsigned fg_simulator_program_create(void *program_out, const char *source, int header_count,
                                     const char *const *headers, const char *const *paths);
unsigned fg_simulator_program_destroy(void *program_in_out);
unsigned fg_simulator_program_compile(void *program, int option_count, const char *const *options);
/* Each fills whichever of its outputs is not NULL. */
unsigned fg_simulator_program_log(void *program, size_t *bytes, char *log);
unsigned fg_simulator_program_code(void *program, size_t *bytes, char *code);
