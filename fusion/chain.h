/* Joins consecutive steps into chains, where one solver takes less time than they do apart. */
#pragma once

#include "fusion/schedule.h"

/* Replaces runs of the schedule's steps, which have their solvers and no memory yet. */
fg_status fg_chains_choose(const fg_request *request, fg_schedule *schedule);

/* One step, without a solution, for `count` lowered steps that may be joined. */
fg_status fg_chain_join(const fg_layouts *layouts, const fg_step *links, int count, fg_step *step);
/* Takes away the memory of the values that a chain carries. */
void fg_chain_commit(fg_layouts *layouts, const fg_step *step);
