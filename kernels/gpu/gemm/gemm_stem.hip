// Convolution over a few channels, as at the start of a network, with or without a maximum pooling
// after it. A work-group keeps its weights in shared memory and works through many tiles. It reads
// the patch of x under a tile, from any layout, with channels innermost. One row of a window is
// then contiguous, so the matrix units read every window straight from the patch.
//
// Besides what gemm_results.h and gemm_wave.h need, the prelude defines RESIDENT, CHANNELS, and:
//   PIXEL_CHANNELS             channels with their padding, so that windows start on 16 bytes
//   KERNEL_*, STRIDE_*         the convolution's window, along HEIGHT and WIDTH
//   POOLED, POOL_*, STEP_*     whether there is a pooling, and its window; 1 if there is none
//   RESULTS_DOWN, RESULTS_ACROSS   a tile's results, after pooling
//   WGMMA                      the waves multiply together, and read the weights in place
#include "kernels/gpu/gemm/gemm_wave.h"
#if WGMMA
#include "kernels/gpu/gemm/warpgroup.h"
#endif

constexpr int WAVES = 4, THREADS = WAVES * FG_WAVE, WAVE_ROWS = TILE_ROWS / WAVES;
typedef WaveTile<WAVE_ROWS / TILE, TILE_COLUMNS / TILE> Share;
typedef Pack<Element, CHUNK> Chunk;

// The convolution's pixels in a tile.
constexpr int LINES = (RESULTS_DOWN - 1) * STEP_HEIGHT + POOL_HEIGHT;
constexpr int WIDTH = (RESULTS_ACROSS - 1) * STEP_WIDTH + POOL_WIDTH;

// All in chunks of 16 bytes.
constexpr int WINDOW = (KERNEL_WIDTH * PIXEL_CHANNELS + CHUNK - 1) / CHUNK;
constexpr int DEPTH = KERNEL_HEIGHT * WINDOW;
constexpr int DEPTH_UNIT = (Share::STEP + CHUNK - 1) / CHUNK;
constexpr int PADDED_DEPTH = (DEPTH + DEPTH_UNIT - 1) / DEPTH_UNIT * DEPTH_UNIT;
// The patch's lines are dealt into a plane for each phase of the stride, and padded so that a
// tile's pixels pass through the banks at an even pace from one line to the next.
constexpr int PIXEL_PITCH = STRIDE_WIDTH * PIXEL_CHANNELS / CHUNK;
constexpr int LINE_CHUNKS = (WIDTH - 1) * PIXEL_PITCH + WINDOW;
constexpr int LINE_PITCH = LINE_CHUNKS + (WIDTH % 8 ? (PIXEL_PITCH - WINDOW) & 7 : 0);
constexpr int PLANE = (LINES + (KERNEL_HEIGHT - 1) / STRIDE_HEIGHT) * LINE_PITCH;

// A window's last chunk may take in pixels past its end. Their weights are zero, but a NaN there
// must not reach the result, so that chunk is read from a second patch that has them cleared.
constexpr int TAIL = KERNEL_WIDTH * PIXEL_CHANNELS % CHUNK;

constexpr int RESULT = first_slot<After::stores>;
typedef Slot<RESULT>::Type Result;
// A byte waits for the pooling as an f16 that rises with it, of which two compare at once.
typedef Choose<sizeof(Result) == 1, f16, Result>::Type Unpooled;
constexpr int BYTE_BIAS = 0x6500;

struct Memory {
    u8 weights[(DEPTH + 3) / 4][TILE_COLUMNS * 64]; // swizzled rows of four chunks
    Chunk zeros;
    union {
        Chunk patches[(TAIL ? 2 : 1) * STRIDE_HEIGHT * PLANE];
        Unpooled unpooled[POOLED ? TILE_ROWS : 1][TILE_COLUMNS + 16 / sizeof(Unpooled)];
    };

    FG_DEVICE Element *weights_at(int tile, int column, u32 chunk)
    {
        return (Element *)(weights[chunk / 4] + tile * (TILE * 64) +
                           swizzled<64>(column, chunk % 4));
    }
};

FG_DEVICE int line_start(u32 line)
{
    return line % STRIDE_HEIGHT * PLANE + line / STRIDE_HEIGHT * LINE_PITCH;
}

// Where a tile's first result lies.
struct Corner {
    Index image, top, left;

    FG_DEVICE Corner(const fg_gemm_stem &p, Index tile) : image(tile)
    {
        left = divide(image, p.tiles_across) * RESULTS_ACROSS;
        top = divide(image, p.tiles_down) * RESULTS_DOWN;
    }

    // The convolution's first pixel.
    FG_DEVICE Index first_line(const fg_gemm_stem &p) const
    {
        return top * STEP_HEIGHT - Index(p.pool_top);
    }
    FG_DEVICE Index first_pixel(const fg_gemm_stem &p) const
    {
        return left * STEP_WIDTH - Index(p.pool_left);
    }

    // The row of the epilogue's space for one of the tile's results, or one past them all.
    FG_DEVICE Index row(const fg_gemm_stem &p, u32 result) const
    {
        const Index y = top + Index(result / RESULTS_ACROSS),
                    x = left + Index(result % RESULTS_ACROSS);
        const Index height = Index(p.result_height), width = Index(p.result_width);
        const bool inside = result < RESULTS_DOWN * RESULTS_ACROSS && y < height && x < width;
        return inside ? (image * height + y) * width + x : Index(p.work.rows);
    }
};

// This thread's share of a patch, on its way to shared memory: the same chunks of several lines.
struct Patch {
    static constexpr int HEIGHT = (LINES - 1) * STRIDE_HEIGHT + KERNEL_HEIGHT;
    static constexpr int ACROSS = LINE_CHUNKS < THREADS ? LINE_CHUNKS : THREADS,
                         DOWN = THREADS / ACROSS;
    static constexpr int PLACES = (LINE_CHUNKS + ACROSS - 1) / ACROSS,
                         ROUNDS = (HEIGHT + DOWN - 1) / DOWN;
    typedef Bits<sizeof(Element)>::Type Raw;
    // Places outside x read its first line or pixel, which spares branches, and are cleared later.
    Raw elements[PLACES][ROUNDS][CHUNK];
    u32 lines_inside, pixels_inside[PLACES]; // a bit for each

    static FG_DEVICE u32 chunk(int place) { return place * ACROSS + threadIdx.x % ACROSS; }
    static FG_DEVICE u32 line(int round) { return round * DOWN + threadIdx.x / ACROSS; }
    static FG_DEVICE bool has(int place, int round)
    {
        return threadIdx.x < DOWN * ACROSS && chunk(place) < LINE_CHUNKS && line(round) < HEIGHT;
    }

    FG_DEVICE void fetch(const fg_gemm_stem &p, const Corner &corner)
    {
        const Index top = corner.first_line(p) * STRIDE_HEIGHT - Index(p.pad_top);
        const Index left = corner.first_pixel(p) * STRIDE_WIDTH - Index(p.pad_left);
        const Raw *image = (const Raw *)p.x + corner.image * p.image_stride;
        Index lines[ROUNDS];
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const Index y = top + Index(line(round));
            const bool inside = is_below(y, Index(p.height));
            lines_inside = (round ? lines_inside : 0) | u32(inside) << round;
            lines[round] = (inside ? y : 0) * Index(p.line_stride);
        }
#pragma unroll
        for (int i = 0; i < PLACES * CHUNK; i++) {
            const int place = i / CHUNK, pixel = i % CHUNK / PIXEL_CHANNELS,
                      channel = i % PIXEL_CHANNELS;
            const Index x = left + Index(chunk(place) * (CHUNK / PIXEL_CHANNELS)) + pixel;
            if (channel >= CHANNELS)
                continue;
            const bool inside = is_below(x, Index(p.width));
            pixels_inside[place] = (i % CHUNK ? pixels_inside[place] : 0) | u32(inside) << pixel;
            const Index offset =
                (inside ? x : 0) * Index(p.pixel_stride) + channel * Index(p.channel_stride);
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                elements[place][round][i % CHUNK] = image[lines[round] + offset];
        }
    }

    FG_DEVICE void deliver(Memory &memory) const
    {
#pragma unroll
        for (int i = 0; i < PLACES * ROUNDS; i++) {
            const int place = i / ROUNDS, round = i % ROUNDS;
            const int at = line_start(line(round)) + chunk(place);
            const u32 pixels = lines_inside >> round & 1 ? pixels_inside[place] : 0;
            Chunk whole, cleared = {};
#pragma unroll
            for (int j = 0; j < CHUNK; j++) {
                const bool inside =
                    j % PIXEL_CHANNELS < CHANNELS && (pixels >> j / PIXEL_CHANNELS & 1);
                whole.at[j] = bit_cast<Element>(inside ? elements[place][round][j] : Raw{});
                if (j < TAIL)
                    cleared.at[j] = whole.at[j];
            }
            if (!has(place, round))
                continue;
            store_pack(memory.patches[at].at, whole);
            if constexpr (TAIL != 0)
                store_pack(memory.patches[STRIDE_HEIGHT * PLANE + at].at, cleared);
        }
    }
};

FG_DEVICE void load_weights(const fg_gemm_stem &p, Index first_column, Memory &memory)
{
    const Element *weights = (const Element *)p.weights + i64(first_column) * (DEPTH * CHUNK);
#pragma unroll 4
    for (u32 i = threadIdx.x; i < TILE_COLUMNS * PADDED_DEPTH; i += THREADS) {
        const u32 column = i / PADDED_DEPTH, k = i % PADDED_DEPTH;
        const Element *from = weights + (Share::filter_in(column) * DEPTH + k) * CHUNK;
#if FG_HAS(FG_ASYNC_COPY)
        copy_start(memory.weights_at(0, column, k), k < DEPTH ? from : weights, k < DEPTH);
#else
        store_pack(memory.weights_at(0, column, k), k < DEPTH ? load_pack<CHUNK>(from) : Chunk{});
#endif
    }
    if (threadIdx.x == 0)
        store_pack(memory.zeros.at, Chunk{});
    close_stage();
}

// From a window's start to one of its chunks.
FG_DEVICE int chunk_offset(u32 chunk)
{
    const u32 across = chunk % WINDOW;
    return line_start(chunk / WINDOW) + across +
           (TAIL && across == WINDOW - 1 ? STRIDE_HEIGHT * PLANE : 0);
}

FG_DEVICE void multiply_tile(Memory &memory, int first_row, Share::Sums &sums)
{
    // Most steps differ by a constant alone in this form, so a few registers hold every address.
    auto x_at = [&](int tile, int row, u32 first, u32 k) {
        const u32 pixel = least(first_row + tile * TILE + row, LINES * WIDTH - 1);
        int at = pixel / WIDTH * LINE_PITCH + pixel % WIDTH * PIXEL_PITCH;
#pragma unroll
        for (int i = 1; i < M::DEPTH / CHUNK; i++)
            at +=
                k / CHUNK == i ? chunk_offset(first / CHUNK + i) - chunk_offset(first / CHUNK) : 0;
        const bool padding = first + M::DEPTH > DEPTH * CHUNK && first + k >= DEPTH * CHUNK;
        const Chunk *chunk =
            padding ? &memory.zeros : memory.patches + at + chunk_offset(first / CHUNK);
        return chunk->at + (first + k) % CHUNK;
    };
#if WGMMA
    constexpr int DOWN = WAVE_ROWS / TILE, COUNT = Share::ROWS * Share::COLUMNS;
    const u64 weights = describe_rows<64>(shared_address(memory.weights));
    f32 held[COUNT] = {};
#pragma unroll
    for (int chunk = 0; chunk < PADDED_DEPTH; chunk += 2) {
        M::A a[DOWN];
#pragma unroll
        for (int tile = 0; tile < DOWN; tile++)
            a[tile] = M::load_a([&](int row, int k) { return x_at(tile, row, chunk * CHUNK, k); });
        products_fence();
#pragma unroll
        for (int tile = 0; tile < DOWN; tile++)
            held_product_start<Element, TILE_COLUMNS>(
                held + tile * (COUNT / DOWN), a[tile],
                weights + chunk / 4 * TILE_COLUMNS * 4 + chunk % 4, chunk > 0);
        products_commit();
        products_wait<1>();
    }
    products_wait<0>();
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        pin(held[i]);
        sum_at(sums, i) = held[i];
    }
#else
    // Compilers fetch an unrolled loop's operands early, and only small ones leave room for that.
    constexpr bool UNROLLS = sizeof(M::A) <= 16 && FG_MATRIX != FG_MATRIX_WMMA12;
    Share share;
    share.add_products<PADDED_DEPTH * CHUNK, UNROLLS>(
        x_at, [&](int tile, int column, u32 first, u32 k) {
            return memory.weights_at(tile, column, (first + k) / CHUNK) + (first + k) % CHUNK;
        });
    share.gather(sums);
#endif
}

#if POOLED
template <class To, class From> FG_DEVICE To carry(From x)
{
    if constexpr (same_type<To, From>)
        return x;
    else if constexpr (sizeof(From) == 1)
        return {(unsigned short)(x + BYTE_BIAS)};
    else
        return To(x.bits);
}

template <class Expr, int V, class Sum>
FG_DEVICE Pack<Unpooled, V> finish_run(ValuesOf<Expr, V> &values, const Sum *sums)
{
#if WGMMA
    if constexpr (Expr::rounds && V % 4 == 0) {
        f32 unrounded[V];
        Pack<u32, V / 2> pairs;
#pragma unroll
        for (int i = 0; i < V; i++)
            unrounded[i] = Expr::apply(values, i, sums[i], 0);
#pragma unroll
        for (int i = 0; i < V / 2; i++)
            pairs.at[i] = widen_bytes(round_to_bytes(unrounded + i / 2 * 4), i % 2, BYTE_BIAS >> 8);
        return bit_cast<Pack<Unpooled, V>>(pairs);
    }
#endif
    Pack<Unpooled, V> results;
#pragma unroll
    for (int i = 0; i < V; i++) {
        Expr::apply(values, i, sums[i], 0);
        results.at[i] = carry<Unpooled>(slot<RESULT>(values)[i]);
    }
    return results;
}

// Runs the epilogue, which reads nothing but the filters' values, into shared memory.
FG_DEVICE void keep_unpooled(const fg_gemm_stem &p, Index first_column, int first_row,
                             const Share::Sums &sums, Memory &memory)
{
    constexpr int V = Share::RUN;
#pragma unroll
    for (int step = 0; step < Share::COLUMNS / V; step++) {
        const int column = (step * M::LANES_ACROSS + lane_index() % M::LANES_ACROSS) * V;
        const Index filters = Index(p.work.filters), filter = first_column + column;
        const Index at[RANK] = {0, filter < filters ? filter : 0};
        ValuesOf<After, V> values;
        load<After::loads, AXIS_C>(p.work.tensors, at, values,
                                   RESULT_RUN >= V ? V
                                                   : int(least<Index>(V, filters - at[AXIS_C])));
#pragma unroll
        for (int r = 0; r < Share::ROWS; r++) {
            store_pack(memory.unpooled[first_row + Share::row(r)] + column,
                       finish_run<After, V>(values, sums[r] + step * V));
        }
    }
}

template <class T, int N> FG_DEVICE Pack<T, N> maxima(Pack<T, N> a, const Pack<T, N> &b)
{
#if FG_MATRIX == FG_MATRIX_MMA
    if constexpr (sizeof(T) == 2) {
        auto pairs = bit_cast<Pack<u32, N / 2>>(a);
#pragma unroll
        for (int i = 0; i < N / 2; i++)
            pairs.at[i] = pair_maxima<T>(pairs.at[i], bit_cast<Pack<u32, N / 2>>(b).at[i]);
        return bit_cast<Pack<T, N>>(pairs);
    }
#endif
#pragma unroll
    for (int i = 0; i < N; i++)
        a.at[i] = narrow<T>(maximum(widen(a.at[i]), widen(b.at[i])));
    return a;
}

// A tap in the padding repeats the nearest pixel, which is in the same window.
FG_DEVICE void pool(const fg_gemm_stem &p, const Corner &corner, Index first_column, Memory &memory)
{
    constexpr int V = 16 / sizeof(Unpooled), RUNS = TILE_COLUMNS / V;
    constexpr int TOGETHER = THREADS / RUNS,
                  ROUNDS = (RESULTS_DOWN * RESULTS_ACROSS + TOGETHER - 1) / TOGETHER;
    // The tile's lines and pixels that lie in the convolution's result.
    const Index top = corner.first_line(p), left = corner.first_pixel(p);
    const int lowest_y = int(greatest<Index>(-top, 0)),
              highest_y = int(least<Index>(Index(p.unpooled_height) - top, LINES)) - 1;
    const int lowest_x = int(greatest<Index>(-left, 0)),
              highest_x = int(least<Index>(Index(p.unpooled_width) - left, WIDTH)) - 1;
    const int column = threadIdx.x % RUNS * V;
    const int count = int(least<Index>(V, Index(p.work.filters) - first_column - column));
    constexpr int UNROLLED = POOL_HEIGHT * POOL_WIDTH * ROUNDS <= 40 ? ROUNDS : 1;
#pragma unroll UNROLLED
    for (int round = 0; round < ROUNDS; round++) {
        const u32 result = round * TOGETHER + threadIdx.x / RUNS;
        Pack<Unpooled, V> most;
#pragma unroll
        for (int tap = 0; tap < POOL_HEIGHT * POOL_WIDTH; tap++) {
            int y = result / RESULTS_ACROSS * STEP_HEIGHT + tap / POOL_WIDTH;
            int x = result % RESULTS_ACROSS * STEP_WIDTH + tap % POOL_WIDTH;
            y = least(greatest(y, lowest_y), highest_y);
            x = least(greatest(x, lowest_x), highest_x);
            const auto pack = load_pack<V>(memory.unpooled[y * WIDTH + x] + column);
            most = tap ? maxima(most, pack) : pack;
        }
        const Index row = corner.row(p, result);
        if (row == Index(p.work.rows) || count <= 0)
            continue;
        Values<After::stores, V> results;
#pragma unroll
        for (int i = 0; i < V; i++)
            slot<RESULT>(results)[i] = carry<Result>(most.at[i]);
        Index at[RANK];
        locate_row(p.work, row, at);
        at[AXIS_C] = first_column + column;
        store<After::stores, AXIS_C>(p.work.tensors, at, results, RESULT_RUN >= V ? V : count);
    }
}
#endif

// Each patch is fetched while the tile before it is finished.
FG_RESIDENT_KERNEL(THREADS, RESIDENT) gemm_stem(FG_PARAMETERS(fg_gemm_stem) p)
{
#if WGMMA
    Memory &memory = *(Memory *)aligned_shared<512>();
#else
    Memory &memory = *dynamic_shared<Memory>();
#endif
    const Item item = {0, 0, 0, Index(blockIdx.y) * TILE_COLUMNS};
    const int first_row = threadIdx.x / FG_WAVE * WAVE_ROWS;
    if (!p.work.constant_weights)
        wait_for_earlier_launch();
    load_weights(p, item.column, memory);
    wait_for_earlier_launch();
    Patch patch;
    patch.fetch(p, Corner(p, blockIdx.x));
    wait_for_stages<0>();
#if WGMMA
    writes_publish();
#endif
    for (Index tile = blockIdx.x;; tile += gridDim.x) {
        const Corner corner(p, tile);
        const bool last = Index(p.tiles) - tile <= Index(gridDim.x);
        patch.deliver(memory);
        __syncthreads();
        Share::Sums sums;
        multiply_tile(memory, first_row, sums);
#if POOLED
        __syncthreads();
        keep_unpooled(p, item.column, first_row, sums, memory);
        if (!last)
            patch.fetch(p, Corner(p, tile + gridDim.x));
        __syncthreads();
        pool(p, corner, item.column, memory);
#else
        auto row_of = [&](int r) { return corner.row(p, first_row + Share::row(r)); };
        Share::Results epilogue(p.work, item, row_of, 0);
        epilogue.prefetch();
        if (!last)
            patch.fetch(p, Corner(p, tile + gridDim.x));
        epilogue.finish(sums);
#endif
        if (last)
            return;
        __syncthreads();
    }
}
