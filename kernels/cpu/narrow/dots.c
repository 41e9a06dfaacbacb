/* Vectors along the channels, whose lanes are added up for each result. X is f32. */
#include "kernels/cpu/elements.h"
#include "kernels/cpu/narrow/narrow.h"
#include "kernels/cpu/taps.h"

enum { FILTERS = FG_NARROW_FILTERS, PIXELS = 4 };
enum { RUN = 256 }; /* vectors that are added in f32, at least and at most twice over */

/* Up to PIXELS pixels whose windows have the same taps inside X. */
typedef struct windows {
    const fg_narrow *given;
    const float *x, *weights; /* x is at the first pixel's image and group */
    int64_t step;             /* from pixel to pixel */
    fg_taps taps[FG_SPATIAL];
    double totals[FILTERS][PIXELS];
} windows;

typedef fg_floats register_tile[FILTERS][PIXELS];

/* As many as leave registers for the weights. */
FG_INLINE int pixels_together(int64_t filters)
{
    return filters == FILTERS && FG_PANEL_VECTORS < 4 ? 2 : PIXELS;
}

FG_INLINE void settle(int filters, int pixels, register_tile sums, windows *self)
{
    FG_EACH (filter, filters) {
        fg_floats turned[PIXELS];
        FG_EACH (pixel, PIXELS) {
            turned[pixel] = pixel < pixels ? sums[filter][pixel] : fg_splat(0);
            sums[filter][pixel] = fg_splat(0);
        }
        const fg_floats all = fg_sum_four(turned);
        FG_EACH (pixel, pixels)
            self->totals[filter][pixel] += all[pixel];
    }
}

FG_INLINE void add_vector(int filters, int pixels, const float *x, int64_t step, int64_t lanes,
                          const float *weights, register_tile sums)
{
    fg_floats taps[FILTERS];
    FG_EACH (filter, filters)
        taps[filter] = fg_load(weights + filter * FG_LANES);
    FG_EACH (pixel, pixels) {
        const float *from = x + pixel * step;
        fg_floats value = lanes < FG_LANES ? fg_load_part(FG_F32, from, lanes) : fg_load(from);
        fg_prefetch(from, 4 * PIXELS * step * (int64_t)sizeof(float));
        FG_EACH (filter, filters)
            sums[filter][pixel] = fg_accumulate(sums[filter][pixel], value, taps[filter]);
    }
}

FG_INLINE void multiply(int filters, int pixels, windows *self)
{
    const fg_conv *conv = &self->given->conv;
    const int64_t *strides = self->given->after.strides[FG_SLOT_X] + FG_AXIS_D;
    /* A row of taps whose channels lie end to end is one long tap. */
    const int64_t pitch = fg_round_up(conv->channels, FG_LANES), across = self->taps[2].count;
    const bool joins =
        across && pitch == conv->channels && conv->window.dilation[2] * strides[2] == pitch;
    const int64_t counts[] = {self->taps[0].count, self->taps[1].count, joins ? 1 : across};
    int64_t channels = conv->channels * (joins ? across : 1), step = self->step,
            at[FG_SPATIAL] = {0}, unsettled = 0;
    register_tile sums = {0};
    for (bool more = fg_product(counts, FG_SPATIAL); more;
         more = fg_advance(at, counts, FG_SPATIAL)) {
        const float *x = self->x;
        int64_t tap = 0;
        FG_EACH (axis, FG_SPATIAL) {
            x += (self->taps[axis].start + at[axis] * conv->window.dilation[axis]) * strides[axis];
            tap = tap * conv->window.kernel[axis] + self->taps[axis].first + at[axis];
        }
        const float *weights = self->weights + tap * pitch * filters;
        for (int64_t channel = 0; channel < channels;) {
            int64_t end = fg_min(channels, channel + RUN * FG_LANES);
            unsettled += end - channel + FG_LANES - 1;
            for (; channel + FG_LANES <= end; channel += FG_LANES)
                add_vector(filters, pixels, x + channel, step, FG_LANES,
                           weights + channel * filters, sums);
            if (channel < end)
                add_vector(filters, pixels, x + channel, step, end - channel,
                           weights + channel * filters, sums);
            channel = end;
            if (unsettled >= RUN * FG_LANES) {
                settle(filters, pixels, sums, self);
                unsettled = 0;
            }
        }
    }
    settle(filters, pixels, sums, self);
}

#define DEFINE(filters)                                          \
    static void multiply_##filters(windows *self, bool together) \
    {                                                            \
        if (together)                                            \
            multiply(filters, pixels_together(filters), self);   \
        else                                                     \
            multiply(filters, 1, self);                          \
    }
DEFINE(1)
DEFINE(2)
DEFINE(3)
DEFINE(4)

void FG_NAME(fg_conv_dots)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    static void (*const kernels[FILTERS])(windows *, bool) = {multiply_1, multiply_2, multiply_3,
                                                              multiply_4};
    const fg_narrow *given = argument;
    const fg_conv *conv = &given->conv;
    const int64_t *strides = given->after.strides[FG_SLOT_X];
    _Alignas(64) float results[FILTERS * FG_DOT_PIXELS + FG_MOST_LANES] = {0};
    fg_cpu_block block;
    int64_t group, filter_block;
    int filters = fg_narrow_item(given, item, &block, &group, &filter_block);
    bool along_width = block.axis == FG_AXIS_W;
    int64_t depth =
        fg_round_up(conv->channels, FG_LANES) * fg_product(conv->window.kernel, FG_SPATIAL);
    windows self = {given, .weights = given->weights + filter_block * depth * given->block_filters,
                    .step = strides[block.axis] * (along_width ? conv->window.stride[2] : 1)};
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        self.taps[axis] = fg_taps_inside(&conv->window, axis, block.at[FG_AXIS_D + axis]);
    const int pixels = pixels_together(given->block_filters);
    for (int64_t done = 0; done < block.count;) {
        bool together = done + pixels <= block.count;
        if (along_width) {
            int64_t column = block.at[FG_AXIS_W] + done, whole = conv->window.kernel[2];
            self.taps[2] = fg_taps_inside(&conv->window, 2, column);
            together &= self.taps[2].count == whole &&
                        fg_taps_inside(&conv->window, 2, column + pixels - 1).count == whole;
        }
        self.x = (const float *)given->after.pointers[FG_SLOT_X] + group * conv->x_group_stride +
                 (block.at[FG_AXIS_N] + (along_width ? 0 : done)) * strides[FG_AXIS_N];
        memset(self.totals, 0, sizeof self.totals);
        kernels[given->block_filters - 1](&self, together);
        for (int pixel = 0; pixel < (together ? pixels : 1); pixel++, done++)
            for (int filter = 0; filter < filters; filter++)
                results[filter * FG_DOT_PIXELS + done] = (float)self.totals[filter][pixel];
    }
    block.rows = filters;
    block.anchors = results;
    block.pitch = FG_DOT_PIXELS;
    given->after.run(&given->after, &block);
}
