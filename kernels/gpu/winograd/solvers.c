#include "kernels/solver.h"

const fg_solver *const fg_gpu_winograd_solvers[] = {NULL};
