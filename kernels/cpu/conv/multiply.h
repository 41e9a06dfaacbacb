/* The micro-kernel under every CPU convolution: rows of A times one panel of B.
 *
 *   sum[row][column] = the sum, over the runs and over i < run.length, of
 *       word at (a + rows[row] + run.offset + i * step) * panel[run.first + i][column]
 *
 * A is not packed. It is read in place, four bytes at a time and at any alignment, and no word but
 * those named above is touched. Padding is therefore the caller's: it leaves those taps out.
 *
 * B is packed in panels of up to fg_panel_width columns. They are whole vectors, the last filled
 * with zeros. A panel is stored line after line and starts on a vector boundary.
 *
 * The kernel takes any number of rows, FG_TILE_ROWS at a time in registers. One call's products are
 * summed from zero and only then added to earlier sums, so a long sum that is made in pieces
 * gathers less rounding error. */
#pragma once

#include "base/integer.h"
#include "kernels/cpu/isa.h"

/* What a 32-bit word of A or B holds. Words multiply as dot products. */
typedef enum fg_word {
    FG_WORD_F32,
    FG_WORD_I16_PAIR,  /* summed in i32 */
    FG_WORD_BF16_PAIR, /* summed in f32; needs AVX-512 with BF16 */
    FG_WORD_U8_QUAD,   /* u8 in A and i8 in B, summed in i32; needs VNNI or i8mm */
    FG_WORD_I8_QUAD, /* the same for i8 in A. VNNI wants one side unsigned, so B holds i8 + 128. */
    /* Arm's dot products want both sides alike. */
    FG_WORD_SIGNED_QUAD,  /* i8 in both */
    FG_WORD_UNSIGNED_QUAD /* u8 in A, and i8 + 128 in B */
} fg_word;

static inline bool fg_word_raises_b(fg_word word)
{
    return word == FG_WORD_I8_QUAD || word == FG_WORD_UNSIGNED_QUAD;
}

/* The fastest word for an A of bytes. */
static inline fg_word fg_word_of_bytes(const fg_target *target, fg_dtype dtype)
{
    unsigned features = target->cpu_features;
    if (dtype == FG_U8)
        return features & (FG_CPU_VNNI | FG_CPU_I8MM) ? FG_WORD_U8_QUAD
               : features & FG_CPU_DOTPROD            ? FG_WORD_UNSIGNED_QUAD
                                                      : FG_WORD_I16_PAIR;
    return features & FG_CPU_VNNI      ? FG_WORD_I8_QUAD
           : features & FG_CPU_DOTPROD ? FG_WORD_SIGNED_QUAD
                                       : FG_WORD_I16_PAIR;
}

enum { FG_WORD_BYTES = 4, FG_TILE_ROWS = 6, FG_WIDEST_PANEL = 64 };
enum { FG_BUSY_ROWS = 4 }; /* a tile of fewer rows waits on its own sums, and is no faster */
enum { FG_LINE_BYTES = 64, FG_LINE_FLOATS = FG_LINE_BYTES / FG_WORD_BYTES }; /* of cache */

/* A pitch of an odd number of cache lines, so that what is read together spreads over L1's sets. */
static inline int64_t fg_spread_pitch(int64_t words)
{
    return (fg_divide_up(words, FG_LINE_FLOATS) | 1) * FG_LINE_FLOATS;
}

static inline int fg_word_parts(fg_word word)
{
    return word == FG_WORD_F32 ? 1 : word >= FG_WORD_U8_QUAD ? 4 : 2;
}

static inline int fg_panel_width(fg_isa isa)
{
    return fg_isa_describe(isa)->panel_vectors * fg_isa_lanes(isa);
}

typedef struct fg_run {
    int64_t offset;        /* in bytes */
    int32_t first, length; /* length >= 1 */
} fg_run;

/* result = clamp(sum * scale + shift + residual, low, high), on f32 sums. Each pointer is to the
 * panel's first column. `scale` and `shift` are read for every column of the panel. */
typedef struct fg_finish {
    const float *scale, *shift;
    const float *residual; /* or NULL */
    float *result;
    const int64_t *residual_rows, *result_rows; /* in elements */
    float low, high;
    int last_lanes; /* of the panel's last vector, that have results */
} fg_finish;

static inline bool fg_can_finish(fg_isa isa, int64_t columns)
{
    return fg_isa_describe(isa)->masks || columns % fg_isa_lanes(isa) == 0;
}

typedef struct fg_product_call {
    fg_word word;
    const char *a;
    const int64_t *rows; /* in bytes, as is `step` */
    int64_t row_count, step;
    const fg_run *runs;
    int run_count; /* may be 0 */
    const float *panel;
    int columns; /* the panel's */
    /* Sums are f32 or i32. They are read only under `add`, and written only without `finish`. */
    float *sums;
    const int64_t *sum_rows; /* in words */
    bool add;
    const float *initial; /* NULL, or what every row of integer sums starts from */
    const fg_finish *finish;
    /* A hint: the call draws memory into cache from `ahead` on, by `ahead_step` bytes at each
     * fetch. The addresses need not be valid. */
    uintptr_t ahead;
    int64_t ahead_step;
} fg_product_call;

typedef void fg_cpu_multiply(const fg_product_call *call);
FG_DECLARE_KERNEL(fg_cpu_multiply, fg_multiply);
