#include "kernels/gpu/attention/solvers.h"

const fg_solver *const fg_gpu_attention_solvers[] = {&fg_gpu_attention, &fg_gpu_attention_hopper,
                                                     NULL};
