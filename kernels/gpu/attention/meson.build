sources += files('hopper.c', 'pieces.c', 'portable.c', 'solvers.c')
gpu_kernel_sources += files('attention.hip', 'attention_hopper.hip', 'attention_join.hip',
  'attention_mask.h', 'attention_pack.hip', 'attention_parameters.h', 'attention_pieces.h',
  'attention_results.h', 'attention_ring.h', 'attention_softmax.h', 'attention_tiles.h',
  'ptx_attention_hopper.h')
