/* A 1x1 convolution with channels first, as W times X. Vectors run along the pixels, so nothing is
 * transposed. */
#include <math.h>

#include "kernels/cpu/basic/finish.h"
#include "kernels/cpu/conv/multiply.h"
#include "kernels/cpu/narrow/narrow.h"

enum { ROWS = FG_POINTWISE_FILTERS, VECTORS = FG_PANEL_VECTORS };

/* Where a block's pixels lie as f32, in elements. */
typedef struct panels {
    const float *first;
    int64_t channel_step, panel_step;
} panels;

/* result = clamp(sum * scale + shift + residual, low, high), for some filters. */
typedef struct ending {
    float scale[ROWS], shift[ROWS], low, high;
    fg_block_lines residual, result;
    int64_t rows;
} ending;

/* Lines that are drawn into cache a panel at a time. Their addresses need not be valid. */
typedef struct wanted {
    uintptr_t first;
    int64_t pitch, rows, panel_bytes;
} wanted;

FG_INLINE void pack(fg_dtype dtype, const void *x, int64_t stride, int64_t channels, int64_t count,
                    float *to)
{
    for (int64_t channel = 0; channel < channels; channel++, to += FG_PANEL_WIDTH) {
        const void *from = fg_element_at(dtype, x, channel * stride);
        int64_t i = 0;
        for (; i + FG_PANEL_WIDTH <= count; i += FG_PANEL_WIDTH)
            FG_EACH (v, VECTORS)
                fg_store(to + i * channels + v * FG_LANES,
                         fg_load_as(dtype, fg_element_at(dtype, from, i + v * FG_LANES)));
        for (int64_t at = i; i < count && at < i + FG_PANEL_WIDTH; at += FG_LANES)
            fg_store(to + i * channels + at - i,
                     at < count ? fg_load_lanes(dtype, fg_element_at(dtype, from, at), count - at)
                                : fg_splat(0));
    }
}

FG_INLINE void fetch(const wanted *lines, int64_t panel)
{
    uintptr_t row = lines->first + (uintptr_t)(panel * lines->panel_bytes);
    for (int64_t i = 0; i < lines->rows; i++, row += (uintptr_t)lines->pitch)
        FG_EACH (line, (int)(FG_PANEL_WIDTH * sizeof(float) + FG_LINE_BYTES - 1) / FG_LINE_BYTES)
            fg_prefetch_far((const void *)row, line * FG_LINE_BYTES);
}

FG_INLINE void multiply(const float *weights, int64_t channels, const float *x, int64_t step,
                        fg_floats tile[ROWS][VECTORS])
{
#pragma GCC unroll 2
    for (const float *end = weights + channels * ROWS; weights != end; weights += ROWS, x += step) {
        fg_floats line[VECTORS];
        FG_EACH (v, VECTORS)
            line[v] = fg_load(x + v * FG_LANES);
        FG_EACH (row, ROWS) {
            const fg_floats weight = fg_splat(weights[row]);
            FG_EACH (v, VECTORS)
                tile[row][v] = fg_dot_floats(weight, line[v], tile[row][v]);
        }
    }
}

FG_INLINE void finish(const ending *end, int64_t column, fg_floats tile[ROWS][VECTORS])
{
    FG_EACH (row, ROWS) {
        if (row >= end->rows)
            continue;
        float *to = (float *)(end->result.first + row * end->result.pitch) + column;
        FG_EACH (v, VECTORS)
            tile[row][v] =
                fg_fma(tile[row][v], fg_splat(end->scale[row]), fg_splat(end->shift[row]));
        if (end->residual.first)
            FG_EACH (v, VECTORS)
                tile[row][v] += fg_load((float *)(end->residual.first + row * end->residual.pitch) +
                                        column + v * FG_LANES);
        FG_EACH (v, VECTORS)
            fg_store(to + v * FG_LANES,
                     fg_clamp(tile[row][v], fg_splat(end->low), fg_splat(end->high)));
    }
}

__attribute__((noinline)) static void sweep(const float *weights, int64_t channels, const panels *x,
                                            int64_t count, const ending *end, const wanted next[2])
{
    for (int64_t panel = 0; panel * FG_PANEL_WIDTH < count; panel++) {
        fg_floats tile[ROWS][VECTORS];
        FG_EACH (row, ROWS)
            FG_EACH (v, VECTORS)
                tile[row][v] = fg_splat(0);
        fetch(&next[0], panel);
        fetch(&next[1], panel);
        multiply(weights, channels, x->first + panel * x->panel_step, x->channel_step, tile);
        finish(end, panel * FG_PANEL_WIDTH, tile);
    }
}

static void end_in_result(const fg_pointwise *given, const fg_cpu_block *block, ending *end)
{
    const fg_cpu_program *after = &given->narrow.after;
    const fg_simple_epilogue *simple = &given->simple;
    for (int64_t row = 0; row < block->rows; row++) {
        const int64_t filter = block->at[FG_AXIS_C] + row;
        end->scale[row] = fg_load_channels(after, simple->scale, 1, filter, 1)[0];
        end->shift[row] = fg_load_channels(after, simple->shift, -0.0f, filter, 1)[0];
    }
    end->low = simple->low;
    end->high = simple->high;
    end->residual = fg_lines_of(after, block, simple->residual, FG_F32);
    end->result = fg_lines_of(after, block, simple->result, FG_F32);
}

static wanted lines_at(const void *first, fg_dtype dtype, int64_t stride, int64_t row,
                       int64_t column, int64_t rows)
{
    const int64_t bytes = fg_element_bytes(dtype);
    return (wanted){(uintptr_t)first + (uintptr_t)((row * stride + column) * bytes), stride * bytes,
                    rows, FG_PANEL_WIDTH * bytes};
}

void FG_NAME(fg_conv_pointwise)(const void *argument, size_t item, size_t worker)
{
    const fg_pointwise *given = argument;
    const fg_narrow *narrow = &given->narrow;
    const fg_cpu_program *after = &narrow->after;
    const int64_t channels = narrow->conv.channels, *strides = after->strides[FG_SLOT_X];
    fg_cpu_block block = fg_tiling_block(&narrow->tiling, item);
    const int64_t first = block.at[FG_AXIS_C], filters = block.rows, count = block.count;
    const void *x = fg_element_at(narrow->dtype, after->pointers[FG_SLOT_X],
                                  block.at[FG_AXIS_N] * strides[FG_AXIS_N] + block.at[FG_AXIS_W]);
    const char *result = fg_lines_of(after, &block, given->result, given->result_type).first;
    float *sums = given->rooms + (int64_t)worker * given->room;
    const bool whole = count % FG_PANEL_WIDTH == 0;
    panels pixels = {x, strides[FG_AXIS_C], FG_PANEL_WIDTH};
    if (!given->reads_in_place || !whole) {
        float *copy = sums + ROWS * given->pitch;
        FG_WITH_FLOAT_TYPE(narrow->dtype, pack, x, strides[FG_AXIS_C], channels, count, copy);
        pixels = (panels){copy, FG_PANEL_WIDTH, FG_PANEL_WIDTH * channels};
    }
    ending end = {.low = -INFINITY,
                  .high = INFINITY,
                  .result = {(char *)sums, given->pitch * (int64_t)sizeof *sums}};
    for (int row = 0; row < ROWS; row++) {
        end.scale[row] = 1;
        end.shift[row] = -0.0f;
    }
    block.anchors = sums;
    block.pitch = given->pitch;
    const int64_t share = fg_divide_up(channels, fg_divide_up(filters, ROWS));
    for (int64_t done = 0, fetched = 0; done < filters; done += ROWS, fetched += share) {
        block.at[FG_AXIS_C] = first + done;
        end.rows = block.rows = fg_min(ROWS, filters - done);
        /* The results that come next, and a share of the next item's pixels. */
        const int64_t later = done + ROWS < filters ? done + ROWS : 0;
        const wanted next[] = {lines_at(result, given->result_type,
                                        after->strides[given->result][FG_AXIS_C], later,
                                        later ? 0 : count, fg_min(ROWS, filters - later)),
                               lines_at(x, narrow->dtype, strides[FG_AXIS_C], fetched, count,
                                        fg_min(share, channels - fetched))};
        if (given->in_registers && whole)
            end_in_result(given, &block, &end);
        sweep(narrow->weights + (first + done) * channels, channels, &pixels, count, &end, next);
        if (!given->in_registers || !whole)
            after->run(after, &block);
    }
}
