sources += files('codes.c', 'conv_plain.c', 'map.c', 'pool.c', 'program.c', 'solvers.c')
cpu_kernel_sources += files('arithmetic.c', 'evaluate.c', 'finish.c', 'finish_codes.c',
  'pool_kernel.c', 'transfer.c')
