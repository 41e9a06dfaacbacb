/* Packed f32 weights hold every bit of the original, so that a context need not keep both. */
#include <string.h>

#include "base/integer.h"
#include "kernels/cpu/conv/dense.h"

static int64_t sum_stride(const fg_dense_packing *packing, int axis)
{
    int tap = packing->sum.tap_axis[axis];
    return packing->operand.strides[tap < 0 ? FG_AXIS_C : FG_AXIS_D + tap];
}

int64_t fg_dense_unpacked_bytes(const fg_dense_packing *packing)
{
    enum { AXES = FG_SUM_RANK + 2 };
    int64_t sizes[AXES] = {packing->groups, packing->filters};
    int64_t strides[AXES] = {packing->group_stride, packing->operand.strides[FG_AXIS_N]};
    for (int axis = 0; axis < FG_SUM_RANK; axis++) {
        sizes[2 + axis] = packing->sum.size[axis];
        strides[2 + axis] = sum_stride(packing, axis);
    }
    /* The axes leave no gap if, in some order, each one's stride is the span of those before. */
    int64_t span = 1;
    for (int round = 0; round < AXES; round++)
        for (int axis = 0; axis < AXES; axis++)
            span *= strides[axis] == span ? sizes[axis] : 1;
    bool whole = packing->operand.dtype == FG_F32 && span == fg_product(sizes, AXES);
    return whole ? span * FG_WORD_BYTES : 0;
}

void fg_dense_unpack(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_dense_packing *packing = argument;
    int64_t panels = fg_divide_up(packing->filters, packing->panel);
    int64_t group = (int64_t)item / panels, first = (int64_t)item % panels * packing->panel;
    int64_t filters = fg_min(packing->panel, packing->filters - first);
    int64_t columns = fg_min(packing->panel, packing->padded_filters - first);
    int64_t filter_stride = packing->operand.strides[FG_AXIS_N];
    int64_t strides[FG_SUM_RANK], at[FG_SUM_RANK] = {0};
    for (int axis = 0; axis < FG_SUM_RANK; axis++)
        strides[axis] = sum_stride(packing, axis);
    float *original =
        (float *)packing->from + group * packing->group_stride + first * filter_stride;
    const float *line =
        packing->to + (group * packing->padded_filters + first) * packing->sum.depth;
    do {
        float *to = original + fg_offset(strides, at, FG_SUM_RANK);
        for (int64_t filter = 0; filter < filters; filter++)
            memcpy(to + filter * filter_stride, line + filter, sizeof *to);
        line += columns;
    } while (fg_advance(at, packing->sum.size, FG_SUM_RANK));
}
