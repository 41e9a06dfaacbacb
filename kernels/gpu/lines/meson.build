sources += files('division.c', 'solvers.c')
gpu_kernel_sources += files('line_cluster.h', 'line_parameters.h', 'line_tally.h', 'lines.hip')
