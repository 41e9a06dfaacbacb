/* The planner's own graph, rewritten from the user's so that how that was written does not matter.
 */
#pragma once

#include "ops/graph.h"

/* Which products a CPU computes faster from bf16 than from f32. */
typedef enum fg_bf16_products { FG_BF16_NEVER, FG_BF16_POINTWISE, FG_BF16_DENSE } fg_bf16_products;

/* With all of these false, operators are only put in the forms that have solvers. */
typedef struct fg_rewriting {
    bool optimizes;
    /* The rest need that too. */
    bool for_cpu;
    bool widens;            /* 16-bit tensors between steps */
    bool avoids_subnormals; /* in weights */
    fg_bf16_products bf16_products;
} fg_rewriting;

/* The user's values keep their indices, and so do the inputs and outputs; a value that nothing
 * makes any more has no readers. Every node is live. Those whose results are computed from
 * constants come first, and the order does not depend on the user's.
 * The result lies in the arena, and borrows from `graph`. */
fg_status fg_rewrite(const fg_graph *graph, fg_rewriting how, fg_arena *arena,
                     const fg_graph **rewritten);
