/* Copying a strided matrix of elements into words (multiply.h). */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "ops/tensor.h"

/* to[line * pitch + i * spacing] = from[line * line_stride + i * stride], for i < count.
 * `from` counts in elements of `dtype`, and `to` in parts of `word`. Nothing else is touched. */
typedef struct fg_word_copy {
    fg_dtype dtype;
    fg_word word;
    int64_t lines, count;
    int64_t line_stride, stride;
    int64_t pitch, spacing; /* spacing is 1 for FG_WORD_F32 */
} fg_word_copy;

typedef void fg_cpu_copy_words(const fg_word_copy *copy, const void *from, void *to);
FG_DECLARE_KERNEL(fg_cpu_copy_words, fg_copy_words);
