sources += files('audit.c', 'cache.c', 'carry.c', 'code.c', 'compare.c', 'context.c', 'database.c',
  'device.c', 'execution.c', 'plan.c', 'program.c', 'report.c', 'request.c', 'reuse.c', 'rig.c',
  'timing.c', 'tune.c', 'verify.c')
subdir('files')
subdir('gpu')
subdir('saved')
