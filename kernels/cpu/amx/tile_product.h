/* The micro-kernel on AMX: one or two tiles of rows of A, times one or two tiles of columns of B.
 *
 * A's rows are read where they lie, `step_bytes` at a time. A step of B is step_bytes / 4 lines,
 * each of which has one word for each column: two bf16, or four i8. */
#pragma once

#include "kernels/cpu/isa.h"
#include "ops/tensor.h"

enum { FG_TILE_SIDE = 16, FG_TILE_ROW_BYTES = 64 };

typedef struct fg_tile_call {
    fg_dtype dtype; /* of A: bf16, u8 or i8 */
    int step_bytes;
    const char *a[2]; /* each tile's first row; the second may be NULL */
    int64_t a_pitch;
    /* The sum is `run_steps` adjacent steps from each of these places in A's rows. */
    const int64_t *runs;
    int64_t run_count, run_steps;
    const char *b[2];        /* likewise */
    int64_t b_pitch, b_step; /* in bytes, from line to line and from step to step */
    bool streams_b;          /* it is B that should pass through L1, and not A */
    const int32_t *initial;  /* NULL, or what every row of integer sums starts from */
    float *sums;             /* f32 or i32 */
    int64_t sum_pitch;       /* in words */
    /* A hint: each step draws so many cache lines from `ahead` on into L2. */
    uintptr_t ahead;
    int ahead_lines;
} fg_tile_call;

/* A thread configures its tiles for a step's length before it multiplies, and releases them with a
 * length of 0. */
typedef void fg_cpu_configure_tiles(int step_bytes);
typedef void fg_cpu_multiply_tiles(const fg_tile_call *call);
FG_DECLARE_KERNEL(fg_cpu_configure_tiles, fg_configure_tiles);
FG_DECLARE_KERNEL(fg_cpu_multiply_tiles, fg_multiply_tiles);
