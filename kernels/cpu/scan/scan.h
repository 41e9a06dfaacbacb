/* The parameters of the CPU's scan kernels. */
#pragma once

#include "kernels/cpu/tiling.h"

enum {
    FG_SCAN_STAGE_BYTES = 16384, /* of stack, for the elements between `before` and `after` */
    FG_SCAN_SHORTEST = 4,        /* the lengths of row that fg_scan_rows takes */
    FG_SCAN_LONGEST = 128,
    FG_SCAN_WIDEST = 1024 /* the most elements in a line of fg_scan_across */
};

/* The most elements that a kernel takes at a time: their inputs, results and positions fit the
 * stage. A recurrence keeps its factors where the positions would be. */
static inline int64_t fg_scan_piece(fg_dtype type, bool indexed)
{
    int64_t bytes = (type == FG_I64 ? 16 : 8) + (indexed ? 8 : 0);
    return FG_SCAN_STAGE_BYTES / bytes / FG_MOST_LANES * FG_MOST_LANES;
}

/* A scan's state after some elements: `real` for floats and `integer` for the rest. */
typedef struct fg_carry {
    double real;
    int64_t integer, position;
} fg_carry;

/* What a stretch of a scaled scan comes to. A recurrence's takes h to scale * h + value, and
 * logcumsumexp's exponentials add up to scale * exp(value). */
typedef struct fg_scaled {
    double value, scale;
} fg_scaled;

/* The most i64 in a line of fg_scan_across, whose states are these. */
enum { FG_SCAN_WIDEST_LONGS = 320 };
/* The most of a recurrence whose `stored` type has 16 bits. Nothing of it is staged or streamed. */
enum { FG_SCAN_WIDEST_HALVES = 2 * FG_SCAN_WIDEST };

/* A block spans the whole of the scanned axis, or one segment of it if there are `carries`. */
typedef struct fg_scan_parameters {
    fg_tiling tiling;
    fg_scan scan;
    fg_dtype type; /* f32, i32 or i64 */
    int64_t piece; /* fg_scan_piece */
    bool indexed;  /* `after` reads FG_POSITION */
    /* Slots that the kernel reads and writes itself, or -1. Without a source it runs `before`, and
     * with neither of the others it runs `after`. */
    int source, value_sink, position_sink;
    /* What their values are: `type`, or 16 bits if a recurrence has every one of its slots. */
    fg_dtype stored;
    bool streams;  /* the sinks are written from the stack, past the caches */
    void *carries; /* an fg_carry or fg_scaled for each work item, or NULL */
    fg_cpu_program before, after;
    /* A recurrence's other parts (kernels/scan.h), and the slot that its factors lie in, or -1. */
    fg_cpu_program factor, initial, term;
    int factor_source;
    int64_t states; /* that are summed, along the last axis */
    /* What `before` and `factor` compute alike for every state, and take as their anchors. Either
     * has no steps if there is no such thing. */
    fg_cpu_program before_shared, factor_shared;
} fg_scan_parameters;

/* Lines run along the scanned axis, and each lane takes one of them. */
FG_DECLARE_KERNEL(fg_work, fg_scan_rows);
/* Lines run along the scanned axis and are taken one at a time. */
FG_DECLARE_KERNEL(fg_work, fg_scan_along);
/* Lines follow one another along the scanned axis. */
FG_DECLARE_KERNEL(fg_work, fg_scan_across);

/* For rows cut into segments, before fg_scan_along: the first puts each segment's total in
 * `carries`, and the second, with an item for each row, turns those into the states on entry. */
FG_DECLARE_KERNEL(fg_work, fg_scan_totals);
FG_DECLARE_KERNEL(fg_work, fg_scan_carries);

/* The same for recurrence and logcumsumexp. */
FG_DECLARE_KERNEL(fg_work, fg_scaled_along);
FG_DECLARE_KERNEL(fg_work, fg_scaled_across);
FG_DECLARE_KERNEL(fg_work, fg_scaled_totals);
FG_DECLARE_KERNEL(fg_work, fg_scaled_carries);
/* fg_scaled_across for a recurrence whose states are summed. */
FG_DECLARE_KERNEL(fg_work, fg_selective_scan);
