/* The parameters of the direct kernels. C and C++. */
#pragma once

#include "kernels/gpu/device/arguments.h"

typedef struct fg_direct_parameters {
    fg_gpu_tensors tensors;
    fg_gpu_window window;
    void *packed; /* the weights, in the order that stages read them */
    long long channels, filters, x_group_stride, w_group_stride;
    long long images; /* the batch times the output's depth */
    long long pieces; /* of work in the launch: tiles, or for packing, stages */
    fg_divisor depth, groups, filter_tiles, row_tiles, column_tiles;
    /* A tile's stages: for each block of taps, each block of channels. */
    fg_divisor stages, channel_blocks, row_blocks, column_blocks;
} fg_direct_parameters;

typedef struct fg_direct_1x1_parameters {
    fg_gpu_tensors tensors;
    fg_gpu_space pixels; /* the space, with its channels in one piece */
    void *packed;
    int x_steps[5]; /* in bytes, for a step along each axis of the space */
    int filters;
    int steps, weight_words;
    fg_divisor filter_groups;
} fg_direct_1x1_parameters;
