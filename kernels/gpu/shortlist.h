/* Keeps the best few of the configurations that a solver searches through. */
#pragma once

#include "kernels/solver.h"

/* The cheapest configurations so far, in order. Start one with `configs` and `room`. */
typedef struct fg_shortlist {
    fg_config *configs;
    int room, count;
    double costs[FG_MAX_CONFIGS];
} fg_shortlist;

/* Of equal costs, the one added first stays ahead. */
void fg_shortlist_add(fg_shortlist *list, const fg_config *config, double cost);
