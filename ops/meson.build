sources += files('activation_backward.c', 'catalog.c')
sources += files('attention.c', 'blocks.c', 'builder.c', 'concat.c', 'constant.c', 'conv.c',
  'discrete.c', 'elementwise.c', 'fill.c', 'finish.c', 'formula.c', 'gather.c', 'graph.c',
  'infer.c', 'lines.c', 'loading.c', 'lower.c', 'lower_discrete.c', 'lower_lines.c', 'matmul.c',
  'names.c', 'nearest.c', 'op.c', 'pool.c', 'resample.c', 'resize.c', 'scan.c', 'view.c',
  'window.c')
loop_sources += files('data.c', 'element.c', 'expr.c', 'random.c', 'rows.c', 'slices.c', 'tensor.c')
subdir('reference')
