/* One step's nodes as a graph of their own, for verifying and timing it on seeded data. */
#pragma once

#include "fusion/schedule.h"

/* The step's operands become inputs, or constants with seeded data, and the values that it stores
 * become outputs, all with the strides that the schedule gave them. The excerpt lies in the arena.
 * Under `shrink`, a huge step's outermost axis is cut short; *shrunk says whether it was. */
fg_status fg_excerpt(const fg_schedule *schedule, fg_region region, bool shrink, fg_arena *arena,
                     fg_graph *excerpt, bool *shrunk);
