sources += files('audit.c', 'excerpt.c', 'rewrites.c', 'shrink.c', 'testbed.c', 'trial.c',
  'verify.c')
loop_sources += files('compare.c', 'intermediates.c', 'mirror.c', 'seed.c')
