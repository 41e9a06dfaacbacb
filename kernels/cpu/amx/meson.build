sources += files('shape.c', 'solvers.c')
cpu_kernel_sources += files('amx_conv.c', 'amx_pack.c', 'tile_product.c')
