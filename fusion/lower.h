/* Lowering: from a region's nodes to the problems that solvers take. */
#pragma once

#include "fusion/body.h"
#include "kernels/chain.h"

typedef struct fg_part {
    const fg_problem *problem; /* equal problems are stored once */
    fg_place places[FG_MAX_SLOTS];
} fg_part;

/* Most regions are one part. Strided backward-data has one for each phase and a concat one for each
 * operand; maps beside a convolution convert or fill for it. A view or an empty result has none. */
typedef struct fg_parts {
    fg_part *list;
    int count;
    int main;    /* the part with the most work, whose anchor is the step's */
    fg_hash key; /* of all the problems */
    /* If not NULL, the parts are its links; the first is main, and its recipe runs them all. */
    const fg_chain *chain;
} fg_parts;

/* Start one as `(fg_lowering){.layouts = layouts, .wide = wide}`. */
typedef struct fg_lowering {
    fg_layouts *layouts;
    bool wide; /* always use 64-bit offsets */
    fg_table known;
    const fg_problem **problems;
    int problem_count;
} fg_lowering;

/* How many of the region's first nodes fit in one problem; at least 1. */
int fg_lower_room(const fg_layouts *layouts, fg_region region);
fg_status fg_lower(fg_lowering *lowering, fg_region region, fg_parts *parts);
