/* The elementwise operators, as fg_op.variant names them. */
#pragma once

#include "ops/op.h"

typedef enum fg_function {
    FG_FUNCTION_IDENTITY,
    FG_FUNCTION_CAST,
    FG_FUNCTION_ADD, /* and bias */
    FG_FUNCTION_SUB,
    FG_FUNCTION_MUL,
    FG_FUNCTION_DIV, /* and int_div */
    FG_FUNCTION_MAX,
    FG_FUNCTION_MIN,
    FG_FUNCTION_NEG,
    FG_FUNCTION_ABS,
    FG_FUNCTION_CLIP, /* and relu */
    FG_FUNCTION_PRELU,
    FG_FUNCTION_BATCHNORM,
    FG_FUNCTION_EXP,
    FG_FUNCTION_LOG,
    FG_FUNCTION_SQRT,
    FG_FUNCTION_POWER,
    FG_FUNCTION_TANH,
    FG_FUNCTION_ERF,
    FG_FUNCTION_SIGMOID,
    FG_FUNCTION_SILU,
    FG_FUNCTION_SOFTPLUS,
    FG_FUNCTION_LEAKY_RELU,
    FG_FUNCTION_ELU,
    FG_FUNCTION_HARDSIGMOID,
    FG_FUNCTION_HARDSWISH,
    FG_FUNCTION_GELU,
    FG_FUNCTION_SIGN,
    FG_FUNCTION_FLOOR,
    FG_FUNCTION_CEIL,
    FG_FUNCTION_ROUND,
    FG_FUNCTION_TRUNC,
    FG_FUNCTION_SIN,
    FG_FUNCTION_COS,
    FG_FUNCTION_RECIPROCAL,
    FG_FUNCTION_SOFTSIGN,
    FG_FUNCTION_MISH,
    FG_FUNCTION_SELU,
    FG_FUNCTION_CELU,
    FG_FUNCTION_POW,
    FG_FUNCTION_MOD,
    FG_FUNCTION_IS_NAN,
    FG_FUNCTION_IS_INF,
    FG_FUNCTION_NOT,
    FG_FUNCTION_AND,
    FG_FUNCTION_OR,
    FG_FUNCTION_XOR,
    FG_FUNCTION_EQUAL,
    FG_FUNCTION_LESS,
    FG_FUNCTION_GREATER,
    FG_FUNCTION_LESS_EQUAL,
    FG_FUNCTION_GREATER_EQUAL,
    FG_FUNCTION_WHERE,
    FG_FUNCTION_QUANTIZE,
    FG_FUNCTION_DEQUANTIZE,
    FG_FUNCTION_ACTIVATION_BACKWARD,
    FG_FUNCTION_TRILU /* the planner expands it */
} fg_function;

enum { FG_BATCHNORM_SCALE = 1, FG_BATCHNORM_SHIFT, FG_BATCHNORM_MEAN, FG_BATCHNORM_VARIANCE };

extern const fg_rule fg_batchnorm_mode;

static inline fg_function fg_node_function(const fg_node *node)
{
    return (fg_function)node->op->variant;
}

/* Whether the node makes floats out of 8-bit codes, which take less room. */
static inline bool fg_decodes(const fg_graph *graph, const fg_node *node)
{
    return fg_is_elementwise(node) && fg_is_byte(fg_node_operand(graph, node, 0)->dtype) &&
           fg_is_float(fg_node_result(graph, node, 0)->dtype);
}

/* For fg_op.infer: gives the result the shape that all the operands broadcast to, and them their
 * uses. */
fg_status fg_infer_broadcast(const fg_inference *inference);
fg_status fg_need_number(const fg_tensor *tensor); /* any type but bool */

/* The names of the types, as an attribute's words. */
extern const char *const fg_dtype_words[];

extern const fg_op fg_elementwise_ops[]; /* ends with a NULL name */
/* The planner's own `mul`, by powers of two of at most 1, whose results may well be subnormal. */
extern const fg_op fg_shrinking_mul;

/* Lowers the functions whose results jump: those that round, compare, choose or convert. */
int fg_lower_discrete(const fg_graph *graph, const fg_node *node, fg_expr *expr,
                      const int *operands);
