/* What a rewrite rule works with: a graph in which it adds nodes and replaces values.
 *
 * A pass shows a rule each node in order. The nodes that the rule adds are not shown to it, and
 * those that it leaves without readers go when the pass ends. Pointers to nodes and tensors stay
 * readable throughout, but `readers` are as the pass found them. Failure is sticky: after one, the
 * calls below give FG_NO_VALUE, which they all accept, and the pass ends with that status. */
#pragma once

#include "fusion/rewrite/rewrite.h"
#include "ops/op.h"

enum { FG_NO_VALUE = -1 };

/* What the rewriter knows of a value. */
typedef struct fg_lineage {
    int replacement; /* itself, unless it was replaced */
    int depth;       /* the most anchors on any path to it */
    bool anchored;   /* an anchor's result, or made from one elementwise and through views */
    bool varies;     /* it depends on an input */
} fg_lineage;

/* A node's number stays the same while the list is reordered. The user's nodes have their indices.
 */
typedef struct fg_succession {
    int heir;  /* the number of the node that stands for it if it goes, or -1 */
    int place; /* its index in the list, or -1 once it has gone */
} fg_succession;

typedef struct fg_rewriter {
    fg_graph graph;
    fg_rewriting how;
    fg_arena *arena; /* for what the rewritten graph keeps */
    fg_arena scratch;
    fg_status status;
    bool changed;            /* by this pass */
    const fg_node *current;  /* the node that is being shown */
    fg_table memo;           /* for the rule's own use; empty when a pass starts */
    fg_lineage *lineages;    /* for each value */
    int *numbers;            /* for each node */
    fg_succession *numbered; /* for each number */
    int number_count, node_room, value_room, user_values;
    int first_added; /* the index of the pass's first new node */
} fg_rewriter;

typedef void fg_rewrite_rule(fg_rewriter *self, const fg_node *node);

static inline const fg_tensor *fg_tensor_of(const fg_rewriter *self, int value)
{
    return &self->graph.values[value].tensor;
}

/* The node that makes the value, if there is one and rules may look through it. */
const fg_node *fg_maker_of(const fg_rewriter *self, int value);
/* The same, if it has that operator. */
const fg_node *fg_made_by(const fg_rewriter *self, int value, const char *op);
/* Whether the value is a constant of one element, and that element. */
bool fg_scalar_of(const fg_rewriter *self, int value, double *number);

/* Adds a node as a user would, named after the current one, and gives its only result. The
 * attributes may be NULL. An operator that refuses its operands fails the rewrite. */
int fg_rewriter_add(fg_rewriter *self, const char *op, const int *operands, int count,
                    const fg_attribute *attributes);
#define FG_OPERANDS(...) (const int[]){__VA_ARGS__}, FG_COUNT(((const int[]){__VA_ARGS__}))
/* Adds a copy of a node that has one result, with other operands and uses, without inferring it.
 * `result` gives the result's type and shape. */
int fg_rewriter_add_like(fg_rewriter *self, const fg_node *node, const int *operands,
                         const fg_use *uses, const fg_tensor *result);
/* Adds a constant like the one given. Its data must outlive the rewritten graph. */
int fg_rewriter_add_constant(fg_rewriter *self, const fg_value *constant);
/* Has every reader of `value` read `by`, which has the same type and shape. */
void fg_rewriter_replace(fg_rewriter *self, int value, int by);
/* Records a failure. */
int fg_rewriter_fail(fg_rewriter *self, fg_status status);
/* Looks a key up in `memo`. If it is absent and `value` is one, enters that and gives it. */
int fg_rewriter_remember(fg_rewriter *self, fg_hash key, int value);

/* ---- For the driver ---- */

fg_status fg_rewriter_start(fg_rewriter *self, const fg_graph *graph, fg_arena *arena);
/* Makes the node's operands their replacements, and works out its results' lineage. */
void fg_rewriter_update(fg_rewriter *self, fg_node *node);
/* Adds a value that nothing makes yet. */
int fg_rewriter_add_value(fg_rewriter *self, const fg_tensor *like);
