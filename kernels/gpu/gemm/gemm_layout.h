// Where a tile's operands lie in local memory.
#pragma once

#include "kernels/gpu/device/common.h"

// The byte offset of a row's 16-byte chunk. Eight rows' chunks fall in different banks. It is also
// the order that Hopper's copy engine writes and wgmma reads.
template <int ROW_BYTES> FG_DEVICE int swizzled(int row, int chunk)
{
    return row * ROW_BYTES + (chunk ^ row / (128 / ROW_BYTES) % (ROW_BYTES / 16)) * 16;
}

// The filter that goes in a column of the product. A lane's columns are scattered (see matrix.h);
// in this order they hold runs of RUN adjacent filters, and the next lane the next run, so results
// leave the registers in wide, contiguous accesses without a trip through local memory.
template <int LANES_ACROSS, int PAIR, int RUN, class I> FG_DEVICE I filter_in_column(I column)
{
    constexpr int SPAN = LANES_ACROSS * RUN;
    int place = int(column % SPAN), lane = place / PAIR % LANES_ACROSS;
    return column - place + lane * RUN + place / (PAIR * LANES_ACROSS) * PAIR + place % PAIR;
}
