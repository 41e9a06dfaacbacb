/* From a configuration of cpu_implicit_gemm to its launches. */
#pragma once

#include "kernels/cpu/conv/dense.h"
#include "kernels/cpu/conv/solvers.h"

/* A configuration's values. */
enum { WORD, STAGING, BLOCK_PIXELS, CHUNK_DEPTH, SPLITS, FILTERS_OUTER };

/* X is read where it lies, or copied to words by a launch before, or by each item for itself. */
enum { IN_PLACE, STAGED_WHOLE, STAGED_IN_BANDS };

static inline int64_t fg_channel_words(const fg_conv *conv, fg_word word)
{
    return fg_divide_up(conv->channels, fg_word_parts(word));
}

/* Fills everything but the epilogue, the staging, the pointers and the regions. */
void fg_dense_describe(const fg_task *task, const fg_config *config, fg_dense *dense);
void fg_dense_build(const fg_task *task, const fg_config *config, fg_recipe *recipe);
