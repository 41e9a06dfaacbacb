sources += files('solvers.c')
