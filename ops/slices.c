#include "ops/slices.h"

#include "base/integer.h"

enum { SLICE_ELEMENTS = 1 << 16 };

/* The axis of a slice that has the longest stride, if that passes over all the others; or -1. */
static int outermost_axis(const fg_slices *slices)
{
    const int64_t *strides = slices->tensor->strides, *shape = slices->shape;
    int outermost = -1;
    int64_t span = 0;
    for (int axis = 0; axis < slices->tensor->rank; axis++) {
        span += (shape[axis] - 1) * strides[axis];
        if (shape[axis] > 1 && (outermost < 0 || strides[axis] > strides[outermost]))
            outermost = axis;
    }
    return outermost >= 0 && span < shape[outermost] * strides[outermost] ? outermost : -1;
}

size_t fg_slices_cut(fg_slices *slices, const fg_tensor *tensor)
{
    *slices = (fg_slices){tensor};
    for (int axis = 0; axis < tensor->rank; axis++) {
        slices->shape[axis] = tensor->shape[axis];
        slices->counts[axis] = 1;
    }
    for (int axis; (axis = outermost_axis(slices)) >= 0;) {
        int64_t pieces = fg_product(slices->shape, tensor->rank) / SLICE_ELEMENTS;
        slices->shape[axis] = fg_divide_up(tensor->shape[axis], fg_max(pieces, 1));
        slices->counts[axis] = fg_divide_up(tensor->shape[axis], slices->shape[axis]);
        if (slices->shape[axis] > 1)
            break;
    }
    return (size_t)fg_product(slices->counts, tensor->rank);
}

fg_tensor fg_slice_at(const fg_slices *slices, size_t index, int64_t at[FG_MAX_RANK])
{
    fg_tensor slice = *slices->tensor;
    fg_unflatten((int64_t)index, slices->counts, slice.rank, at);
    for (int axis = 0; axis < slice.rank; axis++) {
        at[axis] *= slices->shape[axis];
        slice.shape[axis] = fg_min(slices->shape[axis], slice.shape[axis] - at[axis]);
    }
    return slice;
}
