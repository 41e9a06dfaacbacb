// Depthwise convolution, and groups of few channels, by plain multiply-add from registers.
//
// A thread computes ROWS x COLUMNS pixels of WIDTH output channels, which lie in one group or make
// up GROUPS whole ones. It takes the filter in unrolled blocks of BLOCK_H x BLOCK_W taps and
// BLOCK_C channels, most often a single block, and reads each input of a block once. Neighbouring
// threads lie along INNER and share their halos through the cache. W is [tap][channel][output
// channel].
#include "kernels/gpu/device/space.h"
#include "kernels/gpu/grouped/grouped_parameters.h"
#include "kernels/gpu/grouped/reach.h"

typedef fg_sliding_parameters Parameters;
typedef Slot<0>::Type Input;
typedef Slot<1>::Type Weight;
typedef Wide<Input> Sum;
typedef Sum Sums[ROWS][COLUMNS][WIDTH];
typedef Reach<ROWS, BLOCK_H, STRIDE_H, DILATION_H> Down;
typedef Reach<COLUMNS, BLOCK_W, STRIDE_W, DILATION_W> Across;

constexpr int INPUTS = GROUPS * BLOCK_C;
constexpr int INPUT_PACK = access_width<0, AXIS_C, INPUTS>;
constexpr int WEIGHT_PACK = access_width<1, AXIS_C, WIDTH>;

struct Block {
    const Input *image;    // at the block's first channel, plane and column
    const Weight *weights; // at its first tap and channel
    Index top, left;
};

typedef Sealed<Input, INPUT_PACK> InputRow[Across::count][INPUTS / INPUT_PACK];

FG_DEVICE void read_row(const Parameters &p, const Block &block, int row, InputRow &inputs)
{
    const Index y = block.top + Index(Down::distance(row));
    const bool row_inside = is_below(y, p.window.input[1]);
    const Input *line = block.image + (row_inside ? y : 0) * stride_of<0>(p.tensors, AXIS_H);
#pragma unroll
    for (int column = 0; column < Across::count; column++) {
        const bool column_inside =
            is_below(block.left + Index(Across::distance(column)), p.window.input[2]);
        const Input *pixel = line + Across::distance(column) * PIXEL_STRIDE;
#pragma unroll
        for (int i = 0; i < INPUTS / INPUT_PACK; i++)
            inputs[column][i] =
                load_or_zero<INPUT_PACK>(pixel + i * INPUT_PACK * stride_of<0>(p.tensors, AXIS_C),
                                         row_inside && column_inside);
    }
}

// Adds one row of taps, applied to one row of inputs, to one row of sums.
FG_DEVICE void add_row(const Weight *weights, const InputRow &inputs, Sum (&sums)[COLUMNS][WIDTH])
{
#pragma unroll
    for (int step = 0; step < BLOCK_W * BLOCK_C; step++) {
        const int tap = step / BLOCK_C, channel = step % BLOCK_C;
        const Weight *from = weights + tap * i64(TAP_STRIDE) + channel * i64(CHANNEL_STRIDE);
#pragma unroll
        for (int first = 0; first < WIDTH; first += WEIGHT_PACK) {
            const Pack<Weight, WEIGHT_PACK> pack = load_pack<WEIGHT_PACK>(from + first);
#pragma unroll
            for (int column = 0; column < COLUMNS; column++) {
#pragma unroll
                for (int i = 0; i < WEIGHT_PACK; i++) {
                    const int input = (first + i) / (WIDTH / GROUPS) * BLOCK_C + channel;
                    const Input x = inputs[Across::input(column, tap)][input / INPUT_PACK]
                                        .open()
                                        .at[input % INPUT_PACK];
                    sums[column][first + i] += widen(x) * widen(pack.at[i]);
                }
            }
        }
    }
}

FG_DEVICE void add_block(const Parameters &p, const Block &block, Sums &sums)
{
    InputRow inputs[Down::count];
#pragma unroll
    for (int row = 0; row < Down::count; row++)
        read_row(p, block, row, inputs[row]);
#pragma unroll
    for (int tap = 0; tap < BLOCK_H; tap++)
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            add_row(block.weights + tap * i64(TAP_ROW_STRIDE), inputs[Down::input(row, tap)],
                    sums[row]);
}

FG_DEVICE void convolve(const Parameters &p, const Index (&at)[WINDOW_RANK], Sums &sums)
{
    const fg_gpu_window &window = p.window;
    Index group = at[AXIS_C];
    divide(group, p.filters);
    const Index planes = ONE_BLOCK ? 1 : Index(window.kernel[0]);
    const Index height = ONE_BLOCK ? 1 : Index(window.kernel[1]);
    const Index width = ONE_BLOCK ? 1 : Index(window.kernel[2]);
    const Index channels = ONE_BLOCK ? 1 : Index(p.channels);
    for (Index d = 0; d < planes; d++) {
        const Index z = at[AXIS_D] * Index(window.stride[0]) + d * Index(window.dilation[0]) -
                        Index(window.pad[0]);
        if (!is_below(z, window.input[0]))
            continue;
        for (Index h = 0; h < height; h += BLOCK_H) {
            for (Index w = 0; w < width; w += BLOCK_W) {
                for (Index c = 0; c < channels; c += BLOCK_C) {
                    const Index image[] = {at[AXIS_N], group * Index(p.channels) + c, z};
                    const Index tap[] = {c, at[AXIS_C], d, h, w};
                    const Index top = at[AXIS_H] * STRIDE_H + h * DILATION_H - Index(window.pad[1]);
                    const Index left =
                        at[AXIS_W] * STRIDE_W + w * DILATION_W - Index(window.pad[2]);
                    add_block(p,
                              {address<0>(p.tensors, image) + i64(left) * PIXEL_STRIDE,
                               address<1>(p.tensors, tap), ONE_BLOCK ? top : afresh(top), left},
                              sums);
                }
            }
        }
    }
}

// What the epilogue reads that is the same for every pixel, such as a scale and a shift.
constexpr unsigned PER_CHANNEL = still_slots<After::loads, 1 << AXIS_H | 1 << AXIS_W>;

FG_DEVICE void write_along_channels(const Parameters &p, const Index (&corner)[WINDOW_RANK],
                                    const ValuesOf<After, WIDTH> &per_channel, const Sums &sums)
{
    const int rows = count_before(p.space.shape[AXIS_H], corner[AXIS_H], ROWS);
    const int columns = count_before(p.space.shape[AXIS_W], corner[AXIS_W], COLUMNS);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) {
            if (row >= rows || column >= columns)
                continue;
            const Index at[] = {corner[AXIS_N], corner[AXIS_C], corner[AXIS_D],
                                corner[AXIS_H] + row, corner[AXIS_W] + column};
            finish<After, PER_CHANNEL, AXIS_C>(p.tensors, at, per_channel, sums[row][column]);
        }
    }
}

FG_DEVICE void write_along_rows(const Parameters &p, const Index (&corner)[WINDOW_RANK],
                                const Sums &sums)
{
    const int rows = count_before(p.space.shape[AXIS_H], corner[AXIS_H], ROWS);
    const int columns = count_before(p.space.shape[AXIS_W], corner[AXIS_W], COLUMNS);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        Index at[] = {corner[AXIS_N], corner[AXIS_C] + i, corner[AXIS_D], corner[AXIS_H],
                      corner[AXIS_W]};
        ValuesOf<After, COLUMNS> per_channel;
        load<PER_CHANNEL, AXIS_W>(p.tensors, at, per_channel);
#pragma unroll
        for (int row = 0; row < ROWS; row++, at[AXIS_H]++) {
            Sum line[COLUMNS];
#pragma unroll
            for (int column = 0; column < COLUMNS; column++)
                line[column] = sums[row][column][i];
            if (row < rows)
                finish<After, PER_CHANNEL, AXIS_W>(p.tensors, at, per_channel, line, columns);
        }
    }
}

FG_RESIDENT_KERNEL(THREADS, RESIDENT) KERNEL(FG_PARAMETERS(Parameters) p)
{
    const Index last = Index(p.space.count) - 1;
    for (Index group = blockIdx.x; group <= last / THREADS; group += gridDim.x) {
        const Index piece = group * THREADS + threadIdx.x;
        Index corner[WINDOW_RANK];
        locate<INNER>(least(piece, last), p.space, corner);
        corner[AXIS_C] *= WIDTH;
        corner[AXIS_H] *= ROWS;
        corner[AXIS_W] *= COLUMNS;
        wait_for_earlier_launch();
        if (piece > last)
            return;
        ValuesOf<After, WIDTH> per_channel;
        load<PER_CHANNEL, AXIS_C>(p.tensors, corner, per_channel);
        Sums sums = {};
        convolve(p, corner, sums);
        if (RESULT_AXIS == AXIS_C)
            write_along_channels(p, corner, per_channel, sums);
        else
            write_along_rows(p, corner, sums);
        if (ONE_TURN)
            return;
    }
}
