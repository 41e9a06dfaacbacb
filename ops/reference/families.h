/* The reference for each operator family, as the evaluator calls it. Results leave no room for
 * rounding to the node's type: the evaluator adds that. */
#pragma once

#include "ops/reference/interval.h"

fg_expected fg_reference_elementwise(const fg_graph *graph, const fg_node *node,
                                     const fg_expected *operands);

/* What a conv or linear node's bounds take from its operands as a whole. */
typedef struct fg_product_bounds {
    double typical;      /* the usual size of a result */
    double mixing;       /* the error, as a share of that, of transforms over a tile */
    double truncation;   /* the relative error of one product, where operands may be shortened */
    bool nan_anywhere;   /* a non-finite operand may spread */
    bool nan_at_padding; /* a non-finite factor may meet the padding's zeros */
} fg_product_bounds;

fg_product_bounds fg_reference_product_bounds(const fg_graph *graph, const fg_node *node,
                                              const fg_tensor *known, fg_math math);
/* `slack` is NULL, or as for fg_reference_loosen. */
fg_expected fg_reference_product(const fg_node *node, const fg_tensor *known, const float *slack,
                                 const fg_product_bounds *bounds, const int64_t *at);
fg_expected fg_reference_pool(const fg_node *node, const fg_tensor *x, const float *slack,
                              const int64_t *at);

/* How far an f32 sum of `count` terms, in any order, may stray from `sum`. */
double fg_sum_error(double sum, double magnitudes, double count);

/* One worker's progress along one line of a scan or softmax. Zeroed, it is on no line. */
typedef struct fg_line {
    int64_t key;      /* 1 + the flat index of the line's first element */
    int64_t consumed; /* elements so far, in the scan's direction */
    fg_expected running, position;
    double magnitudes, partial_squares; /* sums: of the terms, and of every partial sum's square */
    double peak, growth; /* products: the largest partial product, and the largest that ends here */
    double maximum, total; /* softmax */
} fg_line;

void fg_scan_start(fg_line *line, const fg_node *node, fg_dtype dtype);
void fg_scan_consume(fg_line *line, const fg_node *node, fg_dtype dtype, fg_expected element,
                     int64_t position);
fg_expected fg_scan_result(const fg_line *line, const fg_node *node, fg_dtype dtype);

void fg_softmax_start(fg_line *line, const fg_node *node, const fg_tensor *x, const int64_t *at);
fg_expected fg_softmax_result(const fg_line *line, const fg_tensor *x, const int64_t *at);
