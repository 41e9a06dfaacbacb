sources += files('launch.c', 'print.c', 'shortlist.c')
gpu_kernel_sources += files('device/amd.h', 'device/arguments.h', 'device/common.h',
  'device/expression.h', 'device/features.h', 'device/nvidia.h', 'device/portable.h',
  'device/index_fault.h', 'device/space.h')
subdir('attention')
subdir('basic')
subdir('lines')
subdir('scan')
subdir('index')
subdir('direct')
subdir('gemm')
subdir('matmul')
subdir('grouped')
subdir('chain')
subdir('winograd')

sources += custom_target('source_files', input: gpu_kernel_sources, output: 'source_files.c',
  command: [python, files('embed.py'), '@OUTPUT@', meson.project_source_root(), '@INPUT@'])
