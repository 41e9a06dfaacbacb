/* Products of two tensors that are read in place. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/tiling.h"

enum {
    FG_MATMUL_ROWS = 192, /* the most in a block of fg_matmul_panels */
    FG_MATMUL_LINE = 1024 /* the most columns in a block of fg_matmul_lines */
};

/* Where a worker's buffers start in its share of the scratch, in bytes. */
typedef struct fg_matmul_room {
    int64_t panel, sums, totals, rows, bytes;
} fg_matmul_room;

typedef struct fg_matmul_parameters {
    fg_tiling tiling;
    fg_matmul matmul;
    fg_dtype types[2];
    fg_cpu_program after; /* holds every slot's address and strides */
    char *scratch;
    fg_matmul_room room;

    /* For fg_matmul_panels alone. */
    int64_t chunk;     /* the terms that one call of the micro-kernel sums */
    bool copies_rows;  /* of A, a chunk at a time, as the micro-kernel cannot read them well */
    bool has_totals;   /* there are too many chunks to add in f32 */
    int scaled_result; /* if `after` only stores the sum times `scale` in rows of f32: the slot */
    float scale;
} fg_matmul_parameters;

/* Some rows of A or columns of B, from some term of the sum on. Strides are in elements. */
typedef struct fg_factor {
    const void *first;
    fg_dtype dtype;
    int64_t stride; /* from one row of A, or column of B, to the next */
    int64_t step;   /* from term to term */
} fg_factor;

static inline fg_factor fg_factor_from(fg_factor factor, int64_t line, int64_t term)
{
    int64_t offset = line * factor.stride + term * factor.step;
    factor.first = (const char *)factor.first + offset * (int64_t)fg_dtype_size(factor.dtype);
    return factor;
}

/* What a block needs of FG_SLOT_A or FG_SLOT_B. */
static inline fg_factor fg_factor_of(const fg_matmul_parameters *given, int slot,
                                     const fg_cpu_block *block)
{
    const int64_t *strides = given->after.strides[slot];
    int64_t offset = fg_offset(strides, block->at, given->tiling.rank);
    return (fg_factor){(const char *)given->after.pointers[slot] +
                           offset * (int64_t)fg_dtype_size(given->types[slot]),
                       given->types[slot],
                       strides[slot == FG_SLOT_A ? block->row_axis : block->axis],
                       given->matmul.steps[slot]};
}

/* For floats and bytes: packs B a panel at a time, for the convolutions' micro-kernel. */
FG_DECLARE_KERNEL(fg_work, fg_matmul_panels);
/* For any type: takes one row of A through B, and packs nothing. */
FG_DECLARE_KERNEL(fg_work, fg_matmul_lines);
/* For floats: takes whole matrices, a vector of them at a time. */
FG_DECLARE_KERNEL(fg_work, fg_matmul_small);
