/* Pooling with vectors along the channels, which are gathered if they are not packed. */
#include <math.h>

#include "kernels/cpu/basic/basic.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/taps.h"

/* A mean adds at most RUN taps in order before it starts a new partial sum, and adds those in f64.
 */
enum { VECTORS = 4, RUN = 128 };
enum { PREFETCH_BYTES = 2048 };

typedef enum operation { MEAN, FLOAT_MAXIMUM, INTEGER_MAXIMUM } operation;

/* The elements of X under one output's window. */
typedef struct patch {
    const void *first;
    int64_t counts[FG_SPATIAL], steps[FG_SPATIAL];
    int64_t channel_stride;
    int64_t divisor;
} patch;

FG_INLINE fg_floats identity(fg_dtype dtype, operation how)
{
    if (how == INTEGER_MAXIMUM)
        return (fg_floats)fg_splat_int(dtype == FG_U8 ? 0 : dtype == FG_I8 ? INT8_MIN : INT32_MIN);
    return fg_splat(how == MEAN ? 0 : -INFINITY);
}

FG_INLINE fg_floats combine(operation how, fg_floats sum, fg_floats value)
{
    if (how == INTEGER_MAXIMUM)
        return fg_select((fg_ints)value > (fg_ints)sum, value, sum);
    return how == MEAN ? sum + value : fg_maximum(value, sum);
}

__attribute__((noinline)) static void add_run(fg_floats sums, bool first, double *totals)
{
    for (int lane = 0; lane < FG_LANES; lane++)
        totals[lane] = first ? sums[lane] : totals[lane] + sums[lane];
}

__attribute__((noinline)) static fg_floats long_mean(fg_floats sums, const double *totals,
                                                     int64_t divisor)
{
    for (int lane = 0; lane < FG_LANES; lane++)
        sums[lane] = (float)((totals[lane] + sums[lane]) / (double)divisor);
    return sums;
}

/* Pools `vectors` packed vectors of channels or, if `lanes` is not 0, that many of any stride. */
FG_INLINE void pool_vectors(fg_dtype dtype, operation how, const patch *under, int64_t channel,
                            int vectors, int64_t lanes, float *results)
{
    fg_floats sums[VECTORS];
    double totals[VECTORS][FG_LANES];
    for (int v = 0; v < vectors; v++)
        sums[v] = identity(dtype, how);
    int64_t run = 0;
    for (int64_t d = 0; d < under->counts[0]; d++) {
        for (int64_t h = 0; h < under->counts[1]; h++) {
            int64_t offset =
                channel * under->channel_stride + d * under->steps[0] + h * under->steps[1];
            for (int64_t w = 0; w < under->counts[2]; w++, offset += under->steps[2]) {
                for (int v = 0; v < vectors; v++) {
                    const void *x = fg_element_at(dtype, under->first, offset + v * FG_LANES);
                    if (vectors > 1 && v * FG_LANES % 16 == 0)
                        fg_prefetch(x, PREFETCH_BYTES);
                    fg_floats value = !lanes ? fg_load_as(dtype, x)
                                             : fg_gather(dtype, x, under->channel_stride, lanes);
                    if (how == MEAN && fg_is_byte(dtype))
                        value = __builtin_convertvector((fg_ints)value, fg_floats);
                    sums[v] = combine(how, sums[v], value);
                }
                if (how == MEAN && ++run % RUN == 0) {
                    for (int v = 0; v < vectors; v++) {
                        add_run(sums[v], run == RUN, totals[v]);
                        sums[v] = fg_splat(0);
                    }
                }
            }
        }
    }
    for (int v = 0; v < vectors; v++)
        fg_store(results + channel + v * FG_LANES,
                 how != MEAN ? sums[v]
                 : run < RUN ? sums[v] / (float)under->divisor
                             : long_mean(sums[v], totals[v], under->divisor));
}

FG_INLINE void pool_line(fg_dtype dtype, operation how, const patch *under, int64_t count,
                         float *results)
{
    int64_t channel = 0;
    if (under->channel_stride == 1 && count >= FG_LANES) {
        for (; channel + VECTORS * FG_LANES <= count; channel += VECTORS * FG_LANES)
            pool_vectors(dtype, how, under, channel, VECTORS, 0, results);
        for (; channel < count; channel += FG_LANES)
            pool_vectors(dtype, how, under, fg_min(channel, count - FG_LANES), 1, 0, results);
    }
    for (; channel < count; channel += FG_LANES)
        pool_vectors(dtype, how, under, channel, 1, count - channel, results);
}

static void pool_longs(const patch *under, int64_t count, int64_t *results)
{
    for (int64_t channel = 0; channel < count; channel++) {
        const int64_t *x = (const int64_t *)under->first + channel * under->channel_stride;
        int64_t greatest = INT64_MIN, tap[FG_SPATIAL] = {0};
        for (bool more = fg_product(under->counts, FG_SPATIAL) > 0; more;
             more = fg_advance(tap, under->counts, FG_SPATIAL))
            greatest = fg_max(greatest, x[fg_offset(under->steps, tap, FG_SPATIAL)]);
        results[channel] = greatest;
    }
}

/* Narrows a patch to the window of one output along a spatial axis. */
FG_INLINE void place_axis(const fg_pool_parameters *given, int axis, int64_t output, patch *under)
{
    const fg_window *window = &given->pool.window;
    int64_t stride = given->after.strides[FG_SLOT_X][FG_AXIS_D + axis];
    fg_taps taps = fg_taps_inside(window, axis, output);
    under->first = fg_element_at(given->dtype, under->first, taps.start * stride);
    under->counts[axis] = taps.count;
    under->steps[axis] = window->dilation[axis] * stride;
    if (given->pool.count_pad) {
        int64_t padded = window->pad[axis] + window->input[axis] + window->pad_end[axis];
        int64_t room = padded - output * window->stride[axis];
        taps.count = fg_min(window->kernel[axis], fg_divide_up(room, window->dilation[axis]));
    }
    under->divisor *= fg_max(taps.count, 0);
}

static void pool_patch(const fg_pool_parameters *given, const patch *under, int64_t count,
                       void *results)
{
    fg_dtype dtype = given->dtype;
    if (given->pool.reduction == FG_MEAN)
        FG_WITH_LANE_TYPE(dtype, pool_line, MEAN, under, count, results);
    else if (fg_is_float(dtype))
        FG_WITH_FLOAT_TYPE(dtype, pool_line, FLOAT_MAXIMUM, under, count, results);
    else if (dtype == FG_I64)
        pool_longs(under, count, results);
    else if (dtype == FG_U8)
        pool_line(FG_U8, INTEGER_MAXIMUM, under, count, results);
    else
        pool_line(dtype, INTEGER_MAXIMUM, under, count, results);
}

void FG_NAME(fg_pool_channels)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_pool_parameters *given = argument;
    /* The last vector of a line spills into the next, which is written later. */
    _Alignas(64) int64_t results[(FG_BLOCK_ELEMENTS + FG_LANES) / 2];
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    const int64_t *strides = given->after.strides[FG_SLOT_X];
    patch under = {fg_element_at(given->dtype, given->after.pointers[FG_SLOT_X],
                                 fg_offset(strides, block.at, FG_AXIS_D)),
                   .channel_stride = strides[FG_AXIS_C], .divisor = 1};
    place_axis(given, 0, block.at[FG_AXIS_D], &under);
    place_axis(given, 1, block.at[FG_AXIS_H], &under);
    const void *first = under.first;
    int64_t divisor = under.divisor;
    for (int64_t row = 0; row < block.rows; row++) {
        under.first = first;
        under.divisor = divisor;
        place_axis(given, 2, block.at[FG_AXIS_W] + row, &under);
        void *line =
            fg_element_at(given->dtype == FG_I64 ? FG_I64 : FG_F32, results, row * block.count);
        pool_patch(given, &under, block.count, line);
    }
    block.anchors = results;
    block.pitch = block.count;
    given->after.run(&given->after, &block);
}

void FG_NAME(fg_pool_band)(const void *parameters, fg_band band, size_t worker)
{
    const int64_t *blocks = ((const fg_pool_parameters *)parameters)->tiling.blocks;
    for (int64_t part = 0; part < blocks[FG_AXIS_C]; part++) {
        int64_t plane = (band.image * blocks[FG_AXIS_C] + part) * blocks[FG_AXIS_H];
        int64_t end = (plane + band.bottom) * blocks[FG_AXIS_W];
        for (int64_t item = (plane + band.top) * blocks[FG_AXIS_W]; item < end; item++)
            FG_NAME(fg_pool_channels)(parameters, (size_t)item, worker);
    }
}
