/* An expr's arithmetic, one instruction at a time over a chunk of elements. */
#pragma once

#include "kernels/cpu/program.h"
#include "kernels/cpu/simd.h"

/* An instruction's result. Byte i of a line is at data + line * pitch + (i & mask), so a mask of 0
 * repeats one vector. */
typedef struct fg_chunk {
    const char *data;
    int64_t mask, pitch;
} fg_chunk;

/* Runs one of the program's steps that has operands and a value, over `lines` lines of `count`
 * elements. `values` has an entry for each step up to this one, whose own overlaps no operand's.
 * `count` is a multiple of FG_LANES. Only float arithmetic takes more than one line. `ahead`, if
 * not NULL, is a hint: as many bytes from there on will be wanted soon. */
void FG_NAME(fg_compute)(const fg_cpu_program *program, const fg_cpu_step *step,
                         const fg_chunk *values, int64_t count, int64_t lines, const void *ahead);
