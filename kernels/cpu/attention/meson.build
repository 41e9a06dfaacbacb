sources += files('solvers.c')
cpu_kernel_sources += files('attention.c', 'attention_tiles.c')
