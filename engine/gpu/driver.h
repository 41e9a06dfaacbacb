/* One table of device calls, filled by hip.c and cuda.c from libraries loaded at run time. */
#pragma once

#include "kernels/recipe.h"
#include "kernels/target.h"

/* An open GPU. Each driver's own struct begins with this one. */
typedef struct fg_gpu {
    const struct fg_driver *_Atomic driver;
    const fg_host *host;
    fg_target target; /* the listed row, with this card's own figures */
    bool integrated;  /* it shares the processor's memory */
    char product[256];
} fg_gpu;

enum { FG_MAX_WAITS = 6 };

/* A launch that is ready to go. `parameters` has its addresses filled in. */
typedef struct fg_bound_launch {
    void *function;
    const fg_launch *launch;
    void *parameters;
    /* The earlier launches that it waits for: that of its own stream, if any, and the others. */
    const struct fg_bound_launch *previous, *others[FG_MAX_WAITS - 1];
    int other_count;
    void *node; /* the driver's */
} fg_bound_launch;

/* Launches made into one graph. All zeros stands for none. */
typedef struct fg_replay {
    void *graph;
    void *finished; /* an event, under a runtime that would destroy a graph while it runs */
} fg_replay;

/* A call that fails names itself and the runtime's error, as FG_ERROR_MEMORY, FG_ERROR_UNAVAILABLE
 * or FG_ERROR_DEVICE. Every call after `leave` in this table needs the GPU entered on its thread.
 */
typedef struct fg_driver {
    const char *name;               /* "hip" or "cuda" */
    fg_status (*count)(int *count); /* at least 1, or FG_ERROR_UNAVAILABLE and why */
    fg_status (*open)(const fg_host *host, int ordinal, fg_gpu **gpu);
    void (*close)(fg_gpu *gpu);
    /* Makes the GPU current, and later puts back what the caller had. They nest. */
    fg_status (*enter)(fg_gpu *gpu, intptr_t *saved);
    void (*leave)(fg_gpu *gpu, intptr_t saved);

    fg_status (*allocate)(fg_gpu *gpu, size_t bytes, void **memory);
    void (*release)(fg_gpu *gpu, void *memory);
    /* They follow the default stream's work and are complete on return, so that work on any stream
     * then sees the data. They leave alone any capture that the host program has open. */
    fg_status (*upload)(fg_gpu *gpu, void *memory, const void *host, size_t bytes);
    fg_status (*download)(fg_gpu *gpu, void *host, const void *memory, size_t bytes);

    fg_status (*module_load)(fg_gpu *gpu, const void *code, void **module);
    void (*module_unload)(fg_gpu *gpu, void *module);
    /* The function may then be launched with as much local memory as the target allows. */
    fg_status (*function_find)(fg_gpu *gpu, void *module, const char *name, void **function);
    /* `parameters` holds launch->parameter_bytes, with addresses filled in. */
    fg_status (*launch)(fg_gpu *gpu, void *function, const fg_launch *launch, void *parameters,
                        void *stream);
    /* Writes the 128 bytes of a tensor map. NULL for a driver that has none. */
    fg_status (*map_encode)(fg_gpu *gpu, const fg_tensor_map *map, void *address, void *encoded);

    /* Streams made here do not wait for the default stream. */
    fg_status (*stream_create)(fg_gpu *gpu, void **stream);
    void (*stream_destroy)(fg_gpu *gpu, void *stream);
    fg_status (*stream_wait)(fg_gpu *gpu, void *stream);
    fg_status (*stream_is_capturing)(fg_gpu *gpu, void *stream, bool *capturing);

    /* Makes a graph of the launches, and copies their parameters.
     * It captures no stream: while one captures, both runtimes refuse some calls on
     * every thread of the process. After a failure there is no replay. */
    fg_status (*replay_build)(fg_gpu *gpu, fg_bound_launch *launches, int count, fg_replay *replay);
    fg_status (*replay_launch)(fg_gpu *gpu, const fg_replay *replay, void *stream);
    /* Clears it, and accepts none. Its launches that are queued still run. */
    void (*replay_destroy)(fg_gpu *gpu, fg_replay *replay);

    fg_status (*event_create)(fg_gpu *gpu, void **event);
    void (*event_destroy)(fg_gpu *gpu, void *event);
    fg_status (*event_record)(fg_gpu *gpu, void *event, void *stream);
    /* Waits for `stop`. */
    fg_status (*event_elapsed)(fg_gpu *gpu, void *start, void *stop, double *microseconds);
} fg_driver;

extern const fg_driver fg_hip_driver, fg_cuda_driver;
