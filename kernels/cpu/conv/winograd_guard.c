/* Deciding which tiles the transforms may take. */
#include "kernels/cpu/conv/winograd_guard.h"

#include <assert.h>
#include <math.h>

#include "kernels/cpu/conv/filters.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/transpose.h"

enum { SIDE = FG_WINOGRAD_MOST_POINTS, QUAD = 4 };

/* The bound holds while rounding is relative. With inputs and weights up to LARGEST no transform or
 * sum overflows, and what underflow loses is far below the allowance of a window of LEAST_WINDOW.
 * So is all that a channel adds whose weights are below NEGLIGIBLE. */
static const float LARGEST = 0x1p40f, LEAST_WINDOW = 0x1p-50f, NEGLIGIBLE = 0x1p-100f;

typedef float quad __attribute__((vector_size(4 * QUAD)));
typedef float tile_line __attribute__((vector_size(4 * SIDE)));
typedef int32_t tile_mask __attribute__((vector_size(4 * SIDE)));

FG_INLINE void measure_tile(int side, fg_tile_pixels pixels, int64_t channels, const float *maxima,
                            fg_tile_measure *measure)
{
    bool started = measure->started;
    /* Several, so that no maximum waits for the one before. */
    fg_floats largest[QUAD] = {started ? measure->largest : (fg_floats){0}};
#pragma GCC unroll 1
    for (int column = 0; column < side; column++) {
        fg_floats sums[SIDE] = {0};
        if (started)
            FG_EACH (row, side)
                sums[row] = measure->magnitudes[column][row];
        for (int64_t channel = 0; channel < channels; channel += FG_LANES) {
            fg_floats weights = fg_load(maxima + channel);
            FG_EACH (row, side) {
                fg_floats size = fg_abs(fg_load(pixels[column][row] + channel));
                sums[row] = fg_accumulate(sums[row], size, weights);
                largest[row % QUAD] = fg_greater(size, largest[row % QUAD]);
            }
        }
        FG_EACH (row, SIDE)
            measure->magnitudes[column][row] = sums[row];
    }
    measure->largest =
        fg_greater(fg_greater(largest[0], largest[1]), fg_greater(largest[2], largest[3]));
    measure->started = true;
}

void FG_NAME(fg_winograd_measure)(int side, fg_tile_pixels pixels, int64_t channels,
                                  const float *maxima, fg_tile_measure *measure)
{
    FG_WITH_SIDE(side, measure_tile, pixels, channels, maxima, measure);
}

/* The sum of the lanes of each of four vectors. */
FG_INLINE quad sum_lanes(const fg_floats *vectors)
{
    fg_floats turned[QUAD] = {vectors[0], vectors[1], vectors[2], vectors[3]};
    const fg_floats sums = fg_sum_four(turned);
    return __builtin_shufflevector(sums, sums, 0, 1, 2, 3);
}

/* Lines hold a column of pixels or of results. A NaN anywhere fails the test. */
FG_INLINE bool within_bound(int side, const fg_winograd_bound *bound,
                            const fg_tile_measure *measure, float caution, int rows, int columns,
                            float least)
{
    tile_line magnitudes[SIDE], squares[SIDE], variance_lines[SIDE], window_lines[SIDE];
    memcpy(variance_lines, bound->variances, sizeof variance_lines);
    memcpy(window_lines, bound->windows[0], sizeof window_lines);
    FG_EACH (column, side) {
        quad top = sum_lanes(measure->magnitudes[column]);
        quad bottom = side > QUAD ? sum_lanes(measure->magnitudes[column] + QUAD) : (quad){0};
        magnitudes[column] = __builtin_shufflevector(top, bottom, 0, 1, 2, 3, 4, 5, 6, 7);
        squares[column] = magnitudes[column] * magnitudes[column];
    }
    tile_mask within = ~(tile_mask){0};
    for (int result = 0; result < columns; result++) {
        tile_line row_variances = {0}, row_sums = {0}, variances = {0}, windows = {0};
        FG_EACH (column, side) {
            row_variances += bound->variances[column][result] * squares[column];
            row_sums += bound->windows[1][column][result] * magnitudes[column];
        }
        FG_EACH (row, side) {
            variances += row_variances[row] * variance_lines[row];
            windows += row_sums[row] * window_lines[row];
        }
        within &= caution * variances + least < windows * windows;
    }
    bool all = true;
    for (int row = 0; row < rows; row++)
        all &= within[row] != 0;
    return all;
}

float FG_NAME(fg_winograd_caution)(const fg_cpu_winograd *winograd, int64_t group)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const float *fills =
        winograd->guard.maxima + group * fg_maxima_pitch(shape) + fg_first_fill(shape);
    float factor = 1;
    for (int64_t i = 0; i < fg_fill_count(shape); i++)
        factor = fmaxf(factor, winograd->guard.bound.repetition * fills[i]);
    return factor * factor;
}

fg_tile_route FG_NAME(fg_winograd_route)(const fg_cpu_winograd *winograd,
                                         const fg_tile_measure *measure, float caution, int rows,
                                         int columns)
{
    if (fg_any(measure->largest > LARGEST))
        return FG_TILE_DIRECT;
    /* A tile of zeros is tested too, for the NaN that a maximum drops or that weights bring. */
    bool zero = !fg_any(measure->largest > 0);
    float least = zero ? -1 : LEAST_WINDOW * LEAST_WINDOW;
    if (!FG_WITH_SIDE(winograd->shape.side, within_bound, &winograd->guard.bound, measure, caution,
                      rows, columns, least))
        return FG_TILE_DIRECT;
    return zero ? FG_TILE_ZERO : FG_TILE_TRANSFORMED;
}

/* Gives each filter's sum of magnitudes. They are compared as integers, so a NaN is the greatest.
 */
static fg_floats raise_maxima(const fg_filter_box *box, const float *panel, fg_ints *maxima)
{
    fg_floats sums = {0};
    for (int64_t tap = 0; tap < box->taps; tap++)
        for (int64_t i = 0; i < box->channels; i++, panel += FG_LANES) {
            fg_ints size = (fg_ints)fg_abs(fg_load(panel));
            maxima[i] = fg_select_int(size > maxima[i], size, maxima[i]);
            sums += (fg_floats)size;
        }
    return sums;
}

/* Weights past LARGEST count as infinite, which sends every tile the direct way. */
static float channel_maximum(fg_ints maxima)
{
    float maximum = 0;
    for (int lane = 0; lane < FG_LANES; lane++) {
        float size = ((fg_floats)maxima)[lane];
        maximum = size <= LARGEST ? fmaxf(maximum, size) : INFINITY;
    }
    return maximum < NEGLIGIBLE ? 0 : maximum;
}

void FG_NAME(fg_winograd_find_maxima)(const void *argument, size_t item, size_t worker)
{
    enum { CHANNELS = FG_WINOGRAD_FILL_CHANNELS, TAPS = 16 };
    (void)worker;
    const fg_winograd_packing *packing = argument;
    const fg_cpu_winograd_shape *shape = &packing->shape;
    const fg_conv *conv = &shape->conv;
    int64_t parts = fg_fill_count(shape), group = (int64_t)item / parts;
    fg_filters filters = fg_winograd_filters(conv, packing->from, packing->strides, group);
    fg_filter_box box = {.channel = (int64_t)item % parts * CHANNELS};
    box.channels = fg_min(CHANNELS, conv->channels - box.channel);
    assert(box.channels > 0);
    fg_ints maxima[CHANNELS] = {0};
    _Alignas(64) float panel[TAPS * CHANNELS * FG_LANES];
    int64_t taps = filters.height * filters.width;
    float fullest = 0, total = 0;
    for (box.filter = 0; box.filter < conv->filters; box.filter += FG_LANES) {
        box.filters = fg_min(FG_LANES, conv->filters - box.filter);
        fg_floats sums = {0};
        for (box.tap = 0; box.tap < taps; box.tap += TAPS) {
            box.taps = fg_min(TAPS, taps - box.tap);
            FG_NAME(fg_gather_filters)(&filters, &box, panel);
            sums += raise_maxima(&box, panel, maxima);
        }
        for (int lane = 0; lane < FG_LANES; lane++)
            fullest = sums[lane] > fullest ? sums[lane] : fullest;
    }
    float *to = packing->to + group * fg_maxima_pitch(shape), *fills = to + fg_first_fill(shape);
    for (int64_t i = 0; i < fg_min(CHANNELS, shape->piece_depth - box.channel); i++) {
        float maximum = channel_maximum(maxima[i]);
        total += maximum;
        for (int64_t place = box.channel + i; place < shape->depth; place += shape->piece_depth)
            to[place] = maximum;
    }
    fills[box.channel / CHANNELS] = total > 0 ? fminf(1, fullest / (float)taps / total) : 0;
    if (box.channel == 0)
        memset(to + shape->depth, 0, (size_t)(fills - to - shape->depth) * sizeof *to);
}
