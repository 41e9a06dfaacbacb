/* Cutting a tensor into slices that threads can write side by side. */
#pragma once

#include "ops/tensor.h"

typedef struct fg_slices {
    const fg_tensor *tensor;
    int64_t shape[FG_MAX_RANK];  /* of a slice */
    int64_t counts[FG_MAX_RANK]; /* of slices along each axis */
} fg_slices;

/* The outermost axes in memory are cut, as far as no two slices share an element. Gives the number
 * of slices. */
size_t fg_slices_cut(fg_slices *slices, const fg_tensor *tensor);

/* The slice's shape, with the tensor's strides and data, and in `at` its corner. */
fg_tensor fg_slice_at(const fg_slices *slices, size_t index, int64_t at[FG_MAX_RANK]);
