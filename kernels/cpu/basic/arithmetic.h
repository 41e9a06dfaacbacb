/* An expr's arithmetic, one instruction at a time over a chunk of elements. */
#pragma once

#include "kernels/cpu/program.h"
#include "kernels/cpu/simd.h"

/* An instruction's result. Byte i is at data + (i & mask), so a mask of 0 repeats one vector. */
typedef struct fg_chunk {
    const char *data;
    int64_t mask;
} fg_chunk;

/* Runs one of the program's steps that has operands and a value. `values` has an entry for each
 * earlier step, `count` is a multiple of FG_LANES, and `result` overlaps no operand. */
void FG_NAME(fg_compute)(const fg_cpu_program *program, const fg_cpu_step *step,
                         const fg_chunk *values, void *result, int64_t count);
