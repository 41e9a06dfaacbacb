// Lays a constant mask out as the matrix unit holds scores, so that a lane reads its share of a
// tile in one access. A wave writes a tile. The prelude defines Element, ATTENTION_MATH and Entry,
// which is the mask's type.
#include "kernels/gpu/attention/attention_parameters.h"
#include "kernels/gpu/device/space.h"
#include "kernels/gpu/gemm/matrix.h"

FG_KERNEL(THREADS) attention_pack(FG_PARAMETERS(fg_attention_pack) p)
{
    typedef Matrix<Element, ATTENTION_MATH> Unit;
    constexpr int WAVES = THREADS / FG_WAVE;
    wait_for_earlier_launch();
    for (i64 tile = i64(blockIdx.x) * WAVES + threadIdx.x / FG_WAVE; tile < p.space.count;
         tile += i64(gridDim.x) * WAVES) {
        Index at[4];
        locate<3>(Index(tile), p.space, at);
        const Entry *head = (const Entry *)p.mask + at[0] * p.strides[0] + at[1] * p.strides[1];
        Entry *own = (Entry *)p.packed + (tile * FG_WAVE + lane_index()) * SUMS;
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            own[i] = head[least<i64>(at[2] * TILE + Unit::row(i), p.queries - 1) * p.strides[2] +
                          least<i64>(at[3] * TILE + Unit::column(i), p.keys - 1) * p.strides[3]];
    }
}
