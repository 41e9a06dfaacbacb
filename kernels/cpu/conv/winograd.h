/* Winograd convolution in three stages, which the fused solver runs one after another on a block of
 * tiles and the multi-pass solvers run as a launch each:
 *
 *   inputs[point][tile][depth]    = transformed tiles of X
 *   products[point][tile][filter] = inputs[point] times weights[point], by the micro-kernel
 *   result                        = the epilogue of the transformed products
 *
 * `depth` counts channels, padded with zeros to whole vectors, for each 3x3 piece of the filter.
 * Tiles are numbered in row-major order over the batch. */
#pragma once

#include "kernels/cpu/conv/epilogue.h"
#include "kernels/cpu/conv/multiply.h"
#include "kernels/winograd.h"

enum { FG_HEIGHT = 1, FG_WIDTH = 2 };  /* among a window's axes */
enum { FG_WINOGRAD_BLOCK_TILES = 96 }; /* the most that are multiplied at once */

/* The output transform magnifies the sums' rounding errors, so sums are made in short pieces. */
enum { FG_WINOGRAD_CHUNK_DEPTH = 128 };

typedef struct fg_cpu_winograd_shape {
    int m;
    fg_conv conv;
    fg_winograd_tiling tiling;
    int64_t padded_channels, depth, padded_filters;
} fg_cpu_winograd_shape;

/* A matrix for each point. Pitches count floats. */
typedef struct fg_point_matrices {
    float *data;
    int64_t point_pitch, tile_pitch;
} fg_point_matrices;

/* The part of the convolution that a stage is to do. Its first tile and filter are the first row
 * and column of the matrices. `first_filter` starts a panel. */
typedef struct fg_winograd_part {
    int64_t group, first_tile, tiles, first_filter, filters;
    fg_point_matrices inputs, products;
} fg_winograd_part;

typedef struct fg_cpu_winograd {
    fg_cpu_epilogue epilogue;
    fg_cpu_winograd_shape shape;
    fg_dtype dtype;       /* X's */
    const float *weights; /* [group][point][panel][depth][the panel's columns] */
    /* Matrices for each worker (fused) or for each group (multi-pass), one set after another. */
    fg_point_matrices inputs, products;
    /* The launch covers these tiles in `blocks` even shares, and the filters in spans. */
    int64_t first_tile, tiles, blocks, span_filters;
} fg_cpu_winograd;

typedef void fg_winograd_stage(const fg_cpu_winograd *winograd, const fg_winograd_part *part);
FG_DECLARE_KERNEL(fg_winograd_stage, fg_winograd_transform_inputs);
FG_DECLARE_KERNEL(fg_winograd_stage, fg_winograd_transform_products);

/* Items are [group][span][block]; those of the middle pass are [group][point][span][block], and
 * those of the other two [group][block]. */
FG_DECLARE_KERNEL(fg_work, fg_winograd_fused);
FG_DECLARE_KERNEL(fg_work, fg_winograd_input_pass);
FG_DECLARE_KERNEL(fg_work, fg_winograd_product_pass);
FG_DECLARE_KERNEL(fg_work, fg_winograd_output_pass);

/* Transforms W. Items are [group][panel]. */
typedef struct fg_winograd_packing {
    fg_cpu_winograd_shape shape;
    fg_operand operand;
    float matrix[FG_WINOGRAD_MOST_POINTS][FG_WINOGRAD_TAPS];
    const char *from;
    float *to;
} fg_winograd_packing;

FG_DECLARE_KERNEL(fg_work, fg_winograd_pack);
