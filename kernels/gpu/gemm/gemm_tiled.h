// Convolution as a pipelined matrix product, for every GPU. A work-group computes one tile: blocks
// of its depth pass through stages in shared memory, by asynchronous copies where the target has
// them and through registers otherwise. The loops have no branches, so that a compiler can count
// what is in flight and mix the fetches among the matrix instructions.
//
// Besides what the headers below need, the prelude defines:
//   STAGES     the blocks in shared memory
//   HELD       the blocks on their way through registers
//   PHASED     half of the waves multiply while the other half move data
//   LONG_SUM   sums settle into a second set after every 128 terms
#pragma once

#include "kernels/gpu/gemm/gemm_moments.h"
#include "kernels/gpu/gemm/gemm_operands.h"

constexpr int BLOCK_STEPS = BLOCK / Share::STEP;

// A wave's part of the tile, and its sums.
struct Products {
    int row, column;
    Share share, settled;

    static FG_DEVICE auto operand_at(const u8 *rows)
    {
        return [=](int tile, int line, int first, int k) {
            const u32 byte = (first + k) * sizeof(Element);
            return rows + tile * (TILE * BLOCK_BYTES) + swizzled<BLOCK_BYTES>(line, byte / 16) +
                   byte % 16;
        };
    }
    FG_DEVICE auto x_at(const u8 *stage) const { return operand_at(stage + row * BLOCK_BYTES); }
    FG_DEVICE auto w_at(const u8 *stage) const
    {
        return operand_at(stage + X_BYTES + column * BLOCK_BYTES);
    }

    FG_DEVICE Share::Operands read(const u8 *stage, int step) const
    {
        return Share::read(x_at(stage), w_at(stage), step * Share::STEP);
    }
    FG_DEVICE void add_block(const u8 *stage)
    {
        share.add_products<BLOCK>(x_at(stage), w_at(stage));
    }
    FG_DEVICE void end_block(Index block)
    {
        if (LONG_SUM && block % (128 / BLOCK) == 0)
            settled.settle(share);
    }
};

#if ASYNCHRONOUS
// STAGES - 1 blocks are in flight.
struct Pipeline {
    Input::Transfers x;
    Weights::Transfers w;

    FG_DEVICE void start_weights(const fg_gemm_tiled &p, const Item &item, const Weights &weights)
    {
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++)
            start_block(p, item, weights, i, dynamic_shared<u8>() + i * STAGE_BYTES, w);
    }

    FG_DEVICE void start_input(const fg_gemm_tiled &p, const Item &item, const Input &input)
    {
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) {
            start_block(p, item, input, i, dynamic_shared<u8>() + i * STAGE_BYTES, x);
            close_stage();
        }
    }

    // Where there are registers for it, each step's operands are read during the step before, which
    // for a block's first step also hides the barrier.
    FG_DEVICE void run(const fg_gemm_tiled &p, const Item &item, const Input &input,
                       const Weights &weights, Products &products)
    {
        constexpr bool READS_AHEAD = sizeof(Element) < 4;
        constexpr int PARTS = READS_AHEAD ? BLOCK_STEPS - 1 : 1;
        u8 *ring = dynamic_shared<u8>();
        int reading = 0, writing = (STAGES - 1) * STAGE_BYTES;
        Share::Operands operands[2];
        wait_for_stages<STAGES - 2>();
        if constexpr (READS_AHEAD)
            operands[0] = products.read(ring, 0);
#pragma unroll 1
        for (Index block = 0; block < item.blocks; block++) {
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                if constexpr (READS_AHEAD)
                    operands[(part + 1) % 2] = products.read(ring + reading, part + 1);
                start_block(p, item, input, block + STAGES - 1, ring + writing, x, part, PARTS);
                start_block(p, item, weights, block + STAGES - 1, ring + writing, w, part, PARTS);
                if constexpr (READS_AHEAD)
                    products.share.add(operands[part % 2]);
                else
                    products.add_block(ring + reading);
            }
            close_stage();
            // The next stage is then whole, and no thread still reads this one.
            wait_for_stages<STAGES - 2>();
            writing = reading;
            reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
            if constexpr (READS_AHEAD) {
                operands[0] = products.read(ring + (block + 1 < item.blocks ? reading : 0), 0);
                products.share.add(operands[1]);
            }
            products.end_block(block);
        }
    }
};
#else
// While a block is multiplied from one stage, the next lies in the other, and HELD more are in
// flight. Block b passes through the registers of set b % HELD.
struct Pipeline {
    Input::Transfers x[HELD];
    Weights::Transfers w[HELD];

    FG_DEVICE void start_weights(const fg_gemm_tiled &p, const Item &item, const Weights &weights)
    {
        start_block(p, item, weights, 0, dynamic_shared<u8>(), w[0]);
    }

    FG_DEVICE void start_input(const fg_gemm_tiled &p, const Item &item, const Input &input)
    {
        start_block(p, item, input, 0, dynamic_shared<u8>(), x[0]);
    }

    // Stores a block, or one part of it, and sends its registers for another.
    FG_DEVICE void pass_on(const fg_gemm_tiled &p, const Item &item, const Input &input,
                           const Weights &weights, Index block, int set, u8 *stage, int part = 0,
                           int parts = 1)
    {
        finish_block<Input>(stage, x[set], part, parts);
        finish_block<Weights>(stage, w[set], part, parts);
        start_block(p, item, input, block + HELD, stage, x[set], part, parts);
        start_block(p, item, weights, block + HELD, stage, w[set], part, parts);
        keep_order();
    }

    static FG_DEVICE void add_in_phase(Share &share, const Share::Operands &operands)
    {
        shared_barrier();
        keep_order();
        set_priority<1>();
        share.add(operands);
        set_priority<0>();
        keep_order();
        shared_barrier();
    }

    // Under PHASED each SIMD has one wave of either half. The second half is always a barrier
    // behind, so it reads and stores while the first multiplies, and the other way round.
    FG_DEVICE void run(const fg_gemm_tiled &p, const Item &item, const Input &input,
                       const Weights &weights, Products &products)
    {
        u8 *stages = dynamic_shared<u8>();
        const bool behind = threadIdx.x >= THREADS / 2;
        if constexpr (HELD == 2) {
            keep_order();
            start_block(p, item, input, 1, stages, x[HELD - 1]);
            start_block(p, item, weights, 1, stages, w[HELD - 1]);
            keep_order();
        }
        pass_on(p, item, input, weights, 0, 0, stages);
        shared_barrier();
        if (PHASED && wave_uniform(behind))
            shared_barrier();
        auto take_block = [&](Index block, int parity) {
            u8 *stage = stages + parity * STAGE_BYTES, *other = stages + !parity * STAGE_BYTES;
            const int set = HELD == 2 ? !parity : 0;
            if constexpr (M::DEPTH > 4) {
#pragma unroll
                for (int step = 0; step < BLOCK_STEPS; step++) {
                    const Share::Operands operands = products.read(stage, step);
                    pass_on(p, item, input, weights, block + 1, set, other, step, BLOCK_STEPS);
                    if constexpr (PHASED)
                        add_in_phase(products.share, operands);
                    else
                        products.share.add(operands);
                }
            } else {
                pass_on(p, item, input, weights, block + 1, set, other);
                products.add_block(stage);
            }
            if constexpr (!PHASED) {
                keep_order();
                shared_barrier();
            }
            products.end_block(block);
        };
        // A second way out of the loop would make AMD's compiler wait for both sets at once.
        Index block = 0;
#pragma unroll 1
        for (; block + HELD <= item.blocks; block += HELD) {
            take_block(block, HELD == 2 ? 0 : int(block) % 2);
            if constexpr (HELD == 2)
                take_block(block + 1, 1);
        }
        if (PHASED && !wave_uniform(behind))
            shared_barrier();
        if (HELD == 2 && block < item.blocks)
            products.add_block(stages);
    }
};
#endif

// pixel(row) gives the result that a row of the product stands for, or one past the last.
template <class Pixel>
FG_DEVICE void compute_item(const fg_gemm_tiled &p, const Item &item, Pixel pixel)
{
    const int wave = threadIdx.x / FG_WAVE;
    Products products = {wave / WAVES_ACROSS * WAVE_ROWS, wave % WAVES_ACROSS * WAVE_COLUMNS};
    Pipeline pipeline;
    // Constant weights set out while the launch before is ending.
    const Weights weights(p, item);
    if (!p.work.constant_weights)
        wait_for_earlier_launch();
    pipeline.start_weights(p, item, weights);
    const Input input(p, item, pixel);
    wait_for_earlier_launch();
    pipeline.start_input(p, item, input);

    Share::Sums sums;
    auto sum_and_join = [&] {
        pipeline.run(p, item, input, weights, products);
        if constexpr (LONG_SUM)
            products.share.settle(products.settled);
        products.share.gather(sums);
        return join_shares<WAVES>(p.work, item.tile, item.split, wave, sums);
    };
    // With few sums there are registers for the epilogue's operands to come during the loop. With
    // many rows there are too few for all their addresses at once.
    constexpr bool PREFETCHES = Share::ROWS * Share::COLUMNS <= 32 && Share::ROWS <= 4;
    constexpr int ROWS = Share::ROWS % 8 ? Share::ROWS : 8;
    constexpr int AHEAD = ASYNCHRONOUS && Share::ROWS * Share::COLUMNS > 64 ? 64 : 32;
    if (!PREFETCHES && !sum_and_join())
        return;
#pragma unroll
    for (int first = 0; first < Share::ROWS; first += ROWS) {
        auto row_of = [&](int r) { return pixel(item.row + products.row + Share::row(first + r)); };
        Epilogue<ROWS, Share::COLUMNS, M::LANES_ACROSS, Share::RUN, AHEAD> epilogue(
            p.work, item, row_of, products.column);
        epilogue.prefetch();
        if (PREFETCHES && !sum_and_join())
            return;
        epilogue.finish((Wide<Element>(&)[ROWS][Share::COLUMNS])sums[first]);
        keep_order();
    }
    if constexpr (MEASURES)
        measure_results<M::LANES_ACROSS, Share::RUN>(
            p.work, item, [&](int r) { return item.row + products.row + Share::row(r); },
            products.column, (item.row + products.row) / WAVE_ROWS, sums);
}
