// Attention that never stores the scores. A work-group takes a piece with QUERIES queries of one
// head, ROW_TILES tiles of them to a wave, and passes over the keys a block at a time. Each block's
// values arrive while its scores are computed, and the next keys while the values are weighed.
//
// Besides what its headers need, the prelude defines CHUNK, the features of q and k in shared
// memory at once. If that is all, q is fetched once.
#include "kernels/gpu/attention/attention_results.h"
#include "kernels/gpu/attention/attention_tiles.h"

// NVIDIA's 16-bit sums lie as its operands do, and its loads can transpose. Elsewhere the weights
// pass through shared memory, and the values are transposed on their way there.
#define WEIGHTS_STAY (FG_MATRIX == FG_MATRIX_MMA && ELEMENT_BYTES == 2)
#if WEIGHTS_STAY
#include "kernels/gpu/chain/ptx_chain.h"
#endif

constexpr int WAVE_QUERIES = ROW_TILES * TILE, QUERIES = THREADS / FG_WAVE * WAVE_QUERIES;

struct Tiles {
    SharedTile<QUERIES, CHUNK> q;
    SharedTile<KEYS, CHUNK> k;
#if WEIGHTS_STAY
    SharedTile<KEYS, SLICE> v;
#else
    SharedTile<SLICE, KEYS> v;
    SharedTile<QUERIES, KEYS> weights;
#endif
};
static_assert(sizeof(Tiles) == SHARED_BYTES, "the solver and the kernel agree");

typedef Sum Scores[ROW_TILES][KEY_TILES];
typedef Sum Results[ROW_TILES][SLICE_TILES];

FG_DEVICE int first_row(int row_tile)
{
    return threadIdx.x / FG_WAVE * WAVE_QUERIES + row_tile * TILE;
}

// sums += the wave's rows of `left` times the rows of `right`.
template <int LENGTH, int COUNT>
FG_DEVICE void multiply_tiles(Sum (&sums)[ROW_TILES][COUNT],
                              const SharedTile<QUERIES, LENGTH> &left,
                              const SharedTile<COUNT * TILE, LENGTH> &right)
{
    constexpr int TOGETHER = WEIGHTS_STAY ? 8 : 1;
#pragma unroll TOGETHER
    for (int step = 0; step < LENGTH; step += Unit::DEPTH) {
        Unit::A a[ROW_TILES][1];
#pragma unroll
        for (int r = 0; r < ROW_TILES; r++)
            a[r][0] = Unit::load_a(
                [&](int row, int k) { return &left.at[first_row(r) + row][step + k]; });
#pragma unroll
        for (int tile = 0; tile < COUNT; tile++) {
            const Unit::B b[] = {Unit::load_b(
                [&](int row, int k) { return &right.at[tile * TILE + row][step + k]; })};
#pragma unroll
            for (int r = 0; r < ROW_TILES; r++)
                multiply<Unit>(sums[r][tile], a[r], b);
        }
    }
}

#if WEIGHTS_STAY
FG_DEVICE void fetch_values(Tiles &tiles, const Head<SLOT_V, VALUE_FEATURES> &v, Index key,
                            int feature)
{
    v.fetch(tiles.v, key, feature);
}

FG_DEVICE void post_weights(Tiles &, const Scores &) {}

FG_DEVICE void weigh_values(Results &sums, const Tiles &tiles, const Scores &weights)
{
    const int lane = lane_index();
#pragma unroll
    for (int step = 0; step < KEY_TILES; step++) {
        Unit::A a[ROW_TILES];
#pragma unroll
        for (int r = 0; r < ROW_TILES; r++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                a[r].at[i] = narrow_pair<Element, false>(weights[r][step].at[2 * i],
                                                         weights[r][step].at[2 * i + 1]);
#pragma unroll
        for (int tile = 0; tile < SLICE_TILES; tile++) {
            const Unit::B b = load_transposed_matrices(
                &tiles.v.at[step * TILE + lane % TILE][tile * TILE + lane / TILE * 8]);
#pragma unroll
            for (int r = 0; r < ROW_TILES; r++)
                Unit::multiply(sums[r][tile], a[r], b);
        }
    }
}
#else
FG_DEVICE void fetch_values(Tiles &tiles, const Head<SLOT_V, VALUE_FEATURES> &v, Index key,
                            int feature)
{
    v.fetch_transposed(tiles.v, key, feature);
}

FG_DEVICE void post_weights(Tiles &tiles, Scores &weights)
{
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
        for_each_sum(weights[r], [&](f32 &weight, int row, int key) {
            tiles.weights.at[first_row(r) + Unit::row(row * Unit::PAIR)][key] =
                narrow<Element>(weight);
        });
}

FG_DEVICE void weigh_values(Results &sums, const Tiles &tiles, const Scores &)
{
    multiply_tiles(sums, tiles.weights, tiles.v);
}
#endif

// Under SETTLES a block is added to `lost`, which is left with what the results' rounding loses.
FG_DEVICE void add_block(Results &results, Results &lost, const Fade (&fade)[ROW_TILES],
                         const Tiles &tiles, const Scores &weights)
{
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
        fade[r].apply(results[r]);
        if constexpr (SETTLES)
            fade[r].apply(lost[r]);
    }
    weigh_values(SETTLES ? lost : results, tiles, weights);
#pragma unroll
    for (int r = 0; SETTLES && r < ROW_TILES; r++)
#pragma unroll
        for (int i = 0; i < SLICE_TILES * SUMS; i++)
            settle_sum(results[r][i / SUMS].at[i % SUMS], lost[r][i / SUMS].at[i % SUMS]);
}

FG_DEVICE void attend(const fg_attention_parameters &p, Tiles &tiles, const Piece &piece)
{
    const Index batch = piece.corner[AXIS_BATCH], query = piece.corner[AXIS_TOKEN];
    const Head<SLOT_Q, KEY_FEATURES> q(p.tensors, batch, piece.corner[AXIS_HEAD], p.queries.value);
    const Head<SLOT_K, KEY_FEATURES> k(p.tensors, batch, piece.key_head(p), p.keys);
    const Head<SLOT_V, VALUE_FEATURES> v(p.tensors, batch, piece.key_head(p), p.keys);
    auto fetch_chunk = [&](Index key, int feature, bool with_queries) {
        if (with_queries)
            q.fetch(tiles.q, query, feature);
        k.fetch(tiles.k, key, feature);
    };

    Softmax rows[ROW_TILES];
    Results results = {}, lost = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
        rows[r].start(query + first_row(r));
    fetch_chunk(piece.first_key, 0, true);
    for (Index key = piece.first_key; key < piece.end_key; key += KEYS) {
        Scores scores = {};
        await_tiles();
        fetch_values(tiles, v, key, int(piece.corner[AXIS_FEATURE]));
#pragma unroll 1
        for (int feature = CHUNK; feature < KEY_FEATURES; feature += CHUNK) {
            multiply_tiles(scores, tiles.q, tiles.k);
            __syncthreads();
            fetch_chunk(key, feature, true);
            await_tiles();
        }
        multiply_tiles(scores, tiles.q, tiles.k);
        Fade fade[ROW_TILES];
#pragma unroll
        for (int r = 0; r < ROW_TILES; r++) {
            Mask mask;
            mask.fetch(p, piece, rows[r].first_query, key);
            rows[r].score(p, mask, key, scores[r]);
            fade[r] = rows[r].weigh(p, scores[r]);
        }
        post_weights(tiles, scores);
        await_tiles();
        if (key + KEYS < piece.end_key)
            fetch_chunk(key + KEYS, 0, CHUNK < KEY_FEATURES);
        add_block(results, lost, fade, tiles, scores);
    }
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
        store_results(p, piece, rows[r], results[r]);
}

// There is one piece for each work-group, in a grid that may be folded into rows.
FG_KERNEL(THREADS) attention(FG_PARAMETERS(fg_attention_parameters) p)
{
    wait_for_earlier_launch();
    const Index number = Index(blockIdx.y) * Index(gridDim.x) + Index(blockIdx.x);
    Piece piece;
    if (number < Index(p.pieces) && piece.locate<QUERIES, SLICE>(p, number))
        attend(p, *dynamic_shared<Tiles>(), piece);
}
