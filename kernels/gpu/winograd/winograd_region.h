// How the threads of the two transform passes share the tiles. A work-group has CHANNELS channels
// of a region of TILES_DOWN by TILES_ACROSS tiles, and a thread has one channel of one tile.
//
// Lanes run along channels, as the transformed tensors do. If the image is contiguous along its
// rows instead, it is STAGED: it passes through local memory, where lanes run along pixels on one
// side and along channels on the other. An odd pitch keeps both free of bank conflicts.
#pragma once

#include "kernels/gpu/winograd/winograd_transform.h"

// With two short points, tiles start one result before the image.
constexpr int SHIFT_DOWN = SHORT_DOWN / 2, SHIFT_ACROSS = SHORT_ACROSS / 2;

struct Region {
    const fg_winograd_tiles &tiles;
    int image; // counted from the piece's first
    int group, first_channel;
    int top, left; // in results

    // This thread's share.
    bool has_tile;
    int row, column;   // among the image's tiles
    int channel, y, x; // counted from the region's first

    FG_DEVICE explicit Region(const fg_winograd_tiles &given) : tiles(given), image(blockIdx.x)
    {
        first_channel = divide(image, tiles.blocks) * CHANNELS;
        group = divide(image, tiles.groups);
        column = divide(image, tiles.regions_across) * TILES_ACROSS;
        row = divide(image, tiles.regions_down) * TILES_DOWN;
        top = row * SIDE - SHIFT_DOWN;
        left = column * SIDE - SHIFT_ACROSS;

        int tile = threadIdx.x / CHANNELS;
        channel = threadIdx.x % CHANNELS;
        y = tile / TILES_ACROSS * SIDE;
        x = tile % TILES_ACROSS * SIDE;
        row += tile / TILES_ACROSS;
        column += tile % TILES_ACROSS;
        has_tile = tile < TILES_DOWN * TILES_ACROSS && row < tiles.down && column < tiles.across &&
                   first_channel + channel < tiles.padded_channels;
    }

    FG_DEVICE Index image_in_batch() const { return Index(tiles.first_image) + image; }

    // Finds point (i, j) of this thread's tile, and gives whether the tile needs it. Infinity
    // leaves out the last tile along its axis, and 0 the first.
    FG_DEVICE bool find_point(int i, int j, f32 *&point) const
    {
        int down = tiles.down - (i >= LONG_DOWN), across = tiles.across - (j >= LONG_ACROSS);
        int own_row = row - (SHIFT_DOWN && i == SIDE);
        int own_column = column - (SHIFT_ACROSS && j == SIDE);
        int tile = (image * down + own_row) * across + own_column;
        point = tiles.data + (point_place(i, j) * tiles.point_stride + group * tiles.group_stride +
                              tile * tiles.padded_channels + first_channel + channel);
        return (i < LONG_DOWN || is_below(own_row, down)) &&
               (j < LONG_ACROSS || is_below(own_column, across));
    }
};
