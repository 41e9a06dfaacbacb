sources += files('cost.c', 'processor.c')
subdir('amx')
subdir('attention')
subdir('basic')
subdir('lines')
subdir('scan')
subdir('index')
subdir('conv')
subdir('matmul')
subdir('grouped')
subdir('narrow')
subdir('chain')

sources += custom_target('cpu_stamp', input: 'stamp.py', output: 'stamp.c', depfile: 'stamp.d',
  command: [python, '@INPUT@', '@OUTPUT@', '@DEPFILE@', meson.project_source_root(), cc.get_id(),
    cc.version(), host_machine.cpu_family(), get_option('optimization'), get_option('c_args')])
