/* What AVX2 and AVX-512 do alike. */
#pragma once

#include <immintrin.h>

#include "kernels/cpu/isa/vector.h"

#define fg_end_streams fg_end_streams
FG_INLINE void fg_end_streams(void) { _mm_sfence(); }

#define fg_in_turn fg_in_turn
FG_INLINE fg_floats fg_in_turn(fg_floats value)
{
    __asm__ volatile("" : "+v"(value));
    return value;
}

#define fg_accumulate fg_accumulate
FG_INLINE fg_floats fg_accumulate(fg_floats sum, fg_floats a, fg_floats b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
