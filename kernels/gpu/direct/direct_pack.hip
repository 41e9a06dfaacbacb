// Lays constant weights out for direct.hip, a work-group to a stage.
#include "kernels/gpu/direct/direct_weights.h"

FG_KERNEL(THREADS) direct_pack(FG_PARAMETERS(Parameters) p)
{
    wait_for_earlier_launch();
    Index number = piece_number();
    if (number >= Index(p.pieces))
        return;
    Weight *to = (Weight *)p.packed + i64(number) * STAGE_WEIGHTS;
    const Stage stage(p, divide(number, p.stages));
    const Index filter_tile = divide(number, p.filter_tiles);
    gather_weights(p, number, filter_tile, stage, to);
    if (threadIdx.x < STAGE_WEIGHTS - STAGE_TERMS * TILE_FILTERS)
        to[STAGE_TERMS * TILE_FILTERS + threadIdx.x] = Weight{};
}
