/* From a configuration of cpu_amx to the parameters of its kernel. */
#pragma once

#include "kernels/cpu/amx/amx.h"

/* A configuration's values: the spans that a group's filters are cut into, the items that each
 * thread should have at least, and fg_amx.filters_outer. */
enum { FG_AMX_SPANS, FG_AMX_SHARES, FG_AMX_FILTERS_OUTER };

/* Gives the problem with its pixels in one line, where it has no window and its tensors allow. */
void fg_amx_join_pixels(const fg_problem *given, fg_problem *joined);
/* For such a problem. Fills all but the pointers, the epilogue and the runs. */
void fg_amx_describe(const fg_problem *problem, const fg_target *target, const fg_config *config,
                     fg_amx *amx);
void fg_amx_list_runs(fg_amx *amx);
