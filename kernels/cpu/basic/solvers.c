#include "kernels/solver.h"

const fg_solver *const fg_cpu_basic_solvers[] = {NULL};
