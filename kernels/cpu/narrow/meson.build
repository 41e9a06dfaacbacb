sources += files('pointwise_solver.c', 'recipe.c', 'solvers.c')
cpu_kernel_sources += files('dots.c', 'planes.c', 'pointwise.c')
