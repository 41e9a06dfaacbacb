// Lays weights out for direct_1x1_asm.hip as words of [filter tile][step][FILTERS], with zeros past
// the last filter.
#include "kernels/gpu/device/space.h"
#include "kernels/gpu/direct/direct_parameters.h"

FG_KERNEL(THREADS) direct_1x1_pack(FG_PARAMETERS(fg_direct_1x1_parameters) p)
{
    const int number = blockIdx.x * THREADS + threadIdx.x;
    if (number >= p.weight_words)
        return;
    const int step = number / FILTERS % p.steps;
    const int filter = number / FILTERS / p.steps * FILTERS + number % FILTERS;
    const Weight *weights = (const Weight *)p.tensors.pointer[1];
    const i64 *strides = p.tensors.stride[1];
    Pack<Weight, STEP_CHANNELS> word = {};
    for (int i = 0; i < STEP_CHANNELS && filter < p.filters; i++)
        word.at[i] =
            weights[filter * strides[AXIS_N] + (step * STEP_CHANNELS + i) * strides[AXIS_C]];
    store_pack((Weight *)p.packed + number * STEP_CHANNELS, word);
}
