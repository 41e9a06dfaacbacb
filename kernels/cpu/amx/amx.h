/* Convolution on AMX, whose tiles take 16 evenly spaced rows.
 *
 * A product without a window reads X in place. Any other copies a block of X with its padding, and
 * deals the lines out into a plane for each phase of the vertical stride. Windows are then evenly
 * spaced through the whole block, at the price of a few spare ones after each line. */
#pragma once

#include "kernels/cpu/amx/tile_product.h"
#include "kernels/cpu/program.h"

enum { FG_AMX_ROWS = 2 * FG_TILE_SIDE, FG_AMX_PANEL = 2 * FG_TILE_SIDE }; /* of a call */
enum { FG_AMX_FILTERS = 2 * FG_AMX_PANEL };                               /* of an epilogue */

/* How the sum is cut into steps. A run is a whole row of the filter or, if that is dilated, a tap.
 */
typedef struct fg_amx_sum {
    int64_t pixel_bytes; /* a pixel's channels, and any zeros that make a run whole steps */
    int64_t run_taps, run_count, run_steps, step_bytes;
} fg_amx_sum;

/* The weights are [group][panel][step][two tiles]. After each panel's steps, one line of i32 holds
 * what the zero point adds to each of its sums. An item is one panel of one group. */
typedef struct fg_amx_packing {
    fg_operand operand;
    const char *from;
    char *to;
    int64_t group_stride, channels, filters, width, zero;
    fg_amx_sum sum;
} fg_amx_packing;

static inline int64_t fg_amx_step_bytes(const fg_amx_sum *sum)
{
    return sum->step_bytes * FG_AMX_PANEL;
}

static inline int64_t fg_amx_panel_bytes(const fg_amx_sum *sum)
{
    return sum->run_count * sum->run_steps * fg_amx_step_bytes(sum) + 4 * FG_AMX_PANEL;
}

/* An item is a block of lines and columns of one image, for a span of one group's filters. */
enum { FG_AMX_GROUP, FG_AMX_SPAN, FG_AMX_IMAGE, FG_AMX_LINE, FG_AMX_COLUMN, FG_AMX_RANK };

typedef struct fg_amx {
    fg_conv conv;
    fg_dtype dtype;
    fg_amx_sum sum;
    int64_t items[FG_AMX_RANK];
    int64_t lines, columns; /* of results in a block */
    int64_t unit;           /* spans are multiples of so many filters */
    bool in_place;
    bool filters_outer; /* a block's rows pass under one panel after another, or the reverse */
    int column_step;    /* of X, between the copy's pixels */
    /* In bytes, of X as the tiles read it. */
    int64_t window_pitch, line_pitch, plane_pitch;
    const char *weights;
    char *rooms; /* for each worker, a call's sums and then the copy */
    int64_t room_bytes;
    unsigned streamed; /* the epilogue's slots that are worth fetching ahead */
    int element_bytes[FG_MAX_SLOTS];
    fg_cpu_program after;
    int64_t runs[];
} fg_amx;

enum { FG_AMX_SUM_BYTES = 4 * FG_AMX_ROWS * FG_AMX_FILTERS };

typedef struct fg_amx_block {
    int64_t group, image, top, left, lines, columns;
} fg_amx_block;

typedef void fg_amx_copy(const fg_amx *amx, const fg_amx_block *block, char *to);
FG_DECLARE_KERNEL(fg_amx_copy, fg_amx_copy_block);
FG_DECLARE_KERNEL(fg_work, fg_amx_pack);
FG_DECLARE_KERNEL(fg_work, fg_amx_convolve);
