/* A graph as the planner and the reference see it, once fg_graph_finish has frozen it. */
#pragma once

#include "base/hash.h"
#include "ops/constant.h"
#include "ops/expr.h"
#include "ops/sampling.h"
#include "ops/terms.h"

/* Operators that share their settings, reference and lowering. ops/op.c, ops/reference/evaluate.c
 * and fusion/lower.c each have a table with a row for every family. All other code asks a node's
 * operands how they are used. */
typedef enum fg_family {
    FG_FAMILY_ELEMENTWISE,
    FG_FAMILY_CONV,
    FG_FAMILY_LINEAR,
    FG_FAMILY_POOL,
    FG_FAMILY_LINES,
    FG_FAMILY_SCAN,
    FG_FAMILY_ATTENTION,
    FG_FAMILY_GATHER,
    FG_FAMILY_RESAMPLE,
    FG_FAMILY_BLOCKS,
    FG_FAMILY_VIEW,
    FG_FAMILY_CONCAT,
    FG_FAMILY_FILL,
    FG_FAMILY_COUNT
} fg_family;

typedef struct fg_function_settings {
    double alpha, beta, gamma, low, high, epsilon;
    bool per_activation, approximate;
    bool truncate;     /* cast and mod round towards zero */
    bool above, below; /* is_inf: which infinities; trilu: which triangle */
    bool flat_at_low;  /* a clip's slope at `low` is 0, as relu's is, and not 1 */
    int of;            /* activation_backward: the fg_function whose settings the rest are */
    int64_t diagonal;
} fg_function_settings;

typedef struct fg_conv_settings {
    fg_window window; /* the first member here and for pooling, so both can be read as `window` */
    fg_direction direction;
    int64_t groups;
    int64_t
        zero; /* in the planner's graph for the CPU: taken from each byte of x, not the padding */
} fg_conv_settings;

typedef struct fg_pool_settings {
    fg_window window; /* global_avg_pool's covers the image */
    fg_reduction reduction;
    bool count_pad;
} fg_pool_settings;

/* Scans, reductions and norms. */
typedef struct fg_line_settings {
    int axis; /* of an operator that has only one */
    fg_reduction reduction;
    bool exclusive, reverse;
    /* The rest are not for scans. */
    bool last; /* which of equal extremes has its place given */
    bool per_activation;
    unsigned axes;  /* a bit for each of x's that the lines run along */
    int64_t groups; /* if not 0, a line has only one of this many parts of axis 1 */
    int64_t size;   /* lrn's window; its bias is `epsilon` */
    double epsilon, alpha, beta, momentum;
} fg_line_settings;

/* Along the result's axis a, element i is element start[a] + i * step[a] of the operand's axis
 * from[a]; under -1 the operand is repeated. A reshape uses none of these. */
typedef struct fg_view_settings {
    int from[FG_MAX_RANK];
    int64_t start[FG_MAX_RANK], step[FG_MAX_RANK];
} fg_view_settings;

/* Element i of a range is values[0] + i * values[1]. Any other fill repeats its values. */
typedef struct fg_fill_settings {
    int count; /* 0 for a range */
    union {
        double real;
        int64_t integer;
    } values[2 * FG_MAX_RANK];
} fg_fill_settings;

/* A node's attributes, with defaults applied and negative axes resolved. It holds no pointers and
 * is zeroed before it is filled, so it can be hashed as bytes. */
typedef union fg_settings {
    fg_window window; /* of a node that has a windowed operand */
    fg_function_settings function;
    fg_conv_settings conv;
    fg_pool_settings pool;
    fg_line_settings line;
    fg_scoring scoring; /* attention */
    fg_view_settings view;
    fg_fill_settings fill;
    fg_resample_settings resample;
    fg_block_settings blocks;
    int axis; /* concat, split and gathers */
} fg_settings;

/* How a node reads an operand. */
typedef enum fg_role {
    FG_ROLE_ELEMENT,  /* one element for each of the result's, in an expr */
    FG_ROLE_BIAS,     /* the same, and it is added to the anchor's result */
    FG_ROLE_PROLOGUE, /* by the anchor, through an expr: it may be computed on the way in */
    FG_ROLE_DATA,     /* by the anchor, from memory */
    FG_ROLE_FILTER    /* the same, as the weights of a sum of products */
} fg_role;

/* Unless its bit is in a mask, index i along the result's axis[a] reads index i along the operand's
 * axis a, or index 0 if that has size 1. So the two can be cut short together. It has no padding,
 * and unused entries are zero. */
typedef struct fg_use {
    fg_role role;
    int8_t axis[FG_MAX_RANK]; /* -1 if the result has no such axis */
    uint16_t summed;          /* a result may depend on any index along these axes */
    uint16_t windowed;        /* a result reads its window, settings.window, along these */
    /* A result reads a few places along these, whatever their sizes: near its own if it has such an
     * axis, and otherwise where another operand says. */
    uint16_t sampled;
    int16_t inner; /* the axis that kernels want contiguous in memory, or -1 */
} fg_use;

enum { FG_MAX_ELEMENTWISE_OPERANDS = 5 };

typedef struct fg_node {
    fg_node_info info;
    const struct fg_op *op;
    fg_family family;
    const char *origin;             /* "file:line: ", or "" */
    const fg_attribute *attributes; /* as given; ends with a NULL name */
    bool no_fuse;
    int *in, *out; /* value indices */
    int in_count, out_count;
    /* Inference fills the rest. */
    fg_use *uses; /* for each operand, in terms of the first result */
    double terms; /* in a result's sum or window, padding included; 0 if it has neither */
    int inner;    /* as for an operand, of the results */
    fg_settings settings;
    /* In the planner's graph, the user's nodes that it stands for. There may be none. */
    const int *sources;
    int source_count;
} fg_node;

static inline bool fg_is_elementwise(const fg_node *node)
{
    return node->family == FG_FAMILY_ELEMENTWISE;
}

/* Whether it only moves elements, and so has no expr. */
static inline bool fg_only_moves(const fg_node *node)
{
    return node->family == FG_FAMILY_VIEW || node->family == FG_FAMILY_CONCAT;
}

typedef enum fg_source { FG_FROM_INPUT, FG_FROM_CONSTANT, FG_FROM_NODE } fg_source;

typedef struct fg_value {
    /* Strides bind inputs, constants (always packed, channels first) and graph outputs. For other
     * values they and `layout` are what a graph output would get; the planner may choose others. */
    fg_tensor tensor;
    fg_source source;
    int producer; /* a node index, under FG_FROM_NODE */
    bool is_output;
    bool is_computed; /* in the planner's graph: made from constants, once, before the first run */
    int stands_for; /* there too, for bytes: 1 + the user's value that has these codes, or 0. As u8
                       they may be 128 more than its i8. */
    int *readers;   /* node indices, ascending, once each */
    int reader_count;
    /* For an input or a constant that follows named sizes, the formulas; else NULL. */
    const char *shape, *strides;
    /* What holds a constant's tensor.data, or NULL. Pin it while you read large data. */
    fg_constant *constant;
    int held_at; /* its place in the graph's `held`, from 1; 0 if another graph keeps it alive */
} fg_value;

struct fg_graph {
    fg_host *host;
    fg_arena arena;
    const char *name;
    bool finished;
    fg_node *nodes; /* each after its operands' producers, otherwise in the order given */
    fg_value *values;
    int *inputs, *outputs; /* value indices; an output is always a node's result */
    int node_count, value_count, input_count, output_count;
    fg_table names;     /* value indices by fg_hash_text of their names */
    fg_dimension *dims; /* the named sizes */
    int dim_count;
    fg_table dim_names;
    fg_constant **held; /* the references that it owns */
    int held_count, held_room;
    struct fg_draft *draft; /* the builder's own state */
    struct fg_graph *base;  /* for a copy, the graph that holds its names and constants; or NULL */
    atomic_int references;  /* the last field; see fg_graph_copy */
};

fg_graph *fg_graph_retain(fg_graph *graph);                 /* fg_graph_destroy undoes it */
int fg_graph_find(const fg_graph *graph, const char *name); /* a value index, or -1 */

size_t fg_graph_operand_count(const fg_graph *graph);
/* Sets every value's producer and readers. `readers` has room for every operand of every node. */
void fg_graph_link(fg_graph *graph, int *readers);

static inline const fg_tensor *fg_node_operand(const fg_graph *graph, const fg_node *node, int i)
{
    return &graph->values[node->in[i]].tensor;
}

static inline const fg_tensor *fg_node_result(const fg_graph *graph, const fg_node *node, int i)
{
    return &graph->values[node->out[i]].tensor;
}

/* The first operand that has the role, or -1. */
static inline int fg_node_role(const fg_node *node, fg_role role)
{
    for (int i = 0; i < node->in_count; i++)
        if (node->uses[i].role == role)
            return i;
    return -1;
}

/* Appends an elementwise node's arithmetic to `expr` and gives the result's instruction.
 * `operands` are instruction indices. Batchnorm is one FG_FMA of x with a scale and a shift that
 * depend on its parameters alone, so that they can be folded. */
int fg_node_lower(const fg_graph *graph, const fg_node *node, fg_expr *expr, const int *operands);

/* Fills `memory`, laid out as `tensor` says, with seeded data that suits the value's readers:
 * filters scaled by their fan-in, positive variances, factors near 1 under cumprod, and mostly
 * positive operands for log, sqrt, div and power. A float constant that has data and feeds
 * elementwise nodes keeps its magnitude, and its sign if it has only one. Gaps stay unwritten. */
void fg_value_randomize(const fg_graph *graph, int value, const fg_tensor *tensor, void *memory);
