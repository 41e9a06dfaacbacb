sources += files('solvers.c')
cpu_kernel_sources += files('dots.c', 'planes.c')
