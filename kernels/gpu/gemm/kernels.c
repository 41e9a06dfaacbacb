#include "kernels/gpu/gemm/gemm.h"

const fg_gemm_kernel *fg_gemm_kernel_at(int kernel)
{
    static const fg_gemm_kernel *const kernels[] = {&fg_gemm_tiled_kernel, &fg_gemm_hopper_kernel,
                                                    &fg_gemm_stem_kernel, &fg_gemm_patch_kernel,
                                                    &fg_gemm_halo_kernel};
    return kernels[kernel];
}

void fg_gemm_configure(const fg_task *task, const fg_config *config, fg_gemm *gemm)
{
    fg_gemm_shape(task, fg_gemm_kernel_at(config->values[FG_GEMM_KERNEL]), config, gemm);
}
