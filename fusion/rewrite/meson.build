sources += files('activations.c', 'attention.c', 'concats.c', 'constants.c', 'expand.c', 'factors.c',
  'heads.c', 'indexing.c', 'lines.c', 'norms.c', 'order.c', 'rewrite.c', 'rewriter.c', 'shuffles.c',
  'siblings.c', 'simplify.c', 'sink.c', 'subnormals.c', 'views.c')
