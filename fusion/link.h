/* Which consecutive steps can be the links of a chain. */
#pragma once

#include "fusion/step.h"

/* Whether `count` lowered steps can be joined. `why` may be NULL. */
bool fg_chain_can_join(const fg_layouts *layouts, const fg_step *links, int count, fg_reason *why);
/* One step, without a solution, for `count` lowered steps that may be joined. */
fg_status fg_chain_join(const fg_layouts *layouts, const fg_step *links, int count, fg_step *step);
/* Takes away the memory of the values that a chain carries. */
void fg_chain_commit(fg_layouts *layouts, const fg_step *step);

/* Whether a batchnorm_train reads the value after a convolution in the region. */
bool fg_is_measured(const fg_graph *graph, fg_region region, int value);
/* Whether a step leaves in memory a value that it makes: for other readers, or for that norm. */
bool fg_region_stores(const fg_layouts *layouts, fg_region region, int value);
