#include "ops/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "ops/limits.h"

int64_t fg_tensor_count(const fg_tensor *tensor) { return fg_product(tensor->shape, tensor->rank); }

bool fg_tensor_has_shape(const fg_tensor *tensor, const int64_t *shape, int rank)
{
    return tensor->rank == rank && !memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape);
}

void fg_tensor_set_layout(fg_tensor *tensor, fg_layout layout)
{
    bool last = layout == FG_CHANNELS_LAST && tensor->rank >= 3;
    tensor->layout = last ? FG_CHANNELS_LAST : FG_CHANNELS_FIRST;
    memset(tensor->strides, 0, sizeof tensor->strides);
    int64_t stride = 1;
    for (int place = tensor->rank - 1; place >= 0; place--) {
        int axis = place;
        if (last && place)
            axis = place == tensor->rank - 1 ? 1 : place + 1;
        tensor->strides[axis] = stride;
        stride *= fg_max(tensor->shape[axis], 1);
    }
}

bool fg_tensor_has_layout(const fg_tensor *tensor, fg_layout layout)
{
    fg_tensor packed = *tensor;
    fg_tensor_set_layout(&packed, layout);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != packed.strides[axis])
            return false;
    return true;
}

static fg_status check_shape(const fg_tensor *tensor)
{
    int64_t bytes = (int64_t)fg_dtype_size(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] < 0)
            return fg_fail(FG_ERROR_ARGUMENT, "shape %s has a negative size",
                           fg_show_sizes(tensor->shape, tensor->rank).text);
        if (__builtin_mul_overflow(bytes, fg_max(tensor->shape[axis], 1), &bytes) ||
            bytes > FG_MAX_TENSOR_BYTES)
            return fg_fail(FG_ERROR_ARGUMENT, "shape %s is past the limit of %" PRId64 " bytes",
                           fg_show_sizes(tensor->shape, tensor->rank).text, FG_MAX_TENSOR_BYTES);
    }
    return FG_OK;
}

static fg_status check_strides(const fg_tensor *tensor)
{
    int64_t limit = FG_MAX_TENSOR_BYTES / (int64_t)fg_dtype_size(tensor->dtype), room = limit - 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = tensor->strides[axis], steps = fg_max(tensor->shape[axis] - 1, 0);
        if (stride < 0)
            return fg_fail(FG_ERROR_ARGUMENT, "strides %s include a negative one",
                           fg_show_sizes(tensor->strides, tensor->rank).text);
        if (stride > (steps ? room / steps : limit))
            return fg_fail(FG_ERROR_ARGUMENT, "strides %s span more than %" PRId64 " bytes",
                           fg_show_sizes(tensor->strides, tensor->rank).text, FG_MAX_TENSOR_BYTES);
        room -= stride * steps;
    }
    return FG_OK;
}

fg_status fg_tensor_accept(const fg_tensor *given, fg_tensor *tensor)
{
    fg_tensor read;
    FG_TRY(fg_read_options(&read, sizeof read, given, "fg_tensor"));
    if (!fg_dtype_name(read.dtype))
        return fg_fail(FG_ERROR_ARGUMENT, "dtype %d is not an fg_dtype", (int)read.dtype);
    if ((unsigned)read.layout > FG_STRIDED)
        return fg_fail(FG_ERROR_ARGUMENT, "layout %d is not an fg_layout", (int)read.layout);
    if (read.rank < 0 || read.rank > FG_MAX_RANK)
        return fg_fail(FG_ERROR_ARGUMENT, "rank %d is outside 0 to %d", read.rank, FG_MAX_RANK);
    for (int axis = read.rank; axis < FG_MAX_RANK; axis++)
        read.shape[axis] = read.strides[axis] = 0;
    FG_TRY(check_shape(&read));
    if (read.layout == FG_STRIDED)
        FG_TRY(check_strides(&read));
    else
        fg_tensor_set_layout(&read, read.layout);
    *tensor = read;
    return FG_OK;
}

size_t fg_tensor_bytes(const fg_tensor *tensor)
{
    fg_tensor accepted;
    if (!tensor || fg_tensor_accept(tensor, &accepted) != FG_OK || !fg_tensor_count(&accepted))
        return 0;
    int64_t last = 0;
    for (int axis = 0; axis < accepted.rank; axis++)
        last += (accepted.shape[axis] - 1) * accepted.strides[axis];
    return (size_t)(last + 1) * fg_dtype_size(accepted.dtype);
}

fg_sizes_text fg_show_sizes(const int64_t *sizes, int count)
{
    fg_sizes_text shown = {"["};
    size_t length = 1;
    for (int i = 0; i < count && i < FG_MAX_RANK; i++)
        length += (size_t)snprintf(shown.text + length, sizeof shown.text - length, "%s%" PRId64,
                                   i ? ", " : "", sizes[i]);
    shown.text[length] = ']';
    return shown;
}
