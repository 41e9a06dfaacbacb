/* Moving a block of any type and strides to and from packed lines of f32, i32 or i64. */
#pragma once

#include "kernels/cpu/elements.h"

typedef struct fg_view {
    void *first;
    fg_dtype dtype;
    int64_t stride, row_stride; /* in elements */
} fg_view;

/* Both may touch one vector past the end of `packed`'s count * rows elements. */
void FG_NAME(fg_view_read)(const fg_view *given, void *packed, int64_t count, int64_t rows);
void FG_NAME(fg_view_write)(const fg_view *given, const void *packed, int64_t count, int64_t rows);
