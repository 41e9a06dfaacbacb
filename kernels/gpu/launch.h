/* What every GPU solver's `build` uses: a launch whose source knows the target and the exprs. */
#pragma once

#include "kernels/gpu/device/arguments.h"
#include "kernels/gpu/print.h"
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

/* The elements in a pack along `axis`: what the best aligned of `slots` allows, but no more than
 * fill 16 bytes of any that is not broadcast, so that a wave's access has no gaps. */
int fg_gpu_pack_width(const fg_problem *problem, unsigned slots, int axis);

/* The problem's space in pieces of piece[axis] elements, where 0 stands for 1. */
fg_gpu_space fg_gpu_cut_space(const fg_problem *problem, const int64_t piece[FG_MAX_RANK]);
fg_gpu_window fg_gpu_window_of(const fg_window *window);

/* AMD counts a grid in threads, in 32 bits. */
static inline int64_t fg_gpu_most_groups(int threads) { return INT32_MAX / threads; }

/* Sets a one-dimensional grid, defines THREADS and lets the launch overlap the one before. The grid
 * is capped to suit every GPU, so the kernel steps through its `groups` by gridDim.x. */
void fg_gpu_spread(fg_launch *launch, int64_t groups, int threads);

/* Microseconds for one launch that moves `bytes` at `efficiency` times the memory's rate. */
double fg_gpu_stream_cost(const fg_target *target, double bytes, double efficiency);

/* Adds a launch's translation unit to `source`. */
void fg_gpu_source(const fg_launch *launch, fg_text *source);
