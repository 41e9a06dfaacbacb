#include "kernels/solver.h"

const fg_solver *const fg_gpu_grouped_solvers[] = {NULL};
