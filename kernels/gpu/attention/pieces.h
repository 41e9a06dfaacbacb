/* What the GPU's attention solvers share: how the work is cut into pieces, and the launches around
 * the one that computes them. */
#pragma once

#include "kernels/gpu/attention/attention_parameters.h"
#include "kernels/gpu/launch.h"

enum { FG_ATTENTION_TILE = 16 };

typedef struct fg_attention_cut {
    int64_t queries, slice; /* in a piece */
    int64_t keys;           /* in a block */
    int64_t splits;         /* of the keys, at most */
} fg_attention_cut;

typedef struct fg_attention_work {
    int64_t pieces, splits;
    double blocks, most_blocks; /* in a piece: the mean, and under `causal` the greatest */
    double join_us;             /* 0 without splits */
} fg_attention_work;

/* The task as the kernels and the functions below take it: single queries that share their keys
 * become one head's. Its problem may lie in `posed`. */
fg_task fg_attention_pose(const fg_task *given, fg_problem *posed);

/* What is multiplied. Operands of several types meet as f32. */
fg_dtype fg_attention_element(const fg_problem *problem);

fg_attention_work fg_attention_count(const fg_task *task, fg_attention_cut cut);

/* The splits that give a device which holds `resident` pieces in each unit one round of work. */
int32_t fg_attention_splits(const fg_task *task, fg_attention_cut cut, int64_t resident);

/* Appends a kernel, with the packing of its mask before it and the joining of its splits after it.
 * Its parameters end in an fg_attention_parameters at `offset`, which is filled, and its prelude
 * has what attention_results.h needs. Gives its launch, or NULL when memory ran out. */
fg_launch *fg_attention_launch(const fg_task *task, fg_attention_cut cut, fg_recipe *recipe,
                               const char *program, const char *kernel, size_t offset,
                               size_t parameter_bytes);
