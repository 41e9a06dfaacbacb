sources += files('dense_solver.c', 'epilogue.c', 'regions.c', 'solvers.c', 'winograd_solver.c')
cpu_kernel_sources += files('dense.c', 'dense_pack.c', 'multiply.c', 'winograd.c',
  'winograd_pack.c', 'winograd_transform.c', 'words.c')
