/* What the CPU solvers' cost models and their division of work share. */
#pragma once

#include <math.h>

#include "base/integer.h"
#include "kernels/cpu/isa.h"
#include "kernels/solver.h"

enum { FG_CYCLES_PER_US = 3600, FG_SHARED_CACHE_BYTES = 24 << 20 }; /* nominal */

/* The cycles that one vector of multiply-adds takes at the peak rate. */
static inline double fg_vector_cycles(const fg_target *target)
{
    return 2.0 * target->wave * target->units * FG_CYCLES_PER_US / target->vector_rate;
}

/* Bytes in a microsecond between the cores' own caches and the one that they share. */
static inline double fg_shared_cache_rate(const fg_target *target)
{
    return 60000.0 * target->units;
}

/* The share of a working set that does not stay in a core's own cache. */
static inline double fg_spilled(const fg_target *target, double bytes)
{
    return fmax(0, 1 - (double)target->l2_bytes / bytes);
}

/* Microseconds that a convolution or pooling waits for its tensors, the weights apart. */
double fg_traffic_cost(const fg_task *task);
double fg_slot_traffic_cost(const fg_target *target, const fg_problem *problem, int slot);

/* A launch of equal items, which would take `work` if it kept every thread busy. */
double fg_items_cost(const fg_target *target, double work, int64_t items);

/* Microseconds for one launch that moves the problem's bytes and has `work` microseconds of one
 * thread's arithmetic in `items` equal parts. */
static inline double fg_pass_cost(const fg_target *target, const fg_problem *problem, double work,
                                  int64_t items)
{
    double threads = (double)fg_min(items, target->units);
    double moving = fg_problem_bytes(problem) / target->bytes_rate;
    return target->launch_us + hypot(work / threads, moving);
}

/* A size for the parts of `size` that is a multiple of `unit`, about `most` at the most, and leaves
 * no small last part. */
static inline int64_t fg_even_part(int64_t size, int64_t most, int64_t unit)
{
    int64_t parts = fg_divide_up(size, fg_max(most, 1));
    return fg_min(size, fg_round_up(fg_divide_up(size, parts), unit));
}
