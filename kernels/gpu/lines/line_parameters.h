/* The arguments of lines.hip. C and C++. */
#pragma once

#include "kernels/gpu/device/arguments.h"

enum { FG_TALLY_BYTES = 32, FG_MOST_PEERS = 8 /* work-groups in a cluster */ };

/* What a launch does: all the work, or one of three steps where work-groups share a line. Where
 * few do, each can join their tallies itself, and FINISH is then the last two steps in one. */
enum { FG_PHASE_WHOLE, FG_PHASE_MEASURE, FG_PHASE_JOIN, FG_PHASE_APPLY, FG_PHASE_FINISH };

/* Of some of a line's elements, as another kernel measures them. `rest` is what rounding has kept
 * out of the mean, and `squares` is the sum of those of the deviations from it. */
typedef struct __attribute__((aligned(16))) fg_gpu_moments {
    float mean, rest, squares, count;
} fg_gpu_moments;

typedef struct fg_gpu_line_parameters {
    fg_gpu_tensors tensors;
    fg_gpu_space space;          /* in packs */
    long long tiles, steps;      /* packs across the lines, and along them */
    fg_divisor parts;            /* the work-groups that share a tile */
    long long part_steps;        /* the most steps of one */
    long long column_strides[8]; /* what numbers a column */
    fg_divisor columns;          /* in a line; see fg_lines_make_columns */
    void *partials;              /* a tally, or if MEASURED moments, for each column and part */
    void *totals;                /* one for each line */
    long long length;
    long long tiles_ahead; /* how far on the tile is that the cache is asked for */
    float inverse_length, epsilon;
} fg_gpu_line_parameters;
