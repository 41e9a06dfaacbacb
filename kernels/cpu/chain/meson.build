sources += files('bands.c', 'solvers.c')
