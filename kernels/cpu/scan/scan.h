/* The parameters of the CPU's scan kernels. */
#pragma once

#include "kernels/cpu/tiling.h"

enum {
    FG_SCAN_PIECE = 2048, /* the most elements that a kernel takes between `before` and `after` */
    FG_SCAN_SHORTEST = 4, /* the lengths of row that fg_scan_rows takes */
    FG_SCAN_LONGEST = FG_SCAN_PIECE / 16,
    FG_SCAN_WIDEST = 1024 /* the most elements in a line of fg_scan_across */
};

/* A scan's state after some elements: `real` for floats and `integer` for the rest. */
typedef struct fg_carry {
    double real;
    int64_t integer, position;
} fg_carry;

/* A block spans the whole of the scanned axis, or one segment of it if there are `carries`. */
typedef struct fg_scan_parameters {
    fg_tiling tiling;
    fg_scan scan;
    fg_dtype type; /* f32, i32 or i64 */
    bool indexed;  /* `after` reads FG_POSITION */
    /* Slots that the kernel reads and writes itself, or -1. Without a source it runs `before`, and
     * with neither of the others it runs `after`. */
    int source, value_sink, position_sink;
    bool streams;      /* the sinks are written from the stack, past the caches */
    fg_carry *carries; /* one for each work item, or NULL */
    fg_cpu_program before, after;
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
