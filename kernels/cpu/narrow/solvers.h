/* What this folder's solvers share. */
#pragma once

#include "kernels/cpu/narrow/narrow.h"

extern const fg_solver fg_cpu_conv_pointwise;

static inline int64_t fg_narrow_items(const fg_narrow *narrow)
{
    return fg_tiling_items(&narrow->tiling) * fg_narrow_blocks(narrow);
}

/* Packs any weights, and adds a launch whose parameters begin with a copy of `described`, which has
 * `size` bytes. */
fg_launch *fg_narrow_append(const fg_task *task, const fg_narrow *described, size_t size,
                            size_t more, int64_t lanes, const char *program, const char *kernel,
                            fg_recipe *recipe);

/* Microseconds that each run spends on packing weights. */
double fg_narrow_packing_cost(const fg_task *task, const fg_narrow *narrow);
