// The first pass of multi-pass Winograd: tiles of X, of type Input, to their points.
#include "kernels/gpu/winograd/winograd_region.h"

#if STAGED
// The pixels under the region's tiles, padding included.
constexpr int ROWS = TILES_DOWN * SIDE + TAPS - 1, COLUMNS = TILES_ACROSS * SIDE + TAPS - 1;
constexpr int PIXELS = ROWS * COLUMNS, PITCH = PIXELS | 1;

// A thread takes one pixel through many channels, so its loads are all in flight at once.
FG_DEVICE void stage(const fg_winograd_source &source, const Region &region, f32 *staged)
{
    static_assert(PIXELS <= THREADS, "every pixel needs a thread");
    constexpr int TEAMS = THREADS / PIXELS, EACH = (CHANNELS + TEAMS - 1) / TEAMS;
    int pixel = int(threadIdx.x) % PIXELS, first = int(threadIdx.x) / PIXELS * EACH;
    if (first >= CHANNELS)
        return;
    Index y = region.top + pixel / COLUMNS - Index(source.pad_top);
    Index x = region.left + pixel % COLUMNS - Index(source.pad_left);
    int count = least(CHANNELS, int(source.channels) - region.first_channel) - first;
    Input values[EACH] = {};
    if (count > 0 && is_below(y, source.height) && is_below(x, source.width)) {
        const Input *from = source_at<Input>(source, region.image_in_batch(), region.group,
                                             region.first_channel + first, y, x);
#pragma unroll
        for (int i = 0; i < EACH; i++, from += Index(source.channel_stride))
            if (i < count)
                values[i] = *from;
    }
#pragma unroll
    for (int i = 0; i < EACH; i++)
        if (CHANNELS % EACH == 0 || first + i < CHANNELS)
            staged[(first + i) * PITCH + pixel] = widen(values[i]);
}
#endif

FG_KERNEL(THREADS) winograd_input(FG_PARAMETERS(fg_winograd_input_arguments) p)
{
    const Region region(p.tiles);
    wait_for_earlier_launch();
#if STAGED
    __shared__ f32 staged[CHANNELS * PITCH];
    stage(p.source, region, staged);
    __syncthreads();
    if (!region.has_tile)
        return;
    const f32 *corner = staged + region.channel * PITCH + region.y * COLUMNS + region.x;
    f32 tile[SPAN][SPAN];
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        tile[i / SPAN][i % SPAN] = corner[i / SPAN * COLUMNS + i % SPAN];
#else
    if (!region.has_tile)
        return;
    int channel = region.first_channel + region.channel;
    Input tile[SPAN][SPAN];
    load_tile<UNIT_COLUMN_STRIDE>(p.source, region.image_in_batch(), region.group, channel,
                                  region.top + region.y, region.left + region.x,
                                  channel < p.source.channels, tile);
#endif
    f32 points[SPAN][SPAN];
    transform_input(tile, points);
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        f32 *point;
        if (region.find_point(i / SPAN, i % SPAN, point))
            *point = points[i / SPAN][i % SPAN];
    }
}
