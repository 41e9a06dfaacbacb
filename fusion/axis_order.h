/* The order of an inner value's axes in memory. */
#pragma once

#include "kernels/target.h"
#include "ops/graph.h"

/* The operand whose order a node's results take when nothing speaks against it, or -1. */
int fg_order_model(const fg_graph *graph, const fg_node *node);
/* Packs `tensor`, the value's, in the order that suits its producer and its readers best, those
 * behind views included. `model` is that operand as it lies, or NULL. */
void fg_order_choose(const fg_graph *graph, const fg_target *target, int value,
                     const fg_tensor *model, fg_tensor *tensor);
/* How many views of the value would be copies if it had these strides. */
int fg_copies_needed(const fg_graph *graph, int value, const fg_tensor *tensor);
/* Whether several nodes read the value, and one of them would find its rows scattered. */
bool fg_is_worth_a_copy(const fg_graph *graph, const fg_target *target, int value,
                        const fg_tensor *tensor);

/* Sets `layout` to the name of the tensor's strides. */
void fg_name_layout(fg_tensor *tensor);
bool fg_same_strides(const fg_tensor *a, const fg_tensor *b); /* of one shape; size 1 aside */
