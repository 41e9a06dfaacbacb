/* A chain of convolutions and poolings, run a few rows at a time. A work item goes down a band of
 * the last link's rows in steps. In each step every link computes the rows that the next one lacks,
 * into a buffer small enough to stay in the core's cache, so that only the rows where two bands
 * meet are computed twice. */
#pragma once

#include "kernels/cpu/band.h"

enum { FG_MOST_CARRIED_POINTERS = 4 };

/* Where a link's parameters point at a carried value, in bytes from their start. */
typedef struct fg_carried_pointers {
    int count;
    size_t at[FG_MOST_CARRIED_POINTERS];
} fg_carried_pointers;

typedef struct fg_band_link {
    fg_band_work *work;
    fg_row_window window;
    int64_t height, row_bytes;        /* of its result */
    int64_t parameters_at, buffer_at; /* in a worker's room */
    fg_carried_pointers input, result;
} fg_band_link;

/* A worker's room holds its own copy of the links' parameters, and then the buffers. */
typedef struct fg_bands {
    int count;
    fg_band_link links[FG_MAX_LINKS];
    int64_t bands, step_rows;
    char *rooms;
    int64_t room_bytes, parameter_bytes;
    _Alignas(64) char parameters[];
} fg_bands;

fg_work fg_chain_bands; /* items are [image][band] */
