sources += files('activations.c', 'attention.c', 'concats.c', 'constants.c', 'expand.c', 'factors.c',
  'codes.c', 'heads.c', 'indexing.c', 'integer_sums.c', 'keep_codes.c', 'lines.c', 'norms.c',
  'order.c', 'requantize.c', 'rewrite.c', 'rewriter.c', 'shuffles.c', 'siblings.c',
  'simplify.c', 'sink.c', 'subnormals.c', 'views.c', 'widen.c')
