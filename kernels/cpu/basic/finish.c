/* The usual epilogues of a convolution, in one pass over a block of sums. */
#include "kernels/cpu/elements.h"
#include "kernels/cpu/functions.h"
#include "kernels/cpu/program.h"

FG_INLINE fg_floats activate(fg_activation activation, float slope, fg_floats x)
{
    switch (activation) {
    case FG_ACTIVATION_SILU:
        return fg_logistic(x, -x);
    case FG_ACTIVATION_GELU:
        return x * fg_normal(x);
    case FG_ACTIVATION_LEAKY:
        return fg_select(x > 0, x, x * slope);
    case FG_ACTIVATION_HARDSWISH:
        return x *
               fg_clamp(fg_fma(x, fg_splat(1.0f / 6), fg_splat(0.5f)), fg_splat(0), fg_splat(1));
    default:
        return x;
    }
}

FG_INLINE fg_floats load_lanes(const float *from, int64_t lanes)
{
    return lanes < FG_LANES ? fg_load_part(FG_F32, from, lanes) : fg_load(from);
}

FG_INLINE fg_floats load_channels(const fg_cpu_program *program, int slot, float absent,
                                  int64_t channel, int64_t lanes)
{
    const float *from = slot < 0 ? &absent : program->pointers[slot];
    return slot < 0 || !program->strides[slot][FG_AXIS_C] ? fg_splat(*from)
                                                          : load_lanes(from + channel, lanes);
}

/* A tensor at the block's corner. */
typedef struct lines {
    float *first;
    int64_t pitch;
} lines;

static lines lines_of(const fg_cpu_program *program, const fg_cpu_block *block, int slot)
{
    if (slot < 0)
        return (lines){0};
    const int64_t *strides = program->strides[slot];
    return (lines){(float *)program->pointers[slot] + fg_offset(strides, block->at, FG_CONV_RANK),
                   strides[block->row_axis]};
}

/* One vector of channels, down the block. */
FG_INLINE void finish_column(fg_activation activation, const fg_cpu_program *program,
                             const fg_cpu_block *block, lines residual, lines result,
                             int64_t column, int64_t lanes)
{
    const fg_usual_epilogue *usual = &program->usual;
    int64_t channel = block->at[FG_AXIS_C] + column, rows = block->rows, pitch = block->pitch;
    fg_floats scale = load_channels(program, usual->simple.scale, 1, channel, lanes);
    fg_floats shift = load_channels(program, usual->simple.shift, -0.0f, channel, lanes);
    fg_floats gain = load_channels(program, usual->gain, usual->constant_gain, channel, lanes);
    fg_floats low = fg_splat(usual->simple.low), high = fg_splat(usual->simple.high);
    float slope = usual->slope;
    const float *sums = (const float *)block->anchors + column;
    /* Past the last row, it is taken again. */
    const int together = lanes < FG_LANES ? 1 : FG_PANEL_VECTORS;
    for (int64_t first = 0; first < rows; first += together) {
        fg_floats x[FG_PANEL_VECTORS];
        int64_t row[FG_PANEL_VECTORS];
        FG_EACH (i, together) {
            row[i] = fg_min(first + i, rows - 1);
            x[i] = fg_fma(load_lanes(sums + row[i] * pitch, lanes), scale, shift);
            x[i] = activate(activation, slope, x[i]) * gain;
        }
        if (residual.first)
            FG_EACH (i, together)
                x[i] += load_lanes(residual.first + row[i] * residual.pitch + column, lanes);
        FG_EACH (i, together) {
            float *to = result.first + row[i] * result.pitch + column;
            if (lanes < FG_LANES)
                fg_store_part(FG_F32, to, fg_clamp(x[i], low, high), lanes);
            else
                fg_store(to, fg_clamp(x[i], low, high));
        }
    }
}

FG_INTERLEAVED void FG_NAME(fg_finish_block)(const fg_cpu_program *program,
                                             const fg_cpu_block *block)
{
    if (block->axis != FG_AXIS_C) {
        FG_NAME(fg_evaluate)(program, block);
        return;
    }
    lines residual = lines_of(program, block, program->usual.simple.residual);
    lines result = lines_of(program, block, program->usual.simple.result);
    fg_activation activation = program->usual.activation;
    for (int64_t column = 0; column < block->count; column += FG_LANES) {
        int64_t lanes = block->count - column;
#define WHOLE_COLUMN(which)                         \
    if (lanes >= FG_LANES && activation == (which)) \
    finish_column(which, program, block, residual, result, column, FG_LANES)
        WHOLE_COLUMN(FG_ACTIVATION_NONE);
        WHOLE_COLUMN(FG_ACTIVATION_SILU);
        WHOLE_COLUMN(FG_ACTIVATION_GELU);
        WHOLE_COLUMN(FG_ACTIVATION_LEAKY);
        WHOLE_COLUMN(FG_ACTIVATION_HARDSWISH);
        if (lanes < FG_LANES)
            finish_column(activation, program, block, residual, result, column, lanes);
    }
}
