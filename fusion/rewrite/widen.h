/* Most processors compute 16-bit floats as f32. Between steps they may as well stay that. */
#pragma once

#include "fusion/rewrite/rewriter.h"

/* Gives f32 to each inner tensor of 16 bits. It leaves what a cast makes, what is made from
 * constants alone, what how.bf16_products read, and what lies in the same memory as one of those,
 * an input or an output. */
fg_status fg_widen_inner_values(fg_rewriter *self);
/* Then 16-bit weights that meet f32 are converted once, and not at every run. */
fg_rewrite_rule fg_rule_widen_filters;
