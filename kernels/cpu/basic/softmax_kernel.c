/* Softmax in three passes: the maximum, the sum of exponentials, and the quotients. An axis that
 * fits in a block is loaded once; a longer one is loaded for each pass. */
#include "kernels/cpu/basic/basic.h"
#include "kernels/cpu/functions.h"

enum { WIDTH_VECTORS = FG_SOFTMAX_WIDTH / FG_LANES };

typedef enum pass { MAXIMUM, SUM, QUOTIENT } pass;

/* What one lane knows of its share of the axis. `error` is what rounding has added to `sum`. */
typedef struct tally {
    fg_floats maximum, sum, error;
} tally;

/* One pass over `count` vectors, `step` elements apart. Under `kept`, the vectors hold the
 * exponentials from the second pass on. */
FG_INLINE void sweep(pass which, bool kept, float *x, int64_t count, int64_t step, tally *so_far)
{
    tally own = *so_far;
    fg_floats scale = which == QUOTIENT ? 1 / own.sum : own.sum;
    for (int64_t i = 0; i < count; i++, x += step) {
        fg_floats value = fg_load(x);
        if (which == MAXIMUM) {
            /* A NaN is passed over here, and spoils the sum. */
            own.maximum = fg_greater(value, own.maximum);
        } else if (which == SUM) {
            value = fg_exp(value - own.maximum);
            fg_store(x, value);
            fg_floats term = value - own.error, sum = own.sum + term;
            own.error = (sum - own.sum) - term;
            own.sum = sum;
        } else {
            fg_store(x, (kept ? value : fg_exp(value - own.maximum)) * scale);
        }
    }
    *so_far = own;
}

/* Gives every lane the result of a pass over all of them. */
FG_INLINE void join_lanes(pass which, tally *line)
{
    float maximum = -INFINITY, sum = 0;
    for (int lane = 0; lane < FG_LANES; lane++) {
        maximum = line->maximum[lane] > maximum ? line->maximum[lane] : maximum;
        sum += line->sum[lane];
    }
    if (which == MAXIMUM)
        line->maximum = fg_splat(maximum);
    else
        line->sum = fg_splat(sum);
}

/* The spare lanes of a line's last vector hold -inf, which adds nothing. */
static void load_block(const fg_softmax_parameters *given, fg_cpu_block block, float *values)
{
    for (int64_t row = 0; row < block.rows && block.count < block.pitch; row++)
        fg_store(values + (row + 1) * block.pitch - FG_LANES, fg_splat(-INFINITY));
    block.values = values;
    given->load.run(&given->load, &block);
}

static void along_short_lines(const fg_softmax_parameters *given, fg_cpu_block *block,
                              float *values)
{
    block->pitch = fg_round_up(block->count, FG_LANES);
    load_block(given, *block, values);
    for (int64_t row = 0; row < block->rows; row++) {
        tally line = {.maximum = fg_splat(-INFINITY)};
        FG_UNROLL
        for (pass which = MAXIMUM; which <= QUOTIENT; which++) {
            sweep(which, true, values + row * block->pitch, block->pitch / FG_LANES, FG_LANES,
                  &line);
            join_lanes(which, &line);
        }
    }
    given->after.run(&given->after, block);
}

static void along_long_line(const fg_softmax_parameters *given, fg_cpu_block *block, float *values)
{
    int64_t length = block->count, *at = &block->at[block->axis];
    tally line = {.maximum = fg_splat(-INFINITY)};
    for (pass which = MAXIMUM; which <= QUOTIENT; which++) {
        for (*at = 0; *at < length; *at += given->piece) {
            block->count = fg_min(given->piece, length - *at);
            block->pitch = fg_round_up(block->count, FG_LANES);
            load_block(given, *block, values);
            sweep(which, false, values, block->pitch / FG_LANES, FG_LANES, &line);
            if (which == QUOTIENT)
                given->after.run(&given->after, block);
        }
        join_lanes(which, &line);
    }
}

/* The block's lines run along the softmax's axis. */
void FG_NAME(fg_softmax_along)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_softmax_parameters *given = argument;
    _Alignas(64) float values[FG_BLOCK_ELEMENTS];
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    block.anchors = values;
    if (block.count <= given->piece)
        along_short_lines(given, &block, values);
    else
        along_long_line(given, &block, values);
}

/* The block's lines follow one another along the softmax's axis, so each lane has one of its own.
 */
void FG_NAME(fg_softmax_across)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_softmax_parameters *given = argument;
    _Alignas(64) float values[FG_BLOCK_ELEMENTS];
    fg_cpu_block block = fg_tiling_block(&given->tiling, item);
    block.anchors = values;
    block.pitch = fg_round_up(block.count, FG_LANES);
    int64_t length = block.rows, *at = &block.at[block.row_axis];
    bool kept = length <= given->piece;
    tally columns[WIDTH_VECTORS];
    for (int v = 0; v < WIDTH_VECTORS; v++)
        columns[v] = (tally){.maximum = fg_splat(-INFINITY)};
    for (pass which = MAXIMUM; which <= QUOTIENT; which++) {
        for (*at = 0; *at < length; *at += given->piece) {
            block.rows = fg_min(given->piece, length - *at);
            if (which == MAXIMUM || !kept)
                load_block(given, block, values);
            for (int64_t v = 0; v < block.pitch / FG_LANES; v++)
                sweep(which, kept, values + v * FG_LANES, block.rows, block.pitch, &columns[v]);
            if (which == QUOTIENT)
                given->after.run(&given->after, &block);
        }
    }
}
