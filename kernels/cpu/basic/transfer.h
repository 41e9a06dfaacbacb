/* Moving a block of any type and strides to and from packed lines of f32, i32 or i64. */
#pragma once

#include "kernels/cpu/elements.h"

typedef struct fg_view {
    void *first;
    fg_dtype dtype;
    int64_t stride, row_stride; /* in elements */
} fg_view;

/* `count` is at least FG_LANES. */
FG_INLINE void fg_read_line(fg_dtype dtype, const void *from, float *to, int64_t count)
{
    for (int64_t i = 0; i < count - FG_LANES; i += FG_LANES)
        fg_store(to + i, fg_load_as(dtype, fg_element_at(dtype, from, i)));
    int64_t last = count - FG_LANES;
    fg_store(to + last, fg_load_as(dtype, fg_element_at(dtype, from, last)));
}

/* Both may touch one vector past the end of `packed`'s count * rows elements. */
void FG_NAME(fg_view_read)(const fg_view *given, void *packed, int64_t count, int64_t rows);
void FG_NAME(fg_view_write)(const fg_view *given, const void *packed, int64_t count, int64_t rows);
/* The same for 32-bit elements with a stride of 1 or 2, from lines of at least a vector that lie
 * `pitch` apart. It touches nothing else. */
void FG_NAME(fg_view_write_lines)(const fg_view *view, const float *from, int64_t pitch,
                                  int64_t count, int64_t rows);
