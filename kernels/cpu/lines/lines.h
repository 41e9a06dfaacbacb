/* Reductions, norms and softmax on the CPU.
 *
 * The space is cut into blocks. Those that hold the same lines make a tile. A block's rows run
 * either along the lines or across them, in which case each lane has a line of its own. */
#pragma once

#include "kernels/cpu/lines/measured.h"
#include "kernels/cpu/tiling.h"
#include "kernels/lines.h"

enum {
    FG_LINE_BLOCK = 4096, /* the most floats in a block, or twice the integers or pairs */
    FG_PARTNER_OFFSET = FG_LINE_BLOCK / 2, /* floats from a term to its partner */
    FG_TILE_LINES = 128,                   /* the most lines in a tile */
    FG_LINE_ROWS = 256                     /* the most rows in a block that runs across them */
};

/* What is known of `count` elements of each of a tile's lines. Each `rest` is what rounding has
 * kept out of the member before it. */
typedef struct fg_tallies {
    union {
        struct {
            float value[FG_TILE_LINES], rest[FG_TILE_LINES]; /* a sum, product, extreme or mean */
            /* The sum of squares about the mean, of exp(x - maximum) or of pairs' products. */
            float spread[FG_TILE_LINES], spread_rest[FG_TILE_LINES];
        };
        int64_t integer[FG_TILE_LINES];
    };
    int64_t place[FG_TILE_LINES];
    int64_t count;
} fg_tallies;

typedef struct fg_line_parameters {
    fg_lines lines;
    fg_tiling tiling;
    /* The blocks along the axes that part tiles, and along the others; 1 elsewhere. */
    int64_t tiles[FG_MAX_RANK], steps[FG_MAX_RANK];
    int64_t step_count;
    int64_t parts;   /* the items that share a tile's steps */
    int64_t columns; /* see fg_lines_make_columns */
    bool integers;
    fg_dtype statistic_type;
    int plain_slot;            /* the f32 tensor that `before` merely loads along the rows, or -1 */
    fg_tallies *partials;      /* for each tile, for each part */
    const fg_moments *moments; /* for fg_lines_adopt: [part][line] */
    int64_t measured_parts, line_count;
    fg_cpu_program term, partner, early, anchored[FG_LINE_ANCHORS];
} fg_line_parameters;

/* An item is a tile. */
FG_DECLARE_KERNEL(fg_work, fg_lines_whole);
/* For tiles that threads share. An item of the first and the last is a part of a tile. */
FG_DECLARE_KERNEL(fg_work, fg_lines_measure);
FG_DECLARE_KERNEL(fg_work, fg_lines_join);
FG_DECLARE_KERNEL(fg_work, fg_lines_apply);
/* In place of the first two, where another kernel has measured. */
FG_DECLARE_KERNEL(fg_work, fg_lines_adopt);
