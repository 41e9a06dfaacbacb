sources += files('budget.c', 'links.c', 'pointwise.c', 'separable.c', 'separable_choose.c',
  'separable_shape.c')
gpu_kernel_sources += files('chain_chunks.h', 'chain_pack.hip', 'chain_parameters.h',
  'chain_projection.h', 'chain_tiles.h', 'pointwise.hip', 'ptx_chain.h', 'separable.hip',
  'separable_input.h', 'separable_links.h')
