#include "kernels/solver.h"

const fg_solver *const fg_gpu_scan_solvers[] = {NULL};
