#include "kernels/cpu/conv/words.h"

#include "kernels/cpu/elements.h"
#include "kernels/cpu/transpose.h"

FG_INLINE void copy_line(fg_dtype dtype, const void *from, int64_t stride, int64_t count, float *to)
{
    if (stride != 1 && dtype == FG_F32) {
        fg_copy_elements(dtype, to, 1, from, stride, count);
        return;
    }
    int64_t i = 0;
    for (; i + FG_LANES <= count; i += FG_LANES) {
        const void *first = fg_element_at(dtype, from, i * stride);
        fg_store(to + i, stride == 1 ? fg_load_as(dtype, first)
                                     : fg_gather(dtype, first, stride, FG_LANES));
    }
    if (i < count)
        fg_store_part(FG_F32, to + i,
                      fg_gather(dtype, fg_element_at(dtype, from, i * stride), stride, count - i),
                      count - i);
}

/* For lines that lie side by side in the source. The last vector of a line overlaps the one before.
 */
FG_INLINE void copy_crosswise(fg_dtype dtype, fg_word_copy copy, const void *from, float *to)
{
    for (int64_t next = 0; next < copy.count; next += FG_LANES) {
        int64_t i = fg_min(next, copy.count - FG_LANES);
        for (int64_t line = 0; line < copy.lines; line += FG_LANES) {
            int64_t lines = fg_min(FG_LANES, copy.lines - line);
            fg_floats tile[FG_LANES];
            FG_EACH (lane, FG_LANES) {
                const void *first = fg_element_at(dtype, from, (i + lane) * copy.stride + line);
                tile[lane] = lines == FG_LANES ? fg_load_as(dtype, first)
                                               : fg_load_part(dtype, first, lines);
            }
            fg_transpose(tile);
            FG_EACH (lane, FG_LANES)
                if (lane < lines)
                    fg_store(to + (line + lane) * copy.pitch + i, tile[lane]);
        }
    }
}

FG_INLINE void copy_floats(fg_dtype dtype, fg_word_copy copy, const void *from, float *to)
{
    if (copy.stride != 1 && copy.line_stride == 1 && copy.count >= FG_LANES && copy.lines > 2) {
        copy_crosswise(dtype, copy, from, to);
        return;
    }
    for (int64_t line = 0; line < copy.lines; line++)
        copy_line(dtype, fg_element_at(dtype, from, line * copy.line_stride), copy.stride,
                  copy.count, to + line * copy.pitch);
}

static void widen_bytes(fg_word_copy copy, const uint8_t *from, int16_t *restrict to)
{
    int sign = copy.dtype == FG_I8 ? 0x80 : 0;
    for (int64_t line = 0; line < copy.lines; line++) {
        const uint8_t *bytes = from + line * copy.line_stride;
        int16_t *wide = to + line * copy.pitch;
        if (copy.stride == 1 && copy.spacing == 1) {
            for (int64_t i = 0; i < copy.count; i++)
                wide[i] = (int16_t)((bytes[i] ^ sign) - sign);
            continue;
        }
        for (int64_t i = 0; i < copy.count; i++)
            wide[i * copy.spacing] = (int16_t)((bytes[i * copy.stride] ^ sign) - sign);
    }
}

FG_INLINE void copy_unchanged(fg_dtype dtype, fg_word_copy copy, const void *from, void *to)
{
    for (int64_t line = 0; line < copy.lines; line++)
        fg_copy_elements(dtype, fg_element_at(dtype, to, line * copy.pitch), copy.spacing,
                         fg_element_at(dtype, from, line * copy.line_stride), copy.stride,
                         copy.count);
}

void FG_NAME(fg_copy_words)(const fg_word_copy *copy, const void *from, void *to)
{
    if (copy->word == FG_WORD_F32)
        FG_WITH_FLOAT_TYPE(copy->dtype, copy_floats, *copy, from, to);
    else if (copy->word == FG_WORD_I16_PAIR)
        widen_bytes(*copy, from, to);
    else if (copy->word == FG_WORD_BF16_PAIR)
        copy_unchanged(FG_BF16, *copy, from, to);
    else
        copy_unchanged(FG_U8, *copy, from, to);
}
