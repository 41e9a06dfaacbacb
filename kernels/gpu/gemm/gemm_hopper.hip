// Convolution as a matrix product on Hopper. A work-group stays on its multiprocessor and works
// through many tiles. One producer thread has the copy engine fill a ring of stages, and consumer
// warpgroups multiply them with wgmma. Consumers form teams: a team shares a tile, and two teams
// take tiles in turn, so that one's epilogue runs beside the other's products.
//
// Besides what gemm_results.h needs, the prelude defines the operands' type Element, and:
//   TEAMS, TEAM_SIZE   the consumer warpgroups
//   RESIDENT           work-groups that must fit on a multiprocessor
//   BLOCK_BYTES        one row of a stage
//   SPATIAL            how many of the last spatial axes have a window
//   TF32_PARTS         2 for f32 as three products, with weights split in two planes
#include "kernels/gpu/gemm/gemm_layout.h"
#include "kernels/gpu/gemm/gemm_results.h"
#include "kernels/gpu/gemm/matrix.h"
#include "kernels/gpu/gemm/ptx_hopper.h"
#include "kernels/gpu/gemm/ptx_wgmma.h"

constexpr int CONSUMERS = TEAMS * TEAM_SIZE, TEAM_WAVES = 4 * TEAM_SIZE;
// Registers move between whole warpgroups, so a producer that gives them up must be one.
constexpr bool POOLS_REGISTERS = CONSUMERS > 1;
constexpr int THREADS = CONSUMERS * 128 + (POOLS_REGISTERS ? 128 : 32);
constexpr int BLOCK = BLOCK_BYTES / sizeof(Element), STEPS = BLOCK_BYTES / 32;
constexpr int PLANES = TF32_PARTS == 2 ? 2 : 1, PLANE_BYTES = TILE_COLUMNS * BLOCK_BYTES;
constexpr int X_BYTES = TILE_ROWS * BLOCK_BYTES, STAGE_BYTES = X_BYTES + PLANES * PLANE_BYTES;
// A consumer has SLABS of 64 rows, and each of its lanes SLAB_SUMS results of a slab.
constexpr int SLABS = TILE_ROWS / TEAM_SIZE / 64, SLAB_SUMS = TILE_COLUMNS / 2;

// The stages, their barriers, and one thread's place among them.
struct Ring {
    u8 *memory;
    u64 *barriers;
    int stages, stage = 0, parity = 0;

    FG_DEVICE explicit Ring(int count) : stages(count)
    {
        memory = dynamic_shared<u8>() + (0 - shared_address(dynamic_shared<u8>())) % 1024;
        barriers = (u64 *)(memory + stages * STAGE_BYTES);
    }

    FG_DEVICE u8 *data() const { return memory + stage * STAGE_BYTES; }
    FG_DEVICE u64 *turn(int team) const { return barriers + team; }
    FG_DEVICE u64 *filled(int at) const { return barriers + TEAMS + 2 * at; }
    FG_DEVICE u64 *emptied(int at) const { return filled(at) + 1; }

    FG_DEVICE void advance()
    {
        if (++stage == stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    FG_DEVICE void skip(int blocks)
    {
        parity ^= (stage + blocks) / stages & 1;
        stage = (stage + blocks) % stages;
    }
};

FG_DEVICE void arrive_as_wave(u64 *barrier)
{
    if (lane_index() == 0)
        barrier_arrive(barrier);
}

FG_DEVICE void copy_weights(const fg_gemm_hopper &p, const Ring &ring, const Item &item, int block)
{
    barrier_arrive_expecting(ring.filled(ring.stage), STAGE_BYTES);
    box_copy_start(ring.data() + X_BYTES, p.weight_map, ring.filled(ring.stage), block * BLOCK,
                   int(item.group * p.weight_rows + item.column), 0);
}

// The window of a tile's first row, width first.
struct Origin {
    int at[3], image;
};

FG_DEVICE Origin origin_of(const fg_gemm_hopper &p, const Item &item)
{
    Origin origin = {};
    Index rest = item.row;
#pragma unroll
    for (int i = 0; i < SPATIAL; i++) {
        const fg_gemm_axis &axis = p.axes[2 - i];
        origin.at[i] = int(divide(rest, axis.output)) * int(axis.stride) - int(axis.pad);
    }
    origin.image = int(rest + item.group * p.group_images);
    return origin;
}

FG_DEVICE void copy_input(const fg_gemm_hopper &p, const Ring &ring, const Item &item,
                          const Origin &origin, int block)
{
    u64 *filled = ring.filled(ring.stage);
    if constexpr (SPATIAL == 0) {
        box_copy_start(ring.data(), p.x_map, filled, block * BLOCK, int(item.row), int(item.group));
    } else {
        int channel = divide(block, p.tap_blocks) * BLOCK + int(item.group) * p.group_channels;
        unsigned short tap[3] = {};
#pragma unroll
        for (int i = 0; i < SPATIAL; i++) {
            const fg_gemm_axis &axis = p.axes[2 - i];
            tap[i] = (i == SPATIAL - 1 ? block : divide(block, axis.kernel)) * int(axis.dilation);
        }
        pixels_copy_start<SPATIAL>(ring.data(), p.x_map, filled, channel, origin.at, origin.image,
                                   tap);
    }
}

FG_DEVICE void produce(const fg_gemm_hopper &p, Ring ring)
{
    // Constant weights set out while the launch before is ending.
    const Item first = item_at(p.work, blockIdx.x);
    int early = p.work.constant_weights ? least(ring.stages, int(first.blocks)) : 0;
    Ring ahead = ring;
#pragma unroll 1
    for (int i = 0; i < early; i++, ahead.advance())
        copy_weights(p, ahead, first, int(first.first_block) + i);
    wait_for_earlier_launch();

    for (Index index = blockIdx.x; index < Index(p.work.items); index += gridDim.x) {
        const Item item = item_at(p.work, index);
        const Origin origin = origin_of(p, item);
#pragma unroll 1
        for (int i = 0; i < item.blocks; i++, ring.advance()) {
            if (i >= early) {
                barrier_wait(ring.emptied(ring.stage), ring.parity ^ 1);
                copy_weights(p, ring, item, int(item.first_block) + i);
            }
            copy_input(p, ring, item, origin, int(item.first_block) + i);
        }
        early = 0;
    }
}

// Describes swizzled rows to wgmma. Adding n moves it on by 16 * n bytes.
FG_DEVICE u64 descriptor(const u8 *rows)
{
    constexpr u64 SWIZZLE = BLOCK_BYTES == 128 ? 1 : 2, EIGHT_ROWS = 8 * BLOCK_BYTES / 16;
    return SWIZZLE << 62 | EIGHT_ROWS << 32 | 1 << 16 | shared_address(rows) / 16 % (1 << 14);
}

// Waits for the next stage. After a tile's last, the other team may start to wait for its own: any
// sooner, and it could mistake an earlier phase for the one that it needs.
FG_DEVICE void acquire(const Ring &ring, int team, bool last)
{
    barrier_wait(ring.filled(ring.stage), ring.parity);
    if (TEAMS > 1 && last)
        arrive_as_wave(ring.turn((team + 1) % TEAMS));
}

template <int COUNT, class Sum> FG_DEVICE void pin_all(Sum *sums)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        pin(sums[i]);
}

#if TF32_PARTS == 2
// x is split in registers, one slab's block at a time.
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

// Small products go first, while a sum that starts afresh is still small.
FG_DEVICE void start_split_products(f32 *sums, const SplitBlock &a, const Ring &ring, bool adds)
{
    const u64 high = descriptor(ring.data() + X_BYTES), low = high + PLANE_BYTES / 16;
    products_fence();
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        held_product_start<TILE_COLUMNS>(sums, a[step].low, high + 2 * step, adds || step > 0);
        held_product_start<TILE_COLUMNS>(sums, a[step].high, low + 2 * step, true);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        held_product_start<TILE_COLUMNS>(sums, a[step].high, high + 2 * step, true);
    products_commit();
}

// wgmma rounds its sums toward zero, so with one slab each block is summed apart and then added
// with rounding to nearest. Two slabs leave no registers for that, and are for short sums alone;
// one is split while the other's products run.
FG_DEVICE void multiply_tile(f32 (&sums)[SLABS * SLAB_SUMS], Ring &ring, int blocks, int team,
                             int row)
{
    f32 part[SLAB_SUMS] = {};
    int previous = 0;
#pragma unroll
    for (int i = 0; i < SLABS * SLAB_SUMS; i++)
        sums[i] = 0;
    pin_all<SLABS * SLAB_SUMS>(sums);
#pragma unroll 1
    for (int block = 0; block < blocks; block++, ring.advance()) {
        acquire(ring, team, block == blocks - 1);
        SplitBlock a[SLABS];
        split_block(a[0], ring, row);
        if constexpr (SLABS == 1) {
            start_split_products(part, a[0], ring, false);
            products_wait<0>();
            pin_all<SLAB_SUMS>(part);
            arrive_as_wave(ring.emptied(ring.stage));
#pragma unroll
            for (int i = 0; i < SLAB_SUMS; i++)
                sums[i] += part[i];
        } else {
            start_split_products(sums, a[0], ring, true);
            products_wait<1>();
            if (block > 0)
                arrive_as_wave(ring.emptied(previous));
            previous = ring.stage;
            split_block(a[SLABS - 1], ring, row + 64);
            start_split_products(sums + (SLABS - 1) * SLAB_SUMS, a[SLABS - 1], ring, true);
            products_wait<1>();
        }
    }
    if constexpr (SLABS > 1) {
        products_wait<0>();
        pin_all<SLABS * SLAB_SUMS>(sums);
        arrive_as_wave(ring.emptied(previous));
    }
}
#else
// One block's products stay in flight while the next block's are issued.
FG_DEVICE void multiply_tile(Wide<Element> (&sums)[SLABS * SLAB_SUMS], Ring &ring, int blocks,
                             int team, int row)
{
    int previous = 0;
#pragma unroll
    for (int i = 0; i < SLABS * SLAB_SUMS; i++)
        sums[i] = 0;
    pin_all<SLABS * SLAB_SUMS>(sums);
#pragma unroll 1
    for (int block = 0; block < blocks; block++, ring.advance()) {
        acquire(ring, team, block == blocks - 1);
        const u64 a = descriptor(ring.data() + row * BLOCK_BYTES);
        const u64 b = descriptor(ring.data() + X_BYTES);
        products_fence();
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
#pragma unroll
            for (int slab = 0; slab < SLABS; slab++)
                product_start<Element, TILE_COLUMNS>(sums + slab * SLAB_SUMS,
                                                     a + slab * (64 * BLOCK_BYTES / 16) + 2 * step,
                                                     b + 2 * step, true);
        }
        products_commit();
        products_wait<1>();
        if (block > 0)
            arrive_as_wave(ring.emptied(previous));
        previous = ring.stage;
    }
    products_wait<0>();
    pin_all<SLABS * SLAB_SUMS>(sums);
    arrive_as_wave(ring.emptied(previous));
}
#endif

FG_DEVICE void consume(const fg_gemm_hopper &p, Ring ring, int consumer)
{
    constexpr int ROWS = 2 * SLABS, COLUMNS = TILE_COLUMNS / 4;
    const int team = consumer / TEAM_SIZE, row = consumer % TEAM_SIZE * SLABS * 64;
    const int wave = threadIdx.x / 32 % TEAM_WAVES;
    auto row_of = [=](int r) {
        return row + r / 2 * 64 + wave % 4 * TILE + r % 2 * 8 + lane_index() / 4;
    };
    int owner = 0, turn_parity = team == 0;
    wait_for_earlier_launch();
    for (Index index = blockIdx.x; index < Index(p.work.items); index += gridDim.x) {
        const Item item = item_at(p.work, index);
        const bool ours = owner == team;
        owner = (owner + 1) % TEAMS;
        if (!ours) {
            ring.skip(int(item.blocks));
            continue;
        }
        Epilogue<ROWS, COLUMNS, 4, FILTER_RUN, 32> epilogue(p.work, item, row_of, 0);
        constexpr bool ROOM_TO_PREFETCH = PLANES * ROWS * COLUMNS <= (POOLS_REGISTERS ? 128 : 64);
        if constexpr (ROOM_TO_PREFETCH)
            epilogue.prefetch();
        if constexpr (TEAMS > 1)
            barrier_wait(ring.turn(team), turn_parity);
        turn_parity ^= 1;
        Wide<Element> slabs[SLABS * SLAB_SUMS], sums[ROWS][COLUMNS];
        multiply_tile(slabs, ring, int(item.blocks), team, row);
#pragma unroll
        for (int i = 0; i < SLABS * SLAB_SUMS; i++)
            sums[i / SLAB_SUMS * 2 + i / 2 % 2][i % SLAB_SUMS / 4 * 2 + i % 2] = slabs[i];
        if (!join_splits<TEAM_WAVES>(p.work, item, wave, sums))
            continue;
        if constexpr (!ROOM_TO_PREFETCH)
            epilogue.prefetch();
        epilogue.finish(sums);
    }
}

extern "C" __global__ __launch_bounds__(THREADS,
                                        RESIDENT) void gemm_hopper(FG_PARAMETERS(fg_gemm_hopper) p)
{
    const Ring ring(p.stages);
    const bool producer = threadIdx.x == CONSUMERS * 128;
    if (producer) {
        map_prefetch(p.weight_map);
        map_prefetch(p.x_map);
    }
    if (int(threadIdx.x) < ring.stages) {
        barrier_create(ring.filled(threadIdx.x), 1);
        barrier_create(ring.emptied(threadIdx.x), TEAM_WAVES);
        if (threadIdx.x < TEAMS)
            barrier_create(ring.turn(threadIdx.x), TEAM_WAVES);
        barriers_publish();
    }
    __syncthreads();
    // The shuffle tells the compiler that a whole wave goes one way.
    const int warpgroup = shuffle(int(threadIdx.x / 128), 0);
    if (warpgroup == CONSUMERS) {
        if constexpr (POOLS_REGISTERS)
            registers_shrink<40>();
        if (producer)
            produce(p, ring);
    } else {
        if constexpr (POOLS_REGISTERS)
            registers_grow<232>();
        consume(p, ring, warpgroup);
    }
}
