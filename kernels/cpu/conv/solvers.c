#include "kernels/cpu/conv/solvers.h"

const fg_solver *const fg_cpu_conv_solvers[] = {
    &fg_cpu_implicit_gemm,         &fg_cpu_winograd_fused,
    &fg_cpu_winograd_multipass[0], &fg_cpu_winograd_multipass[1],
    &fg_cpu_winograd_multipass[2], &fg_cpu_winograd_multipass[3],
    &fg_cpu_winograd_multipass[4], &fg_cpu_winograd_sequence,
    &fg_cpu_winograd_integer,      NULL};
