/* Vectors along the image's width. */
#include <math.h>

#include "kernels/cpu/basic/transfer.h"
#include "kernels/cpu/narrow/narrow.h"
#include "kernels/cpu/taps.h"

enum { DEPTH, HEIGHT, WIDTH };
enum { VECTORS = 8 };

static void fill(float *to, int64_t count, float value)
{
    for (int64_t i = 0; i < count; i += FG_LANES)
        fg_store(to + i, fg_splat(value));
}

/* Of the `count` places of a plane along an axis, those that lie inside X. */
static fg_taps places_inside(const fg_window *window, int axis, int64_t corner, int64_t phase,
                             int64_t count)
{
    fg_window places = {.input = {window->input[axis]},
                        .kernel = {count},
                        .stride = {window->stride[axis]},
                        .dilation = {window->stride[axis]},
                        .pad = {window->pad[axis] - phase}};
    return fg_taps_inside(&places, 0, corner);
}

/* Each write may run a vector too far, into what is written next. */
static void copy_plane(const fg_planes *given, const fg_cpu_block *block, const void *image,
                       const int64_t phase[2], float *to)
{
    const fg_narrow *narrow = &given->narrow;
    const fg_window *window = &narrow->conv.window;
    const int64_t *strides = narrow->after.strides[FG_SLOT_X];
    float padding = given->reduction == FG_MAXIMUM ? -INFINITY : 0;
    int64_t rows = block->rows + given->extra[0];
    fg_taps down = places_inside(window, HEIGHT, block->at[FG_AXIS_H], phase[0], rows);
    fg_taps across = places_inside(window, WIDTH, block->at[FG_AXIS_W], phase[1],
                                   block->count + given->extra[1]);
    int64_t done = 0;
    for (int64_t row = 0; row < down.count && across.count; row++) {
        int64_t first = (down.first + row) * given->pitch + across.first;
        int64_t offset = (down.start + row * window->stride[HEIGHT]) * strides[FG_AXIS_H] +
                         across.start * strides[FG_AXIS_W];
        const fg_view line = {fg_element_at(narrow->dtype, image, offset), narrow->dtype,
                              window->stride[WIDTH] * strides[FG_AXIS_W]};
        fill(to + done, first - done, padding);
        if (line.dtype == FG_F32 && line.stride == 1 && across.count >= FG_LANES)
            fg_read_line(FG_F32, line.first, to + first, across.count);
        else
            FG_NAME(fg_view_read)(&line, to + first, across.count, 1);
        done = first + across.count;
    }
    fill(to + done, rows * given->pitch + FG_PLANE_RUN - done, padding);
}

/* Takes one patch into `count` sums. `weights` are `step` apart. */
FG_INLINE void slide(fg_reduction reduction, const fg_planes *given, const float *patch,
                     const float *weights, int64_t step, bool first, int64_t count, float *sums)
{
    const int64_t *kernel = given->narrow.conv.window.kernel;
    int64_t taps = kernel[HEIGHT] * kernel[WIDTH];
    for (int64_t at = 0; at < count; at += VECTORS * FG_LANES) {
        fg_floats held[VECTORS];
        FG_EACH (i, VECTORS)
            held[i] = first ? fg_splat(reduction == FG_MAXIMUM ? -INFINITY : 0)
                            : fg_load(sums + at + i * FG_LANES);
        for (int64_t tap = 0; tap < taps; tap++) {
            const float *from = patch + at + given->offsets[tap];
            fg_floats weight = fg_splat(reduction == FG_SUM ? weights[tap * step] : 1);
            FG_EACH (i, VECTORS) {
                fg_floats x = fg_load(from + i * FG_LANES);
                held[i] =
                    reduction == FG_MAXIMUM ? fg_maximum(x, held[i]) : fg_fma(x, weight, held[i]);
            }
        }
        FG_EACH (i, VECTORS)
            fg_store(sums + at + i * FG_LANES, held[i]);
    }
}

/* `counts` has room for a row. */
static void divide(const fg_planes *given, const fg_cpu_block *block, float *counts, float *sums)
{
    const fg_window *window = &given->counted;
    for (int64_t i = 0; i < block->count; i++)
        counts[i] = (float)fg_taps_inside(window, WIDTH, block->at[FG_AXIS_W] + i).count;
    int64_t depths = fg_taps_inside(window, DEPTH, block->at[FG_AXIS_D]).count;
    for (int64_t row = 0; row < block->rows; row++, sums += given->pitch) {
        float others =
            (float)(depths * fg_taps_inside(window, HEIGHT, block->at[FG_AXIS_H] + row).count);
        for (int64_t i = 0; i < block->count; i += FG_LANES) {
            int64_t lanes = fg_min(FG_LANES, block->count - i);
            fg_store_part(FG_F32, sums + i, fg_load(sums + i) / (fg_load(counts + i) * others),
                          lanes);
        }
    }
}

void FG_NAME(fg_planes_slide)(const void *argument, size_t item, size_t worker)
{
    const fg_planes *given = argument;
    const fg_narrow *narrow = &given->narrow;
    const fg_conv *conv = &narrow->conv;
    const int64_t *strides = narrow->after.strides[FG_SLOT_X], *kernel = conv->window.kernel;
    fg_cpu_block block;
    int64_t group, filter_block;
    int filters = fg_narrow_item(narrow, item, &block, &group, &filter_block);
    float *patch = given->rooms + (int64_t)worker * given->room;
    float *sums = patch + given->phases[0] * given->phases[1] * given->plane;
    int64_t count = (block.rows - 1) * given->pitch + block.count, step = narrow->block_filters;
    fg_taps depths = fg_taps_inside(&conv->window, DEPTH, block.at[FG_AXIS_D]);
    if (!depths.count)
        fill(sums, filters * given->sums, given->reduction == FG_MAXIMUM ? -INFINITY : 0);
    for (int64_t layer = 0; layer < conv->channels * depths.count; layer++) {
        int64_t channel = layer / depths.count, depth = layer % depths.count, phase[2] = {0};
        const int64_t at[] = {block.at[FG_AXIS_N], channel,
                              depths.start + depth * conv->window.dilation[DEPTH]};
        const void *image =
            fg_element_at(narrow->dtype, narrow->after.pointers[FG_SLOT_X],
                          group * conv->x_group_stride + fg_offset(strides, at, FG_COUNT(at)));
        for (float *plane = patch; plane < sums; plane += given->plane) {
            copy_plane(given, &block, image, phase, plane);
            fg_advance(phase, given->phases, 2);
        }
        int64_t tap =
            ((filter_block * conv->channels + channel) * kernel[DEPTH] + depths.first + depth) *
            kernel[HEIGHT] * kernel[WIDTH];
        if (given->reduction == FG_MAXIMUM)
            slide(FG_MAXIMUM, given, patch, NULL, 0, !layer, count, sums);
        else if (given->reduction == FG_MEAN)
            slide(FG_MEAN, given, patch, NULL, 0, !layer, count, sums);
        for (int filter = 0; given->reduction == FG_SUM && filter < filters; filter++)
            slide(FG_SUM, given, patch, narrow->weights + tap * step + filter, step, !layer, count,
                  sums + filter * given->sums);
    }
    if (given->reduction == FG_MEAN)
        divide(given, &block, patch, sums);
    block.pitch = given->pitch;
    for (int filter = 0; filter < filters; filter++, block.at[FG_AXIS_C]++) {
        block.anchors = sums + filter * given->sums;
        narrow->after.run(&narrow->after, &block);
    }
}

/* Joins up to VECTORS runs of FG_LONGEST_FLOAT_SUM vectors. */
FG_INLINE float join_run(fg_dtype dtype, bool greatest, const void *first, int64_t count)
{
    fg_floats empty = fg_splat(greatest ? -INFINITY : 0), held[VECTORS];
    FG_EACH (i, VECTORS)
        held[i] = empty;
#define JOIN(a, b) (greatest ? fg_maximum(b, a) : (a) + (b))
    int64_t at = 0;
    for (; at + VECTORS * FG_LANES <= count; at += VECTORS * FG_LANES)
        FG_EACH (i, VECTORS)
            held[i] =
                JOIN(held[i], fg_load_as(dtype, fg_element_at(dtype, first, at + i * FG_LANES)));
    for (; at < count; at += FG_LANES) {
        int lanes = (int)fg_min(count - at, FG_LANES);
        fg_floats x = fg_load_part(dtype, fg_element_at(dtype, first, at), lanes);
        held[0] = JOIN(held[0], fg_select(fg_lane_numbers() < lanes, x, empty));
    }
    FG_EACH (i, VECTORS - 1)
        held[0] = JOIN(held[0], held[i + 1]);
    for (int distance = FG_LANES / 2; distance; distance /= 2)
        held[0] = JOIN(held[0], fg_permute(held[0], fg_lane_numbers() ^ distance));
    return held[0][0];
}

FG_INLINE float join_all(fg_dtype dtype, bool greatest, const void *first, int64_t count)
{
    enum { RUN = VECTORS * FG_LANES * 128 };
    double all = greatest ? -INFINITY : 0;
    for (int64_t at = 0; at < count; at += RUN) {
        const void *from = fg_element_at(dtype, first, at);
        int64_t length = fg_min(RUN, count - at);
        float part =
            greatest ? join_run(dtype, true, from, length) : join_run(dtype, false, from, length);
        all = !greatest ? all + part : part > all || isnan(part) ? part : all;
    }
    return (float)(greatest ? all : all / (double)count);
}

void FG_NAME(fg_planes_whole)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_planes *given = argument;
    const fg_narrow *narrow = &given->narrow;
    _Alignas(64) float results[FG_PLANE_RUN + FG_MOST_LANES] = {0};
    fg_cpu_block block = fg_tiling_block(&narrow->tiling, item);
    int64_t count = fg_product(narrow->conv.window.input, FG_SPATIAL);
    for (int64_t i = 0; i < block.count; i++) {
        int64_t offset = block.at[FG_AXIS_N] * narrow->after.strides[FG_SLOT_X][FG_AXIS_N] +
                         (block.at[FG_AXIS_C] + i) * narrow->conv.x_group_stride;
        const void *image = fg_element_at(narrow->dtype, narrow->after.pointers[FG_SLOT_X], offset);
        results[i] = FG_WITH_FLOAT_TYPE(narrow->dtype, join_all, given->reduction == FG_MAXIMUM,
                                        image, count);
    }
    block.anchors = results;
    block.pitch = block.count;
    narrow->after.run(&narrow->after, &block);
}
