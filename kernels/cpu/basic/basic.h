/* The general CPU solvers, and the parameters of their kernels. */
#pragma once

#include "kernels/cpu/band.h"
#include "kernels/cpu/tiling.h"

extern const fg_solver fg_cpu_elementwise, fg_cpu_batchnorm_spatial,
    fg_cpu_batchnorm_per_activation, fg_cpu_pool, fg_cpu_softmax, fg_cpu_conv_plain;

/* The most elements in a pooling's or softmax's block, which lies on the stack. */
enum { FG_BLOCK_ELEMENTS = 4096 };

/* Lines run along the channels and follow one another along the width. */
typedef struct fg_pool_parameters {
    fg_tiling tiling;
    fg_pool pool;
    fg_dtype dtype;
    fg_cpu_program after;
} fg_pool_parameters;

/* A block spans the whole of the softmax's axis, which is visited `piece` elements at a time. */
typedef struct fg_softmax_parameters {
    fg_tiling tiling;
    int64_t piece;
    fg_cpu_program load, after;
} fg_softmax_parameters;

enum { FG_SOFTMAX_WIDTH = 128 }; /* the most elements in a line that runs across the axis */

fg_work fg_map_blocks, fg_conv_plain;
FG_DECLARE_KERNEL(fg_work, fg_pool_channels);
FG_DECLARE_KERNEL(fg_band_work, fg_pool_band);
FG_DECLARE_KERNEL(fg_work, fg_softmax_along);
FG_DECLARE_KERNEL(fg_work, fg_softmax_across);
