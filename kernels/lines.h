/* What the solvers of FG_ANCHOR_LINES have in common. */
#pragma once

#include "kernels/solver.h"

/* A problem's exprs in parts. Those of `after` go by what their stores wait for: each may be empty,
 * and has at most one FG_ANCHOR. */
typedef struct fg_line_exprs {
    fg_expr term, partner; /* `before`; the second is empty but for FG_STATISTIC_PAIRS */
    fg_expr early;         /* at each element, with no anchor: it can run beside `before` */
    fg_expr anchored[FG_LINE_ANCHORS]; /* by their anchors */
} fg_line_exprs;

void fg_lines_part(const fg_problem *problem, fg_line_exprs *exprs);

static inline bool fg_lines_run_along(const fg_problem *problem, int axis)
{
    return problem->lines.axes >> axis & 1;
}

int64_t fg_lines_length(const fg_problem *problem);
int64_t fg_lines_count(const fg_problem *problem);
bool fg_lines_are_integers(const fg_problem *problem);

/* Where short runs of neighbouring lines lie side by side, as the groups of a channels-last image
 * do, makes them one axis of columns that are lines of their own. Gives how many neighbouring
 * columns then make up one true line, or 1 if it changed nothing, as it does if anything is stored
 * once for each line. */
int64_t fg_lines_make_columns(fg_problem *problem, int64_t longest_run);

/* Each back end has a solver for each fg_line_kind, its variant. They differ in name alone. */
#define FG_EACH_LINE_KIND(X)                                         \
    X(reduce, FG_LINES_REDUCE)                                       \
    X(norm, FG_LINES_NORM)                                           \
    X(softmax, FG_LINES_SOFTMAX)                                     \
    X(batchnorm_train_spatial, FG_LINES_TRAIN_SPATIAL)               \
    X(batchnorm_train_per_activation, FG_LINES_TRAIN_PER_ACTIVATION) \
    X(batchnorm_backward_spatial, FG_LINES_BACKWARD_SPATIAL)         \
    X(batchnorm_backward_per_activation, FG_LINES_BACKWARD_PER_ACTIVATION)
bool fg_lines_applies(const fg_task *task, fg_reason *why);

/* For a chain that normalises: whether the norm's lines are the channels of the floats that the
 * convolution stores, and the buffers that stand for the norm's slots. */
bool fg_chain_can_measure(const fg_chain *chain, fg_reason *why);
void fg_norm_buffers(const fg_chain *chain, fg_buffer buffers[FG_MAX_SLOTS]);
