sources += files('conv_plain.c', 'map.c', 'pool.c', 'program.c', 'solvers.c')
cpu_kernel_sources += files('arithmetic.c', 'evaluate.c', 'finish.c', 'pool_kernel.c', 'transfer.c')
