/* The implicit_gemm main loops, for other solvers' recipes. */
#pragma once

#include "kernels/solver.h"

/* `count` products result[row][column] = sum over k < depth of a[row][k] * b[column][k]. Each
 * tensor is packed, with `count` outermost, and starts on a 16-byte boundary. It is fastest when
 * `depth` and `columns` are multiples of 16 bytes. */
typedef struct fg_product_shape {
    fg_dtype operands, result; /* floats */
    int64_t count, rows, columns, depth;
    bool constant_b; /* a constant, or a packed buffer that an earlier `once` launch fills */
} fg_product_shape;

/* The first values of a configuration, which a caller keeps in its own. */
enum { FG_PRODUCT_CONFIG_VALUES = 6 };

/* Both read the task's target and math mode, and `wide` of its problem. */

/* Sets those values to the cheapest way, and gives its microseconds. They stay correct for any
 * number of rows. */
double fg_product_choose(const fg_task *task, const fg_product_shape *shape, fg_config *config);

/* `buffers` are a, b and the result. Gives the main launch, or NULL when memory ran out. */
fg_launch *fg_product_append(const fg_task *task, const fg_product_shape *shape,
                             const fg_config *config, const fg_buffer buffers[3],
                             fg_recipe *recipe);

/* Operations in a microsecond of matrix.h's body for `dtype`, over the whole device. */
double fg_matrix_rate(const fg_target *target, fg_dtype dtype, fg_math math);
