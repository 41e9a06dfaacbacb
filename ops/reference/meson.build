sources += files('elementwise.c', 'evaluate.c', 'interval.c', 'lines.c', 'sums.c')
