/* This folder's solvers, and the terms that their cost models share. Costs are in microseconds. */
#pragma once

#include "kernels/cpu/conv/multiply.h"
#include "kernels/solver.h"

extern const fg_solver fg_cpu_implicit_gemm, fg_cpu_winograd_fused, fg_cpu_winograd_sequence;
extern const fg_solver fg_cpu_winograd_integer;
extern const fg_solver fg_cpu_winograd_multipass[]; /* F(2, 3) to F(6, 3) */

enum { ITEMS_FOR_A_THREAD = 8 }; /* enough for threads to even out their speeds */

/* Multiplying `words` words of A by `columns` columns, on all threads, with operands in cache. The
 * micro-kernel's calls are `depth` words deep and have `rows` rows. */
double fg_multiply_cost(const fg_target *target, fg_word word, double words, int64_t columns,
                        int64_t depth, double rows);
/* Fetching `bytes` of weights `readings` times. Each weight is read by `readers` threads, which
 * touch `held` bytes from one reading to the next. */
double fg_weights_cost(const fg_target *target, double bytes, double readings, double readers,
                       double held);
/* Reading X once for each of `spans` spans of the filters, and so from other cores too. */
double fg_sharing_cost(const fg_task *task, double spans);
/* Computing while memory is being fetched ahead. */
double fg_overlapped_cost(double computing, double fetching);
/* A launch that writes `bytes` of words, reading `operand` along `axis`. */
double fg_copy_cost(const fg_target *target, const fg_operand *operand, int axis, double bytes);
