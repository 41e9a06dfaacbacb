/* A norm whose lines another kernel measures, in parts, while it has their elements in cache. */
#pragma once

#include "kernels/cpu/program.h"

/* Of the elements that one part has of a line. `squares` is the sum of those of the deviations. */
typedef struct fg_moments {
    double mean, squares, count;
} fg_moments;

/* Chan's formula. */
static inline void fg_moments_merge(fg_moments *into, fg_moments more)
{
    double count = into->count + more.count, share = more.count / count,
           gap = more.mean - into->mean;
    into->squares += more.squares + gap * gap * share * into->count;
    into->mean += gap * share;
    into->count = count;
}

/* Takes in `pixels` elements of each of `count` adjacent lines. Offsets are in elements. */
typedef void fg_pixel_measurer(fg_dtype dtype, const char *first, const int64_t *offsets,
                               int pixels, int64_t count, fg_moments *moments);
FG_DECLARE_KERNEL(fg_pixel_measurer, fg_measure_pixels);

/* These take a task of FG_ANCHOR_LINES with one axis across the lines. `moments` is [part][line],
 * and buffers[i] stands for slot i. */
double fg_cpu_measured_cost(const fg_task *task);
void fg_cpu_measured_append(const fg_task *task, fg_buffer moments, int64_t parts,
                            const fg_buffer *buffers, fg_recipe *recipe);
