/* The parameters of the CPU's attention kernel. */
#pragma once

#include "kernels/cpu/program.h"

/* An item is up to `queries` queries of one head, in panels that are FG_PANEL_WIDTH wide. It takes
 * the keys `block` at a time. */
typedef struct fg_cpu_attention {
    fg_attention attention;
    int64_t shape[FG_ATTENTION_RANK];
    int64_t queries, block;
    int64_t query_lines; /* in a panel: q's features, with the tiles' padding */
    bool selects;        /* the mask is bool */
    bool in_place;       /* k and v are f32, and too little used to be worth a copy */
    bool on_tiles;       /* q, k and v are bf16, and AMX makes both products */
    /* Each worker's room, and where its parts start; all in floats. */
    float *rooms;
    int64_t room, panels_at, scores_at, mask_at, keys_at, values_at;
    int64_t sums_at;                             /* of the tiles' second product */
    int64_t panel;                               /* the size of one */
    fg_cpu_program loads[FG_ATTENTION_MASK + 1]; /* q's also scales it, but for the tiles */
    fg_cpu_program after;
} fg_cpu_attention;

/* A panel's lines, one after another: these, q's features, and the sums, which are the result's
 * features and the total of the weights. Past FG_LEVEL_BLOCKS blocks, settled sums follow. */
enum { FG_LINE_TOP, FG_LINE_FADE, FG_LINE_SETTLED_TOP, FG_RUNNING_LINES };
enum { FG_LEVEL_BLOCKS = 64 };

FG_DECLARE_KERNEL(fg_work, fg_attend);

/* A step of the tiles' sums takes this many features or keys, and both are padded to that. */
enum { FG_TILE_TERMS = 32 };
