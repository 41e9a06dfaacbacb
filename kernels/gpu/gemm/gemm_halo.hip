// A convolution that keeps its image's size, on mma.sync. Pixels are numbered through the lines and
// images, so a tap is a fixed distance among them. A block of the channels of a tile's pixels, with
// a halo before and after, comes to shared memory once, and every tap reads it there. A lane whose
// tap falls in the padding names zeros instead. Only the weights pass through stages.
//
// Besides what gemm_wave.h needs, the prelude defines:
//   WAVES_DOWN, WAVES_ACROSS   how waves share the tile
//   SLICES                     sets of such waves, which share out each block's steps
//   BLOCK_BYTES, STAGES        one row of a block, and the blocks of weights in shared memory
//   SPATIAL                    how many of the last spatial axes have a window
#include "kernels/gpu/gemm/gemm_moments.h"
#include "kernels/gpu/gemm/gemm_wave.h"

constexpr int WAVES = WAVES_DOWN * WAVES_ACROSS, THREADS = SLICES * WAVES * FG_WAVE;
constexpr int WAVE_ROWS = TILE_ROWS / WAVES_DOWN, WAVE_COLUMNS = TILE_COLUMNS / WAVES_ACROSS;
constexpr int DOWN = WAVE_ROWS / TILE, ACROSS = WAVE_COLUMNS / TILE;
typedef WaveTile<DOWN, ACROSS> Share;
typedef fg_gemm_halo Parameters;

constexpr int CHUNKS = BLOCK_BYTES / 16, BLOCK = CHUNK * CHUNKS, ROWS_TOGETHER = THREADS / CHUNKS;
constexpr int STEPS = BLOCK_BYTES / 32 / SLICES, STAGE_BYTES = TILE_COLUMNS * BLOCK_BYTES;
// Any eight pixels in a row then fall in different banks.
constexpr int PITCH = BLOCK_BYTES + 16;
constexpr int ZEROS = STAGES * STAGE_BYTES, PATCHES = ZEROS + FG_GEMM_HALO_ZEROS;
static_assert(STEPS % 2 == 0 && TILE_COLUMNS % ROWS_TOGETHER == 0, "the solver's tiles are even");

// This thread's part in the copies.
struct Copier {
    const Parameters &p;
    const Item &item;
    const Element *weights;
    int tap = 0, offset; // of the next block of weights
    Index blocks;        // of channels, that have weights still to come

    static FG_DEVICE int row() { return threadIdx.x / CHUNKS; }
    static FG_DEVICE int chunk() { return threadIdx.x % CHUNKS; }

    FG_DEVICE Copier(const Parameters &given, const Item &own)
        : p(given), item(own), offset(int(own.first_block) * BLOCK), blocks(own.blocks)
    {
        const i64 filter = item.group * p.weight_rows + item.column;
        weights = (const Element *)p.weights + filter * p.depth + chunk() * CHUNK;
    }

    FG_DEVICE void start_weights(u8 *stage, int part = 0, int parts = 1) const
    {
        constexpr int COUNT = TILE_COLUMNS / ROWS_TOGETHER;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (i * parts / COUNT == part)
                copy_start(stage + swizzled<BLOCK_BYTES>(row(), chunk()) + i * (THREADS * 16),
                           weights +
                               (Share::filter_in(row() + i * ROWS_TOGETHER) * p.depth + offset),
                           true, blocks > 0);
    }

    FG_DEVICE void advance()
    {
        const bool wraps = ++tap == p.taps;
        offset += p.tap_depth + (wraps ? BLOCK - p.depth : 0);
        blocks -= wraps;
        tap = wraps ? 0 : tap;
    }

    FG_DEVICE void start_patch(Index block, u8 *patch) const
    {
        const Index channel = (item.first_block + block) * BLOCK + chunk() * CHUNK;
        const Element *x = (const Element *)p.x + item.group * p.group_stride + channel;
#pragma unroll 2
        for (int line = row(); line < p.patch_rows; line += ROWS_TOGETHER) {
            const Index pixel = item.row - p.rows_before + line;
            copy_start(patch + line * PITCH + chunk() * 16, x + pixel * Index(p.pixel_stride),
                       is_below(pixel, Index(p.work.rows)) & (channel < Index(p.channels)));
        }
    }
};

// Where a lane reads its operands.
struct Reader {
    int x, w;          // in a patch and a stage
    u32 outside[DOWN]; // a bit for each tap
    int rows[DOWN];    // for the present tap

    FG_DEVICE Reader(const Parameters &p, const Item &item, int row, int column, int slice)
    {
        const int lane = lane_index(), first = slice * STEPS * 2;
        x = (row + lane % TILE) * PITCH + (first + lane / TILE) * 16;
        w = swizzled<BLOCK_BYTES>(column + lane / 16 * 8 + lane % 8, first + lane / 8 % 2);
        Index rest[DOWN];
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
            rest[i] = item.row + row + i * TILE + lane % TILE;
            outside[i] = 0;
        }
        int apart = 1;
#pragma unroll
        for (int a = 2; a >= 3 - SPATIAL; apart *= int(p.axes[a--].kernel.value)) {
            const fg_gemm_axis &axis = p.axes[a];
            Index at[DOWN];
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                at[i] = divide(rest[i], axis.output) - Index(axis.pad);
#pragma unroll 1
            for (int tap = 0; tap < int(axis.kernel.value); tap++)
#pragma unroll
                for (int i = 0; i < DOWN; i++)
                    if (!is_below(at[i] + tap * Index(axis.dilation), axis.input))
                        outside[i] |= p.first_taps[a] << tap * apart;
        }
    }

    // Zeros are read from the banks that the pixel lies in.
    FG_DEVICE void move_to(const Parameters &p, int patch, int tap)
    {
        const int first = patch + x + p.shifts[tap] * PITCH;
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            rows[i] = outside[i] >> tap & 1 ? ZEROS + (first & 112) : first + i * TILE * PITCH;
    }

    FG_DEVICE Share::Operands read(int stage, int step) const
    {
        const u8 *shared = dynamic_shared<u8>();
        Share::Operands operands;
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            operands.a[i][0] = load_matrices(shared + rows[i] + step * 32);
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            operands.b[j][0] =
                load_matrices(shared + stage + (w ^ step * 32) + j * TILE * BLOCK_BYTES);
        return operands;
    }
};

// Each step's operands are read during the step before. The next patch sets out with the first tap
// of this one, and there are taps enough for it to have come by the last.
FG_DEVICE void multiply_tile(const Parameters &p, Copier &copier, Reader &reader, Share &share)
{
    u8 *shared = dynamic_shared<u8>();
    int reading = 0, writing = (STAGES - 1) * STAGE_BYTES;
    int patch = PATCHES, other = PATCHES + p.patch_rows * PITCH;
    Share::Operands operands[2];
    reader.move_to(p, patch, 0);
    wait_for_stages<0>();
    operands[0] = reader.read(0, 0);
#pragma unroll 1
    for (Index block = 0; block < copier.item.blocks; block++) {
        const bool goes_on = block + 1 < copier.item.blocks;
        if (goes_on)
            copier.start_patch(block + 1, shared + other);
#pragma unroll 1
        for (int tap = 1; tap <= p.taps; tap++) {
#pragma unroll
            for (int step = 0; step < STEPS - 1; step++) {
                operands[(step + 1) % 2] = reader.read(reading, step + 1);
                copier.start_weights(shared + writing, step, STEPS - 1);
                share.add(operands[step % 2]);
            }
            close_stage();
            copier.advance();
            reader.move_to(p, tap == p.taps && goes_on ? other : patch, tap == p.taps ? 0 : tap);
            wait_for_stages<STAGES - 2>();
            writing = reading;
            reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
            operands[0] = reader.read(reading, 0);
            share.add(operands[1]);
        }
        const int used = patch;
        patch = other;
        other = used;
    }
}

// The second slice hands its sums to the first.
FG_DEVICE void join_slices(int wave, int slice, Share::Sums &sums)
{
    constexpr int COUNT = Share::ROWS * Share::COLUMNS;
    auto *posted = dynamic_shared<Wide<Element>>() + wave * (COUNT * FG_WAVE) + lane_index() * 4;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT && slice; i += 4)
        store_pack(posted + i * FG_WAVE, four_sums(sums, i));
    __syncthreads();
    if (!slice)
        add_parts(sums, posted, 1);
}

FG_KERNEL(THREADS) gemm_halo(FG_PARAMETERS(Parameters) p)
{
    const i64 index = i64(blockIdx.y) * gridDim.x + blockIdx.x;
    if (index >= p.work.items)
        return wait_for_earlier_launch();
    const Item item = item_at(p.work, Index(index));
    const int wave = threadIdx.x / FG_WAVE % WAVES, slice = threadIdx.x / FG_WAVE / WAVES;
    const int row = wave / WAVES_ACROSS * WAVE_ROWS, column = wave % WAVES_ACROSS * WAVE_COLUMNS;
    u8 *shared = dynamic_shared<u8>();
    if (threadIdx.x < FG_GEMM_HALO_ZEROS / 4)
        ((u32 *)(shared + ZEROS))[threadIdx.x] = 0;

    // Constant weights set out while the launch before is ending.
    Copier copier(p, item);
    if (!p.work.constant_weights)
        wait_for_earlier_launch();
#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; stage++, copier.advance())
        copier.start_weights(shared + stage * STAGE_BYTES);
    Reader reader(p, item, row, column, slice);
    wait_for_earlier_launch();
    copier.start_patch(0, shared + PATCHES);
    close_stage();

    Share share;
    multiply_tile(p, copier, reader, share);
    Share::Sums sums;
    share.gather(sums);
    if constexpr (SLICES > 1)
        join_slices(wave, slice, sums);
    if (slice || !join_shares<WAVES>(p.work, item.tile, item.split, wave, sums))
        return;
    auto row_of = [&](int r) { return item.row + row + Share::row(r); };
    Share::Results epilogue(p.work, item, row_of, column);
    epilogue.prefetch();
    epilogue.finish(sums);
    if constexpr (MEASURES)
        measure_results<M::LANES_ACROSS, Share::RUN>(p.work, item, row_of, column,
                                                     (item.row + row) / WAVE_ROWS, sums);
}
