/* Element types, and tensors as shapes with strides. */
#pragma once

#include "base/status.h"

enum { FG_DTYPE_COUNT = 8 };

static inline bool fg_is_float(fg_dtype dtype)
{
    return dtype == FG_F32 || dtype == FG_F16 || dtype == FG_BF16;
}

static inline bool fg_is_byte(fg_dtype dtype) { return dtype == FG_I8 || dtype == FG_U8; }

/* Kernels and exprs know a bool as a u8 that is 0 or 1. */
static inline fg_dtype fg_kernel_type(fg_dtype dtype) { return dtype == FG_BOOL ? FG_U8 : dtype; }

/* Scalar conversions for the host, rounding to nearest even. Kernels have their own. */
double fg_element_read(fg_dtype dtype, const void *data, int64_t offset);
int64_t fg_element_read_integer(fg_dtype dtype, const void *data, int64_t offset);
/* To an integer type it rounds and saturates, and NaN gives 0. */
void fg_element_write(fg_dtype dtype, void *data, int64_t offset, double value);
/* The same for `count` elements that lie `stride` apart. */
void fg_row_read(fg_dtype dtype, const void *data, int64_t offset, int64_t stride, int count,
                 double *values);
void fg_row_write(fg_dtype dtype, void *data, int64_t offset, int64_t stride, int count,
                  const double *values);
/* What fg_element_write would store. */
double fg_round_to(fg_dtype dtype, double value);
int64_t fg_round_to_integer(fg_dtype dtype, double value);
/* An integer type's range. */
int64_t fg_dtype_least(fg_dtype dtype);
int64_t fg_dtype_most(fg_dtype dtype);

/* Reads a caller's struct, checks it against the limits and fills in its strides. */
fg_status fg_tensor_accept(const fg_tensor *given, fg_tensor *tensor);
/* Sets `layout` and the packed strides for it. Below rank 3 both layouts are channels first. */
void fg_tensor_set_layout(fg_tensor *tensor, fg_layout layout);
/* Whether the strides are those of `layout`, axes of size 1 aside. */
bool fg_tensor_has_layout(const fg_tensor *tensor, fg_layout layout);
bool fg_tensor_has_shape(const fg_tensor *tensor, const int64_t *shape, int rank);
int64_t fg_tensor_count(const fg_tensor *tensor);

static inline int64_t fg_offset(const int64_t *strides, const int64_t *at, int rank)
{
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        offset += strides[axis] * at[axis];
        __asm__("" : "+r"(offset)); /* or it is vectorised, which for so few is long and slow */
    }
    return offset;
}

/* Steps `at` through `shape` in row-major order; false once it has wrapped round to zero. */
static inline bool fg_advance(int64_t *at, const int64_t *shape, int rank)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++at[axis] < shape[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

static inline void fg_unflatten(int64_t index, const int64_t *shape, int rank, int64_t *at)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        at[axis] = index % shape[axis];
        index /= shape[axis];
    }
}

/* "[2, 3, 8, 8]", for messages: pass fg_show_sizes(...).text straight to a format. */
typedef struct fg_sizes_text {
    char text[FG_MAX_RANK * 22 + 3];
} fg_sizes_text;
fg_sizes_text fg_show_sizes(const int64_t *sizes, int count);
