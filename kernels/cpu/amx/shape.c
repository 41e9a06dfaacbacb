#include "kernels/cpu/amx/shape.h"

#include "kernels/cpu/cost.h"

enum { HEIGHT = 1, WIDTH };

static bool has_no_window(const fg_window *window)
{
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        if (!fg_window_is_pointwise(window, axis) || window->stride[axis] > 1)
            return false;
    return true;
}

void fg_amx_join_pixels(const fg_problem *given, fg_problem *joined)
{
    const unsigned slots = ~(1u << FG_SLOT_W);
    *joined = *given;
    if (!has_no_window(&given->conv.window))
        return;
    if (fg_problem_merge_axes(joined, slots, FG_AXIS_H, FG_AXIS_W) &&
        fg_problem_merge_axes(joined, slots, FG_AXIS_D, FG_AXIS_W))
        fg_problem_merge_axes(joined, slots, FG_AXIS_N, FG_AXIS_W);
    fg_conv *conv = &joined->conv;
    conv->batch = joined->shape[FG_AXIS_N];
    for (int axis = 0; axis < FG_SPATIAL; axis++)
        conv->window.input[axis] = conv->window.output[axis] = joined->shape[FG_AXIS_D + axis];
}

/* The fewest equal steps that a run of so many bytes makes. */
static int64_t count_steps(int64_t bytes)
{
    int64_t steps = fg_divide_up(bytes, FG_TILE_ROW_BYTES);
    while (bytes / 4 % steps)
        steps++;
    return steps;
}

/* Zeros in a run would turn a neighbour's infinity into NaN, so runs take in no pixel beyond the
 * filter. Channels are padded instead, where that saves steps. Steps that straddle cache lines take
 * longer to load. */
static fg_amx_sum cut_sum(const fg_conv *conv, int64_t size)
{
    const fg_window *window = &conv->window;
    int64_t taps = window->dilation[WIDTH] == 1 ? window->kernel[WIDTH] : 1;
    int64_t least = fg_round_up(conv->channels * size, 4), best = least;
    double best_cost = INFINITY;
    for (int64_t bytes = least; bytes <= fg_round_up(least, FG_TILE_ROW_BYTES); bytes += 4) {
        double cost = (double)count_steps(taps * bytes) * (bytes % FG_TILE_ROW_BYTES ? 1.2 : 1) +
                      (bytes > least ? 1 : 0);
        best = cost < best_cost ? bytes : best;
        best_cost = fmin(cost, best_cost);
    }
    int64_t steps = count_steps(taps * best);
    return (fg_amx_sum){best, taps, window->kernel[HEIGHT] * window->kernel[WIDTH] / taps, steps,
                        taps * best / steps};
}

static int64_t reach(const fg_window *window, int axis)
{
    return (window->kernel[axis] - 1) * window->dilation[axis];
}

/* Sets the pitches for the block's sizes, and gives the bytes of X under it. */
static int64_t lay_out(fg_amx *amx)
{
    const fg_window *window = &amx->conv.window;
    if (amx->in_place)
        return amx->columns * amx->sum.pixel_bytes;
    int64_t stride = window->stride[HEIGHT];
    amx->column_step = (int)(window->kernel[WIDTH] == 1 ? window->stride[WIDTH] : 1);
    amx->window_pitch = window->stride[WIDTH] / amx->column_step * amx->sum.pixel_bytes;
    amx->line_pitch =
        (amx->columns + reach(window, WIDTH) / window->stride[WIDTH]) * amx->window_pitch;
    amx->plane_pitch = (amx->lines + reach(window, HEIGHT) / stride) * amx->line_pitch;
    return fg_min(stride, reach(window, HEIGHT) + 1) * amx->plane_pitch;
}

/* Lines are cut before columns, while a block keeps twice the lines that it shares with the next.
 */
static void cut_blocks(const fg_target *target, int64_t wanted, fg_amx *amx)
{
    const fg_window *window = &amx->conv.window;
    int64_t height = window->output[HEIGHT], width = window->output[WIDTH], down = 1, across = 1;
    for (;;) {
        amx->lines = fg_divide_up(height, down);
        amx->columns = fg_min(width, fg_round_up(fg_divide_up(width, across), FG_TILE_SIDE));
        bool large = lay_out(amx) > target->l2_bytes / 4;
        bool is_narrow = amx->columns <= (large ? 2 * FG_AMX_ROWS : FG_TILE_SIDE);
        bool is_low = amx->lines == 1 || (!is_narrow && amx->lines <= 2 * reach(window, HEIGHT));
        if ((!large && down * across >= wanted) || (is_low && is_narrow))
            break;
        int64_t *parts = is_low ? &across : &down;
        *parts *= 2;
    }
    amx->items[FG_AMX_LINE] = fg_divide_up(height, amx->lines);
    amx->items[FG_AMX_COLUMN] = fg_divide_up(width, amx->columns);
}

void fg_amx_describe(const fg_problem *problem, const fg_target *target, const fg_config *config,
                     fg_amx *amx)
{
    const fg_conv *conv = &problem->conv;
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    int64_t size = (int64_t)fg_dtype_size(x->dtype);
    *amx = (fg_amx){*conv, x->dtype, cut_sum(conv, size),
                    .filters_outer = config->values[FG_AMX_FILTERS_OUTER]};
    amx->in_place = has_no_window(&conv->window) && conv->window.output[HEIGHT] == 1 &&
                    conv->window.output[WIDTH] >= FG_TILE_SIDE && x->strides[FG_AXIS_C] == 1 &&
                    amx->sum.pixel_bytes == conv->channels * size;
    amx->window_pitch = x->strides[FG_AXIS_W] * size;
    int64_t spans = config->values[FG_AMX_SPANS];
    amx->unit = conv->filters % (spans * FG_AMX_FILTERS) ? FG_AMX_PANEL : FG_AMX_FILTERS;
    amx->items[FG_AMX_GROUP] = conv->groups;
    amx->items[FG_AMX_SPAN] = fg_min(spans, fg_divide_up(conv->filters, amx->unit));
    amx->items[FG_AMX_IMAGE] = conv->batch;
    cut_blocks(target,
               fg_divide_up((int64_t)target->units * config->values[FG_AMX_SHARES],
                            fg_product(amx->items, FG_AMX_LINE)),
               amx);
    /* The last tile may read its spare rows past the copy. */
    int64_t copy = amx->in_place ? 0 : lay_out(amx) + FG_TILE_SIDE * amx->window_pitch;
    amx->room_bytes = FG_AMX_SUM_BYTES + fg_round_up(copy, FG_TILE_ROW_BYTES);
}

void fg_amx_list_runs(fg_amx *amx)
{
    const fg_window *window = &amx->conv.window;
    for (int64_t run = 0; run < amx->sum.run_count; run++) {
        int64_t tap = run * amx->sum.run_taps, stride = window->stride[HEIGHT];
        int64_t line = tap / window->kernel[WIDTH] * window->dilation[HEIGHT];
        amx->runs[run] =
            line % stride * amx->plane_pitch + line / stride * amx->line_pitch +
            tap % window->kernel[WIDTH] * window->dilation[WIDTH] * amx->sum.pixel_bytes;
    }
}
