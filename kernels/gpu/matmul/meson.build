sources += files('hopper.c', 'solvers.c')
gpu_kernel_sources += files('matmul_dots.hip', 'matmul_join.hip', 'matmul_operand.h',
  'matmul_parameters.h', 'matmul_tiled.hip')
