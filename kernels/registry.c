#include "kernels/solver.h"

#include "base/integer.h"

extern const fg_solver *const fg_cpu_matmul_solvers[], *const fg_gpu_matmul_solvers[];

extern const fg_solver *const fg_cpu_conv_batchnorm_solvers[],
    *const fg_gpu_gemm_batchnorm_solvers[];

extern const fg_solver *const fg_cpu_line_solvers[], *const fg_gpu_line_solvers[];

extern const fg_solver *const fg_cpu_attention_solvers[], *const fg_gpu_attention_solvers[];

extern const fg_solver *const fg_cpu_amx_solvers[];

extern const fg_solver *const fg_cpu_index_solvers[], *const fg_gpu_index_solvers[];

static const fg_solver *const *const families[] = {
    fg_cpu_basic_solvers,  fg_cpu_line_solvers,           fg_cpu_scan_solvers,
    fg_cpu_conv_solvers,   fg_cpu_grouped_solvers,        fg_cpu_narrow_solvers,
    fg_cpu_chain_solvers,  fg_cpu_matmul_solvers,         fg_gpu_basic_solvers,
    fg_gpu_line_solvers,   fg_gpu_scan_solvers,           fg_gpu_direct_solvers,
    fg_gpu_gemm_solvers,   fg_gpu_grouped_solvers,        fg_gpu_winograd_solvers,
    fg_gpu_chain_solvers,  fg_cpu_attention_solvers,      fg_gpu_attention_solvers,
    fg_gpu_matmul_solvers, fg_cpu_index_solvers,          fg_gpu_index_solvers,
    fg_cpu_amx_solvers,    fg_cpu_conv_batchnorm_solvers, fg_gpu_gemm_batchnorm_solvers};

const fg_solver *fg_solver_at(int index)
{
    for (int family = 0; family < FG_COUNT(families); family++)
        for (const fg_solver *const *solver = families[family]; *solver; solver++)
            if (index-- == 0)
                return *solver;
    return NULL;
}
