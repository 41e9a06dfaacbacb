/* What the epilogues that take one pass over a block of sums have in common. */
#pragma once

#include "kernels/cpu/elements.h"
#include "kernels/cpu/program.h"

FG_INLINE fg_floats fg_load_lanes(fg_dtype dtype, const void *from, int64_t lanes)
{
    return lanes < FG_LANES ? fg_load_part(dtype, from, lanes) : fg_load_as(dtype, from);
}

/* The values of a slot that differs only from channel to channel, or of none for -1. */
FG_INLINE fg_floats fg_load_channels(const fg_cpu_program *program, int slot, float absent,
                                     int64_t channel, int64_t lanes)
{
    const float *from = slot < 0 ? &absent : program->pointers[slot];
    if (slot >= 0 && program->strides[slot][FG_AXIS_C])
        return fg_load_lanes(FG_F32, from + channel, lanes);
    int32_t bits;
    memcpy(&bits, from, sizeof bits);
    return (fg_floats)fg_splat_int(bits);
}

/* The program's scale, shift and offset for one vector of channels. */
typedef struct fg_affine {
    fg_floats scale, shift;
    fg_bits offset;
} fg_affine;

FG_INLINE fg_affine fg_load_affine(const fg_cpu_program *program, int64_t channel, int64_t lanes)
{
    const fg_usual_epilogue *usual = &program->usual;
    return (fg_affine){fg_load_channels(program, usual->simple.scale, 1, channel, lanes),
                       fg_load_channels(program, usual->simple.shift, -0.0f, channel, lanes),
                       (fg_bits)fg_load_channels(program, usual->offset, 0, channel, lanes)};
}

FG_INLINE fg_floats fg_apply_affine(fg_affine affine, bool of_integers, fg_floats sums)
{
    if (of_integers)
        sums = __builtin_convertvector((fg_ints)((fg_bits)sums - affine.offset), fg_floats);
    return fg_fma(sums, affine.scale, affine.shift);
}

/* A tensor at a block's corner. */
typedef struct fg_block_lines {
    char *first;   /* NULL for slot -1 */
    int64_t pitch; /* in bytes */
} fg_block_lines;

FG_INLINE fg_block_lines fg_lines_of(const fg_cpu_program *program, const fg_cpu_block *block,
                                     int slot, fg_dtype dtype)
{
    if (slot < 0)
        return (fg_block_lines){0};
    const int64_t *strides = program->strides[slot];
    return (fg_block_lines){
        fg_element_at(dtype, program->pointers[slot], fg_offset(strides, block->at, program->rank)),
        strides[block->row_axis] * fg_element_bytes(dtype)};
}
