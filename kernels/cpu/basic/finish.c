/* The usual epilogues of a convolution, in one pass over a block of sums. */
#include "kernels/cpu/basic/finish.h"

#include "kernels/cpu/functions.h"

FG_INLINE void activate(fg_activation activation, float slope, fg_floats *x, int count)
{
    fg_floats gates[FG_TOGETHER];
    FG_EACH (i, count)
        gates[i] = activation == FG_ACTIVATION_SILU ? -x[i] : x[i];
    if (activation == FG_ACTIVATION_SILU)
        fg_one_plus_exp_each(gates, count);
    else if (activation == FG_ACTIVATION_GELU)
        fg_normal_each(gates, count);
    FG_EACH (i, count)
        if (activation == FG_ACTIVATION_SILU)
            x[i] /= gates[i];
        else if (activation == FG_ACTIVATION_GELU)
            x[i] *= gates[i];
        else if (activation == FG_ACTIVATION_LEAKY)
            x[i] = fg_select(x[i] > 0, x[i], x[i] * slope);
        else if (activation == FG_ACTIVATION_HARDSWISH)
            x[i] *= fg_clamp(fg_fma(x[i], fg_splat(1.0f / 6), fg_splat(0.5f)), fg_splat(0),
                             fg_splat(1));
}

FG_INLINE void add_rows(fg_dtype dtype, fg_block_lines residual, const int64_t *row, int count,
                        int64_t column, int64_t lanes, fg_floats *x)
{
    FG_EACH (i, count)
        x[i] += fg_load_lanes(
            dtype, fg_element_at(dtype, residual.first + row[i] * residual.pitch, column), lanes);
}

FG_INLINE void store_rows(fg_dtype dtype, fg_block_lines result, const int64_t *row, int count,
                          int64_t column, int64_t lanes, const fg_floats *x)
{
    FG_EACH (i, count) {
        void *to = fg_element_at(dtype, result.first + row[i] * result.pitch, column);
        if (lanes < FG_LANES)
            fg_store_part(dtype, to, x[i], lanes);
        else
            fg_store_as(dtype, to, x[i]);
    }
}

/* One vector of channels, down the block. */
FG_INLINE void finish_column(fg_activation activation, const fg_cpu_program *program,
                             const fg_cpu_block *block, fg_block_lines residual,
                             fg_block_lines result, int64_t column, int64_t lanes)
{
    const fg_usual_epilogue *usual = &program->usual;
    int64_t channel = block->at[FG_AXIS_C] + column, rows = block->rows, pitch = block->pitch;
    const fg_affine affine = fg_load_affine(program, channel, lanes);
    fg_floats gain = fg_load_channels(program, usual->gain, usual->constant_gain, channel, lanes);
    fg_floats low = fg_splat(usual->simple.low), high = fg_splat(usual->simple.high);
    const fg_dtype residual_type = program->residual_type, result_type = program->result_type;
    const bool of_integers = usual->of_integers, flushes_bf16 = program->flushes_bf16;
    float slope = usual->slope;
    const float *sums = (const float *)block->anchors + column;
    /* Past the last row, it is taken again. */
    const int together = lanes < FG_LANES ? 1 : FG_TOGETHER;
    for (int64_t first = 0; first < rows; first += together) {
        fg_floats x[FG_TOGETHER];
        int64_t row[FG_TOGETHER];
        FG_EACH (i, together) {
            row[i] = fg_min(first + i, rows - 1);
            x[i] = fg_load_lanes(FG_F32, sums + row[i] * pitch, lanes);
        }
        if (of_integers)
            FG_EACH (i, together)
                x[i] = fg_apply_affine(affine, true, x[i]);
        else
            FG_EACH (i, together)
                x[i] = fg_apply_affine(affine, false, x[i]);
        activate(activation, slope, x, together);
        FG_EACH (i, together)
            x[i] *= gain;
        if (residual.first)
            FG_WITH_FLOAT_TYPE(residual_type, add_rows, residual, row, together, column, lanes, x);
        FG_EACH (i, together)
            x[i] = fg_clamp(x[i], low, high);
        if (flushes_bf16 && lanes == FG_LANES) {
            FG_EACH (i, together) {
                fg_halves halves = fg_quickly_to_bf16(x[i]);
                memcpy(result.first + row[i] * result.pitch + 2 * column, &halves, sizeof halves);
            }
            continue;
        }
        FG_WITH_FLOAT_TYPE(result_type, store_rows, result, row, together, column, lanes, x);
    }
}

FG_INTERLEAVED void FG_NAME(fg_finish_block)(const fg_cpu_program *program,
                                             const fg_cpu_block *block)
{
    if (block->axis != FG_AXIS_C) {
        FG_NAME(fg_evaluate)(program, block);
        return;
    }
    fg_block_lines residual =
        fg_lines_of(program, block, program->usual.simple.residual, program->residual_type);
    fg_block_lines result =
        fg_lines_of(program, block, program->usual.simple.result, program->result_type);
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
