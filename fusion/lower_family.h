/* What lower.c shares with the files that lower one family of operators each. */
#pragma once

#include "fusion/part.h"

/* A map of the region's body, in which a convolution's sum, if there is one, is empty. */
fg_status fg_lower_map(fg_lowering *lowering, fg_region region, fg_parts *parts);
fg_status fg_lower_body(fg_lowering *lowering, fg_region region, int reserved, bool zero_anchor,
                        fg_body *body);
fg_status fg_lower_conv(fg_lowering *lowering, fg_region region, const fg_node *node,
                        fg_parts *parts);
fg_status fg_lower_linear(fg_lowering *lowering, fg_region region, const fg_node *node,
                          fg_parts *parts);
fg_status fg_lower_reshape(fg_lowering *lowering, const fg_node *node, fg_parts *parts);
fg_status fg_lower_concat(fg_lowering *lowering, const fg_node *node, fg_parts *parts);
/* Copies `placed` to new workspace, packed and of type `dtype`, and points it there. */
fg_status fg_lower_stage(fg_lowering *lowering, fg_placed *placed, fg_dtype dtype, fg_parts *parts);
