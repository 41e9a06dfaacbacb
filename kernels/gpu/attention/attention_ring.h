// The shared memory of attention_hopper.hip, and the thread that has TMA fill it.
//
// The prelude defines:
//   CONSUMERS                      warpgroups, each with 64 queries
//   QUERY_STAGES, STAGES           buffers for q, and for each of k and v
//   KEY_PANEL, VALUE_PANEL         the features in one swizzled row, 32 or 64
#pragma once

#include "kernels/gpu/attention/attention_pieces.h"
#include "kernels/gpu/attention/ptx_attention_hopper.h"
#include "kernels/gpu/gemm/gemm_layout.h"
#include "kernels/gpu/gemm/warpgroup.h"

constexpr int QUERIES = 64 * CONSUMERS;

// COUNT buffers that are filled and emptied in turn. Each holds ROWS tokens of FEATURES features,
// in panels, with zeros past the last token or feature.
template <int SLOT, int COUNT, int ROWS, int FEATURES, int PANEL> struct Buffers {
    static constexpr int PANELS = (FEATURES + PANEL - 1) / PANEL, ROW_BYTES = 2 * PANEL;
    u8 panels[COUNT][PANELS][ROWS * ROW_BYTES];

    struct Barriers {
        u64 filled[COUNT], emptied[COUNT];

        FG_DEVICE void create()
        {
#pragma unroll
            for (int stage = 0; stage < COUNT; stage++) {
                barrier_create(filled + stage, 1);
                barrier_create(emptied + stage, 4 * CONSUMERS);
            }
        }
    };

    // One thread's place among them.
    struct Cursor {
        Buffers &buffers;
        Barriers &barriers;
        int stage = 0, parity = 0;

        FG_DEVICE void advance()
        {
            stage = stage + 1 == COUNT ? 0 : stage + 1;
            parity ^= stage == 0;
        }

        FG_DEVICE void await_room() const { barrier_wait(barriers.emptied + stage, parity ^ 1); }
        FG_DEVICE void await_data() const { barrier_wait(barriers.filled + stage, parity); }

        FG_DEVICE void fill(const fg_attention_hopper &p, Index batch, Index head, Index token,
                            Index feature)
        {
            barrier_arrive_expecting(barriers.filled + stage, sizeof buffers.panels[0]);
#pragma unroll
            for (int panel = 0; panel < PANELS; panel++)
                head_copy_start(buffers.panels[stage][panel], p.maps[SLOT], barriers.filled + stage,
                                int(feature) + panel * PANEL, int(token),
                                int(head) * p.head_steps[SLOT], int(batch) * p.batch_steps[SLOT]);
            advance();
        }

        // Every lane of a consumer's wave calls it.
        FG_DEVICE void release()
        {
            arrive_as_wave(barriers.emptied + stage);
            advance();
        }

        FG_DEVICE u64 descriptor(int row = 0) const
        {
            return describe_rows<ROW_BYTES>(shared_address(buffers.panels[stage]) + row * ROW_BYTES,
                                            SLOT == SLOT_V ? ROWS * ROW_BYTES : 16);
        }
    };

    // What to add to a descriptor to reach a token and a feature.
    static FG_DEVICE constexpr int offset(int row, int feature)
    {
        return ((feature / PANEL * ROWS + row) * ROW_BYTES + feature % PANEL * 2) / 16;
    }
};

typedef Buffers<SLOT_Q, QUERY_STAGES, QUERIES, KEY_FEATURES, KEY_PANEL> QueryBuffers;
typedef Buffers<SLOT_K, STAGES, KEYS, KEY_FEATURES, KEY_PANEL> KeyBuffers;
typedef Buffers<SLOT_V, STAGES, KEYS, SLICE, VALUE_PANEL> ValueBuffers;

struct Shared {
    QueryBuffers q;
    KeyBuffers k;
    ValueBuffers v;
    QueryBuffers::Barriers q_barriers;
    KeyBuffers::Barriers k_barriers;
    ValueBuffers::Barriers v_barriers;
    Piece pieces[QUERY_STAGES]; // they come with their queries, and one with no keys ends the work
};
static_assert(sizeof(Shared) + 1024 <= SHARED_BYTES, "the solver and the kernel agree");

struct Ring {
    QueryBuffers::Cursor q;
    KeyBuffers::Cursor k;
    ValueBuffers::Cursor v;
    Piece *pieces;

    FG_DEVICE Ring(Shared &all)
        : q{all.q, all.q_barriers}, k{all.k, all.k_barriers}, v{all.v, all.v_barriers},
          pieces(all.pieces)
    {
    }
};

// Causal pieces differ in length, so whichever work-group is free takes the next.
FG_DEVICE Index next_number(const fg_attention_hopper &p, Index number)
{
    if constexpr (CAUSAL) {
        number = Index(atomicAdd(p.taken, 1u));
        if (number == Index(p.attention.pieces) - 1)
            atomicExch(p.taken, 0u);
    }
    return number + Index(gridDim.x);
}

FG_DEVICE void produce(const fg_attention_hopper &p, Ring ring)
{
    for (Index number = blockIdx.x; number < Index(p.attention.pieces);
         number = next_number(p, number)) {
        Piece piece;
        if (!piece.locate<QUERIES, SLICE>(p.attention, number))
            continue;
        const Index batch = piece.corner[AXIS_BATCH], key_head = piece.key_head(p.attention);
        ring.q.await_room();
        ring.pieces[ring.q.stage] = piece;
        ring.q.fill(p, batch, piece.corner[AXIS_HEAD], piece.corner[AXIS_TOKEN], 0);
#pragma unroll 1
        for (Index key = piece.first_key; key < piece.end_key; key += KEYS) {
            ring.k.await_room();
            ring.k.fill(p, batch, key_head, key, 0);
            ring.v.await_room();
            ring.v.fill(p, batch, key_head, key, piece.corner[AXIS_FEATURE]);
        }
    }
    ring.q.await_room();
    ring.pieces[ring.q.stage].end_key = 0;
    barrier_arrive(ring.q.barriers.filled + ring.q.stage);
}
