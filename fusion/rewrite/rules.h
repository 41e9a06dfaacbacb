/* The rewrite rules. Each has a test against the reference, with near misses, in tests/rewrite. */
#pragma once

#include "fusion/rewrite/rewriter.h"

/* Operators that have no solver of their own become ones that do. It alone sees the nodes that are
 * marked not to fuse, and is the only one that runs when fusion is off. */
fg_rewrite_rule fg_rule_expand;
/* Its part for operators that compute an address. */
fg_rewrite_rule fg_rule_expand_indexing;
/* Identities go, views of views merge, and repeated subexpressions are made once. */
fg_rewrite_rule fg_rule_simplify;
/* Small results of constants become constants, so that patterns can read them. */
fg_rewrite_rule fg_rule_evaluate;
/* Views, maxima and nearest samples of a dequantised tensor are taken from its codes. */
fg_rewrite_rule fg_rule_keep_codes;
/* Convolutions, products and means of dequantised tensors become sums of their codes. */
fg_rewrite_rule fg_rule_integer_sums;
/* The scales and shifts on the way from integers to a quantize become one of each. */
fg_rewrite_rule fg_rule_requantize;
/* Two matrix products around a softmax become attention. */
fg_rewrite_rule fg_rule_attention;
/* GELU, SiLU and hardswish, as exporters spell them out. */
fg_rewrite_rule fg_rule_activations;
/* Layer, RMS and group norms, likewise. */
fg_rewrite_rule fg_rule_norms;
/* The mean of a convolution's image becomes a pooling. */
fg_rewrite_rule fg_rule_image_means;
/* A pad joins the window of a convolution or pooling that pads with the same value. */
fg_rewrite_rule fg_rule_padding;
/* An elementwise node moves above a reshape or transpose, to join what made its operand. */
fg_rewrite_rule fg_rule_sink_views;
/* Elementwise nodes that have no anchor above them move below one, to be an anchor's prologue. */
fg_rewrite_rule fg_rule_lift_views;
/* Neighbouring slices in a concat join, and a concat that extends an earlier one reads that. */
fg_rewrite_rule fg_rule_concats;
/* A convolution and a pixel shuffle become convolutions that write the shuffled image. */
fg_rewrite_rule fg_rule_shuffles;
/* Products or convolutions of one input become one. */
fg_rewrite_rule fg_rule_siblings;
/* Subnormal weights become normal ones. */
fg_rewrite_rule fg_rule_subnormals;
