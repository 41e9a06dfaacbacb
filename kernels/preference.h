/* Rules that come before cost estimates, on the AMD architectures where MIOpen's choices are the
 * only evidence of what runs fastest. Tuning overrides them. */
#pragma once

#include "kernels/solver.h"

/* Among the solvers that fit, only those of the highest preference are compared by cost. It is 0
 * wherever no rule speaks. */
int fg_solver_preference(const fg_task *task);
