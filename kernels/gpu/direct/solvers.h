/* The direct convolutions. */
#pragma once

#include "kernels/gpu/launch.h"

extern const fg_solver fg_gpu_direct, fg_gpu_direct_1x1_asm;

/* For a launch that reads the weights alone: fills their place in `tensors` and names their type
 * Weight. */
void fg_direct_bind_weights(fg_recipe *recipe, fg_launch *launch, const fg_operand *weights,
                            fg_gpu_tensors *tensors);
