sources += files('solvers.c')
gpu_kernel_sources += files('matrix.h', 'matrix_mfma.h', 'matrix_mma.h', 'matrix_plain.h',
  'matrix_wmma.h', 'ptx_ampere.h')
