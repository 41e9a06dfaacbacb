// How the groups of a convolution fall into slabs and matrix tiles.
//
// A slab is SLAB_GROUPS whole groups, whose filters make whole tiles of 16. One tile of filters
// reads DEPTH_READ of the slab's channels: its own groups' and, with zeros for weights, any others
// that alignment takes in. Packed weights are [slab][tile][tap][filter of the tile][channel].
#pragma once

#include "kernels/gpu/device/space.h"
#include "kernels/gpu/grouped/grouped_parameters.h"

constexpr int SLAB_FILTERS = SLAB_GROUPS * FILTERS, FILTER_TILES = SLAB_FILTERS / 16;
constexpr int SLAB_CHANNELS = SLAB_GROUPS * CHANNELS, TAPS = KERNEL_H * KERNEL_W;
constexpr int RUN = 16 / sizeof(Input); // elements in 16 bytes

// The first of the slab's channels that a tile of filters reads.
FG_DEVICE int first_channel(int tile)
{
    return least(tile * 16 / FILTERS * CHANNELS / RUN * RUN, SLAB_CHANNELS - DEPTH_READ);
}
