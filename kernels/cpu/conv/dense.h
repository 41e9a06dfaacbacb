/* Convolution as a matrix product whose left side is never built: a row is a pixel's window, read
 * where it lies in X, and a column is a filter. These are the parameters of its launches. */
#pragma once

#include "kernels/cpu/band.h"
#include "kernels/cpu/conv/epilogue.h"
#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/conv/regions.h"
#include "kernels/cpu/lines/measured.h"
#include "kernels/cpu/sums.h"

enum {
    FG_SUM_RANK = 1 + FG_SPATIAL, /* a sum runs over words of channels and over taps */
    FG_BLOCK_PIXELS = 96,         /* a block of results has at most this many pixels */
    FG_BLOCK_FILTERS = FG_WIDEST_PANEL,
    FG_STACK_SUMS = FG_BLOCK_PIXELS / 2 * FG_BLOCK_FILTERS, /* words, under a program's own */
    FG_DEEPEST_CHUNK = 1024,
    FG_MOST_RUNS = 128 /* in a chunk, which is at most this many of its innermost lines */
};

/* The axes of the sum, outermost first. They are in X's order, so that a window is a few long runs,
 * and the weights are packed to match. */
typedef struct fg_dense_sum {
    int tap_axis[FG_SUM_RANK]; /* the spatial axis, or -1 for channels */
    int64_t size[FG_SUM_RANK];
    int64_t step[FG_SUM_RANK]; /* in bytes of X */
    int64_t depth;             /* the product of the sizes */
    /* The sum is made a chunk at a time. Chunks are boxes that are contiguous in that order. */
    int64_t chunk_size[FG_SUM_RANK], chunks[FG_SUM_RANK];
} fg_dense_sum;

/* Copies X to words, as [group][pixel][channel], for an X of another type or a poor order. An item
 * is up to `item_pixels` pixels along the last axis. */
typedef struct fg_dense_staging {
    fg_dtype dtype;
    fg_word word;
    const char *from;
    char *to;
    int64_t size[1 + FG_PIXEL_RANK], strides[1 + FG_PIXEL_RANK]; /* the group, then the pixel */
    int64_t channels, channel_stride, item_pixels;
} fg_dense_staging;

FG_DECLARE_KERNEL(fg_work, fg_dense_stage);

/* Copies `count` pixels along the last axis, from the one at `at`. */
typedef void fg_dense_stage_line(const fg_dense_staging *staging, const int64_t *at, int64_t count,
                                 char *to);
FG_DECLARE_KERNEL(fg_dense_stage_line, fg_stage_line);

/* An item is a block of pixels, a span of filters, a group and a split of the sum. */
enum { FG_ITEM_SPLIT, FG_ITEM_GROUP, FG_ITEM_OUTER, FG_ITEM_INNER, FG_ITEM_RANK };

typedef struct fg_dense {
    fg_cpu_epilogue epilogue;
    fg_word word;
    const char *x;
    const float *weights; /* [group][panel][depth][the panel's columns] */
    /* Where X has a zero point, what each tap's share of it adds to a sum follows the weights, as
     * i32 in [group][tap][padded_filters]. */
    bool centres;
    int64_t kernel[FG_SPATIAL];
    float *partial_sums; /* [split][group][pixel][padded_filters]; NULL for one split */
    /* The first word of a pixel's window, in bytes from x. It may lie outside X. */
    int64_t window_origin, pixel_steps[FG_PIXEL_RANK], group_step;
    fg_dense_sum sum;
    int64_t groups, pixels, filters, padded_filters, splits;
    int64_t blocks;        /* even shares of the pixels */
    int64_t block_filters; /* whole panels, of `panel` columns */
    int64_t span_filters;  /* whole blocks */
    int panel;
    /* The sum has too many chunks for f32, so each of a block's sums has a total in f64 too. */
    bool folds;
    /* A block of up to `block_pixels` keeps those here or, if this is NULL, on the stack. */
    float *block_sums; /* [worker][block_words] */
    int64_t block_pixels, block_words;
    bool filters_outer; /* which of spans and blocks FG_ITEM_OUTER counts */
    int64_t items[FG_ITEM_RANK];
    /* For fg_dense_convolve_bands alone. staging.to has `room_bytes` for each worker. */
    int64_t band_rows, height, room_bytes;
    fg_row_window rows;
    fg_dense_staging staging;
    /* For fg_dense_measure alone. */
    fg_moments *moments; /* [part][channel] */
    int64_t parts;
    int result; /* its slot */
    fg_dtype result_type;
    int64_t region_count;
    fg_window_region regions[];
} fg_dense;

FG_DECLARE_KERNEL(fg_work, fg_dense_convolve);
FG_DECLARE_KERNEL(fg_band_work, fg_dense_band);
/* Items are [image][band]. Each first copies the rows of X that it needs. */
FG_DECLARE_KERNEL(fg_work, fg_dense_convolve_bands);
/* Also measures the result's channels. An item is a part of the blocks, with all their filters. */
FG_DECLARE_KERNEL(fg_work, fg_dense_measure);
/* Adds the splits' sums in order and runs the epilogue. Its items have one split. */
FG_DECLARE_KERNEL(fg_work, fg_dense_reduce);

/* Packs W. An item is one panel of one group. */
typedef struct fg_dense_packing {
    fg_operand operand;
    fg_word word;
    const char *from;
    float *to;
    int64_t group_stride, channels, filters, padded_filters, panel;
    int64_t zero, groups, kernel[FG_SPATIAL];
    fg_dense_sum sum;
} fg_dense_packing;

FG_DECLARE_KERNEL(fg_work, fg_dense_pack);
/* Its inverse for f32, which writes `from`. */
fg_work fg_dense_unpack;
/* The bytes of W, if that inverse would write every one of them; otherwise 0. */
int64_t fg_dense_unpacked_bytes(const fg_dense_packing *packing);
