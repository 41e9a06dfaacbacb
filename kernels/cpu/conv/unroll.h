/* Control over the compiler in loops whose values must stay in registers. */
#pragma once

/* A loop of at most 16 turns, unrolled in full, so that the arrays it indexes become variables. */
#define FG_EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)

/* Hides where an integer or pointer came from. Otherwise the compiler rewrites `base + offset` in
 * terms of values of its own, and runs out of registers. */
#define FG_OPAQUE(variable) __asm__("" : "+r"(variable))
