sources += files('expr.c')
