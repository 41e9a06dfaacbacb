#include "kernels/gpu/direct/solvers.h"

#include <string.h>

const fg_solver *const fg_gpu_direct_solvers[] = {&fg_gpu_direct_1x1_asm, &fg_gpu_direct, NULL};

void fg_direct_bind_weights(fg_recipe *recipe, fg_launch *launch, const fg_operand *weights,
                            fg_gpu_tensors *tensors)
{
    fg_gpu_define_type(launch, "Weight", weights->dtype);
    fg_launch_point(recipe, launch, &tensors->pointer[FG_SLOT_W], fg_slot(FG_SLOT_W));
    memcpy(tensors->stride[FG_SLOT_W], weights->strides, sizeof tensors->stride[FG_SLOT_W]);
}
