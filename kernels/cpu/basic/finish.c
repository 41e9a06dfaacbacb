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

/* Vectors that are finished together: side by side in a row, or one from each of several rows. */
typedef struct group {
    int count;
    int64_t lanes, rows[FG_TOGETHER], columns[FG_TOGETHER];
} group;

FG_INLINE void *place_of(fg_dtype dtype, fg_block_lines lines, const group *at, int i)
{
    return fg_element_at(dtype, lines.first + at->rows[i] * lines.pitch, at->columns[i]);
}

FG_INLINE void add_group(fg_dtype dtype, fg_block_lines residual, const group *at, fg_floats *x)
{
    FG_EACH (i, at->count)
        x[i] += fg_load_lanes(dtype, place_of(dtype, residual, at, i), at->lanes);
}

FG_INLINE void store_group(fg_dtype dtype, fg_block_lines result, const group *at,
                           const fg_floats *x)
{
    FG_EACH (i, at->count)
        if (at->lanes < FG_LANES)
            fg_store_part(dtype, place_of(dtype, result, at, i), x[i], at->lanes);
        else
            fg_store_as(dtype, place_of(dtype, result, at, i), x[i]);
}

/* `vectors` of channels, which is 1 or FG_TOGETHER, down the block. */
FG_INLINE void finish_strip(fg_activation activation, const fg_cpu_program *program,
                            const fg_cpu_block *block, fg_block_lines residual,
                            fg_block_lines result, int64_t column, int vectors, int64_t lanes)
{
    enum { ROWS_AHEAD = 4 };
    const fg_usual_epilogue *usual = &program->usual;
    const int64_t rows = block->rows, pitch = block->pitch;
    fg_affine affine[FG_TOGETHER];
    fg_floats gains[FG_TOGETHER];
    FG_EACH (i, vectors) {
        int64_t channel = block->at[FG_AXIS_C] + column + i * FG_LANES;
        affine[i] = fg_load_affine(program, channel, lanes);
        gains[i] = fg_load_channels(program, usual->gain, usual->constant_gain, channel, lanes);
    }
    const fg_floats low = fg_splat(usual->simple.low), high = fg_splat(usual->simple.high);
    const fg_dtype residual_type = program->residual_type, result_type = program->result_type;
    const bool of_integers = usual->of_integers, flushes_bf16 = program->flushes_bf16;
    const bool scales = usual->gain >= 0 || usual->constant_gain != 1;
    const bool clamps = usual->simple.low != -INFINITY || usual->simple.high != INFINITY;
    const float slope = usual->slope, *sums = block->anchors;
    const int together = lanes < FG_LANES ? 1 : FG_TOGETHER;
    for (int64_t first = 0; first < rows; first += together / vectors) {
        fg_floats x[FG_TOGETHER];
        group at = {together, lanes};
        FG_EACH (i, together) {
            /* Past the last row, it is taken again. */
            at.rows[i] = vectors > 1 ? first : fg_min(first + i, rows - 1);
            at.columns[i] = column + i % vectors * FG_LANES;
            x[i] = fg_load_lanes(FG_F32, sums + at.rows[i] * pitch + at.columns[i], lanes);
            if (vectors > 1 && i * FG_LANES % 16 == 0)
                fg_prefetch(place_of(result_type, result, &at, i), ROWS_AHEAD * result.pitch);
        }
        if (of_integers)
            FG_EACH (i, together)
                x[i] = fg_apply_affine(affine[i % vectors], true, x[i]);
        else
            FG_EACH (i, together)
                x[i] = fg_apply_affine(affine[i % vectors], false, x[i]);
        activate(activation, slope, x, together);
        if (scales)
            FG_EACH (i, together)
                x[i] *= gains[i % vectors];
        if (residual.first)
            FG_WITH_FLOAT_TYPE(residual_type, add_group, residual, &at, x);
        if (clamps)
            FG_EACH (i, together)
                x[i] = fg_clamp(x[i], low, high);
        if (flushes_bf16 && lanes == FG_LANES) {
            FG_EACH (i, together) {
                fg_halves halves = fg_quickly_to_bf16(x[i]);
                memcpy(place_of(FG_BF16, result, &at, i), &halves, sizeof halves);
            }
            continue;
        }
        FG_WITH_FLOAT_TYPE(result_type, store_group, result, &at, x);
    }
}

/* Gives the columns that are done: all but a part of a vector. */
FG_INLINE int64_t finish_vectors(fg_activation activation, const fg_cpu_program *program,
                                 const fg_cpu_block *block, fg_block_lines residual,
                                 fg_block_lines result)
{
    int64_t column = 0;
    for (; column + FG_TOGETHER * FG_LANES <= block->count; column += FG_TOGETHER * FG_LANES)
        finish_strip(activation, program, block, residual, result, column, FG_TOGETHER, FG_LANES);
    for (; column + FG_LANES <= block->count; column += FG_LANES)
        finish_strip(activation, program, block, residual, result, column, 1, FG_LANES);
    return column;
}

/* The commonest form: f32, whole vectors, and nothing but a shift and an activation. */
FG_INLINE void activate_rows(fg_activation activation, const fg_cpu_block *block,
                             const float *shifts, float slope, fg_block_lines result)
{
    enum { PAIR = FG_TOGETHER > 1 ? 2 : 1, ROWS_AHEAD = 4 };
    const int64_t count = block->count, pitch = block->pitch;
    const float *sums = block->anchors;
    for (int64_t rows = block->rows; rows > 0;
         rows--, sums += pitch, result.first += result.pitch) {
        float *to = (float *)result.first;
        int64_t column = 0;
        for (; column + PAIR * FG_LANES <= count; column += PAIR * FG_LANES) {
            fg_floats x[FG_TOGETHER];
            FG_EACH (i, PAIR)
                x[i] =
                    fg_load(sums + column + i * FG_LANES) + fg_load(shifts + column + i * FG_LANES);
            FG_EACH (line, (PAIR * FG_LANES + 15) / 16)
                fg_prefetch(to + column + 16 * line, ROWS_AHEAD * result.pitch);
            activate(activation, slope, x, PAIR);
            FG_EACH (i, PAIR)
                fg_store(to + column + i * FG_LANES, x[i]);
        }
        if (PAIR > 1 && column < count) {
            fg_floats x[FG_TOGETHER] = {fg_load(sums + column) + fg_load(shifts + column)};
            activate(activation, slope, x, 1);
            fg_store(to + column, x[0]);
        }
    }
}

void FG_NAME(fg_finish_rows)(const fg_cpu_program *program, const fg_cpu_block *block)
{
    if (block->axis != FG_AXIS_C || block->count % FG_LANES) {
        FG_NAME(fg_finish_block)(program, block);
        return;
    }
    const fg_usual_epilogue *usual = &program->usual;
    const float *shifts =
        (const float *)program->pointers[usual->simple.shift] + block->at[FG_AXIS_C];
    const fg_block_lines result = fg_lines_of(program, block, usual->simple.result, FG_F32);
    FG_EACH (which, FG_ACTIVATION_HARDSWISH + 1)
        if (which && usual->activation == (fg_activation)which)
            activate_rows(which, block, shifts, usual->slope, result);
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
    int64_t done = 0;
    FG_EACH (which, FG_ACTIVATION_HARDSWISH + 1)
        if (activation == (fg_activation)which)
            done = finish_vectors(which, program, block, residual, result);
    if (done < block->count)
        finish_strip(activation, program, block, residual, result, done, 1,
                     fg_min(block->count - done, FG_LANES - 1));
}
