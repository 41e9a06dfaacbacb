// gemm_hopper.hip's shared memory, and the producers that fill its ring of stages.
#pragma once

#include "kernels/gpu/gemm/gemm_results.h"
#include "kernels/gpu/gemm/warpgroup.h"

constexpr int CONSUMERS = SETS * SET_SIZE, SET_WAVES = 4 * SET_SIZE;
// Registers move between whole warpgroups, so a producer that gives them up must be one.
constexpr bool POOLS_REGISTERS = CONSUMERS == 2 || (CONSUMERS == 3 && TILE_COLUMNS > 128);
constexpr int PRODUCER_REGISTERS = CONSUMERS == 2 ? 40 : 32,
              CONSUMER_REGISTERS = CONSUMERS == 2 ? 232 : 160;
constexpr int THREADS = CONSUMERS * 128 + (POOLS_REGISTERS ? 128 : 64);
constexpr int BLOCK = BLOCK_BYTES / sizeof(Element), STEPS = BLOCK_BYTES / 32;
constexpr int PLANES = TF32_PARTS == 2 ? 2 : 1, PLANE_BYTES = TILE_COLUMNS * BLOCK_BYTES;
constexpr int X_BYTES = (TILE_ROWS + (TAPS > 1 ? 8 : 0)) * BLOCK_BYTES;
constexpr int STAGE_BYTES = X_BYTES + TAPS * PLANES * PLANE_BYTES;
constexpr int SUBTILE_BYTES = 64 * BLOCK_BYTES;
// A consumer has SUBTILES of 64 rows, and each of its lanes SUBTILE_SUMS results of a subtile.
constexpr int SUBTILES = TILE_ROWS / SET_SIZE / 64, SUBTILE_SUMS = TILE_COLUMNS / 2;

constexpr int LANE_ROWS = 2 * SUBTILES, LANE_COLUMNS = TILE_COLUMNS / 4;
typedef Wide<Element> Sums[LANE_ROWS][LANE_COLUMNS];

struct alignas(16) Barriers {
    u64 filled[FG_GEMM_MOST_STAGES], emptied[FG_GEMM_MOST_STAGES];
    u64 turns[2];
    u64 residuals[4 * CONSUMERS], peer_sums[4 * CONSUMERS]; // for each consumer wave
};
static_assert(sizeof(Barriers) <= FG_GEMM_BARRIER_BYTES, "the host leaves room for them");

// One thread's place among the stages. After them lie the boxes, the barriers, the warpgroups'
// copies of the filters' values, and the cluster's partial sums.
struct Ring {
    u8 *memory;
    Barriers *barriers;
    int stages, stage = 0, parity = 0;

    FG_DEVICE explicit Ring(int count) : stages(count)
    {
        memory = aligned_shared();
        barriers = (Barriers *)boxes(4 * CONSUMERS);
    }

    FG_DEVICE u8 *data() const { return memory + stage * STAGE_BYTES; }
    FG_DEVICE u8 *boxes(int wave) const
    {
        return memory + stages * STAGE_BYTES + wave * (BOXES * 16 * BOX_BYTES);
    }
    FG_DEVICE u8 *filter_values() const { return (u8 *)barriers + FG_GEMM_BARRIER_BYTES; }
    FG_DEVICE u64 *turn(int set) const { return barriers->turns + set; }
    FG_DEVICE u64 *filled(int at) const { return barriers->filled + at; }
    FG_DEVICE u64 *emptied(int at) const { return barriers->emptied + at; }

    FG_DEVICE void advance()
    {
        if (++stage == stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    FG_DEVICE void skip(int blocks)
    {
#pragma unroll 1
        for (stage += blocks; stage >= stages; stage -= stages)
            parity ^= 1;
    }
};

// Between short tiles, each division shows.
FG_DEVICE Item item_at(const fg_gemm_hopper &p, Index index)
{
    if (!p.is_plain)
        return item_at(p.work, index);
    const Index tile = p.work.backwards ? Index(p.work.items) - 1 - index : index;
    Index row_tile = tile;
    const Index column = divide(row_tile, p.work.column_tiles) * TILE_COLUMNS;
    return {tile, 0, row_tile * TILE_ROWS, column, 0, Index(p.work.split_blocks), 0};
}

// Waits until the next stage is free, and tells its barrier of a copy to come.
FG_DEVICE u64 *claim(const Ring &ring, int bytes)
{
    barrier_wait(ring.emptied(ring.stage), ring.parity ^ 1);
    barrier_arrive_expecting(ring.filled(ring.stage), bytes);
    return ring.filled(ring.stage);
}

FG_DEVICE void copy_weights(const fg_gemm_hopper &p, u8 *to, u64 *filled, const Item &item,
                            int block)
{
    const int row = int(item.group * p.weight_rows + item.column);
    const int plane = int(item.group) * p.weight_planes;
    if constexpr (WEIGHTS_ACROSS) {
#pragma unroll
        for (int subtile = 0; subtile < TILE_COLUMNS / 64; subtile++)
            box_copy_start(to + subtile * SUBTILE_BYTES, p.weight_map, filled, row + subtile * 64,
                           block * BLOCK, plane);
    } else {
        const int tap_blocks = int(p.tap_blocks.value);
        if constexpr (TAPS > 1) {
            const int within = divide(block, p.tap_blocks);
            block = block * TAPS * tap_blocks + within;
        }
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++)
            box_copy_start(to + tap * PLANE_BYTES, p.weight_map, filled,
                           (block + tap * tap_blocks) * BLOCK, row, plane);
    }
}

// Constant weights set out while the launch before is ending.
FG_DEVICE void produce_weights(const fg_gemm_hopper &p, Ring ring)
{
    if (!p.work.constant_weights)
        wait_for_earlier_launch();
    bool kept = false;
    for (Index index = blockIdx.x; index < Index(p.work.items); index += gridDim.x) {
        const Item item = item_at(p, index);
#pragma unroll 1
        for (int i = 0; i < item.blocks; i++, ring.advance()) {
            kept |= p.keeps_weights && ring.parity;
            u64 *filled = claim(ring, kept ? 0 : STAGE_BYTES - X_BYTES);
            if (!kept)
                copy_weights(p, ring.data() + X_BYTES, filled, item, int(item.first_block) + i);
        }
    }
}

// The first of a run of pixels in x's map. Arrays start with the width.
struct Pixel {
    int window[3] = {};
    int image, group;

    FG_DEVICE Pixel(const fg_gemm_hopper &p, Index pixel, Index in_group) : group(int(in_group))
    {
#pragma unroll
        for (int i = 0; i < SPATIAL; i++) {
            const fg_gemm_axis &axis = p.axes[2 - i];
            window[i] = int(divide(pixel, axis.output)) * int(axis.stride) - int(axis.pad);
        }
        image = int(pixel) + (SPATIAL ? group * p.group_images : 0);
    }
};

// One block of one tap's channels.
struct Tap {
    int at[3] = {}, block;

    FG_DEVICE void seek(const fg_gemm_hopper &p, int index)
    {
        block = divide(index, p.tap_blocks);
#pragma unroll
        for (int i = 0; i < SPATIAL; i++)
            at[i] = divide(index, p.axes[2 - i].kernel) * int(p.axes[2 - i].dilation);
    }

    FG_DEVICE void advance(const fg_gemm_hopper &p)
    {
        bool carry = ++block == int(p.tap_blocks.value);
        block = carry ? 0 : block;
#pragma unroll
        for (int i = 0; i < SPATIAL; i++) {
            const fg_gemm_axis &axis = p.axes[2 - i];
            at[i] += carry ? int(axis.dilation) : 0;
            carry = at[i] == int(axis.kernel.value) * int(axis.dilation);
            at[i] = carry ? 0 : at[i];
        }
    }
};

FG_DEVICE void copy_input(const fg_gemm_hopper &p, u8 *to, u64 *filled, const Pixel &pixel,
                          const Tap &tap)
{
    if constexpr (X_ACROSS && !TRANSPOSED)
        box_copy_start(to, p.x_map, filled, pixel.image, tap.block * BLOCK,
                       pixel.group * p.group_images);
    else if constexpr (SPATIAL == 0)
        box_copy_start(to, p.x_map, filled, tap.block * BLOCK, pixel.image,
                       pixel.group * p.group_images, p.streams && !TRANSPOSED);
    else
        pixels_copy_start<SPATIAL>(to, p.x_map, filled,
                                   pixel.group * p.group_channels + tap.block * BLOCK, pixel.window,
                                   pixel.image, tap.at);
}

// Transposed, each subtile of rows is a Tap, and the sum runs over the pixels.
FG_DEVICE void produce_input(const fg_gemm_hopper &p, Ring ring)
{
    constexpr int COPIES = X_ACROSS ? TILE_ROWS / 64 : 1;
    for (Index index = blockIdx.x; index < Index(p.work.items); index += gridDim.x) {
        const Item item = item_at(p, index);
        Pixel pixel(p, item.row, item.group);
        Tap taps[COPIES];
#pragma unroll
        for (int subtile = 0; subtile < COPIES; subtile++)
            taps[subtile].seek(p, int(TRANSPOSED ? item.row / 64 + subtile : item.first_block));
        if (index == blockIdx.x)
            wait_for_earlier_launch();
#pragma unroll 1
        for (int i = 0; i < item.blocks; i++, ring.advance()) {
            if constexpr (TRANSPOSED)
                pixel = Pixel(p, (item.first_block + i) * BLOCK, 0);
            u64 *filled = claim(ring, p.x_bytes);
#pragma unroll
            for (int subtile = 0; subtile < COPIES; subtile++) {
                Pixel first = pixel;
                first.image += TRANSPOSED ? 0 : 64 * subtile;
                copy_input(p, ring.data() + subtile * SUBTILE_BYTES, filled, first,
                           taps[TRANSPOSED ? subtile : 0]);
            }
            if constexpr (!TRANSPOSED)
                taps[0].advance(p);
        }
    }
}
