project('consumer', 'c')
executable('with_subproject', 'conv_block.c',
  dependencies: dependency('fusegraph', fallback: 'fusegraph'))
