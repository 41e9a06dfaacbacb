/* The reference for a step, through the intermediates of a chain: the values that a window reads
 * and that never reach memory. Each is computed where it is needed and rounded as the kernel must
 * round it. So it is known exactly, but for the few elements that lie close to a rounding boundary.
 */
#pragma once

#include "fusion/step.h"
#include "ops/reference.h"

/* Pixels of a region's results: places whose channel does not matter. NULL stands for all. */
typedef struct fg_pixels {
    const int64_t (*at)[FG_MAX_RANK];
    int64_t count;
} fg_pixels;

/* What a step's results are judged by. */
typedef struct fg_oracle {
    const fg_graph *graph;
    const fg_step *step;
    fg_tensor *known; /* as for fg_reference_create, but without the intermediates */
    fg_math math;
    /* A link's result that the next link's epilogue loads is rounded to its type, or is not. */
    bool rounds_branches;
} fg_oracle;

/* Whether a window or such a norm in the region reads the value, which the region makes. */
enum { FG_ANY_VALUE = -1 };
bool fg_is_intermediate(const fg_graph *graph, fg_region region, int value);

/* As fg_reference_create, for the results of the step's nodes in `region` at the `wanted` pixels.
 * The intermediates are entered in `known`, and lie in the arena. */
fg_status fg_oracle_reference(const fg_oracle *oracle, fg_region region, fg_pixels wanted,
                              fg_arena *arena, fg_reference **reference);
/* Takes the intermediates out of `known` again. */
void fg_oracle_forget(const fg_oracle *oracle, fg_region region);

/* The reference's work for one pixel of the region's results, in terms of its sums. */
double fg_pixel_terms(const fg_graph *graph, fg_region region);
