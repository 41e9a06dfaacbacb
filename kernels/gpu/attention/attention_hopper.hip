// 16-bit attention on Hopper. A work-group stays on its multiprocessor and works through many
// pieces. A producer thread has TMA bring q, k and v, and consumer warpgroups multiply with wgmma.
// Each step starts the products of a block of keys, and then those of the block before with its
// values, which run beside the new block's softmax; the two blocks may be of different pieces.
// Warpgroups start their steps in turn, so that one's softmax also runs beside another's products.
//
// Besides what its headers need, the prelude defines RESIDENT, the work-groups that must fit on a
// multiprocessor.
#include "kernels/gpu/attention/attention_results.h"
#include "kernels/gpu/attention/attention_ring.h"
#include "kernels/gpu/chain/ptx_chain.h"

constexpr bool TAKES_TURNS = CONSUMERS > 1;

template <int COUNT> FG_DEVICE void pin_tiles(Sum (&sums)[COUNT])
{
#pragma unroll
    for (int tile = 0; tile < COUNT; tile++)
        pin_all(sums[tile].at);
}

struct Consumer {
    const fg_attention_parameters &p;
    Ring ring;
    const int warpgroup;
    Sum scores[KEY_TILES] = {}, sums[SLICE_TILES] = {};
    Unit::A weights[KEY_TILES] = {};
    bool adds = false; // the waiting weights are not the first of their piece

    FG_DEVICE void start_scores()
    {
        const u64 q = ring.q.descriptor(warpgroup * 64), k = ring.k.descriptor();
        products_fence();
#pragma unroll
        for (int feature = 0; feature < KEY_FEATURES; feature += TILE)
            scores_start((f32 *)scores, q + QueryBuffers::offset(0, feature),
                         k + KeyBuffers::offset(0, feature), feature > 0);
        products_commit();
    }

    FG_DEVICE void start_values()
    {
        const u64 v = ring.v.descriptor();
        products_fence();
#pragma unroll
        for (int tile = 0; tile < KEY_TILES; tile++)
            values_start((f32 *)sums, weights[tile], v + ValueBuffers::offset(tile * TILE, 0),
                         adds || tile > 0);
        products_commit();
    }

    // Adds the waiting weights' values to the sums, and leaves the weights of the block at `key`.
    // With none waiting the products still run, on garbage, since a branch would serialise them.
    FG_DEVICE Fade step(const Piece &piece, Index key, Softmax &rows, bool any_waiting)
    {
        Mask mask;
        mask.fetch(p, piece, rows.first_query, key);
        ring.k.await_data();
        if constexpr (TAKES_TURNS)
            turn_wait(warpgroup);
        start_scores();
        if (any_waiting)
            ring.v.await_data();
        start_values();
        if constexpr (TAKES_TURNS)
            turn_give(warpgroup + 1 == CONSUMERS ? 0 : warpgroup + 1);
        products_wait<1>();
        pin_tiles(scores);
        ring.k.release();
        if (key + KEYS >= piece.end_key)
            ring.q.release();
        rows.score(p, mask, key, scores);
        const Fade fade = rows.weigh(p, scores);
        pin_tiles(scores);
        products_wait<0>();
        pin_tiles(sums);
        if (any_waiting)
            ring.v.release();
#pragma unroll
        for (int tile = 0; tile < KEY_TILES; tile++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                weights[tile].at[i] =
                    narrow_pair<Element, false>(scores[tile].at[2 * i], scores[tile].at[2 * i + 1]);
        return fade;
    }

    FG_DEVICE void consume(int first_row)
    {
        if (TAKES_TURNS && warpgroup == CONSUMERS - 1)
            turn_give(0);
        Piece piece = {};
        Softmax rows = {};
        for (;;) {
            ring.q.await_data();
            const Piece next = ring.pieces[ring.q.stage];
            if (!next.end_key)
                break;
            Softmax next_rows;
            next_rows.start(next.corner[AXIS_TOKEN] + first_row);
            step(next, next.first_key, next_rows, piece.end_key);
            if (piece.end_key)
                store_results(p, piece, rows, sums);
            piece = next;
            rows = next_rows;
            adds = false;
#pragma unroll 1
            for (Index key = piece.first_key + KEYS; key < piece.end_key; key += KEYS) {
                step(piece, key, rows, true).apply(sums);
                pin_tiles(sums);
                adds = true;
            }
        }
        if (!piece.end_key)
            return;
        ring.v.await_data();
        start_values();
        products_wait<0>();
        pin_tiles(sums);
        store_results(p, piece, rows, sums);
    }
};

FG_RESIDENT_KERNEL(THREADS, RESIDENT) attention_hopper(FG_PARAMETERS(fg_attention_hopper) p)
{
    Shared &shared = *(Shared *)aligned_shared();
    // The shuffle tells the compiler that a whole wave goes one way.
    const int wave = shuffle(int(threadIdx.x / 32), 0);
    if (wave <= SLOT_V && elect_lane()) {
        map_prefetch(p.maps[wave]);
        if (wave == SLOT_Q)
            shared.q_barriers.create();
        else if (wave == SLOT_K)
            shared.k_barriers.create();
        else
            shared.v_barriers.create();
        barriers_publish();
    }
    __syncthreads();
    wait_for_earlier_launch();
    if (wave >= 4 * CONSUMERS) {
        if constexpr (CONSUMERS > 1)
            registers_shrink<CONSUMERS == 2 ? 40 : 32>();
        if (wave == 4 * CONSUMERS && elect_lane())
            produce(p, shared);
    } else {
        if constexpr (CONSUMERS > 1)
            registers_grow<CONSUMERS == 2 ? 232 : 160>();
        Consumer consumer = {p.attention, shared, wave / 4};
        consumer.consume(wave * TILE);
    }
}
