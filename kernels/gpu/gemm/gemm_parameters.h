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

/* An item of work is one split of one tile's depth. Splits vary fastest, then column tiles, near
 * groups, row tiles and other groups. */
typedef struct fg_gemm_work {
    long long items, rows, filters;
    long long group_rows, group_filters; /* how far a group moves in the epilogue's space */
    long long split_blocks;              /* steps of the main loop in each split */
    int longer_splits;                   /* the first few have one step more */
    int shares;                          /* the sums of a tile that meet in memory */
    fg_divisor splits, column_tiles;
    fg_divisor near_groups; /* 1 or, where groups share lines of memory, their count */
    fg_gemm_run runs[4];
    fg_divisor result_sizes[3]; /* of the epilogue's spatial axes */
    void *partial_sums;         /* for each share of each tile */
    unsigned *arrivals;         /* for each wave of each tile; zero between runs */
    void *moments;              /* for each channel, for each of the parts that measure it */
    long long parts;
    int backwards;        /* the last tile goes first */
    int constant_weights; /* they may be read before the launch before has ended */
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
    const unsigned *list;  /* gemm_listed alone; see listed.h */
    fg_divisor tap_depth, dies;
    fg_gemm_axis axes[3];
    fg_gemm_work work;
} fg_gemm_tiled;

enum { FG_GEMM_HALO_TAPS = 32, FG_GEMM_HALO_ZEROS = 256 };

typedef struct fg_gemm_halo {
    const void *x, *weights;
    long long group_stride, pixel_stride, channels; /* of x */
    long long weight_rows;                          /* of one group */
    int depth, tap_depth, taps;
    int patch_rows, rows_before;   /* a patch's pixels, and those of them before its tile */
    int shifts[FG_GEMM_HALO_TAPS]; /* in pixels, from the first tap */
    unsigned first_taps[3];        /* a bit for each tap that is first along that axis */
    fg_gemm_axis axes[3];
    fg_gemm_work work;
} fg_gemm_halo;

enum { FG_GEMM_MOST_STAGES = 16, FG_GEMM_BARRIER_BYTES = 512 };

typedef struct fg_gemm_hopper {
    __attribute__((aligned(64))) unsigned char x_map[128];
    unsigned char weight_map[128], result_map[128], residual_map[128];
    int group_channels, group_images; /* how far a group moves those coordinates of x_map */
    int weight_rows, weight_planes;   /* and those of weight_map */
    int stages;
    int x_bytes;       /* that are copied into a stage */
    int streams;       /* the cache should give up the residual first, and x if it has no window */
    int keeps_weights; /* a stage has the same ones each time round */
    int is_plain;      /* one group, and no splits */
    int peer_sums_offset; /* in shared memory, from the first stage */
    fg_divisor tap_blocks, cluster;
    /* With shared taps, or transposed: the product's rows as lines, of which the first are kept. */
    fg_divisor line;
    long long lines, kept;
    fg_gemm_axis axes[3];
    fg_gemm_work work;
} fg_gemm_hopper;

/* See gemm_patch_steps.h. */
typedef struct fg_gemm_steps {
    int count;
    fg_divisor splits, stages; /* each split has as many stages */
    fg_divisor kernel[3];
} fg_gemm_steps;

/* Pitches are in the pixels of gemm_patch_input.h, and strides in x's elements. */
typedef struct fg_gemm_patch_axis {
    fg_divisor output, extent;
    long long x_stride;
    int input, pad, window_pitch;
} fg_gemm_patch_axis;

enum { FG_GEMM_PATCH_HEADER_BYTES = 256 };

typedef struct fg_gemm_patch {
    const void *x, *weights;
    long long group_stride, image_stride, channel_stride;
    long long group_weight_bytes;
    int images, channels;
    int image_pitch, tap_pitches[3];
    int window_pixels; /* from a window's first to its last */
    int plane_bytes, ring_stages;
    int patch_offset, peer_sums_offset; /* in shared memory, from the first stage */
    fg_divisor pixels, channel_steps;   /* of the largest patch */
    fg_gemm_steps steps;
    fg_gemm_patch_axis axes[3];
    fg_gemm_work work;
} fg_gemm_patch;

typedef struct fg_gemm_patch_pack {
    const void *from;
    void *to;
    long long group_stride, filter_stride, channel_stride, tap_strides[3];
    int filters, channels;
    fg_divisor column_tiles;
    fg_gemm_steps steps;
} fg_gemm_patch_pack;

/* Its tiles run across the width, then down the height, then over images. */
typedef struct fg_gemm_stem {
    const void *x, *weights;
    long long image_stride, channel_stride, line_stride, pixel_stride; /* of x */
    long long height, width, pad_top, pad_left;
    long long unpooled_height, unpooled_width, pool_top,
        pool_left; /* the pooling's input and padding */
    long long result_height, result_width, tiles;
    fg_divisor tiles_across, tiles_down;
    fg_gemm_work work;
} fg_gemm_stem;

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
    int filter_run; /* if not 0, rows go in the order of wgmma's columns (filter_in_column) */
    int rows_first; /* neighbouring threads take neighbouring rows, not pixels */
} fg_gemm_arrange;
