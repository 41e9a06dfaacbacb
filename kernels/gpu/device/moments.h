// What a kernel tells lines.hip of the values that it has stored, so that they need not be read
// again to be measured.
#pragma once

#include "kernels/gpu/device/common.h"
#include "kernels/gpu/lines/line_parameters.h"

// Takes in `count` more values, given the sums of their deviations from `mean` and of the squares.
FG_DEVICE void add_deviations(fg_gpu_moments &own, f32 sum, f32 squares, f32 count)
{
    const f32 earlier = own.count * own.rest, total = earlier + sum;
    squares = fmaf(earlier, own.rest, squares);
    own.count += count;
    own.rest = total / greatest(own.count, 1.0f);
    own.squares = maximum(own.squares + fmaf(-total, own.rest, squares), 0.0f);
    settle_sum(own.mean, own.rest);
}
