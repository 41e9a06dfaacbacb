// Copies one constant of a chain into each chunk's weights, with zeros past its ends.
// The prelude defines the types Element, From and To.
#include "kernels/gpu/chain/chain_parameters.h"
#include "kernels/gpu/chain/chain_tiles.h"
#include "kernels/gpu/gemm/gemm_layout.h"

FG_KERNEL(THREADS) chain_pack(FG_PARAMETERS(fg_chain_pack_parameters) p)
{
    __shared__ int lines[TILE];
    if (threadIdx.x < FG_WAVE && lane_pixel(0) == 0)
        for (int c = 0; c < RUN; c++)
            lines[first_in_run() + c] = line(c);
    __syncthreads();
    wait_for_earlier_launch();
    for (int chunk = blockIdx.x; chunk < p.chunks; chunk += gridDim.x) {
        To *to = (To *)((u8 *)p.to + chunk * p.chunk_bytes);
        for (int i = threadIdx.x; i < p.rows * p.columns; i += THREADS) {
            const int row = i / p.columns, column = i % p.columns;
            const int own = p.channels_down ? row : column, channel = chunk * p.chunk + own;
            int rest = p.channels_down ? column : row;
            i64 offset = channel * p.channel_stride;
#pragma unroll
            for (int axis = 2; axis >= 0; axis--) {
                offset += rest % p.sizes[axis] * p.strides[axis];
                rest /= p.sizes[axis];
            }
            const bool inside = own < p.chunk && channel < p.channels && !rest;
            int place =
                (p.for_matrix ? row / TILE * TILE + lines[row % TILE] : row) * p.columns + column;
            if (p.for_warpgroups) {
                const int k = filter_in_column<4, 2>(column, 8);
                place = k / 64 * 64 * p.rows + k % 8 +
                        swizzled<128>(filter_in_column<4, 2>(row, 8), k % 64 / 8) / 2;
            }
            to[place] = narrow<To>(inside ? widen(((const From *)p.from)[offset]) : 0.0f);
        }
    }
}
