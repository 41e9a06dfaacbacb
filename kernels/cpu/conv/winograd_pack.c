/* The filter transform, with a vector of filters in place of each number. */
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/words.h"
#include "kernels/cpu/simd.h"

enum { TAPS = FG_WINOGRAD_TAPS, PANEL = FG_PANEL_WIDTH(FG_LANES) };

/* Some channels of one 3x3 piece of a panel's filters. What the filter lacks is zero. */
enum { PIECE_CHANNELS = 512 / PANEL, PIECE_FLOATS = PIECE_CHANNELS * PANEL };
typedef float filter_piece[TAPS][TAPS][PIECE_FLOATS];

static void gather_piece(const fg_winograd_packing *packing, int64_t offset, int64_t filters,
                         int64_t channel, const int64_t corner[2], filter_piece piece)
{
    const fg_conv *conv = &packing->shape.conv;
    const int64_t *strides = packing->operand.strides;
    int64_t size = (int64_t)fg_dtype_size(packing->operand.dtype);
    fg_word_copy copy = {.dtype = packing->operand.dtype,
                         .lines = fg_min(PIECE_CHANNELS, conv->channels - channel),
                         .count = filters,
                         .line_stride = strides[FG_AXIS_C],
                         .stride = strides[FG_AXIS_N],
                         .pitch = fg_round_up(filters, FG_LANES),
                         .spacing = 1};
    memset(piece, 0, sizeof(filter_piece));
    int64_t rows = fg_min(TAPS, conv->window.kernel[FG_HEIGHT] - corner[0]);
    int64_t columns = fg_min(TAPS, conv->window.kernel[FG_WIDTH] - corner[1]);
    for (int row = 0; row < rows && copy.lines > 0; row++)
        for (int column = 0; column < columns; column++) {
            int64_t tap = channel * strides[FG_AXIS_C] + (corner[0] + row) * strides[FG_AXIS_H] +
                          (corner[1] + column) * strides[FG_AXIS_W];
            FG_NAME(fg_copy_words)
            (&copy, packing->from + (offset + tap) * size, piece[row][column]);
        }
}

static void combine(const float factors[TAPS], const float *from, int64_t pitch, float *to,
                    int64_t count)
{
    fg_floats first = fg_splat(factors[0]), second = fg_splat(factors[1]);
    fg_floats third = fg_splat(factors[2]);
    for (int64_t i = 0; i < count; i += FG_LANES) {
        fg_floats sum = fg_fma(second, fg_load(from + pitch + i), first * fg_load(from + i));
        fg_store(to + i, fg_fma(third, fg_load(from + 2 * pitch + i), sum));
    }
}

static void transform_piece(const fg_winograd_packing *packing, filter_piece piece, int64_t count,
                            float *to)
{
    const fg_cpu_winograd_shape *shape = &packing->shape;
    for (int row = 0; row < shape->m + 2; row++) {
        _Alignas(64) float half_done[TAPS * PIECE_FLOATS];
        for (int tap = 0; tap < TAPS; tap++)
            combine(packing->matrix[row], piece[0][tap], TAPS * PIECE_FLOATS,
                    half_done + tap * PIECE_FLOATS, count);
        for (int column = 0; column < shape->m + 2; column++) {
            combine(packing->matrix[column], half_done, PIECE_FLOATS, to, count);
            to += shape->padded_filters * shape->depth;
        }
    }
}

void FG_NAME(fg_winograd_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_winograd_packing *packing = argument;
    const fg_cpu_winograd_shape *shape = &packing->shape;
    int64_t panels = fg_divide_up(shape->conv.filters, PANEL);
    int64_t group = (int64_t)item / panels, filter = (int64_t)item % panels * PANEL;
    int64_t filters = fg_min(PANEL, shape->conv.filters - filter);
    int64_t offset =
        group * shape->conv.w_group_stride + filter * packing->operand.strides[FG_AXIS_N];
    float *to = packing->to +
                (group * shape->tiling.points * shape->padded_filters + filter) * shape->depth;
    for (int64_t down = 0; down < shape->tiling.pieces_down; down++)
        for (int64_t across = 0; across < shape->tiling.pieces_across; across++)
            for (int64_t channel = 0; channel < shape->padded_channels; channel += PIECE_CHANNELS) {
                _Alignas(64) filter_piece piece;
                int64_t corner[] = {down * TAPS, across * TAPS};
                int64_t count = fg_min(PIECE_CHANNELS, shape->padded_channels - channel) *
                                fg_round_up(filters, FG_LANES);
                gather_piece(packing, offset, filters, channel, corner, piece);
                transform_piece(packing, piece, count, to);
                to += count;
            }
}
