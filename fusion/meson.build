sources += files('axis_order.c', 'body.c', 'chain.c', 'chooser.c', 'footprint.c', 'layout.c',
  'link.c', 'lower.c', 'lower_attention.c', 'lower_conv.c', 'lower_copy.c', 'lower_index.c',
  'lower_lines.c', 'lower_map.c', 'lower_matmul.c', 'lower_pool.c', 'lower_scan.c', 'memory.c',
  'offer.c', 'part.c', 'pins.c', 'precompute.c', 'refusal.c', 'region.c', 'request.c', 'resize.c',
  'schedule.c', 'scheduler.c', 'select.c', 'solution.c', 'step.c', 'streams.c')
loop_sources += files('fold.c')
subdir('rewrite')
