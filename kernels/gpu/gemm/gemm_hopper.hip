// Convolution as a matrix product on Hopper. A work-group stays on its multiprocessor and works
// through many tiles. Two producer threads have TMA fill a ring of stages, and consumer warpgroups
// multiply them with wgmma. The consumers of one set cooperate on a tile, and two sets take tiles
// in turn (ping-pong), so that one's epilogue runs beside the other's products. The work-groups of
// a cluster take splits of one tile instead (split-K), and add them in each other's shared memory.
//
// Besides what gemm_results.h needs, the prelude defines the operands' type Element, and:
//   SETS, SET_SIZE     of consumer warpgroups
//   RESIDENT           work-groups that must fit on a multiprocessor
//   BLOCK_BYTES        one row of a stage
//   SPATIAL            how many of the last spatial axes have a window
//   TF32_PARTS         2 for f32 as three products, with weights split in two planes
//   TAPS               neighbouring taps along the width that share one copy of x, a row apart.
//                      Each line of results then runs on for a few rows, which are dropped.
//   X_ACROSS, WEIGHTS_ACROSS    that operand is contiguous across the tile and not along the sum
//   TRANSPOSED         both are, and the sum runs over pixels, as for the gradient of weights with
//                      channels last
//   BOXES, BOX_BYTES   a wave's boxes for results, or 0, and one row of a box (see gemm_boxes.h)
//   BANKS              the tiles whose residuals those boxes hold
#include "kernels/gpu/gemm/gemm_boxes.h"
#include "kernels/gpu/gemm/gemm_cluster.h"
#include "kernels/gpu/gemm/gemm_ring.h"
#include "kernels/gpu/gemm/warpgroup.h"

FG_DEVICE u64 descriptor(const u8 *rows, bool across = false)
{
    return describe_rows<BLOCK_BYTES>(shared_address(rows), across ? SUBTILE_BYTES : 16);
}

// Waits for the next stage. After a tile's last, the other set may start to wait for its own: any
// sooner, and it could mistake an earlier phase for the one that it needs.
FG_DEVICE void acquire(const Ring &ring, int set, bool last)
{
    barrier_wait(ring.filled(ring.stage), ring.parity);
    if (SETS > 1 && last)
        arrive_as_wave(ring.turn((set + 1) % SETS));
}

#if TF32_PARTS == 2
// x is split in registers, one subtile's block at a time.
typedef Tf32Matrix<true>::A SplitBlock[STEPS];

FG_DEVICE void split_block(SplitBlock &a, const Ring &ring, int row)
{
    const int wave_row = row + threadIdx.x / 32 % 4 * TILE;
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        a[step] = Tf32Matrix<true>::load_a([&](int r, int k) {
            return ring.data() + swizzled<BLOCK_BYTES>(wave_row + r, 2 * step + k / 4);
        });
}

FG_DEVICE void start_block(f32 *sums, const SplitBlock &a, const Ring &ring, bool adds)
{
    const u64 high = descriptor(ring.data() + X_BYTES);
    start_split_products<TILE_COLUMNS>(sums, a, high, high + PLANE_BYTES / 16, adds);
}

// wgmma rounds its sums toward zero, so each block is summed apart and then added with rounding to
// nearest. In a LONG sum, the next block starts from what that loses.
template <bool LONG>
FG_DEVICE void add_blocks_apart(f32 *sums, Ring &ring, int blocks, int set, int row)
{
    f32 part[SUBTILE_SUMS] = {};
    if constexpr (LONG)
        pin_all(part);
#pragma unroll 1
    for (int block = 0; block < blocks; block++, ring.advance()) {
        acquire(ring, set, block == blocks - 1);
        SplitBlock a;
        split_block(a, ring, row);
        start_block(part, a, ring, LONG);
        products_wait<0>();
        pin_all(part);
        arrive_as_wave(ring.emptied(ring.stage));
#pragma unroll
        for (int i = 0; i < SUBTILE_SUMS; i++) {
            if constexpr (LONG)
                settle_sum(sums[i], part[i]);
            else
                sums[i] += part[i];
        }
        if constexpr (LONG)
            pin_all(part);
    }
}

// Two subtiles leave no registers for that, and are for short sums alone. One is split while the
// other's products run.
FG_DEVICE void add_blocks_in_place(f32 (&sums)[SUBTILES * SUBTILE_SUMS], Ring &ring, int blocks,
                                   int set, int row)
{
    int previous = 0;
#pragma unroll 1
    for (int block = 0; block < blocks; block++, ring.advance()) {
        acquire(ring, set, block == blocks - 1);
        SplitBlock a[2];
        split_block(a[0], ring, row);
        start_block(sums, a[0], ring, true);
        products_wait<1>();
        if (block > 0)
            arrive_as_wave(ring.emptied(previous));
        previous = ring.stage;
        split_block(a[1], ring, row + 64);
        start_block(sums + (SUBTILES - 1) * SUBTILE_SUMS, a[1], ring, true);
        products_wait<1>();
    }
    products_wait<0>();
    pin_all(sums);
    arrive_as_wave(ring.emptied(previous));
}

FG_DEVICE void multiply_tile(f32 (&sums)[SUBTILES * SUBTILE_SUMS], Ring &ring, int blocks, int set,
                             int row)
{
#pragma unroll
    for (int i = 0; i < SUBTILES * SUBTILE_SUMS; i++)
        sums[i] = 0;
    pin_all(sums);
    if constexpr (SUBTILES > 1)
        add_blocks_in_place(sums, ring, blocks, set, row);
    else if (blocks > 256)
        add_blocks_apart<true>(sums, ring, blocks, set, row);
    else
        add_blocks_apart<false>(sums, ring, blocks, set, row);
}
#else
// One block's products stay in flight while the next block's are issued.
FG_DEVICE void multiply_tile(Wide<Element> (&sums)[SUBTILES * SUBTILE_SUMS], Ring &ring, int blocks,
                             int set, int row)
{
    int previous = 0;
#pragma unroll
    for (int i = 0; i < SUBTILES * SUBTILE_SUMS; i++)
        sums[i] = 0;
    pin_all(sums);
#pragma unroll 1
    for (int block = 0; block < blocks; block++, ring.advance()) {
        acquire(ring, set, block == blocks - 1);
        const u64 a = descriptor(ring.data() + row * BLOCK_BYTES, X_ACROSS);
        const u64 b = descriptor(ring.data() + X_BYTES, WEIGHTS_ACROSS);
        products_fence();
#pragma unroll
        for (int i = 0; i < TAPS * STEPS; i++) {
            const int tap = i / STEPS, along = i % STEPS * 32,
                      across = i % STEPS * 16 * BLOCK_BYTES;
#pragma unroll
            for (int subtile = 0; subtile < SUBTILES; subtile++)
                product_start<Element, TILE_COLUMNS, X_ACROSS, WEIGHTS_ACROSS>(
                    sums + subtile * SUBTILE_SUMS,
                    a + (subtile * SUBTILE_BYTES + tap * BLOCK_BYTES +
                         (X_ACROSS ? across : along)) /
                            16,
                    b + (tap * PLANE_BYTES + (WEIGHTS_ACROSS ? across : along)) / 16, true);
        }
        products_commit();
        products_wait<1>();
        if (block > 0)
            arrive_as_wave(ring.emptied(previous));
        previous = ring.stage;
    }
    products_wait<0>();
    pin_all(sums);
    arrive_as_wave(ring.emptied(previous));
}
#endif

// The row of the epilogue's space for a row of the product; past them all if there is none.
FG_DEVICE Index result_row(const fg_gemm_hopper &p, Index row)
{
    if constexpr (TAPS == 1 && !TRANSPOSED)
        return row;
    const Index place = divide(row, p.line), lines = Index(p.lines), kept = Index(p.kept);
    if (place >= kept || row >= lines)
        return Index(p.work.rows);
    return TRANSPOSED ? place * lines + row : row * kept + place;
}

// `wave` counts over all the consumers.
FG_DEVICE void consume(const fg_gemm_hopper &p, Ring ring, int wave)
{
    const int set = wave / SET_WAVES, member = wave % SET_WAVES;
    const int row = member / 4 * SUBTILES * 64, wave_row = row + member % 4 * TILE;
    const Index items = Index(p.work.items), stride = Index(SETS * gridDim.x);
    const Index start = Index(blockIdx.x + set * gridDim.x);
    int turn_parity = set == 0;
#if BOXES
    BoxedEpilogue<After> epilogue(p, ring, wave, wave_row);
#endif
    Item next = item_at(p, least(start, items - 1));
    for (Index index = start; index < items; index += stride) {
        const Item item = next;
        const bool first = index == start, more = items - index > stride;
        if (more)
            next = item_at(p, index + stride);
        // Sets that take turns have no splits, so the other's tile is as deep.
        if (SETS > 1 && (set > 0 || !first))
            ring.skip(int(item.blocks));
        int share = item.split, own_peer_sums = member, rank = 0;
        bool finishes = true;
        if (SETS == 1 && p.cluster.value > 1) {
            rank = divide(share, p.cluster);
            finishes = rank == divide(own_peer_sums, p.cluster);
        }
#if BOXES
        if (first)
            wait_for_earlier_launch();
        epilogue.start(item, first, finishes);
#else
        auto row_of = [&](int r) {
            return result_row(p, item.row + wave_row + r / 2 * 64 + r % 2 * 8 + lane_index() / 4);
        };
        Epilogue<LANE_ROWS, LANE_COLUMNS, 4, FILTER_RUN, 32> epilogue(p.work, item, row_of, 0);
        constexpr bool ROOM_TO_PREFETCH =
            PLANES * LANE_ROWS * LANE_COLUMNS <= (POOLS_REGISTERS ? 128 : 64) &&
            !(CONSUMERS == 3 && (PER_RESULT || PLANES == 2));
        if (first)
            wait_for_earlier_launch();
        if (ROOM_TO_PREFETCH && finishes)
            epilogue.prefetch();
#endif
        if constexpr (SETS > 1)
            barrier_wait(ring.turn(set), turn_parity);
        turn_parity ^= 1;
        Wide<Element> subtiles[SUBTILES * SUBTILE_SUMS];
        multiply_tile(subtiles, ring, int(item.blocks), set, row);
        Sums sums;
#pragma unroll
        for (int i = 0; i < SUBTILES * SUBTILE_SUMS; i++)
            sum_at(sums, i) = subtiles[i];
#if BOXES
        epilogue.settle(next, more);
#endif
        if ((SETS == 1 && !join_cluster(p.cluster, rank, member, ring.barriers->peer_sums + member,
                                        ring.memory + p.peer_sums_offset, sums)) ||
            !join_shares<SET_WAVES>(p.work, item.tile, share, member, sums))
            continue;
#if !BOXES
        if constexpr (!ROOM_TO_PREFETCH)
            epilogue.prefetch();
#endif
        epilogue.finish(sums);
    }
#if BOXES
    if (MEASURES)
        wait_for_earlier_launch(); // even a wave that has had no tile writes
    epilogue.close(wave);
#endif
}

// A wave creates its barriers one after another, so all the waves share the work.
FG_DEVICE void create_barriers(const fg_gemm_hopper &p, const Ring &ring, int wave)
{
#pragma unroll 1
    for (int stage = wave; stage < ring.stages; stage += THREADS / 32) {
        barrier_create(ring.filled(stage), 2);
        barrier_create(ring.emptied(stage), SET_WAVES);
    }
    if (BOXES && PER_RESULT && wave < 4 * CONSUMERS)
        barrier_create(ring.barriers->residuals + wave, 1);
    if (SETS > 1 && wave < SETS)
        barrier_create(ring.turn(wave), SET_WAVES);
    if (SETS == 1 && p.cluster.value > 1 && wave < SET_WAVES)
        barrier_create(ring.barriers->peer_sums + wave, 1);
    barriers_publish();
}

extern "C" __global__ __launch_bounds__(THREADS,
                                        RESIDENT) void gemm_hopper(FG_PARAMETERS(fg_gemm_hopper) p)
{
    const Ring ring(p.stages);
    // The shuffle tells the compiler that a whole wave goes one way.
    const int wave = shuffle(int(threadIdx.x / 32), 0), producer = wave - 4 * CONSUMERS;
    if (producer == 0 || producer == 1)
        map_prefetch(producer ? p.weight_map : p.x_map);
    if (BOXES && wave < 2 && (wave == 0 || PER_RESULT))
        map_prefetch(wave ? p.residual_map : p.result_map);
    if (elect_lane())
        create_barriers(p, ring, wave);
    __syncthreads();
    if (p.cluster.value > 1)
        synchronize_cluster();
    if (producer >= 0) {
        if constexpr (POOLS_REGISTERS)
            registers_shrink<PRODUCER_REGISTERS>();
        if (producer == 0 && elect_lane())
            produce_input(p, ring);
        if (producer == 1 && elect_lane())
            produce_weights(p, ring);
    } else {
        if constexpr (POOLS_REGISTERS)
            registers_grow<CONSUMER_REGISTERS>();
        consume(p, ring, wave);
    }
}
