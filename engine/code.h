/* A plan's GPU kernels: their sources, code objects and loaded modules. */
#pragma once

#include "engine/cache.h"
#include "engine/device.h"
#include "engine/progress.h"
#include "fusion/schedule.h"

/* Records in memory. Those that came with a saved plan are looked in before the cache. */
typedef struct fg_records {
    fg_table index;
    fg_record *list;
    int count;
} fg_records;

const fg_record *fg_records_find(const fg_records *set, fg_hash key);
/* A record whose data is NULL stands for a failed allocation. */
fg_status fg_records_add(fg_records *set, fg_arena *arena, fg_record record);

typedef struct fg_kernel {
    fg_kernel_info info;
    fg_hash key;
    char *failure; /* why it did not compile */
    void *module, *function;
    fg_status status;
    void *owned; /* the compiler's output */
    bool is_pending;
    struct fg_kernel *next_pending;
} fg_kernel;

/* Start one with its first four fields. On the CPU it stays empty. */
typedef struct fg_code {
    fg_context *context;
    const fg_target *target;
    const fg_records *saved;
    fg_arena *arena;
    const fg_device *device; /* that is to run it, or NULL */
    fg_progress progress;    /* for compiling and packing; set only while its caller is waiting */
    fg_table index;
    fg_kernel **kernels;
    int count;
    fg_kernel *pending; /* those that were added since the last compile, and lack code */
} fg_code;

/* Notes the kernels of a schedule's steps. */
fg_status fg_code_add(fg_code *code, const fg_schedule *schedule);
/* Gives each kernel noted since the last call a code object from the saved plan, the cache or the
 * compiler, on several threads. A kernel that does not compile is no error: see fg_code_failure.
 * What fails the call is tried again only if it is noted again. */
fg_status fg_code_compile(fg_code *code);
const char *fg_code_failure(const fg_code *code, const fg_step *step); /* or NULL */
fg_kernel *fg_code_find(const fg_code *code, const fg_launch *launch); /* or NULL */
/* Loads the launch's kernel unless it is loaded. The device must be entered. */
fg_status fg_code_load(fg_code *code, fg_gpu *gpu, const fg_launch *launch, void **function);
/* The device, if there is one, must be entered. */
void fg_code_release(fg_code *code, const fg_device *device);

/* A hash of this release's version and kernel sources. */
fg_hash fg_release_stamp(void);
