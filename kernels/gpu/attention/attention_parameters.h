/* The attention kernels' arguments. C and C++. */
#pragma once

#include "kernels/gpu/device/arguments.h"

/* Work is dealt out in pieces: some queries of one head, a slice of v's features, and a split of
 * the keys. Their numbers count through the slices, the splits, `together` heads, the tiles of
 * queries and then the other heads, of which the first `absent` do not exist. */
typedef struct fg_attention_parameters {
    fg_gpu_tensors tensors;
    long long pieces, absent, rows; /* the last counts the queries of all heads */
    fg_divisor slices, splits, together, query_tiles, heads, queries;
    fg_divisor group, mask_batch; /* `group` heads share a key head */
    long long keys, split_keys, causal_offset;
    float *partials; /* with several splits: see attention_pieces.h */
    float scale, softcap, over_softcap, mask_value;
    float exponent;    /* a score times this is its weight's logarithm to base 2 */
    int mask_in_pairs; /* every even key of the mask starts an aligned pair */
} fg_attention_parameters;

enum { FG_ATTENTION_BARRIER_BYTES = 512 };

typedef struct fg_attention_hopper {
    __attribute__((aligned(64))) unsigned char maps[3][128]; /* of q, k and v */
    int head_steps[3], batch_steps[3];                       /* 0 where it is broadcast, or 1 */
    unsigned *taken; /* under `causal`, how many pieces are done; 0 between runs */
    fg_attention_parameters attention;
} fg_attention_hopper;

typedef struct fg_attention_pack {
    const void *mask;
    void *packed;
    long long strides[4], queries, keys;
    fg_gpu_space space; /* in tiles */
} fg_attention_pack;
