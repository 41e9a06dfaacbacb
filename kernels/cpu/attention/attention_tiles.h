/* Attention's two products on AMX. Keys, and v's features, are the tiles' rows. Lines of queries or
 * of weights are the other operand, with each two joined into pairs of bf16. */
#pragma once

#include "kernels/cpu/amx/tile_product.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/simd.h"

typedef struct fg_tile_panel {
    const fg_cpu_attention *given;
    float *room;
    int64_t queries, keys;
} fg_tile_panel;

/* Pairs `count` lines of `queries` floats, and adds zeros up to FG_TILE_TERMS. `to` may be `from`.
 */
void FG_NAME(fg_pair_lines)(const float *from, int64_t count, int64_t queries, float *to);
/* Copies a block of k, and of v transposed, from that place in both. */
void FG_NAME(fg_fetch_for_tiles)(const fg_tile_panel *panel, const int64_t *corner);
void FG_NAME(fg_score_on_tiles)(const fg_tile_panel *panel, const float *queries, float *scores);
/* results = results * fade + v's features times the weights, which it spoils. Without `fade`,
 * `results` are not read. */
void FG_NAME(fg_weigh_on_tiles)(const fg_tile_panel *panel, float *weights, const float *fade,
                                float *results);
