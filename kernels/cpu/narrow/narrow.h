/* Convolution and pooling with too few filters to fill a vector, or with their channels far apart.
 * Vectors run along the image's width (planes.c, pointwise.c) or along the sum (dots.c). */
#pragma once

#include "kernels/cpu/sums.h"
#include "kernels/cpu/tiling.h"

enum { FG_NARROW_FILTERS = 4 }; /* of one group, that share their loads of X */

/* Weights as f32, in the order: group, block of filters, outer, inner, filter, lane. The lanes are
 * channels. Either `outer` counts taps and `inner` runs of channels, or the other way round. Places
 * past the last filter or channel hold zeros. */
typedef struct fg_narrow_packing {
    fg_conv conv;
    fg_operand w;
    int64_t block_filters, lanes;
    bool taps_outer;
    const void *from;
    float *to;
} fg_narrow_packing;

typedef struct fg_narrow {
    fg_conv conv; /* a pooling has a group for each channel */
    fg_dtype dtype;
    const float *weights;
    int64_t block_filters;
    /* An item is a block of a group's filters, by a tile of this space. */
    fg_tiling tiling;
    fg_cpu_program after;
} fg_narrow;

/* A tile is computed one channel at a time. The pixels under it are copied to a patch, with their
 * padding, in a plane for each phase of the strides. Its rows and those of the sums have one pitch,
 * so a tap is a fixed distance, and the tile is one long line with gaps that are not stored. */
typedef struct fg_planes {
    fg_narrow narrow;
    fg_reduction reduction;      /* FG_SUM for a convolution */
    fg_window counted;           /* the input of which a mean counts the taps */
    int64_t phases[2], extra[2]; /* down and across: planes, and their lines beyond the tile's */
    int64_t pitch, plane, sums, room; /* floats in a row, a plane, a filter's sums and a room */
    float *rooms;                     /* for each worker: the patch, and then the sums */
    int32_t offsets[];                /* of each tap of one depth, in the patch */
} fg_planes;

/* The pixels are one axis. A tile is a stretch of it, by whole blocks of filters. */
typedef struct fg_pointwise {
    fg_narrow narrow;
    bool reads_in_place;
    bool in_registers; /* the epilogue is `simple`, on f32 with adjacent pixels */
    fg_simple_epilogue simple;
    int result; /* its slot */
    fg_dtype result_type;
    int64_t pitch, room; /* floats in a filter's sums, and in a room */
    float *rooms;        /* for each worker: a block's sums, and then the pixels in panels */
} fg_pointwise;

enum { FG_POINTWISE_FILTERS = 6 };
enum { FG_PLANE_RUN = 8 * FG_MOST_LANES }; /* the tile's line is a whole number of these */
enum { FG_DOT_PIXELS = 64 };               /* the most in a tile of dots.c */

FG_DECLARE_KERNEL(fg_work, fg_planes_slide);
/* A pooling whose windows each take whole rows that lie end to end. Its tiles run along the
 * channels. */
FG_DECLARE_KERNEL(fg_work, fg_planes_whole);
FG_DECLARE_KERNEL(fg_work, fg_conv_dots);
FG_DECLARE_KERNEL(fg_work, fg_conv_pointwise);

static inline int64_t fg_narrow_blocks(const fg_narrow *given)
{
    return fg_divide_up(given->conv.filters, given->block_filters);
}

/* An item's tile, with its first filter as the channel. Gives the number of its filters. */
static inline int fg_narrow_item(const fg_narrow *given, size_t item, fg_cpu_block *block,
                                 int64_t *group, int64_t *filter_block)
{
    int64_t blocks = fg_narrow_blocks(given);
    *block = fg_tiling_block(&given->tiling, item / (size_t)blocks);
    *group = block->at[FG_AXIS_C];
    int64_t first = (int64_t)item % blocks * given->block_filters;
    *filter_block = *group * blocks + (int64_t)item % blocks;
    block->at[FG_AXIS_C] = *group * given->conv.filters + first;
    return (int)fg_min(given->block_filters, given->conv.filters - first);
}
