/* Constant folding: what an expr computes from constants alone is computed once, in float64, and
 * loaded as f32. This is how batchnorm becomes a scale and a shift. */
#pragma once

#include "fusion/body.h"

typedef struct fg_fold {
    int rank;
    int64_t shape[FG_MAX_RANK]; /* the result is packed, in row-major order */
    const fg_instruction *code; /* the last gives the result */
    int count;
    fg_binding sources[FG_MAX_SLOTS];
} fg_fold;

/* Rewrites the body, whose first `reserved` slots keep their numbers, and drops dead code. If it
 * `widens`, a lone 16-bit vector becomes f32 too, for kernels that keep only such scales and shifts
 * in registers. */
fg_status fg_body_fold(fg_layouts *layouts, int reserved, bool widens, fg_body *body);

/* sources[slot] is the host address of the first element of each source that the code loads. */
void fg_fold_compute(const fg_fold *fold, const void *const *sources, float *result);
