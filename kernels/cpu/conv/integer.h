/* Winograd's F(2, 3) and F(4, 3) for bytes, without any rounding. It is for processors whose only
 * exact product of bytes is that of 16-bit pairs, which have room for the transforms.
 *
 * The filter's matrix is scaled to integers, so results come out 4 or 576 times too large, modulo
 * 2^32. An odd factor has an inverse there, but 576 costs six bits. So X is centred on 0, and
 * channels are summed in chunks that cannot pass the bits that are left. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/program.h"

enum { FG_INTEGER_TILES = 48, FG_INTEGER_FILTERS = FG_WIDEST_PANEL }; /* the most in a block */

/* In words of two channels. Each channel adds nine products of up to 128 * 128. */
static inline int64_t fg_integer_deepest_chunk(int m)
{
    return ((INT64_C(1) << (m == 2 ? 29 : 25)) - 1) / (2 * 9 * 128 * 128);
}

typedef struct fg_integer_filter {
    int m, points;
    int64_t channels, filters, padded_filters;
    int64_t words, chunk_words; /* of channels */
    int64_t rest;               /* X's centre less its zero point */
} fg_integer_filter;

/* The weights are [panel][chunk][point][word][column]. After them comes each filter's sum times
 * `rest`, which is added to its results. */
static inline int64_t fg_integer_weight_words(const fg_integer_filter *filter)
{
    return filter->padded_filters * filter->points * filter->words;
}

/* An item is a panel. */
typedef struct fg_integer_packing {
    fg_integer_filter filter;
    int64_t strides[FG_CONV_RANK];
    const int8_t *from;
    float *to;
} fg_integer_packing;

FG_DECLARE_KERNEL(fg_work, fg_integer_pack);

/* Items are [span of filters][block of tiles]. Tiles count in row-major order over the batch. */
typedef struct fg_integer_winograd {
    fg_cpu_program after;
    fg_integer_filter filter;
    fg_window window;
    bool is_signed;
    uint8_t padding; /* the zero point, as a byte of X */
    int64_t tiles[3], blocks, span_filters;
    const float *weights;
    /* A worker's room, in words: inputs[point][tile][word], products[point][tile][column],
     * results[row][tile][column of the tile][filter], and a pixel of padding. */
    float *rooms;
    int64_t input_pitch, input_point_pitch, product_point_pitch;
    int64_t products_at, results_at, padding_at, room;
} fg_integer_winograd;

FG_DECLARE_KERNEL(fg_work, fg_winograd_integer);
