#include "kernels/cpu/conv/multiply.h"

#include "kernels/cpu/conv/prefetch.h"
#include "kernels/cpu/elements.h"

enum { MOST_VECTORS = FG_PANEL_VECTORS, UNROLLED = FG_UNROLLED_LINES };

/* Words of every kind travel in float vectors, as bits. */
typedef fg_floats register_tile[FG_TILE_ROWS][MOST_VECTORS];

FG_INLINE bool is_integer(fg_word word) { return word != FG_WORD_F32 && word != FG_WORD_BF16_PAIR; }

FG_INLINE fg_floats broadcast(fg_word word, const char *from)
{
    float number;
    int32_t bits;
    memcpy(&number, from, sizeof number);
    memcpy(&bits, from, sizeof bits);
    return word == FG_WORD_F32 ? fg_splat(number) : (fg_floats)fg_splat_int(bits);
}

FG_INLINE fg_floats add(fg_word word, fg_floats a, fg_floats b)
{
    return is_integer(word) ? (fg_floats)((fg_bits)a + (fg_bits)b) : a + b;
}

FG_INLINE fg_floats multiply_add(fg_word word, fg_floats a, fg_floats b, fg_floats sum)
{
#ifdef fg_dot_byte_quads
    if (word == FG_WORD_U8_QUAD)
        return fg_dot_byte_quads(a, b, sum);
    if (word == FG_WORD_I8_QUAD)
        return fg_dot_byte_quads(b, a, sum);
#endif
#ifdef fg_dot_like_quads
    if (word == FG_WORD_SIGNED_QUAD || word == FG_WORD_UNSIGNED_QUAD)
        return fg_dot_like_quads(word == FG_WORD_SIGNED_QUAD, a, b, sum);
#endif
#ifdef fg_dot_bf16_pairs
    if (word == FG_WORD_BF16_PAIR)
        return fg_dot_bf16_pairs(a, b, sum);
#endif
    return word == FG_WORD_F32 ? fg_dot_floats(a, b, sum) : fg_dot_i16_pairs(a, b, sum);
}

FG_INLINE void multiply_line(fg_word word, int rows, int vectors, const char *const *a,
                             int64_t offset, const float *b, register_tile tile)
{
    fg_floats line[MOST_VECTORS];
    FG_EACH (vector, vectors)
        line[vector] = fg_load(b + vector * FG_LANES);
#ifdef fg_dot_broadcast
    if (word == FG_WORD_F32 && vectors == 1) {
        FG_EACH (row, rows)
            tile[row][0] =
                fg_dot_broadcast((const float *)(a[row] + offset), line[0], tile[row][0]);
        return;
    }
#endif
    FG_EACH (row, rows) {
        fg_floats value = broadcast(word, a[row] + offset);
        FG_EACH (vector, vectors)
            tile[row][vector] = multiply_add(word, value, line[vector], tile[row][vector]);
    }
}

FG_INLINE void fetch_ahead(int vectors, uintptr_t *ahead, int64_t step)
{
    const int fetches = fg_fetches(vectors);
    FG_EACH (i, fetches) {
        __builtin_prefetch((const void *)*ahead, 0, 2);
        *ahead += (uintptr_t)step;
    }
}

#ifdef fg_multiply_octets
/* Between two rows' vectors, and two blocks of two rows and two columns. */
FG_INLINE void exchange_blocks(int rows, int vectors, register_tile tile)
{
    FG_EACH (pair, rows / 2)
        FG_EACH (vector, vectors) {
            fg_floats upper = tile[2 * pair][vector], lower = tile[2 * pair + 1][vector];
            FG_EACH (half, 2)
                tile[2 * pair + half][vector] = fg_zip_pairs(upper, lower, half);
        }
}

/* Takes two lines of B at a time for an even number of rows, whose words are adjacent. */
FG_INLINE void accumulate_octets(const fg_product_call *call, int rows, int vectors,
                                 const char *const *a, register_tile tile)
{
    const int64_t width = vectors * FG_LANES;
    const fg_run *end = call->runs + call->run_count;
    exchange_blocks(rows, vectors, tile);
    for (const fg_run *run = call->runs; run < end; run++) {
        const float *b = call->panel + run->first * width, *last = b + (run->length & -2) * width;
        for (int64_t offset = run->offset; b != last; b += 2 * width, offset += 2 * FG_WORD_BYTES) {
            fg_floats pairs[FG_TILE_ROWS / 2];
            FG_EACH (pair, rows / 2)
                pairs[pair] = fg_load_octets(a[2 * pair] + offset, a[2 * pair + 1] + offset);
            FG_EACH (vector, vectors) {
                FG_OPAQUE(b);
                fg_floats first = fg_load(b + vector * FG_LANES);
                fg_floats second = fg_load(b + width + vector * FG_LANES);
                FG_EACH (half, 2) {
                    fg_floats columns = fg_zip(first, second, half);
                    FG_EACH (pair, rows / 2)
                        tile[2 * pair + half][vector] =
                            fg_multiply_octets(pairs[pair], columns, tile[2 * pair + half][vector]);
                }
            }
        }
    }
    exchange_blocks(rows, vectors, tile);
    for (const fg_run *run = call->runs; run < end; run++)
        if (run->length % 2)
            multiply_line(FG_WORD_U8_QUAD, rows, vectors, a,
                          run->offset + (run->length - 1) * FG_WORD_BYTES,
                          call->panel + (run->first + run->length - 1) * width, tile);
}
#endif

FG_INLINE void accumulate(const fg_product_call *call, fg_word word, int rows, int vectors,
                          int64_t first, uintptr_t *ahead, register_tile tile)
{
    const char *a[FG_TILE_ROWS];
    FG_EACH (row, rows) {
        a[row] = call->a + call->rows[first + row];
        FG_OPAQUE(a[row]);
    }
#ifdef fg_multiply_octets
    if (word == FG_WORD_U8_QUAD && rows % 2 == 0 && call->step == FG_WORD_BYTES) {
        accumulate_octets(call, rows, vectors, a, tile);
        return;
    }
#endif
    int64_t step = call->step, ahead_step = call->ahead_step, width = vectors * FG_LANES;
    for (const fg_run *run = call->runs; run < call->runs + call->run_count; run++) {
        const float *b = call->panel + run->first * width, *end = b + run->length * width;
        int64_t offset = run->offset;
        /* The loop's own instructions cost 15% where two threads share a core's front end. */
        if (UNROLLED > 1 && rows >= FG_BUSY_ROWS && step == FG_WORD_BYTES) {
            const float *last = b + (run->length & -UNROLLED) * width;
            for (; b != last; b += UNROLLED * width) {
                FG_EACH (i, UNROLLED)
                    multiply_line(word, rows, vectors, a, offset + i * FG_WORD_BYTES, b + i * width,
                                  tile);
                fetch_ahead(vectors, ahead, ahead_step);
                offset += UNROLLED * FG_WORD_BYTES;
                FG_OPAQUE(offset);
                FG_OPAQUE(b);
            }
        }
        for (; b != end; b += width) {
            multiply_line(word, rows, vectors, a, offset, b, tile);
            if (UNROLLED == 1)
                fetch_ahead(vectors, ahead, ahead_step);
            offset += step;
            FG_OPAQUE(offset);
        }
    }
}

FG_INLINE void finish_tile(const fg_finish *finish, int rows, int vectors, int64_t first,
                           register_tile tile)
{
    int lanes[MOST_VECTORS];
    FG_EACH (vector, vectors) {
        lanes[vector] = vector == vectors - 1 ? finish->last_lanes : FG_LANES;
        fg_floats scale = fg_load(finish->scale + vector * FG_LANES);
        fg_floats shift = fg_load(finish->shift + vector * FG_LANES);
        FG_EACH (row, rows)
            tile[row][vector] = fg_fma(tile[row][vector], scale, shift);
    }
    if (finish->residual) {
        FG_EACH (row, rows) {
            const float *residual = finish->residual + finish->residual_rows[first + row];
            FG_EACH (vector, vectors)
                tile[row][vector] += fg_finish_load(residual + vector * FG_LANES, lanes[vector]);
        }
    }
    fg_floats low = fg_splat(finish->low), high = fg_splat(finish->high);
    float *result = finish->result;
    const int64_t *result_rows = finish->result_rows + first;
    FG_EACH (row, rows) {
        float *to = result + result_rows[row];
        FG_EACH (vector, vectors)
            fg_finish_store(to + vector * FG_LANES, fg_clamp(tile[row][vector], low, high),
                            lanes[vector]);
    }
}

/* `count` tiles of `rows` rows each. Gives the address that prefetching has reached. */
FG_INLINE uintptr_t multiply_tiles(const fg_product_call *call, fg_word word, int rows, int vectors,
                                   int64_t first, int64_t count, uintptr_t ahead)
{
    for (; count > 0; count--, first += rows) {
        register_tile tile;
        FG_OPAQUE(first);
        FG_EACH (row, rows)
            FG_EACH (vector, vectors)
                tile[row][vector] = is_integer(word) && call->initial
                                        ? fg_load(call->initial + vector * FG_LANES)
                                        : (fg_floats){0};
        accumulate(call, word, rows, vectors, first, &ahead, tile);
        float *sums = call->sums;
        const int64_t *sum_rows = call->sum_rows + first;
        if (call->add) {
            FG_EACH (row, rows)
                FG_EACH (vector, vectors)
                    tile[row][vector] = add(word, tile[row][vector],
                                            fg_load(sums + sum_rows[row] + vector * FG_LANES));
        }
        if (!is_integer(word) && call->finish) {
            finish_tile(call->finish, rows, vectors, first, tile);
            continue;
        }
        FG_EACH (row, rows) {
            float *to = sums + sum_rows[row];
            FG_EACH (vector, vectors)
                fg_store(to + vector * FG_LANES, tile[row][vector]);
        }
    }
    return ahead;
}

typedef uintptr_t tile_loop(const fg_product_call *call, int64_t first, int64_t count,
                            uintptr_t ahead);

/* Each shape of tile is a function of its own: inlined together, they are given worse registers. */
#define DEFINE(word, vectors, rows)                                                        \
    static uintptr_t word##_##rows##x##vectors(const fg_product_call *call, int64_t first, \
                                               int64_t count, uintptr_t ahead)             \
    {                                                                                      \
        return multiply_tiles(call, FG_WORD_##word, rows, vectors, first, count, ahead);   \
    }
#define LIST(word, vectors, rows) \
    [FG_WORD_##word][vectors - 1][rows - 1] = word##_##rows##x##vectors,

#define HEIGHTS(DO, word, vectors) \
    DO(word, vectors, 1)           \
    DO(word, vectors, 2)           \
    DO(word, vectors, 3) DO(word, vectors, 4) DO(word, vectors, 5) DO(word, vectors, 6)
#define SHAPES(DO, word) FG_EACH_WIDTH(HEIGHTS, DO, word)
#ifdef fg_dot_bf16_pairs
#define BF16_TILES(DO) SHAPES(DO, BF16_PAIR)
#else
#define BF16_TILES(DO)
#endif
#if defined(fg_dot_like_quads)
#define BYTE_TILES(DO) SHAPES(DO, U8_QUAD) SHAPES(DO, SIGNED_QUAD) SHAPES(DO, UNSIGNED_QUAD)
#define RAISING_WORD FG_WORD_UNSIGNED_QUAD
#elif defined(fg_dot_byte_quads)
#define RAISING_WORD FG_WORD_I8_QUAD
#define BYTE_TILES(DO) SHAPES(DO, U8_QUAD) SHAPES(DO, I8_QUAD)
#else
#define BYTE_TILES(DO)
#endif
#define TILES(DO) SHAPES(DO, F32) SHAPES(DO, I16_PAIR) BF16_TILES(DO) BYTE_TILES(DO)

TILES(DEFINE)
static tile_loop *const tile_loops[][MOST_VECTORS][FG_TILE_ROWS] = {TILES(LIST)};

#ifdef fg_dot_byte_quads
/* Takes from a row's sums what the 128 in each byte of B has added to them. */
static void remove_offset(const fg_product_call *call, int64_t row)
{
    const fg_floats offsets = (fg_floats)(0x80808080u + (fg_bits){0});
    int64_t unit = call->step == FG_WORD_BYTES ? FG_LANES : 1;
    fg_floats excess = {0};
    for (const fg_run *run = call->runs; run < call->runs + call->run_count; run++) {
        const char *a = call->a + (call->rows[row] + run->offset);
        for (int64_t i = 0; i < run->length; i += unit) {
            fg_floats words =
                fg_load_part(FG_I32, a + i * call->step, fg_min(unit, run->length - i));
            excess = multiply_add(RAISING_WORD, words, offsets, excess);
        }
    }
    uint32_t total = fg_sum_bits((fg_bits)excess);
    float *sums = call->sums + call->sum_rows[row];
    for (int column = 0; column < call->columns; column += FG_LANES)
        fg_store(sums + column, (fg_floats)((fg_bits)fg_load(sums + column) - total));
}
#endif

/* Rows are shared evenly among the tiles, so that the last is not left with too few. */
void FG_NAME(fg_multiply)(const fg_product_call *call)
{
    tile_loop *const *loops = tile_loops[call->word][call->columns / FG_LANES - 1];
    int64_t tiles = fg_divide_up(call->row_count, FG_TILE_ROWS), first = 0;
    uintptr_t ahead = call->ahead;
    for (int rows = FG_TILE_ROWS; tiles > 0; rows--) {
        int64_t count = call->row_count - first - tiles * (rows - 1);
        if (count > 0) {
            ahead = loops[rows - 1](call, first, count, ahead);
            first += count * rows;
            tiles -= count;
        }
    }
#ifdef fg_dot_byte_quads
    for (int64_t row = 0; call->word == RAISING_WORD && row < call->row_count; row++)
        remove_offset(call, row);
#endif
}
