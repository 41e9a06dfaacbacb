/* The innermost loops of grouped convolution: one strip of one output row, for a run of vectors. */
#pragma once

#include <math.h>

#include "base/integer.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/grouped/grouped.h"

/* Strides and steps are in bytes, but for the weights' which are in floats. */
typedef struct fg_strip {
    const fg_filter_vector *vectors;
    int64_t vector_count;
    /* At the first depth and height inside the input. `x` is at the first output's first tap, whose
     * column may lie in the padding. */
    const char *x;
    const float *weights;
    int64_t depths, heights, channels;
    int64_t depth_step, height_step, column_stride, channel_stride;
    int64_t vector_weights, depth_weights;
    int64_t column; /* of `x` */
    const fg_window *window;
    fg_ints sources; /* FG_FETCH_PERMUTED: each lane's group's first channel. Bytes: their zero. */

    /* Lane 0 of a vector is at its `filter` in these. The last three may be NULL. */
    float *result;
    const float *scale, *shift, *residual;
    int64_t result_stride, residual_stride; /* in floats */
    float low, high;

    /* From `x` and `result` to what the next output row will be first to touch; 0 not to prefetch.
     */
    int64_t ahead, result_ahead;
} fg_strip;

/* What is constant in one copy of the loops. */
typedef struct fg_strip_form {
    fg_fetch fetch;
    fg_dtype x_type;
    int span, stride; /* the filter's width and stride, undilated; a span of 0 takes any filter */
    int outputs;
    bool folds; /* sums are made in runs of FG_FOLDED_TAPS; with a span of 0 alone */
} fg_strip_form;

/* The runs of a form that folds. */
typedef struct fg_strip_totals {
    fg_floats sums[FG_STRIP];
    int taps; /* in the present run */
} fg_strip_totals;

FG_INLINE void fg_strip_fold(fg_strip_form form, fg_floats *sums, fg_strip_totals *totals)
{
    FG_EACH (i, form.outputs) {
        totals->sums[i] += sums[i];
        sums[i] = (fg_floats){0};
    }
    totals->taps = 0;
}

enum { FG_LIVE_TAPS = 4 }; /* with the sums and one input, as many as 16 registers hold */

/* The input columns under a strip. Only the first and the last span / 2 may be padding. */
FG_INLINE int fg_strip_columns(fg_strip_form form)
{
    return (form.outputs - 1) * form.stride + form.span;
}

FG_INLINE fg_floats fg_strip_fetch(fg_strip_form form, const char *x, fg_ints sources)
{
    if (form.fetch == FG_FETCH_BROADCAST)
        return fg_splat(*(const float *)x);
    fg_floats loaded = fg_load_as(form.x_type, x);
    if (fg_is_byte(form.x_type))
        return __builtin_convertvector((fg_ints)loaded - sources, fg_floats);
    return form.fetch == FG_FETCH_PACKED ? loaded : fg_permute(loaded, sources);
}

/* Adds one input column to each sum whose window covers it. */
FG_INLINE void fg_strip_spread(fg_strip_form form, int column, fg_floats value,
                               const fg_floats *taps, int count, fg_floats *sums)
{
    FG_UNROLL
    for (int tap = count - 1; tap >= 0; tap--) {
        int from = column - tap, output = from / form.stride;
        if (from >= 0 && from % form.stride == 0 && output < form.outputs)
            sums[output] = fg_accumulate(sums[output], value, taps[tap]);
    }
}

/* Adds `count` taps of a filter's row from `first` on; `x` and `w` are at that tap. `inside` has a
 * bit for each of the strip's columns that is not padding. Columns `count` apart share no sum, so
 * taking them in turn hides the multiply-add's latency. */
FG_INLINE void fg_strip_slide(fg_strip_form form, int first, int count, const char *x,
                              int64_t column_stride, unsigned inside, fg_ints sources,
                              const float *w, fg_floats *sums)
{
    const int margin = form.span / 2, period = (int)fg_round_up(count, form.stride);
    fg_floats taps[FG_LIVE_TAPS];
    FG_EACH (tap, count)
        taps[tap] = fg_load(w + tap * FG_LANES);
    FG_UNROLL
    for (int phase = 0; phase < period; phase++, x = fg_opaque(x + column_stride)) {
        const char *at = x;
        FG_UNROLL
        for (int i = phase; i < (form.outputs - 1) * form.stride + count; i += period) {
            bool middle = first + i >= margin && first + i < fg_strip_columns(form) - margin;
            if (middle || __builtin_expect(inside & 1u << (first + i), 1))
                fg_strip_spread(form, i, fg_strip_fetch(form, at, sources), taps, count, sums);
            at = fg_opaque(at + period * column_stride);
        }
    }
}

/* Adds one tap. The first output reads `column`, at `x`. */
FG_INLINE void fg_strip_tap(fg_strip_form form, const fg_strip *strip, const char *x,
                            int64_t column, fg_ints sources, const float *w, fg_floats *sums)
{
    int64_t stride = strip->window->stride[2], width = strip->window->input[2];
    int64_t step = stride * strip->column_stride;
    fg_floats tap = fg_load(w);
    if (column >= 0 && column + (form.outputs - 1) * stride < width) {
        FG_UNROLL
        for (int output = 0; output < form.outputs; output++, x = fg_opaque(x + step))
            sums[output] = fg_fma(fg_strip_fetch(form, x, sources), tap, sums[output]);
        return;
    }
    FG_UNROLL
    for (int output = 0; output < form.outputs; output++, x = fg_opaque(x + step), column += stride)
        if ((uint64_t)column < (uint64_t)width)
            sums[output] = fg_fma(fg_strip_fetch(form, x, sources), tap, sums[output]);
}

/* Adds one row of the filter for every channel, and gives the next row's weights. */
FG_INLINE const float *fg_strip_row(fg_strip_form form, const fg_strip *strip, const char *x,
                                    unsigned inside, fg_ints sources, const float *w,
                                    fg_floats *sums, fg_strip_totals *totals)
{
    int64_t channels = form.fetch == FG_FETCH_PACKED ? 1 : strip->channels;
    int64_t channel_stride = form.fetch == FG_FETCH_BROADCAST ? strip->channel_stride : 0;
    for (int64_t c = 0; c < channels; c++, x += channel_stride, sources += 1) {
        if (form.span) {
            int first = form.span > FG_LIVE_TAPS ? form.span / 2 : 0;
            int64_t stride = strip->column_stride;
            if (first)
                fg_strip_slide(form, 0, first, x, stride, inside, sources, w, sums);
            fg_strip_slide(form, first, form.span - first, x + first * stride, stride, inside,
                           sources, w + first * FG_LANES, sums);
            w += form.span * FG_LANES;
            continue;
        }
        for (int64_t tap = 0; tap < strip->window->kernel[2]; tap++, w += FG_LANES) {
            int64_t columns = tap * strip->window->dilation[2];
            fg_strip_tap(form, strip, x + columns * strip->column_stride, strip->column + columns,
                         sources, w, sums);
            if (form.folds && ++totals->taps == FG_FOLDED_TAPS)
                fg_strip_fold(form, sums, totals);
        }
    }
    return w;
}

FG_INLINE void fg_strip_finish(fg_strip_form form, const fg_strip *strip, int64_t filter,
                               fg_floats *sums)
{
    fg_floats shift = strip->shift ? fg_load(strip->shift + filter) : fg_splat(0);
    if (strip->scale) {
        fg_floats scale = fg_load(strip->scale + filter);
        FG_EACH (i, form.outputs)
            sums[i] = fg_fma(sums[i], scale, shift);
    } else if (strip->shift) {
        FG_EACH (i, form.outputs)
            sums[i] += shift;
    }
    if (strip->residual) {
        const float *residual = strip->residual + filter;
        FG_EACH (i, form.outputs) {
            sums[i] += fg_load(residual);
            residual = fg_opaque(residual + strip->residual_stride);
        }
    }
    if (strip->low > -INFINITY) {
        FG_EACH (i, form.outputs)
            sums[i] = fg_greater(fg_splat(strip->low), sums[i]);
    }
    if (strip->high < INFINITY) {
        FG_EACH (i, form.outputs)
            sums[i] = fg_lesser(fg_splat(strip->high), sums[i]);
    }
    float *result = strip->result + filter;
    int64_t stride = strip->result_stride;
    FG_EACH (i, form.outputs) {
        fg_store(result, sums[i]);
        result = (float *)fg_opaque(result + stride);
    }
}

/* Asks for the next output row's cache lines, whose strides defeat the processor's own guesses. */
FG_INLINE void fg_strip_prefetch(fg_strip_form form, const fg_strip *strip, const char *x,
                                 int64_t filter)
{
    for (int i = 0; i < (form.span ? fg_strip_columns(form) : form.outputs); i++)
        fg_prefetch(x, strip->ahead + i * strip->column_stride);
    for (int i = 0; i < form.outputs && strip->result_ahead; i++)
        fg_prefetch(strip->result, strip->result_ahead + 4 * (filter + i * strip->result_stride));
}

FG_INLINE void fg_strip_compute(fg_strip_form form, const fg_strip *strip)
{
    int64_t first = fg_min(fg_max(-strip->column, 0), 31);
    int64_t end = fg_min(fg_max(strip->window->input[2] - strip->column, 0), 31);
    unsigned inside = ((1u << end) - 1) >> first << first;
    for (int64_t v = 0; v < strip->vector_count; v++) {
        const fg_filter_vector *vector = &strip->vectors[v];
        const char *plane = fg_element_at(form.x_type, strip->x, vector->x_offset);
        const float *plane_weights = strip->weights + v * strip->vector_weights;
        fg_ints sources = strip->sources + vector->shift;
        fg_floats sums[FG_STRIP] = {0};
        fg_strip_totals totals = {0};
        if (strip->ahead && vector->filter % 16 < FG_LANES)
            fg_strip_prefetch(form, strip, plane, vector->filter);
        for (int64_t d = 0; d < strip->depths; d++) {
            const char *x = plane;
            const float *w = plane_weights;
            for (int64_t h = strip->heights; h > 0; h--, x += strip->height_step)
                w = fg_strip_row(form, strip, x, inside, sources, w, sums, &totals);
            plane += strip->depth_step;
            plane_weights += strip->depth_weights;
        }
        if (form.folds)
            FG_EACH (i, form.outputs)
                sums[i] += totals.sums[i];
        if (fg_is_byte(form.x_type))
            FG_EACH (i, form.outputs)
                sums[i] = (fg_floats) __builtin_convertvector(sums[i], fg_ints);
        fg_strip_finish(form, strip, vector->filter, sums);
    }
}
