/* Measures the channels of a few pixels, about a rough mean. */
#include <assert.h>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/lines/measured.h"

FG_INLINE void measure(fg_dtype dtype, const char *first, const int64_t *offsets, int pixels,
                       int64_t lanes, fg_moments *moments)
{
    enum { CHAINS = 4 };
    assert(fg_element_bytes(dtype) <= 4 && lanes > 0 && lanes <= FG_LANES);
    int64_t size = (int64_t)fg_dtype_size(dtype);
    int sampled = (int)fg_min(pixels, 2 * CHAINS);
    fg_floats mean = {0}, sums[CHAINS] = {0}, squares[CHAINS] = {0};
    for (int i = 0; i < sampled; i++)
        mean += fg_load_part(dtype, first + offsets[i] * size, lanes);
    mean /= (float)sampled;
    for (int pixel = 0; pixel < pixels; pixel += CHAINS)
        FG_EACH (i, CHAINS) {
            if (pixel + i >= pixels)
                break;
            fg_floats deviation =
                fg_load_part(dtype, first + offsets[pixel + i] * size, lanes) - mean;
            sums[i] += deviation;
            squares[i] = fg_fma(deviation, deviation, squares[i]);
        }
    fg_floats sum = (sums[0] + sums[1]) + (sums[2] + sums[3]), rest = sum / (float)pixels;
    fg_floats spread = (squares[0] + squares[1]) + (squares[2] + squares[3]) - sum * rest;
    spread = fg_maximum(spread, fg_splat(0));
    for (int lane = 0; lane < lanes; lane++)
        fg_moments_merge(&moments[lane],
                         (fg_moments){(double)mean[lane] + rest[lane], spread[lane], pixels});
}

void FG_NAME(fg_measure_pixels)(fg_dtype dtype, const char *first, const int64_t *offsets,
                                int pixels, int64_t count, fg_moments *moments)
{
    for (int64_t line = 0; line < count; line += FG_LANES) {
        const char *column = first + line * (int64_t)fg_dtype_size(dtype);
        if (dtype == FG_F32 && count - line >= FG_LANES)
            measure(FG_F32, column, offsets, pixels, FG_LANES, moments + line);
        else
            measure(dtype, column, offsets, pixels, fg_min(count - line, FG_LANES), moments + line);
    }
}
