sources += files('batchnorm.c', 'kernels.c', 'halo.c', 'hopper.c', 'hopper_maps.c', 'listed.c', 'operands.c', 'patch.c',
  'product.c', 'shape.c', 'solvers.c', 'stem.c', 'tiled.c', 'work.c')
gpu_kernel_sources += files('gemm_arrange.hip', 'gemm_boxes.h', 'gemm_cluster.h', 'gemm_halo.hip',
  'gemm_hopper.hip',
  'gemm_layout.h', 'gemm_moments.h', 'gemm_listed.hip', 'gemm_parameters.h', 'gemm_patch.hip', 'gemm_patch_input.h',
  'gemm_patch_pack.hip', 'gemm_patch_steps.h', 'gemm_results.h', 'gemm_ring.h', 'gemm_stem.hip',
  'amd_instructions.h', 'gemm_operands.h', 'gemm_source.h', 'gemm_tiled.h', 'gemm_tiled.hip', 'gemm_wave.h', 'matrix.h', 'matrix_mfma.h', 'matrix_mma.h',
  'matrix_plain.h', 'matrix_wmma.h', 'ptx_ampere.h', 'ptx_hopper.h', 'ptx_wgmma.h', 'warpgroup.h')
