/* This folder's solvers, and the terms that their cost models share. Costs are in microseconds. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/solver.h"

extern const fg_solver fg_cpu_implicit_gemm, fg_cpu_winograd_fused;
extern const fg_solver fg_cpu_winograd_multipass[]; /* F(2, 3) to F(6, 3) */

/* For `words` products of two words in `calls` calls, on all threads, with operands in cache. */
double fg_multiply_cost(const fg_target *target, fg_word word, double words, double calls);
/* Computing while memory is being fetched ahead. */
double fg_overlapped_cost(double computing, double fetching);
/* A launch of equal items, which would take `work` if it kept every thread busy. */
double fg_launch_cost(const fg_target *target, double work, int64_t items);
/* A launch that writes `bytes` of words, reading `operand` along `axis`. */
double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes);
