#include "kernels/cpu/conv/integer.h"

#include "kernels/cpu/conv/prefetch.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/tiling.h"

enum { IMAGE, DOWN, ACROSS }; /* a tile's place, and the last two a window's axes too */
enum { TAPS = 3, MOST_SIDE = 6, PANEL = FG_PANEL_WIDTH, CHANNELS = 2 * FG_LANES };

typedef uint16_t shorts __attribute__((vector_size(2 * CHANNELS))); /* arithmetic wraps */
typedef uint8_t bytes __attribute__((vector_size(CHANNELS)));

/* At the points 0, 1, -1, 2, -2 and infinity. F(4, 3) leaves a factor of 4 in its last row to the
 * output transform, since 16 bits have no room for it. */
static void transform_taps(int m, const int g[TAPS], int *to, int step)
{
    const int outer = m == 2 ? 2 : 6, inner = m == 2 ? 1 : -4;
    to[0] = outer * g[0];
    to[step] = inner * (g[0] + g[1] + g[2]);
    to[2 * step] = inner * (g[0] - g[1] + g[2]);
    if (m == 4) {
        to[3 * step] = g[0] + 2 * g[1] + 4 * g[2];
        to[4 * step] = g[0] - 2 * g[1] + 4 * g[2];
    }
    to[(m + 1) * step] = outer * g[2];
}

/* Writes one channel of one filter, whose points are `pitch` apart, and gives the sum of its taps.
 */
static int pack_channel(const fg_integer_packing *packing, const int8_t *from, int16_t *to,
                        int64_t pitch)
{
    const int m = packing->filter.m;
    int half[MOST_SIDE][TAPS], whole[MOST_SIDE * MOST_SIDE], sum = 0;
    for (int column = 0; column < TAPS; column++) {
        int taps[TAPS];
        for (int row = 0; row < TAPS; row++) {
            const int8_t *tap =
                from + row * packing->strides[FG_AXIS_H] + column * packing->strides[FG_AXIS_W];
            sum += taps[row] = (int)*tap;
        }
        transform_taps(m, taps, &half[0][0] + column, TAPS);
    }
    for (int row = 0; row < m + 2; row++)
        transform_taps(m, half[row], whole + row * (m + 2), 1);
    for (int point = 0; point < (m + 2) * (m + 2); point++)
        memcpy(to + point * pitch, &(int16_t){(int16_t)whole[point]}, sizeof *to);
    return sum;
}

void FG_NAME(fg_integer_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_integer_packing *packing = argument;
    const fg_integer_filter *size = &packing->filter;
    const int64_t first = (int64_t)item * PANEL;
    const int64_t columns = fg_min(PANEL, size->padded_filters - first);
    float *panel = packing->to + first * size->points * size->words;
    memset(panel, 0, (size_t)(columns * size->points * size->words) * FG_WORD_BYTES);
    uint32_t sums[PANEL] = {0};
    for (int64_t channel = 0; channel < size->channels; channel++) {
        int64_t word = channel / 2, start = word - word % size->chunk_words;
        int64_t depth = fg_min(size->chunk_words, size->words - start);
        int16_t *line = (int16_t *)(panel + (start * size->points + word - start) * columns);
        for (int64_t k = 0; k < fg_min(columns, size->filters - first); k++) {
            const int8_t *from = packing->from + (first + k) * packing->strides[FG_AXIS_N] +
                                 channel * packing->strides[FG_AXIS_C];
            int sum = pack_channel(packing, from, line + 2 * k + channel % 2, 2 * depth * columns);
            sums[k] += (uint32_t)(sum * size->rest);
        }
    }
    memcpy(packing->to + fg_integer_weight_words(size) + first, sums,
           (size_t)columns * sizeof *sums);
}

FG_INLINE void transform_pixels(int m, const shorts d[MOST_SIDE], shorts to[MOST_SIDE])
{
    if (m == 2) {
        to[0] = d[0] - d[2];
        to[1] = d[1] + d[2];
        to[2] = d[2] - d[1];
        to[3] = d[3] - d[1];
        return;
    }
    const shorts even = d[4] - d[2], odd = d[3] - d[1];
    const shorts far_even = d[4] - 4 * d[2], far_odd = d[3] - 4 * d[1];
    to[0] = even + 4 * (d[0] - d[2]);
    to[1] = far_even + far_odd;
    to[2] = far_even - far_odd;
    to[3] = even + 2 * odd;
    to[4] = even - 2 * odd;
    to[5] = d[5] - d[3] - 4 * odd;
}

FG_INLINE shorts load_centred(const uint8_t *from, int64_t count, shorts flip)
{
    bytes narrow = {0};
    if (count < CHANNELS)
        fg_copy_elements(FG_U8, &narrow, 1, from, 1, count);
    else
        memcpy(&narrow, from, sizeof narrow);
#if defined(__AVX2__) && !defined(__AVX512F__)
    const shorts wide = (shorts)_mm256_cvtepu8_epi16((__m128i)narrow); /* GCC would take halves */
#else
    const shorts wide = __builtin_convertvector(narrow, shorts);
#endif
    return (wide ^ flip) - 128;
}

FG_INLINE void transform_tile(int m, const fg_integer_winograd *given, const int64_t *at,
                              const uint8_t *padding, float *to)
{
    const fg_window *window = &given->window;
    const int64_t *strides = given->after.strides[FG_SLOT_X], channels = given->filter.channels;
    const uint8_t *x = given->after.pointers[FG_SLOT_X], *pixels[MOST_SIDE][MOST_SIDE];
    for (int row = 0; row < m + 2; row++)
        for (int column = 0; column < m + 2; column++) {
            int64_t h = at[DOWN] * m + row - window->pad[DOWN];
            int64_t w = at[ACROSS] * m + column - window->pad[ACROSS];
            bool inside = h >= 0 && h < window->input[DOWN] && w >= 0 && w < window->input[ACROSS];
            pixels[row][column] = inside ? x + at[IMAGE] * strides[FG_AXIS_N] +
                                               h * strides[FG_AXIS_H] + w * strides[FG_AXIS_W]
                                         : padding;
        }
    const shorts flip = (shorts){0} + (uint16_t)(given->is_signed ? 0x80 : 0);
    const int64_t pitch = given->input_point_pitch;
    for (int64_t channel = 0; channel < channels; channel += CHANNELS) {
        shorts half[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], points[MOST_SIDE];
        for (int row = 0; row < m + 2; row++) {
            FG_EACH (column, m + 2)
                line[column] =
                    load_centred(pixels[row][column] + channel, channels - channel, flip);
            transform_pixels(m, line, half[row]);
        }
        for (int column = 0; column < m + 2; column++) {
            FG_EACH (row, m + 2)
                line[row] = half[row][column];
            transform_pixels(m, line, points);
            FG_EACH (row, m + 2)
                fg_store(to + (row * (m + 2) + column) * pitch + channel / 2,
                         (fg_floats)points[row]);
        }
    }
}

FG_INLINE void transform_products(int m, const fg_bits p[MOST_SIDE], fg_bits *to)
{
    const fg_bits sum = p[1] + p[2], difference = p[1] - p[2];
    if (m == 2) {
        to[0] = p[0] + sum;
        to[1] = difference + p[3];
        return;
    }
    const fg_bits far_sum = p[3] + p[4], far_difference = 2 * (p[3] - p[4]);
    to[0] = p[0] + sum + far_sum;
    to[1] = difference + far_difference;
    to[2] = sum + 4 * far_sum;
    to[3] = difference + 4 * (far_difference + p[5]);
}

/* One vector of filters of one tile. The results start from `initial`, or if that is NULL from
 * what they were. */
FG_INLINE void add_results(int m, const float *products, int64_t point_pitch, const float *initial,
                           float *results, int64_t row_pitch)
{
    const uint32_t ninth = 0x38e38e39;
    fg_bits half[MOST_SIDE][MOST_SIDE - 2], line[MOST_SIDE], scaled[MOST_SIDE - 2];
    for (int column = 0; column < m + 2; column++) {
        FG_EACH (row, m + 2)
            line[row] = (fg_bits)fg_load(products + (row * (m + 2) + column) * point_pitch);
        transform_products(m, line, half[column]);
    }
    for (int row = 0; row < m; row++, results += row_pitch) {
        FG_EACH (column, m + 2)
            line[column] = half[column][row];
        transform_products(m, line, scaled);
        FG_EACH (column, m) {
            float *to = results + column * FG_INTEGER_FILTERS;
            fg_ints sum =
                m == 2 ? (fg_ints)scaled[column] >> 2 : (fg_ints)(scaled[column] * ninth) >> 6;
            fg_store(to, (fg_floats)((fg_bits)sum + (fg_bits)fg_load(initial ? initial : to)));
        }
    }
}

typedef struct tile_block {
    const fg_integer_winograd *given;
    int64_t first, count;
    float *inputs, *products, *results;
    int64_t result_pitch; /* from row to row of the tiles */
    int64_t input_rows[FG_INTEGER_TILES], product_rows[FG_INTEGER_TILES];
} tile_block;

/* Leaves the sums of the panel that starts at `filter` in the results' columns from `results` on.
 */
static void convolve_panel(const tile_block *block, int64_t filter, float *results)
{
    const fg_integer_winograd *given = block->given;
    const fg_integer_filter *size = &given->filter;
    fg_run run = {0};
    fg_product_call call = {.word = FG_WORD_I16_PAIR,
                            .rows = block->input_rows,
                            .row_count = block->count,
                            .step = FG_WORD_BYTES,
                            .runs = &run,
                            .run_count = 1,
                            .panel = given->weights + filter * size->points * size->words,
                            .columns = (int)fg_min(PANEL, size->padded_filters - filter),
                            .sum_rows = block->product_rows};
    for (int64_t word = 0; word < size->words; word += size->chunk_words) {
        run.length = (int32_t)fg_min(size->chunk_words, size->words - word);
        const int words = run.length * call.columns;
        for (int point = 0; point < size->points; point++, call.panel += words) {
            call.a = (const char *)(block->inputs + point * given->input_point_pitch + word);
            call.sums = block->products + point * given->product_point_pitch;
            fg_fetch_ahead(&call, (uintptr_t)(call.panel + words), words * FG_WORD_BYTES,
                           run.length);
            FG_NAME(fg_multiply)(&call);
        }
        for (int64_t tile = 0; tile < block->count; tile++)
            for (int column = 0; column < call.columns; column += FG_LANES) {
                const float *from = block->products + tile * PANEL + column;
                const float *initial =
                    word ? NULL : given->weights + fg_integer_weight_words(size) + filter + column;
                float *to = results + tile * size->m * FG_INTEGER_FILTERS + column;
                if (size->m == 2)
                    add_results(2, from, given->product_point_pitch, initial, to,
                                block->result_pitch);
                else
                    add_results(4, from, given->product_point_pitch, initial, to,
                                block->result_pitch);
            }
    }
}

/* The epilogue takes each row of results that neighbouring tiles have. */
static void finish(const tile_block *block, int64_t filter, int64_t filters)
{
    const fg_integer_winograd *given = block->given;
    const int64_t m = given->filter.m, *output = given->window.output;
    for (int64_t tile = 0, run; tile < block->count; tile += run) {
        int64_t at[3];
        fg_unflatten(block->first + tile, given->tiles, 3, at);
        run = fg_min(block->count - tile, given->tiles[ACROSS] - at[ACROSS]);
        fg_cpu_block line = {.at = {at[IMAGE], filter, 0, at[DOWN] * m, at[ACROSS] * m},
                             .axis = FG_AXIS_C,
                             .row_axis = FG_AXIS_W,
                             .count = filters,
                             .rows = fg_min(run * m, output[ACROSS] - at[ACROSS] * m),
                             .pitch = FG_INTEGER_FILTERS};
        for (int64_t row = 0; row < m && line.at[FG_AXIS_H] < output[DOWN];
             row++, line.at[FG_AXIS_H]++) {
            line.anchors =
                block->results + row * block->result_pitch + tile * m * FG_INTEGER_FILTERS;
            given->after.run(&given->after, &line);
        }
    }
}

void FG_NAME(fg_winograd_integer)(const void *argument, size_t item, size_t worker)
{
    const fg_integer_winograd *given = argument;
    const fg_integer_filter *size = &given->filter;
    const int64_t all = fg_product(given->tiles, 3), index = (int64_t)item % given->blocks;
    float *room = given->rooms + (int64_t)worker * given->room;
    tile_block block = {given, fg_part_start(all, given->blocks, index), .inputs = room,
                        .products = room + given->products_at, .results = room + given->results_at};
    block.count = fg_part_start(all, given->blocks, index + 1) - block.first;
    block.result_pitch = block.count * size->m * FG_INTEGER_FILTERS;
    const uint8_t *padding =
        memset(room + given->padding_at, given->padding, (size_t)size->channels);
    int64_t at[3];
    fg_unflatten(block.first, given->tiles, 3, at);
    for (int64_t tile = 0; tile < block.count; tile++, fg_advance(at, given->tiles, 3)) {
        block.input_rows[tile] = tile * given->input_pitch * FG_WORD_BYTES;
        block.product_rows[tile] = tile * PANEL;
        if (size->m == 2)
            transform_tile(2, given, at, padding, room + tile * given->input_pitch);
        else
            transform_tile(4, given, at, padding, room + tile * given->input_pitch);
    }
    const int64_t first = (int64_t)item / given->blocks * given->span_filters;
    const int64_t end = fg_min(first + given->span_filters, size->filters);
    for (int64_t filter = first; filter < end; filter += FG_INTEGER_FILTERS) {
        const int64_t filters = fg_min(FG_INTEGER_FILTERS, end - filter);
        for (int64_t column = 0; column < filters; column += PANEL)
            convolve_panel(&block, filter + column, block.results + column);
        finish(&block, filter, filters);
    }
}
