#include "kernels/solver.h"

const fg_solver *const fg_gpu_basic_solvers[] = {NULL};
