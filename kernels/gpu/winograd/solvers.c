#include "kernels/gpu/winograd/transforms.h"

const fg_solver *const fg_gpu_winograd_solvers[] = {&fg_gpu_winograd_fused,
                                                    &fg_gpu_winograd_multipass[0],
                                                    &fg_gpu_winograd_multipass[1],
                                                    &fg_gpu_winograd_multipass[2],
                                                    &fg_gpu_winograd_multipass[3],
                                                    &fg_gpu_winograd_multipass[4],
                                                    NULL};
