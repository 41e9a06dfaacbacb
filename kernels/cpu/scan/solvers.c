#include "kernels/solver.h"

const fg_solver *const fg_cpu_scan_solvers[] = {NULL};
