/* What every GPU solver's `build` uses: a launch whose source knows the target and the exprs. */
#pragma once

#include "kernels/gpu/device/arguments.h"
#include "kernels/solver.h"

/* Appends a launch whose prelude has the target's macros and then device/expression.h. */
fg_launch *fg_gpu_launch(fg_recipe *recipe, const fg_target *target, bool wide, const char *program,
                         const char *kernel, size_t parameter_bytes);

/* Add `#define name value` and `typedef dtype name` to the prelude. */
void fg_gpu_define(fg_launch *launch, const char *name, int64_t value);
void fg_gpu_define_type(fg_launch *launch, const char *name, fg_dtype dtype);

/* Prints the problem's Slot<i>, Before and After, and fills `tensors`, which lies inside the
 * launch's parameters. buffers[i] stands for slot i; NULL means the slots themselves. The problem
 * may be the solver's own copy, with axes merged or operands moved to scratch. */
void fg_gpu_bind_problem(fg_recipe *recipe, fg_launch *launch, const fg_problem *problem,
                         const fg_buffer *buffers, fg_gpu_tensors *tensors);

fg_divisor fg_gpu_divisor(int64_t value);

/* The library's kernel sources and device headers, by their paths in the source tree. */
typedef struct fg_source_file {
    const char *path;
    const char *text;
} fg_source_file;
extern const fg_source_file fg_source_files[];
extern const int fg_source_file_count;

/* Adds a launch's translation unit to `source`. */
void fg_gpu_source(const fg_launch *launch, fg_text *source);
