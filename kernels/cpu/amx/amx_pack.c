/* Lays the weights out for the tiles, and copies blocks of X. */
#include "kernels/cpu/amx/amx.h"
#include "kernels/cpu/elements.h"

enum { HEIGHT = 1, WIDTH };

/* Puts one filter's channels at one tap, from byte `at` of its run on. Gives the sum of i8. */
FG_INLINE int64_t pack_tap(fg_dtype dtype, const fg_amx_packing *packing, const char *from,
                           int64_t at, char *run)
{
    const int64_t step_bytes = packing->sum.step_bytes,
                  stride = packing->operand.strides[FG_AXIS_C];
    int64_t sum = 0;
    run += at / step_bytes * fg_amx_step_bytes(&packing->sum);
    at %= step_bytes;
    for (int64_t channel = 0; channel < packing->channels; channel++) {
        const int8_t *element = fg_element_at(dtype, from, channel * stride);
        fg_copy_elements(dtype, run + at / 4 * FG_TILE_ROW_BYTES + at % 4, 1, element, 1, 1);
        sum += *element;
        at += fg_element_bytes(dtype);
        if (at == step_bytes) {
            at = 0;
            run += fg_amx_step_bytes(&packing->sum);
        }
    }
    return sum;
}

void FG_NAME(fg_amx_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_amx_packing *packing = argument;
    const fg_amx_sum *sum = &packing->sum;
    const int64_t *strides = packing->operand.strides;
    fg_dtype dtype = packing->operand.dtype;
    int64_t panels = fg_divide_up(packing->filters, FG_AMX_PANEL), bytes = fg_amx_panel_bytes(sum);
    int64_t group = (int64_t)item / panels, first = (int64_t)item % panels * FG_AMX_PANEL;
    char *panel = memset(packing->to + (int64_t)item * bytes, 0, (size_t)bytes);
    uint32_t *initial = (uint32_t *)(panel + bytes) - FG_AMX_PANEL;
    for (int64_t column = 0; column < fg_min(FG_AMX_PANEL, packing->filters - first); column++) {
        char *own = panel + column / FG_TILE_SIDE * FG_TILE_SIDE * sum->step_bytes +
                    column % FG_TILE_SIDE * 4;
        for (int64_t tap = 0; tap < sum->run_count * sum->run_taps; tap++) {
            const char *from = fg_element_at(dtype, packing->from,
                                             group * packing->group_stride +
                                                 (first + column) * strides[FG_AXIS_N] +
                                                 tap / packing->width * strides[FG_AXIS_H] +
                                                 tap % packing->width * strides[FG_AXIS_W]);
            int64_t at = tap % sum->run_taps * sum->pixel_bytes;
            char *run = own + tap / sum->run_taps * sum->run_steps * fg_amx_step_bytes(sum);
            if (dtype == FG_BF16)
                pack_tap(FG_BF16, packing, from, at, run);
            else
                initial[column] -=
                    (uint32_t)(packing->zero * pack_tap(FG_I8, packing, from, at, run));
        }
    }
}

FG_INLINE void copy_bytes(char *to, const char *from, int64_t count)
{
    const int64_t whole = sizeof(fg_floats);
    int64_t i = 0;
    for (; i + whole <= count; i += whole)
        fg_store((float *)(to + i), fg_load((const float *)(from + i)));
    if (i < count)
        fg_store_first(to + i, fg_load_bytes(from + i, count - i), count - i);
}

/* For pixels of one or two words, whose channels lie in planes of X. */
FG_INLINE void join_planes(fg_dtype dtype, const fg_amx *amx, const char *from, int64_t count,
                           float *to)
{
    const int parts = (int)(4 / fg_element_bytes(dtype));
    const int64_t words = amx->sum.pixel_bytes / 4,
                  stride = amx->after.strides[FG_SLOT_X][FG_AXIS_C];
    for (int64_t next = 0; next < count; next += FG_LANES) {
        int64_t i = fg_min(next, count - FG_LANES);
        fg_bits joined[2] = {0};
        FG_EACH (channel, 2 * parts) {
            if (channel >= amx->conv.channels)
                break;
            fg_bits lanes =
                (fg_bits)fg_load_as(dtype, fg_element_at(dtype, from, channel * stride + i));
            joined[channel / parts] |=
                dtype == FG_BF16 ? lanes >> 16 * !(channel % 2) : lanes << 8 * (channel % 4);
        }
        fg_ints lanes = fg_lane_numbers();
        if (words == 1)
            fg_store(to + i, (fg_floats)joined[0]);
        for (int half = 0; words == 2 && half < 2; half++) {
            fg_ints sources = lanes / 2 + half * FG_LANES / 2;
            fg_store(to + 2 * i + half * FG_LANES,
                     fg_select(lanes % 2 == 0, fg_permute((fg_floats)joined[0], sources),
                               fg_permute((fg_floats)joined[1], sources)));
        }
    }
}

FG_INLINE void copy_pixels(fg_dtype dtype, const fg_amx *amx, const char *from, int64_t count,
                           char *to)
{
    const int64_t *strides = amx->after.strides[FG_SLOT_X], size = fg_element_bytes(dtype);
    int64_t channels = amx->conv.channels, pitch = amx->sum.pixel_bytes;
    int64_t stride = strides[FG_AXIS_W] * amx->column_step;
    bool adjacent = channels == 1 || strides[FG_AXIS_C] == 1;
    if (adjacent && stride == channels && pitch == channels * size) {
        copy_bytes(to, from, count * pitch);
        return;
    }
    if (stride == 1 && pitch <= 8 && count >= FG_LANES) {
        join_planes(dtype, amx, from, count, (float *)to);
        return;
    }
    if (pitch > channels * size)
        memset(to, 0, (size_t)(count * pitch));
    for (int64_t pixel = 0; adjacent && pixel < count; pixel++)
        copy_bytes(to + pixel * pitch, from + pixel * stride * size, channels * size);
    for (int64_t channel = 0; !adjacent && channel < channels; channel++)
        fg_copy_elements(dtype, to + channel * size, pitch / size,
                         from + channel * strides[FG_AXIS_C] * size, stride, count);
}

/* Line `y` of X under the block, or padding. */
static void copy_line(const fg_amx *amx, const fg_amx_block *block, int64_t y, char *to)
{
    const fg_window *window = &amx->conv.window;
    const int64_t *strides = amx->after.strides[FG_SLOT_X];
    int64_t step = amx->column_step, pitch = amx->sum.pixel_bytes;
    int64_t left = block->left * window->stride[WIDTH] - window->pad[WIDTH];
    int64_t count = ((block->columns - 1) * window->stride[WIDTH] +
                     (window->kernel[WIDTH] - 1) * window->dilation[WIDTH]) /
                        step +
                    1;
    int64_t first = fg_min(fg_divide_up(fg_max(-left, 0), step), count);
    int64_t end = fg_min(fg_divide_up(fg_max(window->input[WIDTH] - left, 0), step), count);
    if (y < 0 || y >= window->input[HEIGHT] || end < first)
        end = first;
    memset(to, (int)amx->conv.zero, (size_t)(first * pitch));
    memset(to + end * pitch, (int)amx->conv.zero, (size_t)((count - end) * pitch));
    if (end == first)
        return;
    const char *from =
        fg_element_at(amx->dtype, amx->after.pointers[FG_SLOT_X],
                      block->group * amx->conv.x_group_stride + block->image * strides[FG_AXIS_N] +
                          y * strides[FG_AXIS_H] + (left + first * step) * strides[FG_AXIS_W]);
    if (amx->dtype == FG_BF16)
        copy_pixels(FG_BF16, amx, from, end - first, to + first * pitch);
    else
        copy_pixels(FG_U8, amx, from, end - first, to + first * pitch);
}

void FG_NAME(fg_amx_copy_block)(const fg_amx *amx, const fg_amx_block *block, char *to)
{
    const fg_window *window = &amx->conv.window;
    int64_t stride = window->stride[HEIGHT],
            reach = (window->kernel[HEIGHT] - 1) * window->dilation[HEIGHT];
    int64_t top = block->top * stride - window->pad[HEIGHT];
    for (int64_t line = 0; line <= (block->lines - 1) * stride + reach; line++)
        if (line % stride <= reach)
            copy_line(amx, block, top + line,
                      to + line % stride * amx->plane_pitch + line / stride * amx->line_pitch);
}
