// A 1x1 convolution for gfx803 and gfx9. A lane sums PIXELS pixels, a wave apart, by FILTERS
// filters. The waves of a work-group take the same pixels, which then come from its cache, and
// different filters.
#include "kernels/gpu/device/space.h"
#include "kernels/gpu/direct/direct_parameters.h"

typedef Slot<0>::Type Input;
typedef Pack<f32, PIXELS * FILTERS> Sums;

#include "kernels/gpu/direct/direct_1x1_loop.h"

FG_DEVICE void finish_pixel(const fg_direct_1x1_parameters &p, Index (&at)[WINDOW_RANK],
                            int first_filter, const f32 *sums)
{
#pragma unroll
    for (int k = 0; k < FILTERS; k += 4) {
        at[AXIS_C] = first_filter + k;
        const int count = count_before(p.filters, at[AXIS_C], 4);
        const f32 results[4] = {sums[k], sums[k + 1], sums[k + 2], sums[k + 3]};
        if (count > 0)
            run<After, AXIS_C>(p.tensors, at, results, count);
    }
}

FG_KERNEL(THREADS) direct_1x1_asm(FG_PARAMETERS(fg_direct_1x1_parameters) p)
{
    int pixel_tile = blockIdx.x;
    const int wave = __builtin_amdgcn_readfirstlane(threadIdx.x / FG_WAVE);
    const int filter_tile = divide(pixel_tile, p.filter_groups) * (THREADS / FG_WAVE) + wave;
    if (filter_tile * FILTERS >= p.filters)
        return;

    // Lanes past the last pixel repeat it.
    const int first = pixel_tile * (PIXELS * FG_WAVE) + lane_index(),
              last = int(p.pixels.count) - 1;
    Index at[PIXELS][WINDOW_RANK];
    u32 offsets[PIXELS] = {};
#pragma unroll
    for (int i = 0; i < PIXELS; i++) {
        locate<AXIS_W>(least(first + i * FG_WAVE, last), p.pixels, at[i]);
#pragma unroll
        for (int axis = 0; axis < WINDOW_RANK; axis++)
            offsets[i] += axis == AXIS_C ? 0 : at[i][axis] * p.x_steps[axis];
    }

    const u32 *words = (const u32 *)p.packed + filter_tile * p.steps * FILTERS;
    const Sums sums = sum_channels((const Input *)p.tensors.pointer[0], offsets, p.x_steps[AXIS_C],
                                   words, p.steps);
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
        if (first + i * FG_WAVE <= last)
            finish_pixel(p, at[i], filter_tile * FILTERS, sums.at + i * FILTERS);
}
