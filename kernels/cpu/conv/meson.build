sources += files('batchnorm.c', 'costs.c', 'dense_recipe.c', 'dense_slices.c', 'dense_solver.c',
  'epilogue.c', 'integer_solver.c', 'regions.c', 'sequence_solver.c', 'solvers.c',
  'winograd_bound.c', 'winograd_fused.c', 'winograd_multipass.c', 'winograd_recipe.c')
loop_sources += files('dense_unpack.c')
cpu_kernel_sources += files('dense.c', 'dense_pack.c', 'filters.c', 'integer.c', 'multiply.c',
  'sequence.c', 'winograd.c', 'winograd_direct.c', 'winograd_guard.c', 'winograd_input.c', 'winograd_output.c',
  'winograd_pack.c', 'words.c')
