/* Consecutive problems posed as one, so that the values between them never reach memory. */
#pragma once

#include "kernels/problem.h"

enum { FG_MAX_LINKS = 4 };

/* Each link is the problem that its step would have on its own: a forward convolution or a pooling,
 * on floats or bytes. Every link but the last stores one tensor, fg_problem_result(link), which the
 * next link reads, through one slot: its X, or a load of its `after` that is not broadcast.
 *
 * Those two slots have no memory, and their strides mean nothing. Outside the value, a window sees
 * padding, as it would in X.
 *
 * Verification follows a chain's roundings exactly, so in every math mode: sums are direct ones of
 * whole products; a value that the next link reads as X is rounded to its type, once and to nearest
 * even; and those that a later `after` loads are either all rounded so or all kept in f32.
 *
 * A result that is `kept` has other readers after the chain, so it must be stored as well. The next
 * link reads it as X, and must take it as it is stored. Only a solver that `keeps` meets one.
 *
 * One other chain is a convolution and a spatial batchnorm_train of its result, which is kept. That
 * convolution may use any arithmetic that it could alone. */
typedef struct fg_chain {
    int count; /* at least 2 */
    const fg_problem *links[FG_MAX_LINKS];
    int fed[FG_MAX_LINKS]; /* the slot that takes the result of the link before; -1 for the first */
    bool kept[FG_MAX_LINKS];
} fg_chain;

static inline bool fg_chain_normalizes(const fg_chain *chain)
{
    return chain && chain->links[chain->count - 1]->anchor == FG_ANCHOR_LINES;
}

/* Whether the slot only carries a value from one link to the next, and has no memory. */
bool fg_chain_carries(const fg_chain *chain, int link, int slot);
double fg_chain_bytes(const fg_chain *chain); /* every slot that has memory, once */
