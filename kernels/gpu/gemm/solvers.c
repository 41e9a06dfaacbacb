#include "kernels/solver.h"

const fg_solver *const fg_gpu_gemm_solvers[] = {NULL};
