/* The parameters of the chains' kernels. C and C++. */
#pragma once

#include "kernels/gpu/device/arguments.h"

typedef struct fg_chain_parameters {
    fg_gpu_tensors tensors; /* x, and then what the links' epilogues load and store */
    const void *packed;
    fg_divisor across, down; /* an image's tiles; for pointwise.hip, its pixels */
    long long pixels;        /* pointwise.hip: of all the images */
    /* separable.hip: the height and width of x, of the filter's input and output, and of its pad.
     */
    int source[2], input[2], output[2], pad[2];
} fg_chain_parameters;

/* Copies one operand into its place in each chunk's weights: `rows` rows of `columns` elements.
 * One of the two runs over the chunk's channels, and the other over up to three axes of `from`. */
typedef struct fg_chain_pack_parameters {
    const void *from;
    void *to;
    long long chunk_bytes, channel_stride;
    long long strides[3];
    int sizes[3];
    int chunks, chunk, channels, rows, columns;
    int channels_down;  /* channels are the rows */
    int for_matrix;     /* the rows take the order of chain_tiles.h */
    int for_warpgroups; /* or both axes that of pointwise_hopper.hip, in swizzled blocks */
} fg_chain_pack_parameters;
