/* The operator table, and what the operator families share. */
#pragma once

#include "ops/graph.h"

typedef enum fg_rule_kind {
    FG_RULE_REAL,  /* one number from `least` to `most` */
    FG_RULE_WHOLE, /* one whole number in that range */
    FG_RULE_LIST,  /* whole numbers in that range */
    FG_RULE_FLAG,
    FG_RULE_WORD /* one of `words`, read as its index */
} fg_rule_kind;

typedef struct fg_rule {
    const char *name;
    fg_rule_kind kind;
    double fallback, least, most;
    bool required;
    const char *const *words; /* ends with NULL */
} fg_rule;

/* A node whose operands' types and shapes are known. */
typedef struct fg_inference {
    const fg_graph *graph;
    fg_node *node;
    const fg_tensor *x; /* the first operand */
    fg_tensor *result;  /* starts with x's type and shape */
} fg_inference;

enum { FG_MAX_RULES = 6 };

typedef struct fg_op {
    const char *name;
    fg_family family;
    /* An fg_function, fg_direction or fg_reduction, as the family has it. */
    int variant;
    int least_operands, most_operands;
    /* Checks the operands, and fills the node's settings and the result's type and shape. The
     * caller puts the node's place and name before any message. */
    fg_status (*infer)(const fg_inference *inference);
    const fg_rule *rules[FG_MAX_RULES + 1]; /* the attributes; ends with NULL */
    bool has_indices;                       /* an optional second result, i64 */
} fg_op;

/* Each family's operators; the last has a NULL name. */
extern const fg_op fg_elementwise_ops[], fg_conv_ops[], fg_pool_ops[], fg_scan_ops[],
    fg_shape_ops[];

fg_status fg_op_find(const char *name, const fg_op **op);
fg_status fg_rule_check(const fg_rule *rule, const fg_attribute *given);
/* Checks names, kinds and ranges, so that the readers below need not. Gives the list's length. */
fg_status fg_op_check_attributes(const fg_op *op, const fg_attribute *attributes, int *count);

const fg_attribute *fg_node_attribute(const fg_node *node, const char *name); /* NULL if absent */
/* A one-valued attribute or its fallback; 0 if the operator has no such attribute. */
double fg_node_number(const fg_node *node, const char *name);

static inline const fg_tensor *fg_node_operand(const fg_graph *graph, const fg_node *node, int i)
{
    return &graph->values[node->in[i]].tensor;
}

#define fg_invalid(...) fg_fail(FG_ERROR_GRAPH, __VA_ARGS__)
#define FG_SHAPE(tensor) fg_show_sizes((tensor)->shape, (tensor)->rank).text

/* Checks for fg_op.infer. */
fg_status fg_need_float(const fg_tensor *tensor);
fg_status fg_need_rank(const fg_tensor *tensor, int least, int most);
fg_status fg_need_shape(const fg_tensor *tensor, const int64_t *shape, int rank);
/* Every later operand has the first's type, or is f32 after a float. */
fg_status fg_need_like_types(const fg_inference *inference);
/* Sets settings.axis from the attribute `axis`. */
fg_status fg_read_axis(const fg_inference *inference);
