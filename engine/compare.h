/* Compares a region's results with the reference, element by element. */
#pragma once

#include "fusion/region.h"

typedef struct fg_result {
    int value;
    fg_tensor tensor;         /* in host memory */
    fg_comparison comparison; /* filled in, but for its step */
} fg_result;

/* `known` is as for fg_reference_create. A sample takes in corners, borders, tile edges and seeded
 * places, and whole lines of a scan or a softmax. FG_ERROR_VERIFY describes the worst element. */
fg_status fg_compare(const fg_graph *graph, fg_region region, const fg_tensor *known, fg_math math,
                     bool sampled, fg_result *results, int count);
