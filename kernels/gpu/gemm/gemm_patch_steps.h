// The order in which gemm_patch.hip sums, which gemm_patch_pack.hip lays the weights out in.
//
// A step is 32 bytes of channels at one tap, and taps vary fastest. A stage of weights is two
// planes with 128 bytes for each filter: eight steps, or the high and the low parts of four.
#pragma once

#include "kernels/gpu/gemm/gemm_layout.h"
#include "kernels/gpu/gemm/gemm_parameters.h"

constexpr int CHUNK = 16 / sizeof(Element), STEP_CHANNELS = 2 * CHUNK;
constexpr int STEPS = TF32_PARTS == 2 ? 4 : 8;
constexpr int PLANE_BYTES = TILE_COLUMNS * 128, STAGE_BYTES = 2 * PLANE_BYTES;

FG_DEVICE int first_step(const fg_gemm_steps &steps, int split)
{
    int first = split * steps.count;
    divide(first, steps.splits);
    return first;
}

// Takes a step's tap out of it, which leaves the number of its channels' step. Gives the tap's
// offset under these strides.
template <class Offset>
FG_DEVICE Offset take_tap(const fg_gemm_steps &steps, int &step, const Offset (&strides)[3])
{
    Offset offset = 0;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--)
        offset += divide(step, steps.kernel[axis]) * strides[axis];
    return offset;
}
