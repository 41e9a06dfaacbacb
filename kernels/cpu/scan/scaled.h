/* What the kernels of recurrence and logcumsumexp share. Their states are f64, since a long line
 * would build up the errors of f32. */
#pragma once

#include "kernels/cpu/functions.h"
#include "kernels/cpu/scan/doubles.h"
#include "kernels/cpu/scan/stage.h"

/* How far an element may pass the one that exponentials are taken about. */
#define FG_LARGEST_RISE 4.0f

typedef struct fg_factors {
    const void *first;
    int64_t pitch;
} fg_factors;

static inline bool fg_recurs(const fg_scan_parameters *given)
{
    return given->scan.reduction == FG_RECURRENCE;
}

/* Puts a program's values for the block in `values`, line after line. */
static inline void fg_program_fill(const fg_cpu_program *program, fg_cpu_block block, float *values)
{
    block.values = values;
    block.pitch = block.count;
    program->run(program, &block);
}

static inline fg_factors fg_factors_open(const fg_scan_parameters *given, fg_cpu_block block,
                                         fg_stage *stage)
{
    fg_factors factors = {stage->positions, block.count};
    if (given->factor_source >= 0)
        factors.first =
            fg_piece_in_slot(given, &block, given->factor_source, given->stored, &factors.pitch);
    else if (fg_recurs(given))
        fg_program_fill(&given->factor, block, (float *)stage->positions);
    return factors;
}
