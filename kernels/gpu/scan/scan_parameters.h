/* The arguments of the scan kernels. C and C++. */
#pragma once

#include "kernels/gpu/device/arguments.h"

/* Rows laid end to end, as one sequence of packs. */
typedef struct fg_row_scan_parameters {
    fg_gpu_tensors tensors;
    fg_gpu_space space; /* in packs */
    fg_divisor length;  /* of a row */
    long long elements;
    long long span_packs, spans; /* a span is a run of whole rows that is scanned on its own */
    unsigned row_starts;         /* bit i is set if the length divides i */
    /* Chained scans alone. */
    int levels, tiles_ahead; /* totals are posted so many tiles ahead of results */
    long long tiles;
    unsigned long long *tickets, *tile_states;
} fg_row_scan_parameters;

typedef struct fg_column_scan_parameters {
    fg_gpu_tensors tensors;
    fg_gpu_space space; /* in packs of whole columns */
    fg_divisor segments;
    long long segment_length, groups;
    void *totals; /* [segment][pack][element of the pack] */
} fg_column_scan_parameters;
