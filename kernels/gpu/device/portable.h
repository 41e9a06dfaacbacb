// Plain C++ for GPUs that have no instruction for these.
#pragma once

FG_DEVICE bf16 to_bf16(f32 x)
{
    u32 bits = bit_cast<u32>(x);
    u32 rounded = x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return {(unsigned short)(rounded >> 16)};
}

// NaN passes through.
FG_DEVICE f32 maximum(f32 a, f32 b) { return a > b || a != a ? a : b; }
FG_DEVICE f32 minimum(f32 a, f32 b) { return a < b || a != a ? a : b; }
