/* The parameters of the implicit_gemm kernels. C and C++.
 *
 * A group's convolution is a matrix product whose rows are output pixels, whose columns are
 * filters, and whose depth runs over taps and, within a tap, channels. */
#pragma once

#include "kernels/gpu/device/arguments.h"

/* Groups that have as many row tiles each. Only a batched product has more than one run of them. */
typedef struct fg_gemm_run {
    long long first_row_tile, first_group;
    fg_divisor row_tiles;
} fg_gemm_run;

/* An item of work is one split of one tile's depth. Splits vary fastest, then column tiles, row
 * tiles and groups. */
typedef struct fg_gemm_work {
    long long items, rows, filters;
    long long group_rows, group_filters; /* how far a group moves in the epilogue's space */
    long long blocks, split_blocks;      /* steps of the main loop: in all, and in each split */
    fg_divisor splits, column_tiles;
    fg_gemm_run runs[4];
    fg_divisor result_sizes[3]; /* of the epilogue's spatial axes */
    void *partial_sums;         /* for each item */
    unsigned *arrivals;         /* for each wave of each tile; zero between runs */
    int constant_weights;       /* they may be read before the launch before has ended */
    fg_gpu_tensors tensors;
} fg_gemm_work;

typedef struct fg_gemm_axis {
    fg_divisor output, kernel;
    long long input, stride, dilation, pad;
    long long x_stride;
} fg_gemm_axis;

typedef struct fg_gemm_tiled {
    const void *x, *weights;
    long long group_stride, image_stride, channel_stride; /* of x */
    long long channels, depth;
    long long weight_rows; /* of one group */
    fg_divisor tap_depth;
    fg_gemm_axis axes[3];
    fg_gemm_work work;
} fg_gemm_tiled;

typedef struct fg_gemm_hopper {
    __attribute__((aligned(64))) unsigned char x_map[128];
    unsigned char weight_map[128];
    int group_channels, group_images; /* how far a group moves those coordinates of x_map */
    int weight_rows, stages;
    fg_divisor tap_blocks;
    fg_gemm_axis axes[3];
    fg_gemm_work work;
} fg_gemm_hopper;

/* Copies [group][row][depth][height][width][channel] from any strides, with zeros around it. */
typedef struct fg_gemm_arrange {
    const void *from;
    void *to;
    long long from_strides[6], to_strides[5];
    long long rows, width, channels; /* of the source */
    long long left;                  /* zeros before the source along the width */
    long long plane;                 /* from the high parts of split weights to the low */
    long long count;                 /* runs of channels to write */
    /* The sizes of the result, with its runs as near_runs * far_runs. */
    fg_divisor to_rows, to_depth, to_height, to_width, near_runs, far_runs;
    int rows_first; /* neighbouring threads take neighbouring rows, not pixels */
} fg_gemm_arrange;
