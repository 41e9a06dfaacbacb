/* What the builder keeps for fg_graph_finish. Until then the graph's nodes lie in the order given,
 * and only their names say what they read. */
#pragma once

#include "ops/graph.h"

typedef struct fg_draft_output {
    const char *name, *origin;
    fg_layout layout;
} fg_draft_output;

typedef struct fg_draft {
    const char *origin;         /* for what is added next */
    const char **value_origins; /* one for each value */
    fg_draft_output *outputs;
    int output_count;
} fg_draft;

/* Puts the node's place and name before this thread's message. */
fg_status fg_node_blame(const fg_node *node, fg_status status);
/* Fails with `status` and a message that offers the nearest value's name. */
fg_status fg_graph_refuse_name(const fg_graph *graph, const char *name, fg_status status);
