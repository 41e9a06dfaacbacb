// Models kernels/gpu/attention/ptx_attention_hopper.h, after the PTX manual.
#pragma once

#include "kernels/gpu/gemm/ptx_hopper.h"
#include "kernels/gpu/gemm/ptx_wgmma.h"

FG_DEVICE void head_copy_start(void *to, const void *map, u64 *barrier, int x, int y, int z, int w)
{
    simulator::BoxCopy copy(to, map, false, 4);
    for (int row = 0; row < copy.map.box[1]; row++) {
        const i64 at[] = {x, i64(y) + row, z, w};
        copy.copy_row(at);
    }
    copy.complete(barrier);
}

FG_DEVICE void turn_wait(int warpgroup) { fg_simulator_barrier(1 + warpgroup, 256); }
FG_DEVICE void turn_give(int warpgroup) { fg_simulator_arrive(1 + warpgroup, 256); }

FG_DEVICE void scores_start(f32 *sums, u64 a, u64 b, int adds)
{
    product_start<Element, KEYS, false>(sums, a, b, adds);
}

FG_DEVICE void values_start(f32 *sums, Pack<u32, 4> a, u64 b, int adds)
{
    simulator::Backlog<simulator::Product, 1>::own().add(
        {simulator::element_of<Element>, SLICE, adds != 0, {false, true}, sums, 0, b, a});
}
