/* Winograd's F(4, 4) along one axis, for long filters at any dilation.
 *
 * Each phase of the dilation is a sequence of its own. A tile is four of its results, and segment s
 * the seven inputs from tile s's first on. The filter is cut into pieces of four taps, and piece p
 * of tile t reads segment t + p. So each segment is transformed once, and at each point the pieces
 * of a tile lie end to end.
 *
 * Under the default math mode a tile is summed directly unless its rounding errors are sure to be
 * small beside each result's own window. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/program.h"

enum {
    FG_SEQUENCE_STEP = 4, /* results in a tile, and taps in a piece */
    FG_SEQUENCE_POINTS = 7,
    FG_SEQUENCE_MOST_TAPS = 64,
    FG_SEQUENCE_MOST_TILES = 96, /* in an item */
    FG_SEQUENCE_CHUNK = 128      /* the output transform magnifies a sum's rounding errors */
};

/* What does not depend on the length. */
typedef struct fg_sequence_filter {
    int64_t channels, filters, taps, pieces;
    int64_t pitch, padded_filters; /* channels and filters in whole vectors */
} fg_sequence_filter;

/* The last point sees only last taps, so a short last piece has no weights there. */
static inline int64_t fg_sequence_lines(const fg_sequence_filter *filter, int point)
{
    return filter->pitch *
           (point < FG_SEQUENCE_POINTS - 1 ? filter->pieces : filter->taps / FG_SEQUENCE_STEP);
}

/* A panel has each point's lines, and then those of the plain filter. */
static inline int64_t fg_sequence_panel_lines(const fg_sequence_filter *filter)
{
    return (FG_SEQUENCE_POINTS - 1) * fg_sequence_lines(filter, 0) +
           fg_sequence_lines(filter, FG_SEQUENCE_POINTS - 1) + filter->taps * filter->channels;
}

/* Writes the panels, and after them each channel's largest |weight|. An item is a panel, but for
 * the last. */
typedef struct fg_sequence_packing {
    fg_sequence_filter filter;
    int64_t strides[FG_CONV_RANK];
    const float *from;
    float *to;
} fg_sequence_packing;

/* Items are [image][block of tiles][phase]. The program's space has the phase as its width, and the
 * place in the phase as its height. */
typedef struct fg_sequence {
    fg_sequence_filter filter;
    int64_t input, output, dilation, pad;
    int64_t items[3], tiles; /* in a block */
    bool guarded;
    /* By a segment's pixel: a bound on the error that it leaves in a result, as a multiple of what
     * its magnitude would allow in that result's own window. */
    float spreads[FG_SEQUENCE_POINTS];
    const float *weights;
    float *rooms; /* for each worker: segments, products and results */
    int64_t room;
    fg_cpu_program after;
} fg_sequence;

FG_DECLARE_KERNEL(fg_work, fg_sequence_pack);
FG_DECLARE_KERNEL(fg_work, fg_winograd_sequence);
