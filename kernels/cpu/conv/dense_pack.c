#include "kernels/cpu/conv/dense.h"

#include "kernels/cpu/conv/words.h"
#include "kernels/cpu/simd.h"

enum { LAST = FG_PIXEL_RANK }; /* among the axes of staging */

/* Copies one part of every word of a panel: the channels that leave `part` when divided. */
static void pack_part(const fg_dense_packing *packing, int part, const char *from, int64_t filters,
                      int64_t columns, char *to)
{
    const fg_operand *operand = &packing->operand;
    int parts = fg_word_parts(packing->word), longest = FG_SUM_RANK - 1;
    int64_t size[FG_SUM_RANK], from_strides[FG_SUM_RANK], to_strides[FG_SUM_RANK];
    int64_t pitch = columns * parts;
    for (int axis = FG_SUM_RANK - 1; axis >= 0; axis--) {
        int tap = packing->sum.tap_axis[axis];
        size[axis] =
            tap < 0 ? fg_divide_up(packing->channels - part, parts) : packing->sum.size[axis];
        from_strides[axis] =
            tap < 0 ? operand->strides[FG_AXIS_C] * parts : operand->strides[FG_AXIS_D + tap];
        to_strides[axis] = pitch;
        pitch *= packing->sum.size[axis];
        if (size[axis] > size[longest])
            longest = axis;
    }
    fg_word_copy copy = {.dtype = operand->dtype,
                         .word = packing->word,
                         .lines = size[longest],
                         .count = filters,
                         .line_stride = from_strides[longest],
                         .stride = operand->strides[FG_AXIS_N],
                         .pitch = to_strides[longest],
                         .spacing = parts};
    size[longest] = 1;
    int64_t at[FG_SUM_RANK] = {0}, element_bytes = (int64_t)fg_dtype_size(operand->dtype);
    do {
        int64_t source =
            part * operand->strides[FG_AXIS_C] + fg_offset(from_strides, at, FG_SUM_RANK);
        int64_t destination = part + fg_offset(to_strides, at, FG_SUM_RANK);
        FG_NAME(fg_copy_words)
        (&copy, from + source * element_bytes, to + destination * FG_WORD_BYTES / parts);
    } while (fg_advance(at, size, FG_SUM_RANK));
}

/* `to` is at the first tap's first filter. */
static void sum_taps(const fg_dense_packing *packing, const int8_t *from, int64_t filters,
                     int64_t columns, uint32_t *to)
{
    const int64_t *strides = packing->operand.strides;
    for (int64_t filter = 0; filter < columns; filter++) {
        int64_t tap[FG_SPATIAL] = {0}, place = filter;
        do {
            int64_t first =
                filter * strides[FG_AXIS_N] + fg_offset(strides + FG_AXIS_D, tap, FG_SPATIAL);
            int64_t sum = 0;
            for (int64_t channel = 0; filter < filters && channel < packing->channels; channel++)
                sum += from[first + channel * strides[FG_AXIS_C]];
            to[place] = (uint32_t)(-packing->zero * sum);
            place += packing->padded_filters;
        } while (fg_advance(tap, packing->kernel, FG_SPATIAL));
    }
}

void FG_NAME(fg_dense_pack)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_dense_packing *packing = argument;
    int64_t panels = fg_divide_up(packing->filters, packing->panel);
    int64_t group = (int64_t)item / panels, filter = (int64_t)item % panels * packing->panel;
    int64_t filters = fg_min(packing->panel, packing->filters - filter);
    int64_t columns = fg_round_up(filters, FG_LANES);
    int64_t source = group * packing->group_stride + filter * packing->operand.strides[FG_AXIS_N];
    const char *from = packing->from + source * (int64_t)fg_dtype_size(packing->operand.dtype);
    float *to = packing->to + (group * packing->padded_filters + filter) * packing->sum.depth;
    int parts = fg_word_parts(packing->word);
    if (filters < columns || packing->channels % parts)
        memset(to, 0, (size_t)(columns * packing->sum.depth) * FG_WORD_BYTES);
    for (int part = 0; part < parts && part < packing->channels; part++)
        pack_part(packing, part, from, filters, columns, (char *)to);
    for (int64_t i = 0; fg_word_raises_b(packing->word) && i < columns * packing->sum.depth;
         i += FG_LANES)
        fg_store(to + i, (fg_floats)((fg_bits)fg_load(to + i) ^ 0x80808080u));
    int64_t lines =
        packing->groups * packing->sum.depth + group * fg_product(packing->kernel, FG_SPATIAL);
    if (packing->zero)
        sum_taps(packing, (const int8_t *)from, filters, columns,
                 (uint32_t *)packing->to + lines * packing->padded_filters + filter);
}

/* Makes one word of each pixel of a few planes of bytes. The last vector overlaps the one before.
 */
static void join_planes(const fg_dense_staging *staging, const char *from, int64_t count, float *to)
{
    for (int64_t next = 0; next < count; next += FG_LANES) {
        int64_t i = fg_min(next, count - FG_LANES);
        fg_bits words = {0};
        for (int64_t plane = staging->channels - 1; plane >= 0; plane--)
            words = words << 8 |
                    (fg_bits)fg_extend_bytes(FG_U8, from + plane * staging->channel_stride + i);
        fg_store(to + i, (fg_floats)words);
    }
}

void FG_NAME(fg_stage_line)(const fg_dense_staging *staging, const int64_t *at, int64_t count,
                            char *to)
{
    int parts = fg_word_parts(staging->word);
    int64_t source = fg_offset(staging->strides, at, LAST + 1);
    if (parts == 4 && staging->channels <= parts && staging->strides[LAST] == 1 &&
        count >= FG_LANES) {
        join_planes(staging, staging->from + source, count, (float *)to);
        return;
    }
    fg_word_copy copy = {.dtype = staging->dtype,
                         .word = staging->word,
                         .lines = count,
                         .count = staging->channels,
                         .line_stride = staging->strides[LAST],
                         .stride = staging->channel_stride,
                         .pitch = fg_round_up(staging->channels, parts),
                         .spacing = 1};
    if (copy.pitch > copy.count)
        memset(to, 0, (size_t)(count * copy.pitch / parts * FG_WORD_BYTES));
    FG_NAME(fg_copy_words)
    (&copy, staging->from + source * (int64_t)fg_dtype_size(staging->dtype), to);
}

void FG_NAME(fg_dense_stage)(const void *argument, size_t item, size_t worker)
{
    (void)worker;
    const fg_dense_staging *staging = argument;
    int64_t pieces = fg_divide_up(staging->size[LAST], staging->item_pixels);
    int64_t row = (int64_t)item / pieces, at[LAST + 1];
    fg_unflatten(row, staging->size, LAST, at);
    at[LAST] = (int64_t)item % pieces * staging->item_pixels;
    int64_t pixel_bytes =
        fg_divide_up(staging->channels, fg_word_parts(staging->word)) * FG_WORD_BYTES;
    FG_NAME(fg_stage_line)
    (staging, at, fg_min(staging->item_pixels, staging->size[LAST] - at[LAST]),
     staging->to + (row * staging->size[LAST] + at[LAST]) * pixel_bytes);
}
