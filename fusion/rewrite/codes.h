/* What the rules for quantised tensors share. A code is one element of such a tensor. */
#pragma once

#include "fusion/rewrite/rewriter.h"

/* Numbers that are known while planning: one for all, or one for each place along an axis. */
typedef struct fg_known {
    double *at; /* NULL if they are not known */
    int64_t count;
} fg_known;

static inline double fg_known_at(fg_known known, int64_t i)
{
    return known.at[known.count > 1 ? i : 0];
}

fg_known fg_known_number(fg_rewriter *self, double number);
/* A finite constant, or a product or dequantisation of them, that is longer than 1 along at most
 * one axis. */
fg_known fg_known_value(fg_rewriter *self, int value);
/* a * b + c, for counts that are equal or 1. */
fg_known fg_known_fma(fg_rewriter *self, fg_known a, fg_known b, fg_known c);
fg_known fg_known_scaled(fg_rewriter *self, fg_known a, double factor);
bool fg_known_is_zero(fg_known known);
/* The axis of the node's result along which an operand is longer than 1, or -1. */
int fg_long_axis(const fg_rewriter *self, const fg_node *node, int operand);

/* Adds a constant of `count` elements that broadcasts along the last axis but `after`. */
int fg_rewriter_add_known(fg_rewriter *self, fg_known known, fg_dtype dtype, int64_t count,
                          int after);
int fg_rewriter_add_number(fg_rewriter *self, double number, fg_dtype dtype);
int fg_rewriter_cast(fg_rewriter *self, int value, fg_dtype to);
/* value * factor + offset, with both numbers in the node itself, where they take no slot. */
int fg_rewriter_affine(fg_rewriter *self, int value, double factor, double offset);

/* A quantize or dequantize node of 8-bit codes, with one known zero point and positive scale. */
typedef struct fg_coding {
    const fg_node *node; /* NULL if it is no such node */
    fg_dtype dtype;      /* of the codes */
    double scale, zero;
} fg_coding;

/* Of the node that makes the value, if that has the operator. */
fg_coding fg_coding_of(const fg_rewriter *self, int value, const char *op);

/* Gives new codes the name of those that they stand for, and tells verification of them. */
void fg_rewriter_hand_on(fg_rewriter *self, int codes, int heir);

/* Whether each of the node's results is one of its operands' elements, chosen by place or as the
 * greatest. It then commutes with any function that never falls. */
bool fg_only_selects(const fg_node *node);
/* Adds such a node again, on operands of another type. */
int fg_rewriter_select_from(fg_rewriter *self, const fg_node *node, const int *operands);
