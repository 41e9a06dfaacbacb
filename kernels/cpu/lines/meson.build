sources += files('solvers.c')
cpu_kernel_sources += files('lines_kernel.c', 'measure.c', 'pixels.c', 'tallies.c')
